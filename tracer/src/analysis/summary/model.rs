//! The summary's data, under the names that `report --json` prints. `docs/report.md` defines them.
//! `None` is what the trace could not see.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::{CounterSummary, Finding, SelfCheck};
use crate::analysis::{Latency, Triggered, WaitBucket};
use crate::timeline::*;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// Costliest first. The output adds words and a command to each.
    #[serde(skip)]
    pub findings: Vec<Finding>,
    /// What it was read from, unless that was a stream.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// Empty unless only leaders were asked for.
    #[serde(skip)]
    pub omitted: Omitted,
    /// It is about only the threads that a filter chose.
    pub filtered: bool,
    pub source: &'static str,
    /// `blocked_in` and `top_stacks` come from samples, and totals from the kernel's counters.
    pub sampled: bool,
    pub complete: bool,
    /// What is wrong with the file, in words.
    pub fault: Option<String>,
    pub lost_events: u64,
    /// Of the part that is summarised.
    pub start_ns: Timestamp,
    pub duration_ns: Nanos,
    pub trace_start_ns: Timestamp,
    pub trace_duration_ns: Nanos,
    pub wall_offset_ns: Option<i64>,
    pub scope: String,
    pub scoped: bool,
    pub host: Option<String>,
    pub kernel: Option<String>,
    pub end_reason: Option<String>,
    /// Of a trace that `watch` wrote.
    pub trigger: Option<Triggered>,
    /// Over the threads in scope.
    pub total: Group,
    /// In order of first appearance. A brief summary has only the busiest.
    pub threads: Vec<ThreadSummary>,
    pub processes: Vec<ProcessSummary>,
    pub pools: Vec<PoolSummary>,
    pub cpu_wait_histogram: Option<Vec<WaitBucket>>,
    pub cpus: Vec<CpuSummary>,
    pub throttling: Option<Vec<Throttling>>,
    /// Those that `top_stacks` refer to.
    pub stacks: BTreeMap<StackId, StackSummary>,
    /// Those that belong to no thread or process.
    pub counters: Vec<CounterSummary>,
    pub gaps: Vec<Gap>,
    pub self_check: SelfCheck,
    pub stats: BTreeMap<String, u64>,
    pub notices: Vec<String>,
}

/// Of the threads and processes that were left out.
#[derive(Clone, Debug, Default)]
pub struct Omitted {
    pub threads: u64,
    /// Each cumulative counter's total, and its longest span.
    pub counters: BTreeMap<std::sync::Arc<str>, (i64, Nanos)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Activity {
    pub switches: u64,
    pub preemptions: Option<u64>,
    pub migrations: Option<u64>,
    /// The sum of the seven durations that follow.
    pub observed_ns: Nanos,
    pub running_ns: Nanos,
    pub runnable_ns: Option<Nanos>,
    pub throttled_ns: Option<Nanos>,
    pub sleeping_ns: Option<Nanos>,
    pub uninterruptible_ns: Option<Nanos>,
    pub other_ns: Option<Nanos>,
    pub unknown_ns: Nanos,
    /// Part of `uninterruptible_ns`.
    pub io_wait_ns: Option<Nanos>,
    pub cpu_wait: Option<Latency>,
}

impl Activity {
    /// Time in which there was work to do. Threads are ranked by it.
    pub fn active(&self) -> Nanos {
        self.running_ns + self.delayed()
    }

