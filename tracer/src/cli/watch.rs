//! `schedtrace watch`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;

use super::scope::{self, Targets};
use super::supervise::{Session, Started, request_on_user_signal};
use super::values::{parse_count, parse_duration, parse_duration_or_zero, parse_size};
use crate::capture::Capture;
use crate::capture::launch::raise_limits;
use crate::capture::source::{self, Choice};
use crate::output;
use crate::output::printer::Printer;
use crate::recording::drain::Until;
use crate::recording::watch::*;
use crate::text::escape;
use crate::text::units::{counted, duration};
use crate::timeline::{Nanos, Source};

const LEAST_SIZE: ByteSize = ByteSize::mib(1);

#[derive(clap::Args)]
pub struct Args {
    /// Trigger when a thread waits longer than this for a CPU, throttling aside
    #[arg(long, value_name = "TIME", value_parser = parse_limit, allow_hyphen_values = true)]
    over: Option<Duration>,

    /// Trigger when a CPU quota holds a thread back for longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_limit, allow_hyphen_values = true)]
    throttled: Option<Duration>,

    /// Trigger on an uninterruptible wait (state D, mostly I/O) longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_limit, allow_hyphen_values = true)]
    uninterruptible: Option<Duration>,

    /// Have no trigger but SIGUSR1, which always saves a trace
    #[arg(long, conflicts_with_all = ["over", "throttled", "uninterruptible"])]
    signal_only: bool,

    /// Save this much of the time before the wait
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_duration_or_zero, allow_hyphen_values = true)]
    before: Duration,

    /// Save this much of the time after it
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration_or_zero, allow_hyphen_values = true)]
    after: Duration,

    /// Write the traces to this folder
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Stop after this many traces
    #[arg(long, value_name = "N", value_parser = parse_count::<u64>, allow_hyphen_values = true)]
    count: Option<u64>,

    /// Stop after this long
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    duration: Option<Duration>,

    /// After a trace, let no wait trigger for this long
    #[arg(long, alias = "cool-down", value_name = "TIME", default_value = "30s", value_parser = parse_duration_or_zero, allow_hyphen_values = true)]
    cooldown: Duration,

    /// Keep this many traces, and delete the oldest
    #[arg(long, value_name = "N", default_value = "100", value_parser = parse_count::<u64>, allow_hyphen_values = true)]
    max_files: u64,

    /// Keep traces of this size in all, and delete the oldest
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = parse_size, allow_hyphen_values = true)]
    max_size: ByteSize,

    /// Hold at most this much of events, even if that is less than --before
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_size, allow_hyphen_values = true)]
    memory: ByteSize,

    /// Print each trigger as a line of JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    scope: scope::Args,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let request = request_on_user_signal()?;
    raise_limits();
    let settings = args.settings()?;
    let Targets { mut options, processes, command } = args.scope.resolve()?;
    options.counters.is_frugal = true;
    let folder =
        Folder::open(&args.output, Caps { files: args.max_files, bytes: args.max_size.0 })?;
    let name = escape::path(&args.output);

    let mut session = Session::new(command, processes, args.duration);
    session.needs_stdout = args.json;
    let (notices, _flush) = Printer::spawn(io::stderr())?;
    let (mut lines, _flush) = Printer::spawn(io::stdout())?;
    if session.command.is_some() && !args.json {
        lines = notices.clone();
    }
    let scribe = Scribe::spawn(folder, args.count.unwrap_or(u64::MAX), move |catch| {
        let mut line = Vec::new();
        match args.json {
            true => drop(output::json::write(&mut line, catch)),
            false => line.extend(output::catch(catch).bytes().chain(*b"\n")),
        }
        lines.print(line);
    })?;

    let (whom, place) = (session.as_whom(), name.clone());
    let watch = move |until: &Until, started: Started| {
        let choice = source::choose(&options)?;
        let caveat = check_source(&choice, options.source, settings.limits)?;
        let (scope, source) = (options.scope.describe(), choice.source.name());
        let (triggers, pid) = (describe(settings.limits), std::process::id());
        let news = format!(
            "watching {scope} with {source}{whom}; {triggers}`kill -USR1 {pid}` saves a trace to \
             {place}; Ctrl-C stops"
        );
        let lines = scope::explain(&choice).into_iter().chain(caveat);
        let capture = choice.prepared.start(Watcher::new(settings))?;
        started.announce(lines.chain(capture.health().notices).chain([news]), None);
        Watcher::watch(capture, until, request, scribe)
    };
    session.run(watch, move |outcome, _| {
        let Outcome { written, failed, skipped_waits, lost_events } = outcome?;
        let mut line = format!("wrote {} to {name}", counted(written, "trace"));
        if skipped_waits > 0 {
            line += &format!("; {} in the last cool-down", counted(skipped_waits, "long wait"));
        }
        if lost_events > 0 {
            line += &format!("; {} lost, which can hide a wait", counted(lost_events, "event"));
        }
        ensure!(failed == 0, "{line}; {} could not be written", counted(failed, "trace"));
        notices.print(format!("schedtrace: {line}\n"));
        Ok(())
    })
}

