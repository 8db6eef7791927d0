//! One node of a tally: what its time was spent on, and how much.

use super::history::*;
use super::model::{HeldBy, Kind};
use crate::timeline::*;

pub(super) type EntryId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum What {
    Blocked,
    Unborn,
    Running,
    CpuWait(HeldBy),
    End(ChainEnd),
}

/// What tells an entry from its siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub what: What,
    /// Of a leaf: the CPU's holder, or the chain's last thread unless that is its first.
    pub thread: Option<Utid>,
    /// Of the entry's `parties`.
    pub family: Family,
    pub state: Option<State>,
    pub syscall: Option<SyscallId>,
    pub manner: Manner,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub key: Key,
    pub parent: EntryId,
    pub time: Nanos,
    pub waits: u64,
    /// The wakers of a blocked entry, or the waiters for a CPU.
    pub parties: Vec<Utid>,
    pub by_cpu: Vec<(Cpu, Nanos)>,
    pub longest_with_stack: Option<(Nanos, StackId)>,
    pub shortened: bool,
    pub depth: usize,
    pub is_lock: bool,
}

impl Key {
    pub fn of(what: What) -> Self {
        let (thread, family, state, syscall, manner) = Default::default();
        Self { what, thread, family, state, syscall, manner }
    }

    pub fn kind(&self) -> Kind {
        match self.what {
            What::Blocked | What::Unborn => Kind::Blocked,
            What::Running => Kind::Running,
            What::CpuWait(_) => Kind::CpuWait,
            What::End(ChainEnd::Throttled(_)) => Kind::Throttled,
            What::End(ChainEnd::Timer) => Kind::Timer,
            What::End(ChainEnd::Io) => Kind::Io,
            What::End(ChainEnd::Irq(_)) => Kind::Irq,
            What::End(ChainEnd::Stopped { .. }) => Kind::Stopped,
            What::End(ChainEnd::Unwoken | ChainEnd::Signalled { .. }) => Kind::Unwoken,
            What::End(ChainEnd::Unknown(_)) => Kind::Unknown,
        }
    }

    /// The leaf's `thread` in the answer.
    pub fn culprit(&self) -> Option<Utid> {
        self.thread.filter(|_| self.what != What::CpuWait(HeldBy::Subject))
    }
}

impl Entry {
    pub fn new(key: Key, parent: EntryId, depth: usize, is_lock: bool) -> Self {
        let (time, waits, parties, by_cpu, longest_with_stack, shortened) = Default::default();
        Self {
            key,
            parent,
            time,
            waits,
            parties,
            by_cpu,
            longest_with_stack,
            shortened,
            depth,
            is_lock,
        }
    }

    #[inline]
    pub fn add(&mut self, time: Nanos, cpu: Option<Cpu>) {
        self.time += time;
        let Some(cpu) = cpu else { return };
        match self.by_cpu.binary_search_by_key(&cpu, |&(cpu, _)| cpu) {
            Ok(at) => self.by_cpu[at].1 += time,
            Err(at) => self.by_cpu.insert(at, (cpu, time)),
        }
    }

    #[inline]
    pub fn count_wait(&mut self, wait: &Wait, length: Nanos) {
        self.waits += 1;
        self.longest_with_stack = self.longest_with_stack.max(wait.stack.map(|id| (length, id)));
    }
}