    /// Time in which there was work to do, but no running.
    pub fn delayed(&self) -> Nanos {
        [self.runnable_ns, self.throttled_ns, self.uninterruptible_ns].into_iter().flatten().sum()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub thread_count: u64,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Clone, Debug, Serialize)]
pub struct ThreadSummary {
    pub utid: Utid,
    pub upid: Upid,
    pub tid: Option<Tid>,
    pub pid: Option<Pid>,
    pub name: Name,
    /// At any time. If not, only its runs in a target's way were seen.
    pub in_scope: bool,
    pub kernel_thread: bool,
    pub recorder: bool,
    #[serde(flatten)]
    pub activity: Activity,
    pub policy: Option<&'static str>,
    pub nice: Option<i8>,
    pub affinity: Option<Box<str>>,
    pub cgroup: Option<Name>,
    /// How often it woke a thread in scope.
    pub wakeups_made: Option<u64>,
    /// This and the next two lists start with their largest entry.
    pub woken_by: Option<Vec<WokenBy>>,
    pub blocked_in: Option<Vec<BlockedIn>>,
    pub top_stacks: Vec<BlockedAt>,
    pub counters: Vec<CounterSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WokenBy {
    #[serde(flatten)]
    pub waker: NamedWaker,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum NamedWaker {
    Thread { utid: Utid, tid: Option<Tid>, name: Option<Arc<Name>> },
    Timer,
    Irq { line: IrqLine, name: Option<Box<str>> },
    Softirq { vector: Softirq, name: Option<&'static str> },
    Interrupt,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Tally<Worst = Nanos> {
    pub count: u64,
    pub total_ns: Nanos,
    pub worst_ns: Worst,
}

impl Tally {
    pub(super) fn of(length: Nanos) -> Self {
        Self { count: 1, total_ns: length, worst_ns: length }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.total_ns += other.total_ns;
        self.worst_ns = self.worst_ns.max(other.worst_ns);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BlockedIn {
    /// As `State::letters` gives it.
    pub state: &'static str,
    pub io_wait: Option<bool>,
    pub syscall: Option<Box<str>>,
    pub blocked_function: Option<Name>,
    /// The tally is an estimate: each sample stands for the time up to the next.
    pub sampled: bool,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BlockedAt {
    pub state: &'static str,
    pub kernel: Option<StackId>,
    pub user: Option<StackId>,
    pub waker_kernel: Option<StackId>,
    pub waker_user: Option<StackId>,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, Serialize)]
pub struct StackSummary {
    pub frames: Vec<Frame>,
    pub cut_short: bool,
}

/// Over the process's threads in scope.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessSummary {
    pub upid: Upid,
    pub pid: Option<Pid>,
    pub name: Name,
    #[serde(flatten)]
    pub group: Group,
    pub counters: Vec<CounterSummary>,
}

/// Over the threads in scope whose names differ only in their digits.
#[derive(Clone, Debug, Serialize)]
pub struct PoolSummary {
    #[serde(flatten)]
    pub threads: Threads,
    pub kernel_thread: bool,
    pub recorder: bool,
    /// From the first sight of one to the last, or their known time if that is less.
    pub present_ns: Nanos,
    #[serde(flatten)]
    pub group: Group,
    /// Their sleeps that another thread ended.
    pub woken_by_threads: Option<Tally>,
    /// Who held the CPUs that they waited for, longest first.
    pub held_by: Vec<Held>,
}

/// One thread, or several of one pool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Threads {
    /// The name with each run of digits as `*`.
    pub pool: Name,
    /// The pool's, if their names differ.
    pub name: Name,
    pub tid: Option<Tid>,
    pub several: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Held {
    #[serde(flatten)]
    pub holder: Holder,
    pub duration_ns: Nanos,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Holder {
    Threads(Threads),
    /// Others of the waiting thread's pool and process.
    OwnPool,
    /// The CPU was idle, in a wait short enough to be its waking up.
    WakingCpu,
    IdleCpu,
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct CpuSummary {
    pub cpu: Cpu,
    /// This and the next three add up to the summary's duration.
    pub running_ns: Nanos,
    pub outsiders_ns: Nanos,
    pub idle_ns: Nanos,
    pub unknown_ns: Nanos,
    pub switches: Option<u64>,
    /// To this CPU.
    pub migrations: Option<u64>,
    /// Summed over the threads on its run queue.
    pub runnable_ns: Option<Nanos>,
    /// The waits that ended on it.
    pub cpu_wait: Option<Latency>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Throttling {
    pub cgroup: Option<Name>,
    pub quota_ns: Option<Nanos>,
    pub period_ns: Option<Nanos>,
    /// Summed over its threads or, if it comes from `cpu.stat`, over CPUs.
    #[serde(flatten)]
    pub tally: Tally<Option<Nanos>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Gap {
    pub start_ns: Timestamp,
    pub duration_ns: Nanos,
    pub cpu: Option<Cpu>,
    /// `None` if the trace stops within the gap.
    pub lost: Option<u64>,
}
