//! `schedtrace record`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;

use super::scope::Targets;
use super::supervise::{Session, Started};
use super::values::{parse_duration, parse_size};
use super::{notify, scope};
use crate::capture::launch::raise_limits;
use crate::capture::source;
use crate::output::file::Destination;
use crate::output::sink::{Compression, Sink};
use crate::output::{bare_closing_screen, closing_screen};
use crate::recording::drain::Until;
use crate::recording::{Recorded, TraceWriter};

const DEFAULT_MAX_SIZE: ByteSize = ByteSize::gib(2);

#[derive(clap::Args)]
pub struct Args {
    /// Stop recording after this long
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    duration: Option<Duration>,

    /// Write here; .gz and .zst compress, and - is stdout [default: a new file in this folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,

    /// Stop recording at this file size [default: 2GiB, or half the free space]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_hyphen_values = true)]
    max_size: Option<ByteSize>,

    #[command(flatten)]
    scope: scope::Args,
}

pub fn run(args: Args) -> Result<ExitCode> {
    raise_limits();
    let Targets { options, processes, command } = args.scope.resolve()?;
    let destination = Destination::prepare(args.output.as_deref(), args.force, "fxt")?;
    let max_size = max_size(args.max_size, &destination)?;

    let name = destination.display();
    let readable_path =
        destination.path().filter(|_| destination.is_regular_file()).map(PathBuf::from);
    let mut session = Session::new(command, processes, args.duration);
    session.needs_stdout = destination.path().is_none();
    // A command has the terminal.
    let shows_progress = session.command.is_none();
    let stdout_is_taken = session.needs_stdout || session.command.is_some();

    let record = {
        let (options, name, whom) = (options.clone(), name.clone(), session.as_whom());
        move |until: &Until, started: Started| {
            let choice = source::choose(&options)?;
            let (scope, source) = (options.scope.describe(), choice.source.name());
            let news = format!("recording {scope} to {name} with {source}{whom}; Ctrl-C stops");
            let lines = scope::explain(&choice).into_iter().chain([news]);
            let compression = Compression::for_path(destination.path());
            let (file, trial) = destination.open_on_trial()?;
            let sink = Sink::spawn(file, compression, max_size)?;
            let capture = choice.prepared.start(TraceWriter::new(sink))?;
            started.announce(lines, trial);
            TraceWriter::record(capture, until, shows_progress)
        }
    };
    session.run(record, |outcome, has_begun| {
        let Recorded { mut summary, bytes, unsummarised } = match outcome {
            Err(error) if has_begun && readable_path.is_some() => {
                bail!("{error:#}; {name} holds what was written until then")
            }
            outcome => outcome?,
        };
        notify(format_args!("wrote {} to {name}", ByteSize(bytes)));
        summary.notices.retain(|notice| !options.counters.is_routine(notice));
        let screen = match unsummarised {
            Some(switches) => bare_closing_screen(&summary, switches, readable_path.as_deref()),
            None => closing_screen(&summary, readable_path.as_deref()),
        };
        // The trace is safe, whether or not anyone is left to read this.
        let _ = match stdout_is_taken {
            true => write!(io::stderr(), "{screen}"),
            false => write!(io::stdout(), "{screen}"),
        };
        Ok(())
    })
}

fn max_size(chosen: Option<ByteSize>, destination: &Destination) -> Result<u64> {
    let least = ByteSize(TraceWriter::MIN_SIZE);
    if let Some(size) = chosen {
        ensure!(size >= least, "--max-size must be at least {least}");
        return Ok(size.0);
    }
    let size = destination
        .free_space()
        .map_or(DEFAULT_MAX_SIZE.0, |free| DEFAULT_MAX_SIZE.0.min(free / 2));
    ensure!(size >= least.0, "the disk for {} is full", destination.display());
    Ok(size)
}
