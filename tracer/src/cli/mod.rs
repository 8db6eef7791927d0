//! The command line. Each command is a file with its `Args` and its `run`.

mod diff;
mod doctor;
mod export;
mod manuals;
mod open;
mod query;
mod record;
mod report;
mod scope;
mod supervise;
mod top;
mod usage;
mod values;
mod watch;
mod why;

use std::io::{self, BufWriter, StdoutLock, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgAction, Parser, Subcommand};
use log::LevelFilter;

use crate::capture::launch::LaunchError;
use crate::text::escape;

/// Records what the Linux scheduler did to every thread, and says why a thread was slow.
#[derive(Parser)]
#[command(name = "schedtrace", version)]
struct Cli {
    /// Print diagnostics on stderr; twice for more
    #[arg(short, long, global = true, display_order = 100, action = ArgAction::Count)]
    verbose: u8,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Record the whole system, some processes, a cgroup or a command
    Record(Box<record::Args>),
    /// Say what cost the most time, and where each thread's, process's and CPU's time went
    Report(report::Args),
    /// Run SQL on a trace, in tables with Perfetto's names
    Query(query::Args),
    /// Say what changed between two traces
    Diff(diff::Args),
    /// Say why a thread was slow, and who is to blame
    Why(why::Args),
    /// Show a trace in the Perfetto UI
    Open(open::Args),
    /// Convert a trace for another tool
    Export(export::Args),
    /// Show who is waiting right now, and for whom
    Top(Box<top::Args>),
    /// Keep the last seconds in memory, and save them when a thread waits too long
    Watch(Box<watch::Args>),
    /// List the sources and features that work here, and how to fix the rest
    Doctor,
    /// Print a script that completes commands and options in a shell
    Completions(manuals::CompletionsArgs),
    /// Print a manual page
    Man(manuals::ManArgs),
}

pub fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            notify(usage::one_line(&error).unwrap_or_else(|| error.exit()));
            return ExitCode::from(error.exit_code() as u8);
        }
    };
    let level = match cli.verbose {
        0 => LevelFilter::Off,
        1 => LevelFilter::Debug,
        _ => LevelFilter::Trace,
    };
    env_logger::Builder::new().filter_level(level).init();
    if !matches!(cli.command, Command::Record(_) | Command::Watch(_) | Command::Top(_)) {
        crate::allocator::allow_huge_pages();
    }
    let outcome = match cli.command {
        Command::Record(args) => record::run(*args),
        Command::Report(args) => report::run(args),
        Command::Completions(args) => manuals::completions(args),
        Command::Man(args) => manuals::man(args),
        Command::Doctor => doctor::run(),
        Command::Query(args) => query::run(args),
        Command::Open(args) => open::run(args),
        Command::Export(args) => export::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Watch(args) => watch::run(*args),
        Command::Why(args) => why::run(args),
        Command::Top(args) => top::run(*args),
    };
    outcome.unwrap_or_else(|error| {
        notify(format_args!("{error:#}"));
        error
            .downcast_ref::<LaunchError>()
            .map_or(ExitCode::FAILURE, |error| error.exit_code().into())
    })
}

/// Prints one line on stderr. Unlike `eprintln!`, it survives a terminal that has hung up.
fn notify(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "schedtrace: {}", escape::terminal(message.to_string()));
}

/// Prints a command's result. A reader that leaves early, as `head` does, is no error.
fn print(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}
