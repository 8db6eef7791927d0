//! The answer, as `why --json` prints it.

use serde::Serialize;

use crate::analysis::Triggered;
use crate::timeline::*;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Blame {
    /// The subject.
    pub threads: Vec<Who>,
    /// The name that they share, or its stem and `*`.
    pub name: Option<Name>,
    pub chosen_by: Choice,
    /// Summed over `threads`.
    pub wall_ns: Nanos,
    /// The largest sum of leaves of one kind and thread.
    pub cause: Cause,
    /// The largest sums of leaves of one kind and name, so that many small culprits count as one.
    pub causes_by_name: Vec<Cause>,
    pub breakdown: Vec<Node>,
    /// The breakdown with the leaves of each name merged.
    #[serde(skip)]
    pub outline: Vec<Node>,
    pub worst_delays: Vec<Delay>,
    /// Single waits for a busy thread that are far longer than those.
    pub longest_waits: Vec<Delay>,
    pub notes: Vec<Note>,
    pub source: &'static str,
    pub trace_start_ns: Timestamp,
    /// The window.
    pub start_ns: Timestamp,
    pub duration_ns: Nanos,
    /// If that chose the subject and the window.
    pub trigger: Option<Triggered>,
    /// What is wrong with the file.
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Thread,
    Name,
    Process,
    WorstVictim,
    Trigger,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Who {
    pub tid: Option<Tid>,
    pub name: Name,
    /// An earlier name, under which it did most of its running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ran_as: Option<Name>,
    pub pid: Option<Pid>,
    pub utid: Utid,
    pub kernel_thread: bool,
    pub cgroup: Option<Name>,
    pub container: Option<Name>,
    pub policy: Option<&'static str>,
    pub nice: Option<i8>,
}

/// One or more threads.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    pub count: u64,
    /// The name that all share, or its stem and `*`.
    pub name: Option<Name>,
    /// The one with most of the time, where that is known.
    pub first: Who,
    /// Their names differ, and no one of them has a tenth of the time.
    pub is_crowd: bool,
    /// Of a crowd: the process whose children have most of the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// All have the cgroup, policy and nice value of the first.
    #[serde(skip)]
    pub is_alike: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Parent {
    pub pid: Option<Pid>,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The only kind with children.
    Blocked,
    Running,
    CpuWait,
    Throttled,
    Timer,
    Io,
    Irq,
    Stopped,
    Unwoken,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Gap,
    OutOfScope,
    Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HeldBy {
    /// A thread that is no part of the subject.
    Other,
    Subject,
    Idle,
    Unknown,
}

/// Some of the subject's time. A detail is there only if it holds for nearly all of that time.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Part {
    pub kind: Kind,
    /// The waker for `Blocked`, the CPU's holder for `CpuWait`, and else the chain's last thread.
    pub thread: Option<Who>,
    pub duration_ns: Nanos,
    /// The same threads, even if they are several or part of the subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    /// Who wanted the CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiters: Option<Group>,
    #[serde(flatten)]
    pub details: Details,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_by: Option<HeldBy>,
    /// As `State::letters` has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syscall: Option<Box<str>>,
    /// That of the longest wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_function: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_by: Option<Who>,
    /// It cut the wait short with a signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signalled_by: Option<Who>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// `thread` delivers timers or interrupts, and was late.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// These waits timed out, and were repeated until `thread` ended one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retried: bool,
    /// The awaited thread did not exist yet, and `thread` is its creator.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unborn: bool,
    /// Links between this wait and its children are left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shortened: bool,
}

/// A cgroup's CPU quota.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Limit {
    pub cgroup: Option<Name>,
    pub quota_ns: Option<Nanos>,
    pub period_ns: Option<Nanos>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Node {
    #[serde(flatten)]
    pub part: Part,
    pub children: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    #[serde(flatten)]
    pub part: Part,
    /// The waits that lead from the subject to most of these leaves.
    pub through: Vec<Part>,
    /// Over a fifth of the time is reached in other ways.
    pub other_routes: bool,
    /// The subject slept of its own accord, or seems to have waited for work.
    pub idle: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Delay {
    pub ts: Timestamp,
    /// Of the largest leaf in it.
    pub kind: Kind,
    pub thread: Option<Who>,
    pub duration_ns: Nanos,
    /// The thread of the subject that it held up.
    pub victim: Who,
    /// Its largest sum of leaves by kind and name.
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Note {
    /// Another thread or process had the same id in the window, from this time on.
    ReusedId {
        other_ts: Timestamp,
    },
    /// The subject is a main thread, and another thread of its process was held up far more.
    WorseSibling {
        pid: Pid,
        thread: Who,
        lost_ns: Nanos,
    },
    /// `idle` is the CPU, of those that the thread may not use, that idled most while it waited.
    Affinity {
        thread: Who,
        allowed: Box<str>,
        cpus: usize,
        idle: Option<IdleCpu>,
    },
    /// The trace cannot tell throttling from a wait for a CPU, and there is a sign of it.
    ThrottlingUnseen {
        limit: Option<Limit>,
        /// By the cgroup's own count, summed over CPUs.
        throttled_ns: Option<Nanos>,
    },
    /// The threads that deliver timers on PREEMPT_RT are outside the trace's scope.
    TimersUnseen,
    /// The subject slept on timers again and again, while this child of its process lived.
    LivingChild {
        thread: Who,
    },
    /// Samples found the subject here for this much of the time in which they found it blocked.
    Sampled {
        syscall: Option<Box<str>>,
        blocked_function: Option<Name>,
        duration_ns: Nanos,
        of_ns: Nanos,
    },
    /// It left its CPU this often after next to no time, and seldom slept.
    ShortRuns {
        thread: Who,
        runs: u64,
        mean_ns: Nanos,
    },
    Steal {
        cpu: Cpu,
        duration_ns: Nanos,
    },
    Interrupts {
        cpu: Cpu,
        duration_ns: Nanos,
    },
    KernelTime {
        thread: Who,
        kernel_ns: Nanos,
        running_ns: Nanos,
        page_faults: Option<u64>,
    },
    Unknown {
        reason: Reason,
        duration_ns: Nanos,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct IdleCpu {
    pub cpu: Cpu,
    pub idle_ns: Nanos,
    pub of_ns: Nanos,
}

impl Part {
    /// The subject's own work, and not that of a thread that it waited for.
    pub fn is_own_running(&self) -> bool {
        self.kind == Kind::Running && self.group.is_none()
    }
}

impl Blame {
    /// What the text gives as the worst moments.
    pub fn worst(&self) -> &[Delay] {
        if self.longest_waits.is_empty() { &self.worst_delays } else { &self.longest_waits }
    }
}

impl Cause {
    /// The chain's last thread was seen to have something to do, and the subject was not idle.
    pub fn ends_busy(&self) -> bool {
        !self.idle && !self.ends_asleep() && self.part.kind != Kind::Unknown
    }

    /// No thread of the chain had anything to do.
    pub fn ends_asleep(&self) -> bool {
        let Part { kind, details, .. } = &self.part;
        matches!(kind, Kind::Timer | Kind::Irq | Kind::Unwoken) && details.state != Some("D")
    }
}
