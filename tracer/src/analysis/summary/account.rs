//! Running totals for a thread, a group of threads and a CPU.

use rustc_hash::FxHashMap;

use super::holders::{History, Waited};
use super::members::Who;
use super::self_check::Ledger;
use super::sums::Sums;
use super::{Activity, Group, Tally};
use crate::analysis::Window;
use crate::analysis::latency::{Distribution, Wait};
use crate::timeline::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bucket {
    Running,
    Runnable,
    Throttled,
    Sleeping,
    Uninterruptible,
    Io,
    Other,
    Unknown,
}

impl Bucket {
    /// Those in which there is work to do. All but the first are delays.
    pub const ACTIVE: [Self; 5] =
        [Self::Running, Self::Runnable, Self::Throttled, Self::Uninterruptible, Self::Io];

    #[inline]
    pub fn of(interval: &Interval) -> Self {
        use State::*;
        match interval.state {
            Running => Self::Running,
            Runnable | Preempted | Waking if interval.throttled_by.is_some() => Self::Throttled,
            Runnable | Preempted | Waking => Self::Runnable,
            Sleeping | Idle => Self::Sleeping,
            Uninterruptible => Self::Uninterruptible,
            UninterruptibleIo => Self::Io,
            Stopped | Traced | Dead | Zombie | Parked => Self::Other,
            Unknown => Self::Unknown,
        }
    }

    #[inline]
    pub fn is_off_queue(self) -> bool {
        !matches!(self, Self::Running | Self::Runnable | Self::Throttled)
    }
}

#[derive(Debug, Default)]
pub(super) struct Totals {
    /// By `Bucket`.
    pub times: [Nanos; 8],
    pub switches: u64,
    pub preemptions: u64,
    pub migrations: u64,
    pub waits: Distribution,
}

impl Totals {
    /// For the end of a run, if that was seen.
    #[inline(always)]
    pub fn count_switch(&mut self, left_as: Option<State>) {
        if let Some(state) = left_as {
            self.switches += 1;
            self.preemptions += u64::from(state.waits_for_cpu());
        }
    }

    pub fn time(&self, buckets: &[Bucket]) -> Nanos {
        buckets.iter().map(|&bucket| self.times[bucket as usize]).sum()
    }

    /// The time in any known state.
    pub fn seen(&self) -> Nanos {
        self.times[..Bucket::Unknown as usize].iter().copied().sum()
    }

    /// Moves what the kernel's counters explain out of the unknown time.
    pub fn explain(&mut self, spent: Spent) {
        let spent = spent.taken_from(&mut self.times[Bucket::Unknown as usize]);
        self.times[Bucket::Running as usize] += spent.running;
        self.times[Bucket::Runnable as usize] += spent.waiting;
        self.times[Bucket::Sleeping as usize] += spent.sleeping;
        self.switches = self.switches.saturating_add(spent.switches);
        self.preemptions = self.preemptions.saturating_add(spent.preemptions);
    }

