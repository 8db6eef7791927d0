//! The drain loop's handle on the sampling thread. Only `stop` ever waits.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context, Result};

use super::reader::LACKING;
use super::schedule::{SLOWED, Schedule};
use super::{Selection, Target};
use crate::clock;
use crate::text::wanted::Wanted;
use crate::timeline::{Name, Owner, Sample, Tid};

const QUEUED_EXITS: usize = 4096;
const QUEUED_BATCHES: usize = 256;
/// Reading a thread's files can block on a lock that the thread holds.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Config {
    /// Where /proc is mounted. CPU frequencies come from the `sys` beside it.
    pub root: PathBuf,
    pub selection: Selection,
    /// `Some` if the user chose it, which also allows sampling more CPU time.
    pub interval: Option<Duration>,
    /// Sampling is to go on for weeks, and so takes less CPU time unless the user chose the interval.
    pub is_frugal: bool,
    /// The threads to leave unsampled.
    pub exclude: Vec<Wanted>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            root: "/proc".into(),
            selection: Selection::default(),
            interval: None,
            is_frugal: false,
            exclude: Vec::new(),
        }
    }
}

impl Config {
    pub fn excludes(&self, tid: Option<Tid>, name: &Name) -> bool {
        self.exclude.iter().any(|wanted| wanted.names(tid, name) || wanted.typed == *name)
    }

    /// Whether a notice only says that the defaults could not be met in full.
    pub fn is_routine(&self, notice: &str) -> bool {
        let names = |of: &Selection| of.iter().map(|(_, it)| it.name).collect::<Vec<_>>();
        (self.interval.is_none() && notice.starts_with(SLOWED))
            || (names(&self.selection) == names(&Selection::default())
                && notice.starts_with(LACKING))
    }
}

#[derive(Debug, Default)]
pub struct Finished {
    /// All that were not yet taken.
    pub samples: Vec<Sample>,
    pub stats: Vec<(String, u64)>,
    pub notices: Vec<String>,
}

pub struct Sampler {
    thread: Thread,
    signals: Arc<Signals>,
    offers: SyncSender<Vec<Target>>,
    exits: SyncSender<Owner>,
    batches: Receiver<Vec<Sample>>,
    finished: Receiver<Finished>,
}

/// The sampling thread's ends of the queues.
pub(super) struct Link {
    pub signals: Arc<Signals>,
    pub offers: Receiver<Vec<Target>>,
    pub exits: Receiver<Owner>,
    pub batches: SyncSender<Vec<Sample>>,
}

#[derive(Default)]
pub(super) struct Signals {
    /// When the next sweep of threads is due: never, while one is under way.
    pub sweep_due_ns: AtomicU64,
    pub exits_overflowed: AtomicBool,
    pub stop: AtomicBool,
}

impl Sampler {
    pub fn spawn(config: Config) -> Result<Self> {
        let signals = Arc::new(Signals::default());
        if !config.selection.iter().any(|(_, counter)| counter.source.is_per_task()) {
            signals.sweep_due_ns.store(u64::MAX, SeqCst);
        }
        let (offers, offered) = sync_channel(1);
        let (exits, exited) = sync_channel(QUEUED_EXITS);
        let (sampled, batches) = sync_channel(QUEUED_BATCHES);
        let (finish, finished) = sync_channel(1);
        let link =
            Link { signals: signals.clone(), offers: offered, exits: exited, batches: sampled };
        let handle = thread::Builder::new()
            .name("schedtrace-proc".into())
            .spawn(move || {
                let mut schedule = Schedule::start(config, link);
                // Closing thousands of files comes after this, so that it delays no stop.
                let _ = finish.send(schedule.run());
            })
            .context("cannot start the sampling thread")?;
        Ok(Self { thread: handle.thread().clone(), signals, offers, exits, batches, finished })
    }

    pub fn wants_threads(&self) -> bool {
        self.signals.sweep_due_ns.load(SeqCst) <= clock::now().0
    }

    /// Answers `wants_threads` with the threads that ran since the last offer. Each is read once
    /// before more are wanted, so that none starves.
    pub fn offer(&self, targets: Vec<Target>) {
        if !targets.is_empty() {
            self.signals.sweep_due_ns.store(u64::MAX, SeqCst);
            let _ = self.offers.try_send(targets);
            self.thread.unpark();
        }
    }

    /// A thread or process has exited.
    pub fn forget(&self, owner: Owner) {
        if self.exits.try_send(owner).is_err() {
            self.signals.exits_overflowed.store(true, SeqCst);
        }
    }

    /// Appends the samples so far, in order of time.
    pub fn take(&self, samples: &mut Vec<Sample>) {
        samples.extend(self.batches.try_iter().flatten());
    }

    /// Ends with a last reading of the system.
    pub fn stop(self) -> Finished {
        self.ask_to_stop();
        let mut finished = self.finished.recv_timeout(PATIENCE).unwrap_or_else(|_| Finished {
            notices: vec![
                "Sampling did not stop in time, so the last counter values are missing.".into(),
            ],
            ..Finished::default()
        });
        finished.samples.splice(..0, self.batches.try_iter().flatten());
        finished
    }

    fn ask_to_stop(&self) {
        self.signals.stop.store(true, SeqCst);
        self.thread.unpark();
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.ask_to_stop();
    }
}
