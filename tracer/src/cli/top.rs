//! `schedtrace top`. The drain thread feeds a thread that shows, and never waits for it.

mod feed;
mod flag;
mod jobs;
mod log;
mod screen;

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;

use self::feed::{Feed, Message};
use self::flag::Flag;
use self::log::Log;
use self::screen::Screen;
use super::notify;
use super::scope::{self, Targets};
use super::supervise::Session;
use super::values::{parse_count, parse_duration, parse_size};
use crate::capture::launch::raise_limits;
use crate::output::top::{Arrangement, Grouping, Sort, plain, terminal};
use crate::text::units::counted;
use crate::timeline::End;

const SHORTEST_DELAY: Duration = Duration::from_millis(100);
/// So that the screen does not open empty.
const FIRST_DELAY: Duration = Duration::from_millis(300);
/// How long a signal waits for a terminal or a reader that takes no output.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Refresh this often
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = parse_delay, allow_hyphen_values = true)]
    delay: Duration,

    /// Stop after this many refreshes
    #[arg(short = 'n', long, value_name = "N", value_parser = parse_count::<usize>, allow_hyphen_values = true)]
    count: Option<usize>,

    /// Print plain text, as when piped
    #[arg(short, long)]
    batch: bool,

    /// What a row stands for; a cgroup includes those below it
    #[arg(long, value_name = "ROWS", value_enum, default_value_t, ignore_case = true)]
    by: Grouping,

    /// What to sort the rows by; delay is all kinds of waiting together
    #[arg(short, long, value_enum, default_value_t, ignore_case = true)]
    sort: Sort,

    /// Show only rows with this in their name, or with this tid or pid; a|b is either
    #[arg(short = 'F', long, value_name = "TEXT")]
    filter: Option<String>,

    /// In plain text, print only the first N rows [default: all that ran or waited]
    #[arg(long, value_name = "N", value_parser = parse_count::<usize>, allow_hyphen_values = true)]
    rows: Option<usize>,

    /// How far back Enter explains and s saves
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_duration, allow_hyphen_values = true)]
    keep: Duration,

    /// Hold at most this much of events, even if that is less than --keep
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size, allow_hyphen_values = true)]
    memory: ByteSize,

    #[command(flatten)]
    scope: scope::Args,
}

/// How the thread that shows has ended.
enum Shown {
    /// With what is to be said once the terminal is back.
    Done(Vec<String>),
    ReaderLeft,
}

pub fn run(args: Args) -> Result<ExitCode> {
    raise_limits();
    let Targets { options, processes, mut command } = args.scope.resolve()?;
    let has_screen = !args.batch && terminal::is_usable();
    let log = command.as_mut().filter(|_| has_screen).map(Log::attach).transpose()?;
    let mut session = Session::new(command, processes, None);
    session.needs_stdout = true;

    let (messages, inbox) = mpsc::channel();
    let feed = Feed {
        options: options.clone(),
        delay: args.delay.into(),
        first_delay: if has_screen { args.delay.min(FIRST_DELAY) } else { args.delay }.into(),
        keep: args.keep.max(args.delay).into(),
        memory: has_screen.then_some(args.memory),
        messages: messages.clone(),
    };
    let filter = args.filter.unwrap_or_default();
    let arrangement =
        Arrangement { grouping: args.by, sort: args.sort, filter, ..Arrangement::default() };
    let (count, rows) = (args.count.unwrap_or(usize::MAX), args.rows.unwrap_or(usize::MAX));
    let screen = has_screen.then(|| (messages.clone(), session.command.is_some()));
    let (stop, (has_shown, shown)) = (session.stop.clone(), mpsc::channel());
    std::thread::Builder::new().name("schedtrace-tty".into()).spawn(move || {
        let show = || match screen {
            Some((messages, has_command)) => {
                Screen::new(arrangement, count, has_command, messages).run(&inbox)
            }
            None => print(&inbox, &arrangement, count, rows),
        };
        let outcome =
            catch_unwind(AssertUnwindSafe(show)).unwrap_or_else(|_| bail!("the view failed"));
        let _ = (has_shown.send(outcome), stop.send("quit".into()));
    })?;

    let mut is_concluded = false;
    let status = session.run(
        |until, started| feed.run(until, started),
        |outcome, _| {
            is_concluded = true;
            let end = outcome.as_ref().ok();
            let shown = wait_for_output(&shown, &messages, end.is_some_and(feed::is_targets_end));
            let end = outcome?;
            if let Some(Shown::Done(lines)) = shown? {
                lines.into_iter().for_each(notify);
                closing_lines(&end)
                    .filter(|line| !options.counters.is_routine(line))
                    .for_each(notify);
            }
            Ok(())
        },
    );
    if !is_concluded {
        wait_for_output(&shown, &messages, false)?;
    }
    log.into_iter().for_each(Log::close);
    status
}

fn print(
    inbox: &Receiver<Message>,
    arrangement: &Arrangement,
    count: usize,
    rows: usize,
) -> Result<Shown> {
    let mut left = count;
    while left > 0 {
        match inbox.recv()? {
            Message::Started(lines) => lines.into_iter().for_each(notify),
            Message::Refresh(refresh) => {
                match io::stdout().write_all(plain(&refresh.reading, arrangement, rows).as_bytes())
                {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                        return Ok(Shown::ReaderLeft);
                    }
                    outcome => outcome.context("cannot write to standard output")?,
                }
                left -= 1;
            }
            _ => break,
        }
    }
    Ok(Shown::Done(Vec::new()))
}

/// After a target's end, the user may go on reading until a signal comes. `None` if the output is stuck.
fn wait_for_output(
    shown: &Receiver<Result<Shown>>,
    messages: &mpsc::Sender<Message>,
    may_linger: bool,
) -> Result<Option<Shown>> {
    let signal = may_linger.then(|| Flag::on(&[libc::SIGINT, libc::SIGTERM])).transpose()?;
    let _ = messages.send(Message::Ended);
    let mut deadline = None;
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        if deadline.is_none() && signal.as_ref().is_none_or(Flag::take) {
            let _ = messages.send(Message::Close);
            deadline = Some(Instant::now() + PATIENCE);
        }
        if let Ok(shown) = shown.recv_timeout(Flag::PERIOD) {
            return shown.map(Some);
        }
    }
    terminal::restore_mode();
    Ok(None)
}

/// What a source can say only at its end.
fn closing_lines(end: &End) -> impl Iterator<Item = String> {
    let count = end.events_missed();
    let missed = (count > 0).then(|| format!("missed {} outside any gap", counted(count, "event")));
    let reason = feed::is_targets_end(end).then(|| end.reason.clone());
    end.notices.iter().cloned().chain(missed).chain(reason)
}

fn parse_delay(text: &str) -> Result<Duration, String> {
    let delay = parse_duration(text)?;
    (delay >= SHORTEST_DELAY).then_some(delay).ok_or("it must be at least 100ms".into())
}
