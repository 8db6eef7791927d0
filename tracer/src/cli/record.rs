//! `schedtrace record`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use rustix::process::Signal;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::scope::Targets;
use super::supervise::{Happening, Supervisor};
use super::values::{parse_duration, parse_size};
use super::{notify, scope};
use crate::capture::Options;
use crate::capture::launch::{Launch, raise_limits};
use crate::capture::source;
use crate::output::closing_screen;
use crate::output::file::Destination;
use crate::output::sink::{Compression, Sink};
use crate::recording::drain::{self, Until};
use crate::recording::{Recorded, TraceWriter};
use crate::timeline::Source;

const DEFAULT_MAX_SIZE: ByteSize = ByteSize::gib(2);
/// For this long after a stop, signals do no harm. One hangup or impatient user sends several.
const GRACE: Duration = Duration::from_secs(5);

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

struct Job {
    options: Options,
    destination: Destination,
    max_size: u64,
    until: Until,
    shows_progress: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    raise_limits();
    let Targets { options, processes, command } = args.scope.resolve()?;
    let destination = Destination::prepare(args.output.as_deref(), args.force, "fxt")?;
    let max_size = max_size(args.max_size, &destination)?;

    let name = destination.display();
    let to_stdout = destination.path().is_none();
    let readable_path =
        destination.path().filter(|_| destination.is_regular_file()).map(PathBuf::from);
    let stdout_is_taken = to_stdout || command.is_some();
    let whom = command.as_ref().map(Launch::as_whom).filter(|whom| !whom.is_empty());
    let whom = whom.map(|whom| format!("; it runs{whom}")).unwrap_or_default();
    let scope = options.scope.describe();
    // A command has the terminal, and decides when the recording ends.
    let shows_progress = command.is_none();
    let exits = if command.is_some() { Vec::new() } else { processes };
    let (stop, told) = mpsc::channel();
    let job = Job {
        options: options.clone(),
        destination,
        max_size,
        until: Until { duration: args.duration, exits, told },
        shows_progress,
    };

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut supervisor = Supervisor::new()?;
        let (has_started, mut started) = oneshot::channel();
        let (has_finished, mut finished) = oneshot::channel();
        let thread = std::thread::Builder::new().name("schedtrace-ring".into());
        thread.spawn(move || has_finished.send(record(job, has_started)).is_ok())?;

        let (mut command, mut launch_error) = (command, None);
        let (mut grace_ends, mut may_abandon, mut has_begun) = (None, false, false);
        let mut outcome = loop {
            tokio::select! {
                // A signal that came during set-up is heard before the command would start.
                biased;
                happening = supervisor.next() => {
                    let reason = match happening {
                        Happening::Signal(signal, name) => {
                            if may_abandon && signal != Signal::HUP {
                                bail!("gave up after {name}, so the trace lacks its end");
                            }
                            if command.take().is_some() {
                                supervisor.forgo_command(signal);
                            }
                            name
                        }
                        Happening::CommandExited => "command exited",
                    };
                    grace_ends.get_or_insert(Instant::now() + GRACE);
                    let _ = stop.send(reason.into());
                }
                () = sleep_until(grace_ends.unwrap_or_else(Instant::now)), if grace_ends.is_some() && !may_abandon => {
                    notify("still finishing the trace; Ctrl-C now gives up its end");
                    may_abandon = true;
                }
                Ok((source, explanation)) = &mut started, if !started.is_terminated() => {
                    has_begun = true;
                    explanation.into_iter().for_each(notify);
                    notify(format_args!("recording {scope} to {name} with {}{whom}; Ctrl-C stops", source.name()));
                    match command.take().map(|command| command.spawn(to_stdout)) {
                        Some(Ok(child)) => supervisor.adopt(child),
                        Some(Err(error)) => {
                            launch_error = Some(error);
                            let _ = stop.send("command did not start".into());
                        }
                        None => {}
                    }
                }
                outcome = &mut finished => break outcome.context("the recorder failed")?,
            }
        };
        if let Some(error) = launch_error {
            return Err(error);
        }
        match &mut outcome {
            Ok(Recorded { summary, bytes }) => {
                notify(format_args!("wrote {} to {name}", ByteSize(*bytes)));
                summary.notices.retain(|notice| !options.is_routine(notice));
                let screen = closing_screen(summary, readable_path.as_deref());
                // The trace is safe, whether or not anyone is left to read this.
                let _ = if stdout_is_taken { write!(io::stderr(), "{screen}") } else { write!(io::stdout(), "{screen}") };
            }
            Err(error) if has_begun && readable_path.is_some() => {
                notify(format_args!("{error:#}; {name} holds what was written until then"));
            }
            Err(error) => notify(format_args!("{error:#}")),
        }
        let status = supervisor.wait_for_command().await;
        Ok(if outcome.is_ok() { status } else { ExitCode::FAILURE })
    })
}

fn record(job: Job, has_started: oneshot::Sender<(Source, Option<String>)>) -> Result<Recorded> {
    drain::raise_priority();
    let choice = source::choose(&job.options)?;
    let announcement = (choice.source, scope::explain(&choice));
    let compression = Compression::for_path(job.destination.path());
    let sink = Sink::spawn(job.destination.open()?, compression, job.max_size)?;
    let capture = choice.prepared.start(TraceWriter::new(sink))?;
    let _ = has_started.send(announcement);
    drain::run(capture, &job.until, job.shows_progress)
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