impl Args {
    fn settings(&self) -> Result<Settings> {
        let [cpu_wait, throttled, uninterruptible] =
            [self.over, self.throttled, self.uninterruptible].map(|it| it.map(Nanos::from));
        let limits = Limits { cpu_wait, throttled, uninterruptible };
        ensure!(
            limits.longest().is_some() || self.signal_only,
            "say what to watch for: --over 20ms, --throttled, --uninterruptible or --signal-only"
        );
        ensure!(self.memory >= LEAST_SIZE, "--memory must be at least {LEAST_SIZE}");
        ensure!(self.max_size >= LEAST_SIZE, "--max-size must be at least {LEAST_SIZE}");
        Ok(Settings {
            limits,
            before: self.before.into(),
            after: self.after.into(),
            cool_down: self.cooldown.into(),
            memory: self.memory.0.try_into()?,
        })
    }
}

/// A watch that cannot see what it waits for would stay silent, and seem to prove that all is well.
fn check_source(choice: &Choice, asked: Option<Source>, limits: Limits) -> Result<Option<String>> {
    let is_cpu_only = limits.throttled.is_none() && limits.uninterruptible.is_none();
    let lesser = match choice.source {
        _ if choice.source == Source::Ebpf || limits.longest().is_none() => return Ok(None),
        Source::Perf if is_cpu_only && asked.is_some() => {
            let caveat = "perf sees a wait only after a preemption, and counts throttling in it; a \
                          thread that is slow to run after a wakeup does not trigger";
            return Ok(Some(caveat.into()));
        }
        Source::Perf if is_cpu_only => "--source perf for waits after a preemption alone",
        _ => "--signal-only",
    };
    match choice.obstacles.first() {
        Some(obstacle) => bail!(
            "only eBPF sees every wait, and {obstacle}; use sudo, see `schedtrace doctor`, or \
             settle for {lesser}"
        ),
        None => bail!(
            "--source {} cannot see such waits; use --source ebpf, or {lesser}",
            choice.source.name()
        ),
    }
}

fn describe(limits: Limits) -> String {
    let all = [
        (limits.cpu_wait, "a wait for a CPU"),
        (limits.throttled, "throttling"),
        (limits.uninterruptible, "an uninterruptible wait"),
    ];
    let each =
        |(limit, what): (Option<_>, _)| Some(format!("{what} over {} or ", duration(limit?)));
    all.into_iter().filter_map(each).collect()
}

/// As seconds, `--over 20` would never trigger, and nobody would learn why.
fn parse_limit(text: &str) -> Result<Duration, String> {
    let (limit, text) = (parse_duration(text)?, text.trim());
    match text.parse::<f64>() {
        Ok(_) => Err(format!("it needs a unit, as in {text}ms or {text}s")),
        Err(_) => Ok(limit),
    }
}
