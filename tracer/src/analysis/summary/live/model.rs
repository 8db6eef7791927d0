//! What a period comes to.

use crate::analysis::summary::{Activity, Holder};
use crate::timeline::*;

#[derive(Clone, Debug)]
pub struct Period {
    pub trace: TraceInfo,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Since the capture began, in gaps that have closed.
    pub lost_events: u64,
    /// Events of this period were lost.
    pub has_gap: bool,
    /// By CPU number: the time that threads in scope waited for it. `None` if waits are not seen.
    pub queued: Option<Vec<Nanos>>,
    pub total: Figures,
    pub threads: Vec<Row>,
    pub processes: Vec<Row>,
    pub cgroups: Vec<Row>,
}

/// What a row stands for, in every period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Thread(Utid),
    Process(Upid),
    /// With all below it. It goes by a hash of its path, since one without threads may have no id.
    /// The threads whose cgroup is unknown have a row too.
    Cgroup(u64),
}

#[derive(Clone, Debug)]
pub struct Row {
    pub key: Key,
    pub labels: Labels,
    pub figures: Figures,
    /// Only for a thread.
    pub now: Option<Now>,
    pub has_ended: bool,
}

/// `None` is unknown, or does not apply.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub tid: Option<Tid>,
    pub pid: Option<Pid>,
    pub thread: Option<Name>,
    pub process: Option<Name>,
    pub cgroup: Option<Name>,
    pub is_kernel: bool,
    pub policy: Option<u8>,
    pub nice: Option<i8>,
}

#[derive(Clone, Debug)]
pub struct Figures {
    /// Those that lived at the period's end.
    pub threads: u64,
    pub activity: Activity,
    /// Waits for a CPU, a quota or I/O, and any other uninterruptible wait of a program's thread.
    pub delay: Nanos,
    /// Time in which it may have run or waited unseen.
    pub unseen: Nanos,
    /// `None` if the delay is too short to have one.
    pub culprit: Option<Culprit>,
}

/// What a thread was doing as the period ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Now {
    pub state: State,
    /// Only a sample tells the state, and then `Runnable` covers running.
    pub is_sampled: bool,
    pub is_throttled: bool,
    /// How long it had been delayed by then, at least.
    pub delayed_for: Option<Nanos>,
    /// The CPU that it held or waited for, or else the last that it ran on.
    pub cpu: Option<Cpu>,
}

/// What the largest part of a delay is due to.
#[derive(Clone, Debug, PartialEq)]
pub struct Culprit {
    pub cause: Cause,
    /// `None` if the source cannot tell how much.
    pub time: Option<Nanos>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Held(Holder),
    /// The path of the cgroup whose quota it is.
    Quota(Option<Name>),
    Uninterruptible {
        is_io: bool,
        syscall: Option<Box<str>>,
    },
}
