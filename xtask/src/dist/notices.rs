//! The licences of all that the binary holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::VERSION;
use super::linked::{Crate, Crates};
use crate::binaries::Arch;
use crate::shell;

const PERMISSIVE: [&str; 10] = [
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
];
const NOTICE_FILES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];

fn is_permissive(licence: &str) -> bool {
    let is_allowed =
        |it: &spdx::LicenseReq| it.license.id().is_some_and(|id| PERMISSIVE.contains(&id.name));
    spdx::Expression::parse_mode(licence, spdx::ParseMode::LAX)
        .is_ok_and(|it| it.evaluate(is_allowed))
}

fn is_notice(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
    file.is_file() && NOTICE_FILES.iter().any(|word| name.contains(word))
}

/// The source package and version of the C library that is linked in, as Debian writes them.
pub fn c_library() -> Result<String> {
    let (sh, format) = (shell()?, "${source:Package} (= ${source:Version})");
    let package = format!("libc6-dev:{}", Arch::HOST.name());
    Ok(cmd!(sh, "dpkg-query --show --showformat {format} {package}").read()?)
}

pub struct Notices {
    /// What the binary holds, and under which licences.
    pub summary: String,
    pub texts: String,
}

/// Fails if a crate has no permissive licence.
pub fn gather(crates: &Crates) -> Result<Notices> {
    let sh = shell()?;
    let mut summary = (sh.read_file("packaging/copyright")?.replace("@VERSION@", VERSION))
        .replace("@C_LIBRARY@", &c_library()?);
    // Many crates share a text.
    let mut holders = BTreeMap::<String, Vec<String>>::new();
    let mut add = |file: &Path, holder: &str| {
        let words = String::from_utf8_lossy(&sh.read_binary_file(file)?).replace('\r', "");
        holders.entry(words.trim_matches('\n').into()).or_default().push(holder.into());
        anyhow::Ok(())
    };
    for (name, Crate { licence, folder, authors }) in crates {
        ensure!(is_permissive(licence), "{name} has no permissive licence: '{licence}'");
        let by = if authors.is_empty() { "" } else { ", by " };
        writeln!(summary, "  {name}: {licence}{by}{authors}")?;
        sh.read_dir(folder)?.iter().filter(|it| is_notice(it)).try_for_each(|it| add(it, name))?;
    }
    // Ours, and those of the scripts that are embedded.
    let own = cmd!(sh, "find -L tracer -type f").read()?;
    for file in own.lines().collect::<BTreeSet<_>>() {
        if is_notice(&sh.current_dir().join(file)) {
            add(Path::new(file), &file.replacen("tracer", "schedtrace", 1))?;
        }
    }
    for file in ["/usr/share/doc/libc6/copyright", "/usr/share/common-licenses/LGPL-2.1"] {
        add(Path::new(file), "the GNU C Library")?;
    }
    let mut texts = String::new();
    for (words, names) in holders {
        write!(texts, "\n{:=<80}\nFor {}:\n\n{words}\n", "", names.join(",\n    "))?;
    }
    Ok(Notices { summary, texts })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One permissive choice is enough, but every part that is required must be permissive.
    #[test]
    fn licences_are_read_as_expressions() {
        assert!(["MIT/Apache-2.0", "GPL-2.0-only OR MIT"].into_iter().all(is_permissive));
        assert!(!["", "MPL-2.0", "(MIT OR ISC) AND GPL-3.0-only"].into_iter().any(is_permissive));
    }
}
