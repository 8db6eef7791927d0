//! The Debian package.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::VERSION;
use super::notices::{self, Notices};
use crate::binaries::Arch;
use crate::{root, shell};

const DOCS: &str = "usr/share/doc/schedtrace";
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/schedtrace"),
    ("zsh", "usr/share/zsh/vendor-completions/_schedtrace"),
    ("fish", "usr/share/fish/vendor_completions.d/schedtrace.fish"),
];
/// From the checkout into the package.
const FILES: [(&str, &str); 6] = [
    ("README.md", "usr/share/doc/schedtrace/README.md"),
    ("packaging/schedtrace-watch.service", "lib/systemd/system/schedtrace-watch.service"),
    ("packaging/lintian-overrides", "usr/share/lintian/overrides/schedtrace"),
    ("packaging/postinst", "DEBIAN/postinst"),
    ("packaging/postrm", "DEBIAN/postrm"),
    ("packaging/prerm", "DEBIAN/prerm"),
];

pub fn build(binary: &Path, notices: &Notices, maintainer: &str, out: &Path) -> Result<()> {
    let (sh, tree, root) = (shell()?, tempfile::tempdir()?, root());
    sh.change_dir(&tree);
    let compressed = |path: String, text: String| {
        sh.write_file(&path, text + "\n")?;
        cmd!(sh, "gzip -9n {path}").quiet().run()
    };

    sh.write_file("usr/bin/schedtrace", sh.read_binary_file(binary)?)?;
    for (from, to) in FILES {
        sh.write_file(to, sh.read_binary_file(root.join(from))?)?;
    }
    cmd!(sh, "cp -r {root}/docs {DOCS}").quiet().run()?;
    let pointer = format!("\nThe texts of the licences are in /{DOCS}/licence-texts.gz.\n");
    sh.write_file(format!("{DOCS}/copyright"), notices.summary.clone() + &pointer)?;
    compressed(format!("{DOCS}/licence-texts"), notices.texts.clone())?;
    // dpkg-deb heeds that variable too.
    let date = sh.var("SOURCE_DATE_EPOCH").map_or("now".into(), |seconds| format!("@{seconds}"));
    let date = cmd!(sh, "date --utc --rfc-email --date {date}").read()?;
    let heading = format!("schedtrace ({VERSION}) unstable; urgency=medium");
    let entry = format!("{heading}\n\n  * Version {VERSION}.\n\n -- {maintainer}  {date}");
    compressed(format!("{DOCS}/changelog"), entry)?;
    for (shell, path) in COMPLETIONS {
        sh.write_file(path, cmd!(sh, "{binary} completions {shell}").read()? + "\n")?;
    }

    let index = cmd!(sh, "{binary} man").read()?;
    let commands =
        index.lines().filter_map(|it| it.strip_prefix(r"schedtrace\-")?.strip_suffix("(1)"));
    let commands: Vec<_> = commands.map(|command| command.replace('\\', "")).collect();
    ensure!(commands.iter().any(|command| command == "record"), "the manual lists no commands");
    compressed("usr/share/man/man1/schedtrace.1".into(), index)?;
    for command in commands {
        let page = cmd!(sh, "{binary} man {command}").read()?;
        compressed(format!("usr/share/man/man1/schedtrace-{command}.1"), page)?;
    }

    let sums = cmd!(sh, "find lib usr -type f -exec md5sum").args(["{}", "+"]).read()?;
    let mut sums: Vec<_> = sums.lines().collect();
    sums.sort_unstable();
    sh.write_file("DEBIAN/md5sums", sums.join("\n") + "\n")?;
    let size = cmd!(sh, "du -sk --apparent-size .").read()?;
    let control = format!(
        "{}Version: {VERSION}\nArchitecture: {}\nMaintainer: {maintainer}\nInstalled-Size: {}\nBuilt-Using: {}\n",
        sh.read_file(root.join("packaging/control"))?,
        Arch::HOST.name(),
        size.trim_end_matches(['.', '\t']),
        notices::c_library()?,
    );
    sh.write_file("DEBIAN/control", control)?;
    cmd!(sh, "chmod -R u=rwX,go=rX .").quiet().run()?;
    cmd!(sh, "chmod 755 usr/bin/schedtrace DEBIAN/postinst DEBIAN/postrm DEBIAN/prerm")
        .quiet()
        .run()?;
    Ok(cmd!(sh, "dpkg-deb --root-owner-group -Zxz -z2 --build . {out}").run()?)
}
