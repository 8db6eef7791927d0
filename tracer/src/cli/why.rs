//! `schedtrace why`.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use super::values::parse_pid;
use crate::analysis::Bounds;
use crate::analysis::blame::{self, Subject};
use crate::output;
use crate::timeline::Pid;

#[derive(clap::Args)]
pub struct Args {
    /// The trace: .fxt, .fxt.gz or .fxt.zst, or - for stdin
    file: PathBuf,

    /// A tid, a name, or a pool such as 'worker-*' [default: the wait that triggered `watch`, or
    /// else the thread that was held up most]
    thread: Option<OsString>,

    /// Explain all the threads of this process
    #[arg(short, long, conflicts_with = "thread", value_parser = parse_pid)]
    pid: Option<u32>,

    #[command(flatten)]
    bounds: Bounds,

    /// Print the whole breakdown, as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let subject = match (args.thread, args.pid) {
        (Some(thread), _) => Subject::Named(thread.as_bytes().into()),
        (None, Some(pid)) => Subject::Process(Pid(pid)),
        (None, None) => Subject::WorstVictim,
    };
    let blame = blame::of_file(&args.file, &subject, args.bounds)?;
    blame.fault.iter().for_each(super::notify);
    super::print(|out| match args.json {
        true => output::json::write(out, &blame),
        false => out.write_all(output::why(&blame, &args.file).as_bytes()),
    })?;
    Ok(ExitCode::SUCCESS)
}