    pub fn activity(&mut self, sees: Visibility, in_scope: bool) -> Activity {
        let [running, runnable, throttled, sleeping, non_io, io, other, unknown] = self.times;
        // What cannot be told apart stays in the wider state.
        let split = |wider: Nanos, part: Nanos, seen: bool| match (in_scope, seen) {
            (false, _) => (None, None),
            (true, false) => (Some(wider + part), None),
            (true, true) => (Some(wider), Some(part)),
        };
        let (runnable_ns, throttled_ns) = split(runnable, throttled, sees.throttling);
        let (sleeping_ns, uninterruptible_ns) = split(sleeping, non_io + io, sees.uninterruptible);
        Activity {
            switches: self.switches,
            preemptions: in_scope.then_some(self.preemptions),
            migrations: (in_scope && sees.migrations).then_some(self.migrations),
            observed_ns: self.times.into_iter().sum(),
            running_ns: running,
            runnable_ns,
            throttled_ns,
            sleeping_ns,
            uninterruptible_ns,
            other_ns: (in_scope && !sees.only_totals).then_some(other),
            unknown_ns: unknown,
            io_wait_ns: uninterruptible_ns.map(|_| io),
            cpu_wait: (in_scope && !sees.only_totals).then(|| self.waits.settle()),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct GroupAccount {
    pub threads: u64,
    pub totals: Totals,
}

impl GroupAccount {
    pub fn add(&mut self, thread: &Totals) {
        self.threads += 1;
        let totals = &mut self.totals;
        totals.times.iter_mut().zip(thread.times).for_each(|(sum, time)| *sum += time);
        totals.switches = totals.switches.saturating_add(thread.switches);
        totals.preemptions = totals.preemptions.saturating_add(thread.preemptions);
        totals.migrations += thread.migrations;
        totals.waits.merge(&thread.waits);
    }

    pub fn group(&mut self, sees: Visibility) -> Group {
        Group { thread_count: self.threads, activity: self.totals.activity(sees, true) }
    }
}

#[derive(Debug)]
pub(super) struct ThreadAccount {
    pub totals: Totals,
    /// An interval that ends before this lies within the window, and holds no audit.
    pub plain_until: Timestamp,
    /// The unthrottled part of the present wait for a CPU that lies in the window.
    pub waited: Nanos,
    pub holders: Waited,
    pub who: Who,
    pub info: Box<ThreadInfo>,
    pub was_in_scope: bool,
    /// Some of its life lies in the window.
    pub in_window: bool,
    /// Both stay empty in a brief summary.
    pub wakers: Sums<Waker, u64>,
    pub blocked: Sums<Blockage, Tally>,
    /// Its sleeps that another thread ended. Not in a brief summary either.
    pub awaited: Tally,
    pub rare: Box<Rare>,
}

/// What a switch seldom needs. It is kept apart, so that more accounts fit a CPU's cache.
#[derive(Debug, Default)]
pub(super) struct Rare {
    /// The cgroup, end and length of the latest throttled stretch.
    pub last_throttled: Option<(CgroupId, Timestamp, Nanos)>,
    /// The part of its usages that lies in the window.
    pub spent: Spent,
    /// Its longest uninterruptible wait.
    pub worst_stuck: Wait,
    /// By a signal or a debugger.
    pub stopped: Nanos,
    pub worst_stop: Wait,
    pub first_seen: Timestamp,
    pub glimpse: Option<Glimpse>,
    pub ledger: Ledger,
    pub pid: Option<Pid>,
}

impl ThreadAccount {
    /// Adds its wakeups to the count of each thread that made them.
    pub fn count_wakeups(&self, made: &mut FxHashMap<Utid, u64>, is_wanted: impl Fn(Utid) -> bool) {
        for (waker, count) in self.wakers.iter() {
            if let Waker::Thread(thread) = *waker
                && is_wanted(thread)
            {
                *made.entry(thread).or_default() += count;
            }
        }
    }

    pub fn blocked_with_stacks(&self) -> Nanos {
        let with_stacks = self.blocked.iter().filter(|(it, _)| it.stacks != [None; 4]);
        with_stacks.map(|(_, tally)| tally.total_ns).max().unwrap_or_default()
    }

    pub fn new(info: Box<ThreadInfo>, who: Who) -> Self {
        Self {
            totals: Totals::default(),
            plain_until: Timestamp(0),
            waited: Nanos::ZERO,
            holders: Waited::new(info.utid),
            who,
            rare: Box::new(Rare { first_seen: info.ts, ..Rare::default() }),
            info,
            was_in_scope: false,
            in_window: false,
            wakers: Sums::default(),
            blocked: Sums::default(),
            awaited: Tally::default(),
        }
    }

    /// Switches do not end a glimpse here, or short sleeps would count for too little.
    pub fn close_glimpse(&mut self, now: Timestamp, window: Window) {
        if let Some(Glimpse { ts, state, syscall, function, .. }) = self.rare.glimpse.take()
            && let Some(length) = window.overlap(ts, now).filter(|_| state.is_blocked())
        {
            let blockage = Blockage { state, syscall, stacks: [function, None, None, None] };
            self.blocked.add(blockage, Tally::of(length));
        }
    }
}

/// What blocked intervals are grouped by, until names are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Blockage {
    pub state: State,
    pub syscall: Option<SyscallId>,
    pub stacks: [Option<StackId>; 4],
}

#[derive(Debug, Default)]
pub(super) struct CpuAccount {
    /// It was online at the start, or was seen later.
    pub exists: bool,
    pub running: Nanos,
    pub outsiders: Nanos,
    pub idle: Nanos,
    pub runnable: Nanos,
    pub switches: u64,
    pub migrations: u64,
    pub waits: Distribution,
    pub history: History,
}
