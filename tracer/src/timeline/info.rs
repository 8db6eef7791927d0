//! The rare and large payloads of events: what a trace, thread, cgroup, counter or stack is.

use super::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceInfo {
    pub ts: Timestamp,
    pub source: Source,
    pub sees: Visibility,
    /// Whom the trace follows, in words: `system`, `pid 42`, `cgroup /a`, `command make`.
    pub scope: String,
    /// Threads outside the scope appear only where they affect one inside.
    pub scoped: bool,
    /// The CPUs that were online at the start.
    pub cpus: Vec<Cpu>,
    pub host: Option<String>,
    pub kernel: Option<String>,
    /// Added to a timestamp, it gives `CLOCK_BOOTTIME`.
    pub boot_offset_ns: Option<i64>,
    /// Added to a timestamp, it gives nanoseconds since the Unix epoch.
    pub wall_offset_ns: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    Ebpf,
    Perf,
    Proc,
    /// Another program's FXT file.
    #[default]
    Foreign,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ebpf => "ebpf",
            Self::Perf => "perf",
            Self::Proc => "proc",
            Self::Foreign => "foreign",
        }
    }
}

/// What a recording could observe. The rest is shown as unknown, never as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Visibility {
    /// Tells uninterruptible waits from sleeps.
    pub uninterruptible: bool,
    pub migrations: bool,
    /// An `Enqueue` follows each `Wake` that is not a creation.
    pub enqueue: bool,
    pub syscalls: bool,
    pub blocked_functions: bool,
    pub throttling: bool,
    /// Takes user and waker stacks too.
    pub stacks: bool,
    /// It has no wakeups. A thread that leaves a CPU to wait is `State::Unknown` until it runs
    /// again, and `Usage` gives the totals of that time.
    pub only_totals: bool,
    /// It has no switches either.
    pub only_samples: bool,
}

/// A name as the kernel holds it: any bytes. Only `text::escape` may turn it into text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub Box<[u8]>);

impl Name {
    /// The name with each run of digits as one `*`.
    pub fn pool(&self) -> Self {
        let runs = self.0.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        Self(runs.map(|run| if run[0].is_ascii_digit() { b'*' } else { run[0] }).collect())
    }
}

impl From<&[u8]> for Name {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessInfo {
    pub ts: Timestamp,
    pub upid: Upid,
    /// `None` outside the recorder's pid namespace.
    pub pid: Option<Pid>,
    pub name: Name,
    /// `None` unless the parent is in the trace, and has not exited.
    pub parent: Option<Upid>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ThreadInfo {
    pub ts: Timestamp,
    pub utid: Utid,
    pub upid: Upid,
    /// `None` outside the recorder's pid namespace. It changes if a second thread calls `exec`.
    pub tid: Option<Tid>,
    pub name: Name,
    /// It changes if the thread enters or leaves a traced cgroup.
    pub in_scope: bool,
    pub kernel_thread: bool,
    /// It belongs to the process that made this trace.
    pub recorder: bool,
    pub context: Context,
}

impl ThreadInfo {
    /// The kernel keeps this much of a thread's name.
    pub const NAME_BYTES: usize = 15;
}

/// What decides when and where a thread may run. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    /// One of the kernel's `SCHED_*` numbers.
    pub policy: Option<u8>,
    pub nice: Option<i8>,
    /// In the kernel's list form: `0-3,8`.
    pub affinity: Option<Box<str>>,
    /// Its cgroup in the hierarchy that has the CPU controller.
    pub cgroup: Option<CgroupId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CgroupInfo {
    pub id: CgroupId,
    pub path: Name,
    /// Its own quota, not an ancestor's.
    pub quota: Option<Quota>,
}

/// The CPU time that a cgroup may use in each period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub runtime: Nanos,
    pub period: Nanos,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CounterInfo {
    pub id: CounterId,
    pub name: String,
    pub unit: String,
    /// It only grows, so its total is its last value less its first. Otherwise it is a level.
    pub cumulative: bool,
    pub description: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stack {
    pub id: StackId,
    /// Innermost first. A waiting thread's kernel stack omits the scheduler's own frames, so its
    /// first frame is the blocked function. An empty frame stands for callers that are hidden.
    pub frames: Vec<Frame>,
    /// Outer frames are missing, for want of frame pointers or of room.
    pub cut_short: bool,
}

impl Stack {
    pub fn innermost_function(&self) -> Option<&Name> {
        self.frames.first()?.function.as_ref()
    }
}

/// No frame holds an address: `offset` counts from the start of the module's file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Frame {
    pub function: Option<Name>,
    /// The file name of the executable or library.
    pub module: Option<Name>,
    /// In hexadecimal.
    pub build_id: Option<Box<str>>,
    pub offset: Option<u64>,
}

/// The kernel's counters for a thread at one moment. Two audits of a thread bound a stretch in
/// which the trace must show the same switches and much the same times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Audit {
    pub ts: Timestamp,
    pub thread: Utid,
    /// `nvcsw + nivcsw`.
    pub switches: u64,
    /// `sum_exec_runtime`. It lags by up to a tick while the thread runs, and can leave out
    /// interrupt and steal time.
    pub running: Nanos,
    /// `run_delay`: waits for a CPU that have ended, throttling included.
    pub waiting: Option<Nanos>,
}

/// What the kernel's counters say of a thread's `State::Unknown` time between two moments: how much,
/// but not when. What its other intervals show is left out. A thread's usages do not overlap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    pub ts: Timestamp,
    pub thread: Utid,
    pub start: Timestamp,
    /// Not after `ts`.
    pub end: Timestamp,
    pub spent: Spent,
}

