//! `schedtrace report`.

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The trace: .fxt, .fxt.gz or .fxt.zst
    file: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("cannot summarise {}: this build has no trace reader", args.file.display())
}
