//! Installing with Cargo.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::VERSION;
use crate::{root, shell};

const CRATES: [(&str, &str); 2] =
    [("schedtrace", "tracer"), ("schedtrace-common", "tracer-common")];

/// The crates hold their licences, the README, and every file that the build of `binary` read.
pub fn check_contents(binary: &Path) -> Result<()> {
    let sh = shell()?;
    let mut packaged = BTreeSet::new();
    for (name, folder) in CRATES {
        let listing = cmd!(sh, "cargo package --list --allow-dirty --package {name}").read()?;
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            ensure!(listing.lines().any(|line| line == file), "{name} lacks {file}");
        }
        packaged.extend(listing.lines().map(|file| root().join(folder).join(file)));
    }
    // It is a rule for make, in which a backslash keeps a space within a path.
    let rule = sh.read_file(binary.with_extension("d"))?.replace("\\ ", "\0");
    let (_, inputs) = rule.split_once(": ").context("cargo lists no inputs")?;
    for input in inputs.split_whitespace() {
        let input = Path::new(&input.replace('\0', " ")).canonicalize()?;
        ensure!(
            packaged.contains(&input),
            "the build reads {}, which no crate holds",
            input.display()
        );
    }
    Ok(())
}

/// Runs the commands of docs/install.md, without optimisation.
pub fn install_check() -> Result<()> {
    let (sh, outside) = (shell()?, tempfile::tempdir()?);
    let (url, commit) =
        (format!("file://{}", root().display()), cmd!(sh, "git rev-parse HEAD").read()?);
    let target = root().join("target/install-check");
    sh.set_var("CARGO_TARGET_DIR", &target);
    sh.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    sh.change_dir(&outside);
    let records = |prefix: &str| {
        let installed = sh.read_dir(format!("{prefix}/bin"))?;
        ensure!(installed.len() == 1, "more than schedtrace was installed: {installed:?}");
        let installed = &installed[0];
        cmd!(sh, "{installed} record --force -o run.fxt -- sleep 0.2").run()?;
        let sql = "SELECT name FROM thread WHERE in_scope";
        let names = cmd!(sh, "{installed} query run.fxt {sql}").read()?;
        ensure!(names.contains("sleep"), "the trace lacks the command: {names}");
        Ok(())
    };

    cmd!(sh, "cargo install --debug --root git --locked --git {url} --rev {commit} schedtrace")
        .run()?;
    records("git")?;

    cmd!(sh, "git clone --quiet {url} clone").run()?;
    cmd!(sh, "cargo package --no-verify --manifest-path clone/Cargo.toml -p schedtrace -p schedtrace-common").run()?;
    sh.remove_path("clone")?;
    for (name, _) in CRATES {
        cmd!(sh, "tar -xf {target}/package/{name}-{VERSION}.crate").run()?;
    }
    let patch = format!("patch.crates-io.schedtrace-common.path=\"schedtrace-common-{VERSION}\"");
    cmd!(sh, "cargo install --debug --root crates --path schedtrace-{VERSION} --config {patch}")
        .run()?;
    records("crates")
}
