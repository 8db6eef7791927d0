//! The static binary. Only its last link differs from the binary that the tests run.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use xshell::cmd;

use super::linked::Crates;
use crate::{root, shell};

/// The C library's ways into its name service modules, which a static binary cannot load safely.
const NAME_SERVICE: [&str; 8] = [
    "getaddrinfo",
    "getgrgid_r",
    "getgrnam_r",
    "getgrouplist",
    "getnameinfo",
    "getpwnam_r",
    "getpwuid_r",
    "initgroups",
];

pub fn link(library: &Path, crates: &Crates, binary: &Path) -> Result<()> {
    let sh = shell()?;
    let release = library.ancestors().find(|it| it.ends_with("release")).context("no release")?;
    cmd!(sh, "rustc tracer/src/main.rs --edition 2024 --crate-name schedtrace -O -o {binary}")
        .args(["-C", "target-feature=+crt-static", "--extern"])
        .arg(format!("schedtrace={}", library.display()))
        .arg(format!("-Ldependency={}", release.join("deps").display()))
        .run()?;
    let symbols = cmd!(sh, "nm --just-symbols {binary}").read()?;
    let needed = symbols.lines().find(|symbol| NAME_SERVICE.contains(symbol));
    ensure!(
        needed.is_none(),
        "something looks up users or hosts through the C library: {needed:?}"
    );
    cmd!(sh, "strip --strip-all --remove-section=.comment {binary}").run()?;

    let mut bytes = fs::read(binary)?;
    let mut folders: BTreeSet<PathBuf> =
        crates.values().filter_map(|it| Some(it.folder.parent()?.into())).collect();
    folders.extend([release.into(), cmd!(sh, "rustc --print sysroot").read()?.into()]);
    folders.iter().for_each(|folder| blank(&mut bytes, folder));
    check_paths(&bytes, &folders)?;
    fs::write(binary, bytes)?;

    let headers =
        cmd!(sh, "readelf --program-headers --dynamic {binary}").env("LC_ALL", "C").read()?;
    ensure!(headers.contains("LOAD"), "readelf shows no segment");
    ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "it is not static");
    Ok(())
}

/// Panic messages name the dependencies' source files. Having the compiler rename them would take a
/// second build of everything, so the folder is overwritten with as many slashes.
fn blank(bytes: &mut [u8], folder: &Path) {
    let folder = format!("{}/", folder.display());
    let found: Vec<_> = memmem::find_iter(bytes, &folder).collect();
    found.into_iter().for_each(|at| bytes[at..][..folder.len()].fill(b'/'));
}

fn check_paths(bytes: &[u8], blanked: &BTreeSet<PathBuf>) -> Result<()> {
    let home = std::env::home_dir().map(|home| home.join("."));
    let own = ["tracer", "target"].map(|name| root().join(name));
    let anywhere = ["/.cargo/", "/.rustup/", "/registry/src/"].map(PathBuf::from);
    for path in blanked.iter().chain(&home).chain(&own).chain(&anywhere) {
        if let Some(at) = memmem::find(bytes, path.as_os_str().as_encoded_bytes()) {
            let text = &bytes[at..bytes.len().min(at + 120)];
            anyhow::bail!("it holds a path of this machine: {}", text.escape_ascii());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path is refused until its folder is blanked, which moves no other byte.
    #[test]
    fn paths_are_found_and_blanked() {
        let mut bytes = b"a/x/.cargo/b.rs".to_vec();
        assert!(check_paths(&bytes, &BTreeSet::new()).is_err());
        blank(&mut bytes, Path::new("/x/.cargo"));
        assert_eq!(bytes, b"a//////////b.rs");
        check_paths(&bytes, &BTreeSet::new()).unwrap();
    }
}
