//! What every thread and CPU did in a window, at 8 bytes for each change.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::episodes::Hindrance;
use super::model::Reason;
pub(super) use super::track::{Cursor, Draft, Packed, Pieces, Track};
use crate::timeline::*;

pub(super) type Stretch = Range<Timestamp>;

/// A stream, kept so that any of its threads can be explained.
#[derive(Debug, Default)]
pub struct History {
    /// Nothing is forgotten at its exit.
    pub(super) catalog: Catalog,
    pub(super) window: Stretch,
    pub(super) lives: IdMap<Utid, Life>,
    pub(super) cpus: Vec<Track<Occupant>>,
    pub(super) waits: Vec<Wait>,
    /// Of each wait. It is far smaller than they are, and so quicker to look up.
    pub(super) hindrances: Vec<Option<Hindrance>>,
    /// The kernel has PREEMPT_RT, where a thread delivers most timers.
    pub is_real_time: bool,
    /// The names that threads gave up in the window, and when.
    pub(super) former_names: FxHashMap<Utid, Vec<(Name, Timestamp)>>,
    /// How much the counters that `notes` reads grew within the window.
    pub(super) growth: FxHashMap<(Owner, CounterId), Growth>,
}

#[derive(Debug)]
pub(super) struct Life {
    pub track: Track<Doing>,
    /// The part of the window in which the thread existed.
    pub observed: Stretch,
    pub family: Family,
    /// At some time in the window.
    pub was_in_scope: bool,
    pub unseen: Option<Box<Unseen>>,
}

/// What a source without wakeups tells of a thread's unknown time.
#[derive(Debug, Default)]
pub(super) struct Unseen {
    pub running: Nanos,
    pub waiting: Nanos,
    pub sleeping: Nanos,
    /// How long samples stood that found it blocked, by where.
    pub sampled: FxHashMap<(Option<SyscallId>, Option<StackId>), Nanos>,
}

/// Threads whose names differ at most in a trailing number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Family(pub u32);

#[derive(Clone, Copy, Debug)]
pub(super) enum Doing {
    Running(Option<Cpu>),
    CpuWait(Option<Cpu>),
    Waiting(WaitId),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct WaitId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wait {
    pub state: State,
    pub syscall: Option<SyscallId>,
    pub stack: Option<StackId>,
    pub until: Until,
    pub manner: Manner,
    /// It is a sleep in an event loop.
    pub is_for_any_event: bool,
}

/// How a wait came to be taken for one that ends in its `Until`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Manner {
    #[default]
    Plain,
    /// Its wakeup was held up with the kernel thread that delivers it.
    Late,
    /// It timed out, and the thread tried again.
    Retried,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Until {
    WokenBy(Utid),
    CreatedBy(Utid),
    End(ChainEnd),
}

/// A wait that no other thread's doings explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ChainEnd {
    Throttled(CgroupId),
    Timer,
    Io,
    Irq(Waker),
    Stopped {
        resumed_by: Option<Utid>,
    },
    Unwoken,
    /// What it waited for never came.
    Signalled {
        by: Utid,
    },
    Unknown(Reason),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Growth {
    pub total: u64,
    pub last: (Timestamp, i64),
}

impl Wait {
    pub fn unknown(reason: Reason) -> Self {
        Self::ending(State::Unknown, ChainEnd::Unknown(reason))
    }

    pub fn ending(state: State, end: ChainEnd) -> Self {
        let (syscall, stack, manner, is_for_any_event) = Default::default();
        Self { state, syscall, stack, until: Until::End(end), manner, is_for_any_event }
    }

    /// The thread whose doings explain this wait.
    #[inline]
    pub fn awaited(&self) -> Option<Utid> {
        match self.until {
            Until::WokenBy(thread) | Until::CreatedBy(thread) => Some(thread),
            Until::End(_) => None,
        }
    }
}

impl History {
    #[inline]
    pub(super) fn wait(&self, id: WaitId) -> &Wait {
        &self.waits[id.0 as usize]
    }

    #[inline]
    pub(super) fn life(&self, thread: Utid) -> &Life {
        self.lives.get(thread).expect("only declared threads are kept")
    }

    pub(super) fn info(&self, thread: Utid) -> &ThreadInfo {
        self.catalog.threads.get(thread).expect("only declared threads are kept")
    }

    pub(super) fn syscall(&self, id: Option<SyscallId>) -> Option<&str> {
        self.catalog.syscalls.get(&id?).map(|name| &**name)
    }

    /// What the thread did while it existed, and for how long.
    pub(super) fn doings(&self, thread: Utid) -> impl Iterator<Item = (Stretch, Doing)> {
        let life = self.life(thread);
        life.track.during(life.observed.clone(), &mut Cursor::default())
    }

    /// How many changes it holds.
    pub(super) fn size(&self) -> usize {
        let of_threads = self.lives.iter().map(|(_, life)| life.track.len());
        of_threads.chain(self.cpus.iter().map(|cpu| cpu.len())).sum()
    }
}

impl Packed for Doing {
    #[inline(always)]
    fn pack(self) -> u32 {
        let number = |cpu: Option<Cpu>| cpu.map_or(0, |cpu| u32::from(cpu.0) + 1);
        match self {
            Self::Running(cpu) => number(cpu) << 2,
            Self::CpuWait(cpu) => number(cpu) << 2 | 2,
            Self::Waiting(id) => id.0 << 1 | 1,
        }
    }

    #[inline(always)]
    fn unpack(bits: u32) -> Self {
        let cpu = (bits >> 2).checked_sub(1).map(|number| Cpu(number as u16));
        match bits & 3 {
            0 => Self::Running(cpu),
            2 => Self::CpuWait(cpu),
            _ => Self::Waiting(WaitId(bits >> 1)),
        }
    }
}

impl Packed for Occupant {
    #[inline(always)]
    fn pack(self) -> u32 {
        match self {
            Self::Unknown => 0,
            Self::Idle => 1,
            Self::Thread(thread) => thread.0 + 2,
        }
    }

    #[inline(always)]
    fn unpack(bits: u32) -> Self {
        match bits {
            0 => Self::Unknown,
            1 => Self::Idle,
            _ => Self::Thread(Utid(bits - 2)),
        }
    }
}

#[inline]
pub(super) fn length(stretch: &Stretch) -> Nanos {
    stretch.end - stretch.start
}