impl Usage {
    /// The share of its time that `part` is, from 0 to 100.
    pub fn percent(&self, part: Nanos) -> i32 {
        (100.0 * part.0 as f64 / (self.end - self.start).0.max(1) as f64).round().min(100.0) as i32
    }

    /// How stale the CPU time of a running thread can be, on a CPU without a regular tick.
    pub const LONGEST_TICK: Nanos = Nanos::from_millis(1100);
}

/// The kernel counts a wait as it ends, so a usage can hold a little of the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub running: Nanos,
    /// For a CPU, throttling included.
    pub waiting: Nanos,
    /// Blocked in any way.
    pub sleeping: Nanos,
    pub switches: u64,
    pub preemptions: u64,
}

impl CounterInfo {
    /// With `Visibility::only_totals`, these counters of cgroups are all that tells of throttling.
    pub const THROTTLED_TIME: &str = "cgroup.throttled_time";
    pub const THROTTLED_PERIODS: &str = "cgroup.throttled_periods";
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trigger {
    /// When the wait passed its limit, or the signal came.
    pub ts: Timestamp,
    pub kind: TriggerKind,
    /// `None` for a signal.
    pub stall: Option<Stall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TriggerKind {
    CpuWait,
    Throttled,
    Uninterruptible,
    Signal,
}

/// A wait that passed a limit. It can reach past either end of its trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stall {
    /// `None` if it had exited when the trace starts.
    pub thread: Option<Utid>,
    pub start: Timestamp,
    pub end: Timestamp,
    /// The part that is of the trigger's kind. A wait for a CPU can be partly throttling.
    pub length: Nanos,
    pub limit: Nanos,
    /// Its start or its end was not seen, so it lasted at least this long.
    pub clipped: bool,
}

impl TriggerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::CpuWait => "cpu_wait",
            Self::Throttled => "throttled",
            Self::Uninterruptible => "uninterruptible",
            Self::Signal => "signal",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct End {
    pub ts: Timestamp,
    /// Why recording stopped, in words: `duration reached`, `SIGINT`.
    pub reason: String,
    /// Named counts of anomalies and skipped work.
    pub stats: Vec<(String, u64)>,
    /// What a reader should know of this recording, one sentence each.
    pub notices: Vec<String>,
}

impl End {
    pub const TARGET_EXITED: &str = "target exited";
    pub const COMMAND_EXITED: &str = "command exited";

    /// The stat for events that were lost outside any gap.
    pub const EVENTS_MISSED: &str = "events_missed";
    /// Stacks that the kernel's side left out, for want of budget or room.
    pub const STACKS_SKIPPED: &str = "stacks_skipped";
    /// Stacks that came too late, or whose process's mappings were unknown.
    pub const STACKS_DROPPED: &str = "stacks_dropped";
    pub const STACKS_OVER_LIMIT: &str = "stacks_over_limit";
    /// Distinct stacks that still had no names when the stop could wait no longer.
    pub const STACKS_UNNAMED: &str = "stacks_unnamed";
    /// Distinct stacks with a frame in a file that could not be read.
    pub const STACKS_UNREADABLE: &str = "stacks_with_unreadable_files";

    pub fn events_missed(&self) -> u64 {
        let missed = self.stats.iter().filter(|(name, _)| name == Self::EVENTS_MISSED);
        missed.map(|(_, count)| count).sum()
    }
}
