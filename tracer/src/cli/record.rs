//! `schedtrace record`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::oneshot;

use super::scope::Targets;
use super::supervise::{Happening, Supervisor};
use super::values::{parse_duration, parse_size};
use super::{notify, scope};
use crate::capture::Options;
use crate::capture::ebpf::{EbpfCapture, Probes};
use crate::capture::launch::raise_limits;
use crate::output::closing_screen;
use crate::output::file::Destination;
use crate::output::sink::{Compression, Sink};
use crate::recording::drain::{self, Until};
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
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<ByteSize>,

    #[command(flatten)]
    scope: scope::Args,
}

struct Job {
    options: Options,
    destination: Destination,
    max_size: u64,
    until: Until,
    progress: ProgressBar,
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
    let announcement = format!("recording {} to {name}; Ctrl-C stops", options.scope.describe());
    // A command has the terminal, and decides when the recording ends.
    let (progress, exits) = if command.is_some() {
        (ProgressBar::hidden(), Vec::new())
    } else {
        (spinner(), processes)
    };
    let (stop, told) = mpsc::channel();
    let job = Job {
        options,
        destination,
        max_size,
        until: Until { duration: args.duration, exits, told },
        progress,
    };

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut supervisor = Supervisor::new()?;
        let (has_started, mut started) = oneshot::channel();
        let (has_finished, mut finished) = oneshot::channel();
        let thread = std::thread::Builder::new().name("schedtrace-ring".into());
        thread.spawn(move || has_finished.send(record(job, has_started)).is_ok())?;

        let (mut command, mut launch_error, mut signals) = (command, None, 0);
        let outcome = loop {
            tokio::select! {
                // A signal that came during set-up is heard before the command would start.
                biased;
                happening = supervisor.next() => {
                    let reason = match happening {
                        Happening::Signal(name) => {
                            signals += 1;
                            ensure!(signals < 3, "stopped before {name} could be handled, so the trace lacks its end");
                            name
                        }
                        Happening::CommandExited => "command exited",
                    };
                    command = None;
                    let _ = stop.send(reason.into());
                }
                Ok(()) = &mut started, if !started.is_terminated() => {
                    notify(&announcement);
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
        match &outcome {
            Ok(Recorded { summary, bytes }) => {
                notify(format_args!("wrote {} to {name}", ByteSize(*bytes)));
                let screen = closing_screen(summary, readable_path.as_deref());
                // The trace is safe, whether or not anyone is left to read this.
                let _ = if stdout_is_taken { write!(io::stderr(), "{screen}") } else { write!(io::stdout(), "{screen}") };
            }
            Err(error) => notify(format_args!("{error:#}")),
        }
        if supervisor.has_command() && signals == 0 {
            notify("recording has ended; waiting for the command, which Ctrl-C stops");
        }
        let status = supervisor.wait_for_command().await;
        Ok(if outcome.is_ok() { status } else { ExitCode::FAILURE })
    })
}

fn record(job: Job, has_started: oneshot::Sender<()>) -> Result<Recorded> {
    drain::raise_priority();
    let probes = Probes::attach(job.options)?;
    let compression = Compression::for_path(job.destination.path());
    let sink = Sink::spawn(job.destination.open()?, compression, job.max_size)?;
    let capture = EbpfCapture::start(probes, TraceWriter::new(sink))?;
    let _ = has_started.send(());
    job.progress.reset_elapsed();
    drain::run(capture, &job.until, &job.progress)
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

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")
        .expect("the template is valid");
    ProgressBar::new_spinner().with_style(style)
}
