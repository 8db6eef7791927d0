//! The one stream that every source produces, a trace file stores, and the tracker consumes.
//!
//! A stream opens with `Start` and, if whole, closes with `End`. Timestamps never decrease.
//! A thread, process, counter or system call is declared before anything refers to it, and nothing
//! refers to a thread or process after its exit.

use super::*;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Start(Box<TraceInfo>),
    /// Declares a process, or replaces what was known of it.
    Process(Box<ProcessInfo>),
    /// Declares a thread, or replaces what was known of it. A thread is observed from its
    /// declaration, and is `State::Unknown` until an event says otherwise.
    Thread(Box<ThreadInfo>),
    Switch(Switch),
    Wake(Wake),
    /// The thread's `Wake`, which follows, is for a signal, a stop or a freeze.
    Signal {
        ts: Timestamp,
        thread: Utid,
    },
    /// A `State::Waking` thread has reached a run queue.
    Enqueue {
        ts: Timestamp,
        thread: Utid,
        cpu: Cpu,
    },
    /// The kernel moved a thread to another CPU's run queue. The thread may be asleep.
    /// With `Visibility::only_totals` nobody saw when, so all of its present wait has no CPU.
    Migrate {
        ts: Timestamp,
        thread: Utid,
        to: Cpu,
    },
    /// A cgroup's quota starts (`Some`) or stops (`None`) holding back a thread that waits for a CPU.
    /// Getting a CPU also stops it.
    Throttle {
        ts: Timestamp,
        thread: Utid,
        by: Option<CgroupId>,
    },
    Snapshot(Snapshot),
    Glimpse(Glimpse),
    Usage(Box<Usage>),
    /// The thread proves to have left its present state unseen, so all its time in that state is
    /// unknown. A running thread's CPU is unknown for the same time.
    Retract {
        ts: Timestamp,
        thread: Utid,
    },
    /// A stack that belongs to the thread's present blocked state.
    WaitStack {
        ts: Timestamp,
        thread: Utid,
        role: StackRole,
        stack: StackId,
    },
    /// The thread's lifetime ends. It holds no CPU.
    Exit {
        ts: Timestamp,
        thread: Utid,
    },
    /// The last thread of the process has exited.
    ProcessExit {
        ts: Timestamp,
        process: Upid,
    },
    /// Events of one CPU, or (`None`) of the ring that all share, are lost from here. While any gap
    /// is open, every thread that is not running is unknown, and only switches carry news of state.
    Gap {
        ts: Timestamp,
        cpu: Option<Cpu>,
    },
    /// Closes the gap on `cpu`. Snapshots with the same timestamp follow the last gap's end.
    GapEnd {
        ts: Timestamp,
        cpu: Option<Cpu>,
        lost: u64,
    },
    Counter(Box<CounterInfo>),
    Sample(Sample),
    Syscall {
        id: SyscallId,
        name: Box<str>,
    },
    Irq {
        line: IrqLine,
        name: Box<str>,
    },
    Cgroup(Box<CgroupInfo>),
    Stack(Box<Stack>),
    /// The kernel's own account of a thread, against which the trace can be checked.
    Audit(Box<Audit>),
    /// Why `watch` wrote this trace. There is one at most.
    Trigger(Box<Trigger>),
    End(Box<End>),
}

/// A CPU changes hands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Switch {
    pub ts: Timestamp,
    pub cpu: Cpu,
    /// The CPU's occupant so far, which is `Unknown` at the start and after a `Retract`.
    pub prev: Occupant,
    /// `Unknown` if `prev` is no thread, is out of scope, or if this is an edge.
    pub prev_state: State,
    /// What `prev` blocked in.
    pub syscall: Option<SyscallId>,
    pub next: Occupant,
    /// `None` if `next` is no thread.
    pub next_priority: Option<Priority>,
    /// No context switch happened: the recorder gained or lost sight of the CPU.
    pub edge: bool,
}

impl Switch {
    pub fn edge(
        ts: Timestamp,
        cpu: Cpu,
        prev: Occupant,
        next: Occupant,
        next_priority: Option<Priority>,
    ) -> Self {
        Self {
            ts,
            cpu,
            prev,
            prev_state: State::Unknown,
            syscall: None,
            next,
            next_priority,
            edge: true,
        }
    }
}

/// A blocked, new or unknown thread becomes runnable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wake {
    pub ts: Timestamp,
    pub thread: Utid,
    /// The run queue that it is bound for, until a `Migrate` says otherwise.
    pub cpu: Cpu,
    pub waker: Waker,
    /// The thread is new, and `waker` created it.
    pub created: bool,
}

/// The state in which a thread was found, off any CPU. A running one is found by an edge `Switch`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Snapshot {
    pub ts: Timestamp,
    pub thread: Utid,
    pub state: State,
    /// The CPU that it last ran on, or waits for.
    pub cpu: Cpu,
    pub syscall: Option<SyscallId>,
    /// Its switch count proves that it stayed blocked throughout the gap that has just ended.
    pub stayed_put: bool,
}

/// A sample of a thread's state. It stands for the time up to the next, but says nothing certain of
/// it. The tracker keeps it only for a `State::Unknown` thread, and until a switch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Glimpse {
    pub ts: Timestamp,
    pub thread: Utid,
    /// `Runnable` covers running too.
    pub state: State,
    pub syscall: Option<SyscallId>,
    /// The wait channel, as a stack of one frame.
    pub function: Option<StackId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub ts: Timestamp,
    pub counter: CounterId,
    pub owner: Owner,
    pub value: i64,
}

/// Whom a sample describes. A counter and an owner make a track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Thread(Utid),
    Process(Upid),
    System,
    Cpu(Cpu),
    Softirq(Softirq),
    Irq(IrqLine),
    Cgroup(CgroupId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackRole {
    /// Where the thread waits, in the kernel.
    Kernel,
    User,
    /// Where its waker is as it ends the wait.
    WakerKernel,
    WakerUser,
}

impl Event {
    /// `None` for a definition, which holds for the whole trace.
    pub fn ts(&self) -> Option<Timestamp> {
        Some(match self {
            Self::Switch(Switch { ts, .. })
            | Self::Wake(Wake { ts, .. })
            | Self::Snapshot(Snapshot { ts, .. })
            | Self::Glimpse(Glimpse { ts, .. })
            | Self::Sample(Sample { ts, .. })
            | Self::Signal { ts, .. }
            | Self::Enqueue { ts, .. }
            | Self::Migrate { ts, .. }
            | Self::Throttle { ts, .. }
            | Self::Retract { ts, .. }
            | Self::WaitStack { ts, .. }
            | Self::Exit { ts, .. }
            | Self::ProcessExit { ts, .. }
            | Self::Gap { ts, .. }
            | Self::GapEnd { ts, .. } => *ts,
            Self::Start(info) => info.ts,
            Self::Process(info) => info.ts,
            Self::Thread(info) => info.ts,
            Self::Audit(audit) => audit.ts,
            Self::Usage(usage) => usage.ts,
            Self::Trigger(trigger) => trigger.ts,
            Self::End(end) => end.ts,
            Self::Counter(_)
            | Self::Syscall { .. }
            | Self::Irq { .. }
            | Self::Cgroup(_)
            | Self::Stack(_) => {
                return None;
            }
        })
    }
}
