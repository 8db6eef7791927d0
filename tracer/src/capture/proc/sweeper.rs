//! Repeats sweeps on a thread of their own, since reading /proc can block, and within a CPU budget.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result};

use super::Note;
use super::census::Census;
use super::members::Adoption;
use crate::clock;
use crate::counters::{Budget, Config};
use crate::text::units::duration;
use crate::timeline::{Nanos, Timestamp};

/// Shares of one core, by default and when the user has chosen the interval.
const DEFAULT_SHARE: f64 = 0.1;
const CHOSEN_SHARE: f64 = 0.5;
/// Unless the user has chosen, cheap sweeps come sooner, since a thread's exit hides its last interval.
const BRISK_INTERVAL: Nanos = Nanos::from_millis(10);
const BRISK_SHARE: f64 = 0.03;
/// The first intervals double from here, so that a short command is seen at all.
const FIRST_INTERVAL: Nanos = Nanos::from_millis(2);
const QUEUED_NOTES: usize = 8192;

/// It hangs up after a last sweep, which `stop` asks for.
pub struct Sweeper {
    pub notes: Receiver<(Timestamp, Note)>,
    adoptions: Sender<Adoption>,
    running: Option<Sender<()>>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub forks: Option<u64>,
    pub stats: Vec<(&'static str, u64)>,
    pub notice: Option<String>,
}

impl Sweeper {
    pub fn spawn(census: Census, config: &Config) -> Result<Self> {
        let (sender, notes) = sync_channel(QUEUED_NOTES);
        let (adoptions, adopted) = channel();
        let (running, stopped) = channel();
        let is_chosen = config.interval.is_some();
        let job = Job { census, interval: config.interval(), is_chosen, sender, adopted, stopped };
        let thread = std::thread::Builder::new().name("schedtrace-scan".into());
        thread.spawn(|| job.run()).context("cannot start the sampling thread")?;
        Ok(Self { notes, adoptions, running: Some(running) })
    }

    pub fn adopt(&self, adoption: Adoption) {
        let _ = self.adoptions.send(adoption);
    }

    pub fn stop(&mut self) {
        self.running = None;
    }
}

struct Job {
    census: Census,
    interval: Nanos,
    is_chosen: bool,
    sender: SyncSender<(Timestamp, Note)>,
    adopted: Receiver<Adoption>,
    stopped: Receiver<()>,
}

impl Job {
    fn run(mut self) {
        let share = if self.is_chosen { CHOSEN_SHARE } else { DEFAULT_SHARE };
        let mut budget = Budget::new(share, clock::now());
        let mut interval = FIRST_INTERVAL.min(self.interval);
        let (mut due, mut slowest) = (clock::now() + interval, Nanos::ZERO);
        loop {
            let rest = Duration::from(due - clock::now());
            let is_last = self.stopped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout);
            let (began, cpu_time) = (clock::now(), clock::thread_cpu_time());
            self.adopted.try_iter().for_each(|adoption| self.census.adopt(adoption));
            // A full queue delays the sweep, which loses nothing: the kernel goes on counting.
            self.census.sweep(&mut |ts, note| drop(self.sender.send((ts, note))));
            if is_last {
                break;
            }
            let cost = clock::thread_cpu_time() - cpu_time;
            budget.spend(cost, clock::now());
            interval = (interval + interval).min(self.interval);
            if !self.is_chosen {
                interval =
                    interval.min(Nanos((cost.0 as f64 / BRISK_SHARE) as u64).max(BRISK_INTERVAL));
            }
            due = (began + interval).max(budget.solvent_at());
            slowest = slowest.max(due - began);
        }
        let notice = (slowest > self.interval + Nanos(self.interval.0 / 2)).then(|| {
            let remedy = if self.is_chosen { "" } else { "; setting --interval allows more" };
            format!(
                "Samples of the threads were up to {} apart, not {}, to stay within {:.0}% of a core{remedy}.",
                duration(slowest),
                duration(self.interval),
                share * 100.0,
            )
        });
        let stats = vec![("sweeps", self.census.sweeps), ("sweep_readings", self.census.readings)];
        let outcome = Outcome { forks: self.census.forks(), stats, notice };
        let _ = self.sender.send((clock::now(), Note::Finished(outcome.into())));
    }
}
