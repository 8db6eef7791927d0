//! Debian's packages, from the mirror that this machine uses. Its apt sources are never changed.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use schedtrace_tests::judge::tools_folder;
use xshell::{Shell, cmd};

use crate::{cache, setup, shell};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Any suite for any architecture, from which packages are unpacked rather than installed.
pub struct Suite {
    sh: Shell,
    options: Vec<String>,
    _lock: File,
}

impl Suite {
    pub fn open(suite: &str, arch: &str) -> Result<Self> {
        let sh = shell()?;
        let _lock = cache::lock(&format!("apt-{suite}-{arch}"))?;
        let state = tools_folder().join(format!("apt/{suite}-{arch}"));
        let mut options = private_state(&sh, &state, &source_line(&sh, suite)?)?;
        sh.write_file(state.join("status"), "")?;
        options.extend([
            format!("-oDir::Etc::sourceparts={}", sh.create_dir(state.join("none"))?.display()),
            format!("-oDir::State::status={}", state.join("status").display()),
            format!("-oAPT::Architecture={arch}"),
            format!("-oAPT::Architectures={arch}"),
        ]);
        let suite = Self { sh, options, _lock };
        suite.apt("apt-get").args(["-qq", "update", "--error-on=any"]).run()?;
        Ok(suite)
    }

    /// The dependencies of `package` whose names start with `prefix`.
    pub fn dependencies(&self, package: &str, prefix: &str) -> Result<Vec<String>> {
        let listing = self.apt("apt-cache").args(["depends", package]).env("LC_ALL", "C").read()?;
        let names = listing.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        Ok(names.filter(|name| name.starts_with(prefix)).map(str::to_owned).collect())
    }

    /// Unpacks `packages` into a temporary folder.
    pub fn unpack(&self, packages: &[String]) -> Result<tempfile::TempDir> {
        let (debs, tree) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let _in_debs = self.sh.push_dir(&debs);
        self.apt("apt-get").args(["-qq", "download"]).args(packages).run()?;
        for deb in self.sh.read_dir(".")? {
            cmd!(self.sh, "dpkg-deb --extract {deb}").arg(tree.path()).quiet().run()?;
        }
        Ok(tree)
    }

    fn apt(&self, program: &str) -> xshell::Cmd<'_> {
        self.sh.cmd(program).args(&self.options).quiet()
    }
}

/// Installs `packages` on this machine, with its release's backports at hand and preferred if
/// `from_backports`. Nothing is removed to make room.
pub fn install(packages: &[&str], from_backports: bool) -> Result<()> {
    let sh = shell()?;
    let names = packages.join(" ");
    ensure!(
        sh.read_file("/etc/os-release")?.lines().any(|line| line == "ID=debian"),
        "missing: {names} (Debian's names). Only on Debian are they installed for you"
    );
    let _lock = cache::lock("apt-install")?;
    let mut options = Vec::new();
    let mut preference = None;
    if from_backports {
        let backports = format!("{}-backports", release(&sh)?);
        let system = sh.read_file("/etc/apt/sources.list").unwrap_or_default();
        let sources = format!("{system}\n{}", source_line(&sh, &backports)?);
        options = private_state(&sh, &tools_folder().join("apt/backports"), &sources)?;
        preference = Some(format!("--target-release={backports}"));
    }
    let apt_get = ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"];
    let apt = || setup::env_as_root(&sh).args(apt_get).args(&options);
    apt().arg("update").quiet().run()?;
    eprintln!("Installing {names}");
    let install = apt().args(["install", "--no-install-recommends", "--no-remove"]);
    Ok(install.args(preference).args(packages).quiet().ignore_stdout().run()?)
}

/// Options that make apt take `sources` for its main list, and keep its indexes in `state`.
fn private_state(sh: &Shell, state: &Path, sources: &str) -> Result<Vec<String>> {
    sh.create_dir(state.join("lists/partial"))?;
    sh.create_dir(state.join("cache/archives/partial"))?;
    sh.write_file(state.join("own.list"), sources)?;
    let state = state.display();
    Ok(vec![
        format!("-oDir::Etc::sourcelist={state}/own.list"),
        format!("-oDir::State::lists={state}/lists"),
        format!("-oDir::Cache={state}/cache"),
        // apt's own account cannot enter a home folder.
        "-oAPT::Sandbox::User=root".to_owned(),
    ])
}

fn source_line(sh: &Shell, suite: &str) -> Result<String> {
    let filter = format!("Release: {}", release(sh)?);
    let mirrors = cmd!(sh, "apt-get indextargets --no-release-info --format $(REPO_URI) {filter}")
        .read()
        .context("the guests' kernels come through apt, from this machine's Debian mirror")?;
    // Other vendors name their suites after Debian's releases too.
    let is_debian = |uri: &&str| uri.split('/').skip(3).eq(["debian", ""]);
    let mirror = mirrors.lines().find(is_debian).or(mirrors.lines().next());
    let mirror = mirror.context("apt's sources name no Debian mirror")?;
    Ok(format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"))
}

fn release(sh: &Shell) -> Result<String> {
    let text = sh.read_file("/etc/os-release")?;
    let name = text.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    Ok(name.context("/etc/os-release names no release")?.to_owned())
}
