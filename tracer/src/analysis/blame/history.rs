//! What every thread and CPU did in a window, at 16 bytes for each change.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::model::Reason;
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
    /// How much the counters that `notes` reads grew within the window.
    pub(super) growth: FxHashMap<(Owner, CounterId), Growth>,
}

#[derive(Debug)]
pub(super) struct Life {
    pub track: Track<Doing>,
    /// The part of the window in which the thread existed.
    pub observed: Stretch,
    pub family: Family,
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
    Stopped { resumed_by: Option<Utid> },
    Unwoken,
    Unknown(Reason),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Growth {
    pub total: u64,
    pub last: (Timestamp, i64),
}

impl Wait {
    pub fn unknown(reason: Reason) -> Self {
        let until = Until::End(ChainEnd::Unknown(reason));
        Self { state: State::Unknown, syscall: None, stack: None, until }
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
        life.track.during(life.observed.clone(), &mut 0)
    }

    /// How many changes it holds.
    pub(super) fn size(&self) -> usize {
        let of_threads = self.lives.iter().map(|(_, life)| life.track.changes.len());
        of_threads.chain(self.cpus.iter().map(|cpu| cpu.changes.len())).sum()
    }
}

/// A value for every moment: each holds until the next change.
#[derive(Debug)]
pub(super) struct Track<T> {
    changes: Vec<(Timestamp, T)>,
}

impl<T: Copy> Track<T> {
    pub fn new(first: T) -> Self {
        Self { changes: vec![(Timestamp(0), first)] }
    }

    pub fn set_first(&mut self, value: T) {
        self.changes[0].1 = value;
    }

    /// `ts` is not before the last change.
    #[inline]
    pub fn push(&mut self, ts: Timestamp, value: T) {
        self.changes.push((ts, value));
    }

    /// The index of the value at `ts`. It is quickest if that lies just past `hint`.
    #[inline]
    pub fn seek(&self, ts: Timestamp, hint: usize) -> usize {
        let mut at = if self.changes[hint].0 <= ts { hint } else { 0 };
        let mut stride = 1;
        while self.changes.get(at + stride).is_some_and(|change| change.0 <= ts) {
            (at, stride) = (at + stride, stride * 2);
        }
        let rest = &self.changes[at + 1..self.changes.len().min(at + stride)];
        at + rest.partition_point(|change| change.0 <= ts)
    }

    /// The value at `index`, and when it stops holding.
    #[inline]
    pub fn get(&self, index: usize) -> (T, Timestamp) {
        let end = self.changes.get(index + 1).map_or(Timestamp::MAX, |next| next.0);
        (self.changes[index].1, end)
    }

    /// The pieces that tile `stretch`. `hint` is moved to the first.
    #[inline]
    pub fn during<'a>(&'a self, stretch: Stretch, hint: &mut usize) -> Pieces<'a, T> {
        *hint = self.seek(stretch.start, *hint);
        Pieces { track: self, index: *hint, left: stretch }
    }
}

pub(super) struct Pieces<'a, T> {
    track: &'a Track<T>,
    index: usize,
    left: Stretch,
}

impl<T: Copy> Iterator for Pieces<'_, T> {
    type Item = (Stretch, T);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.left.is_empty() {
            return None;
        }
        let (value, end) = self.track.get(self.index);
        let piece = self.left.start..end.min(self.left.end);
        (self.index, self.left.start) = (self.index + 1, piece.end);
        Some((piece, value))
    }
}

#[inline]
pub(super) fn length(stretch: &Stretch) -> Nanos {
    stretch.end - stretch.start
}
