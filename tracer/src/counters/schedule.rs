//! The sampling thread: what to read next, and when the budget allows it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, thread};

use rustc_hash::FxHashSet;

use super::budget::Budget;
use super::pace::Pace;
use super::reader::Reader;
use super::sampler::Link;
use super::{Config, Finished, Target};
use crate::clock::{self, now};
use crate::timeline::{Nanos, Owner, Sample, Timestamp, Upid, Utid};

const DEFAULT_INTERVAL: Nanos = Nanos::from_millis(100);
const SHORTEST_INTERVAL: Nanos = Nanos::from_millis(1);
pub(super) const SLOWED: &str = "To stay within";
/// Shares of one core, by default, frugally, and when the user has chosen the interval.
const DEFAULT_SHARE: f64 = 0.003;
const FRUGAL_SHARE: f64 = 0.001;
const CHOSEN_SHARE: f64 = 0.05;
/// The system's counters go first, but leave the rest of the budget to waiting threads.
const SYSTEM_PART: f64 = 2.0 / 3.0;
/// A long sweep hands over its samples as it goes.
const BATCH_LEN: usize = 512;

pub(super) struct Schedule {
    link: Link,
    reader: Reader,
    config: Config,
    interval: Nanos,
    share: f64,
    budget: Budget,
    system_budget: Budget,
    /// This thread's CPU clock, as far as it has been charged.
    charged: Timestamp,
    system: Pace,
    threads: Pace,
    sweep: Option<Sweep>,
    samples: Vec<Sample>,
    notices: Vec<String>,
    threads_read: u64,
    threads_skipped: u64,
    samples_lost: u64,
}

struct Sweep {
    waiting: BTreeMap<Utid, Target>,
    processes_read: FxHashSet<Upid>,
}

impl Config {
    pub fn interval(&self) -> Nanos {
        self.interval.map_or(DEFAULT_INTERVAL, Nanos::from).max(SHORTEST_INTERVAL)
    }
}

impl Schedule {
    pub(super) fn start(config: Config, link: Link) -> Self {
        let interval = config.interval();
        let share = match config.interval {
            Some(_) => CHOSEN_SHARE,
            None if config.is_frugal => FRUGAL_SHARE,
            None => DEFAULT_SHARE,
        };
        let (mut samples, mut notices) = (Vec::new(), Vec::new());
        let now = now();
        let reader = Reader::open(&config.root, &config.selection, &mut samples, &mut notices);
        if !reader.reads_tasks() {
            link.signals.sweep_due_ns.store(u64::MAX, SeqCst);
        }
        let due = if config.selection.is_empty() { Timestamp::MAX } else { now + interval };
        Self {
            link,
            reader,
            config,
            interval,
            share,
            budget: Budget::new(share, now),
            system_budget: Budget::new(share * SYSTEM_PART, now),
            // Starting up happens once, and a debt for it would leave a short trace bare.
            charged: clock::thread_cpu_time(),
            system: Pace::new(interval, now, due),
            threads: Pace::new(interval, now, now),
            sweep: None,
            samples,
            notices,
            threads_read: 0,
            threads_skipped: 0,
            samples_lost: 0,
        }
    }

    pub(super) fn run(&mut self) -> Finished {
        while !self.is_stopping() {
            self.receive();
            // An offer wakes us whether or not we are in debt.
            if self.budget.is_solvent(now()) {
                self.read_system_if_due();
                self.read_threads();
            }
            self.hand_over();
            self.rest();
        }
        self.reader.read_system(&mut self.samples);
        self.finish()
    }

    fn receive(&mut self) {
        // Exits first: the offer that named one of them is then sure to be seen too.
        let exits: Vec<_> = self.link.exits.try_iter().collect();
        if let Ok(targets) = self.link.offers.try_recv()
            && self.reader.reads_tasks()
        {
            let wanted = targets
                .into_iter()
                .filter(|target| !self.config.excludes(Some(target.tid), &target.name));
            let waiting = wanted.map(|target| (target.thread, target)).collect();
            self.threads.begin_round(now());
            self.sweep = Some(Sweep { waiting, processes_read: FxHashSet::default() });
        }
        for owner in exits {
            self.reader.forget(owner);
            if let (Owner::Thread(thread), Some(sweep)) = (owner, &mut self.sweep) {
                sweep.waiting.remove(&thread);
            }
        }
        if self.link.signals.exits_overflowed.swap(false, SeqCst) {
            self.reader.forget_all();
        }
    }

