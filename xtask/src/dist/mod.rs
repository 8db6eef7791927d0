//! What users install. See docs/install.md.

mod binary;
mod cargo;
mod deb;
mod linked;
mod notices;

use std::path::Path;

use anyhow::{Result, ensure};

pub use self::cargo::install_check;
use crate::binaries::{self, Arch, Binaries, Profile};
use crate::{guest, root, shell};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const NO_MAINTAINER: &str = "schedtrace project <nobody@schedtrace.invalid>";

#[derive(clap::Args)]
pub struct Options {
    /// Who answers for the Debian package
    #[arg(long, value_name = "NAME <ADDRESS>", default_value = NO_MAINTAINER)]
    maintainer: String,
    /// Also record with the static binary in a guest, and check what the crates hold
    #[arg(long)]
    check: bool,
}

pub fn test() -> Result<()> {
    run(&Options { maintainer: NO_MAINTAINER.into(), check: true })
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(!options.maintainer.contains(char::is_control), "the maintainer takes one line");
    let (sh, out) = (shell()?, root().join("target/dist"));
    let built = binaries::build(Arch::HOST, Profile::default())?;
    sh.remove_path(&out)?;
    sh.create_dir(&out)?;
    let binary = out.join(format!("schedtrace-{VERSION}-{}-linux", Arch::HOST.machine()));
    let crates = linked::crates()?;
    binary::link(&built.library, &crates, &binary)?;
    let notices = notices::gather(&crates)?;
    sh.write_file(out.join("copyright"), notices.summary.clone() + &notices.texts)?;
    deb::build(&binary, &notices, &options.maintainer, &out)?;
    for file in sh.read_dir(&out)? {
        println!("{:>9} {}", file.metadata()?.len(), file.display());
    }
    if options.check {
        cargo::check_contents(&built.schedtrace)?;
        record_in_bare_guest(&binary, &built)?;
    }
    Ok(())
}

fn record_in_bare_guest(binary: &Path, built: &Binaries) -> Result<()> {
    let script = concat!("rm -r /lib/*.so* /lib64\n", include_str!("bare-guest.sh"));
    guest::run_script(script, binary, built)
}