    fn read_system_if_due(&mut self) {
        let now = now();
        if now < self.system.due {
            return;
        }
        let contested = self.sweep.is_some();
        if contested && !self.system_budget.is_solvent(now) {
            self.system.skip_round(now);
            return;
        }
        self.system.end_round(now);
        self.system.begin_round(now);
        self.charge();
        self.reader.read_system(&mut self.samples);
        let cost = self.charge();
        if contested {
            self.system_budget.spend(cost, now);
        }
    }

    /// Reads at least one, so that a sweep ends even where waking up takes the whole budget.
    fn read_threads(&mut self) {
        let Some(mut sweep) = self.sweep.take() else { return };
        while let Some((_, target)) = sweep.waiting.pop_first() {
            let with_process = !sweep.processes_read.contains(&target.process);
            if self.reader.read_task(&target, with_process, &mut self.samples) {
                sweep.processes_read.insert(target.process);
                self.threads_read += 1;
            } else {
                self.threads_skipped += 1;
            }
            if self.samples.len() >= BATCH_LEN {
                self.hand_over();
            }
            self.charge();
            let now = now();
            let must_pause =
                !self.budget.is_solvent(now) || now >= self.system.due || self.is_stopping();
            if must_pause && !sweep.waiting.is_empty() {
                self.sweep = Some(sweep);
                return;
            }
        }
        self.hand_over();
        self.threads.end_round(now());
        self.link.signals.sweep_due_ns.store(self.threads.due.0, SeqCst);
    }

    fn rest(&mut self) {
        self.charge();
        let (now, debt_paid) = (now(), self.budget.solvent_at());
        self.system.held_back |= debt_paid > self.system.due.max(now);
        let mut wake = self.system.due;
        if self.sweep.is_some() {
            self.threads.held_back |= debt_paid > now;
            wake = wake.min(now + DEFAULT_INTERVAL);
        }
        thread::park_timeout((wake.max(debt_paid) - now).into());
    }

    /// Pays for the CPU time since the last call, and returns it.
    fn charge(&mut self) -> Nanos {
        let clock = clock::thread_cpu_time();
        let cost = clock - mem::replace(&mut self.charged, clock);
        self.budget.spend(cost, now());
        cost
    }

    fn hand_over(&mut self) {
        let len = self.samples.len();
        if len > 0 && self.link.batches.try_send(mem::take(&mut self.samples)).is_err() {
            self.samples_lost += len as u64;
        }
    }

    fn is_stopping(&self) -> bool {
        self.link.signals.stop.load(SeqCst)
    }

    fn finish(&mut self) -> Finished {
        let describe = |(whose, pace): (_, &mut Pace)| {
            pace.end_round(now());
            Some(format!("up to {} for {whose}", rounded(pace.slowed_to()?)))
        };
        let paces = [("the threads", &mut self.threads), ("the system", &mut self.system)];
        let slowed: Vec<_> = paces.into_iter().filter_map(describe).collect();
        if !slowed.is_empty() {
            let remedy = if self.share < CHOSEN_SHARE {
                "setting --interval allows more"
            } else {
                "fewer --counters cost less"
            };
            self.notices.push(format!(
                "{SLOWED} {:.1}% of a core, a round of counters took {}, not {}; {remedy}.",
                self.share * 100.0,
                slowed.join(" and "),
                rounded(self.interval),
            ));
        }
        let stats = [
            ("counter_threads_read", self.threads_read),
            ("counter_threads_skipped", self.threads_skipped),
            ("counter_samples_lost", self.samples_lost),
            ("counter_cpu_ns", clock::thread_cpu_time().0),
        ];
        Finished {
            samples: mem::take(&mut self.samples),
            stats: stats.map(|(name, count)| (name.into(), count)).into(),
            notices: mem::take(&mut self.notices),
        }
    }
}

fn rounded(span: Nanos) -> String {
    format!("{} ms", Duration::from(span).as_millis())
}
