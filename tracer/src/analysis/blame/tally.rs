//! The tree in which time is added up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::history::*;
use super::model::{HeldBy, Kind};
use crate::timeline::*;

/// Links of a chain beyond this many are followed, but get no entry of their own.
pub(super) const MAX_DEPTH: usize = 10;
pub(super) const ROOT: EntryId = 0;
const LOCKING_SYSCALLS: [&str; 4] = ["futex", "flock", "fcntl", "sem"];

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
    depth: usize,
    is_lock: bool,
}

pub(super) struct Tally<'a> {
    pub history: &'a History,
    /// A parent comes before its children. Its time is theirs only after `add_up`.
    pub entries: Vec<Entry>,
    subject: FxHashSet<Utid>,
    children: FxHashMap<(EntryId, Key), EntryId>,
    parties: FxHashSet<(EntryId, Utid)>,
    cpu_hints: Vec<usize>,
}

impl Key {
    pub fn of(what: What) -> Self {
        Self { what, thread: None, family: Family::default(), state: None, syscall: None }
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
            What::End(ChainEnd::Unwoken) => Kind::Unwoken,
            What::End(ChainEnd::Unknown(_)) => Kind::Unknown,
        }
    }

    /// The leaf's `thread` in the answer.
    pub fn culprit(&self) -> Option<Utid> {
        self.thread.filter(|_| self.what != What::CpuWait(HeldBy::Subject))
    }
}

impl Entry {
    fn new(key: Key, parent: EntryId, depth: usize, is_lock: bool) -> Self {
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
    fn add(&mut self, time: Nanos, cpu: Option<Cpu>) {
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

impl<'a> Tally<'a> {
    pub fn new(history: &'a History, subject: &[Utid]) -> Self {
        Self {
            history,
            entries: vec![Entry::new(Key::of(What::Blocked), ROOT, 0, false)],
            subject: subject.iter().copied().collect(),
            children: FxHashMap::default(),
            parties: FxHashSet::default(),
            cpu_hints: vec![0; history.cpus.len()],
        }
    }

    pub fn is_subject(&self, thread: Utid) -> bool {
        self.subject.contains(&thread)
    }

    #[inline]
    pub fn child(&mut self, parent: EntryId, key: Key) -> EntryId {
        *self.children.entry((parent, key)).or_insert_with(|| {
            let syscall = self.history.syscall(key.syscall).unwrap_or_default();
            let is_lock = LOCKING_SYSCALLS.iter().any(|stem| syscall.starts_with(stem));
            self.entries.push(Entry::new(key, parent, self.entries[parent].depth + 1, is_lock));
            self.entries.len() - 1
        })
    }

    #[inline]
    pub fn involve(&mut self, id: EntryId, thread: Utid) {
        let parties = &mut self.entries[id].parties;
        if parties.last() != Some(&thread) && self.parties.insert((id, thread)) {
            parties.push(thread);
        }
    }

    /// Returns the entry under which the awaited thread's doings go.
    #[inline]
    pub fn link(&mut self, parent: EntryId, wait: &Wait, awaited: Utid, length: Nanos) -> EntryId {
        let is_unborn = matches!(wait.until, Until::CreatedBy(_));
        let key = Key {
            family: self.history.life(awaited).family,
            state: Some(wait.state).filter(|_| !is_unborn),
            syscall: wait.syscall,
            ..Key::of(if is_unborn { What::Unborn } else { What::Blocked })
        };
        let above = &mut self.entries[parent];
        // A queue for a lock is one wait, however many threads stand in it.
        if above.depth == MAX_DEPTH || (above.is_lock && above.key == key) {
            above.shortened = true;
            return parent;
        }
        let id = self.child(parent, key);
        self.involve(id, awaited);
        self.entries[id].count_wait(wait, length);
        id
    }

    #[inline]
    pub fn running(&mut self, parent: EntryId, thread: Utid, cpu: Option<Cpu>, time: Nanos) {
        let thread = (parent != ROOT).then_some(thread);
        let id = self.child(parent, Key { thread, ..Key::of(What::Running) });
        self.entries[id].add(time, cpu);
    }

    /// A wait that leads to no other thread, or that cannot be followed to one.
    #[inline]
    pub fn chain_end(
        &mut self,
        parent: EntryId,
        thread: Utid,
        wait: &Wait,
        time: Nanos,
    ) -> EntryId {
        let end = match wait.until {
            Until::End(end) => end,
            _ => ChainEnd::Unknown(super::Reason::Source),
        };
        let key = Key {
            thread: (parent != ROOT).then_some(thread),
            state: Some(wait.state).filter(|state| *state != State::Unknown),
            syscall: wait.syscall,
            ..Key::of(What::End(end))
        };
        let id = self.child(parent, key);
        self.entries[id].add(time, None);
        id
    }

    /// Charges `weight` waits to everyone who held the CPU, and returns how many turns they took.
    #[inline]
    pub fn cpu_wait(
        &mut self,
        parent: EntryId,
        waiter: Option<Utid>,
        cpu: Option<Cpu>,
        stretch: Stretch,
        weight: u64,
    ) -> usize {
        let history = self.history;
        let family = waiter.map(|waiter| history.life(waiter).family).unwrap_or_default();
        let seen = cpu.and_then(|cpu| Some((history.cpus.get(cpu.index())?, cpu.index())));
        let unseen = seen.is_none().then(|| (stretch.clone(), Occupant::Unknown));
        let turns = seen.map(|(track, at)| track.during(stretch, &mut self.cpu_hints[at]));
        let mut count = 0;
        for (turn, occupant) in turns.into_iter().flatten().chain(unseen) {
            let (held_by, thread) = match occupant {
                Occupant::Thread(it) if self.is_subject(it) => (HeldBy::Subject, Some(it)),
                Occupant::Thread(it) => (HeldBy::Other, Some(it)),
                Occupant::Idle => (HeldBy::Idle, None),
                Occupant::Unknown => (HeldBy::Unknown, None),
            };
            let id = self.child(parent, Key { thread, family, ..Key::of(What::CpuWait(held_by)) });
            self.entries[id].add(Nanos(length(&turn).0.saturating_mul(weight)), cpu);
            waiter.inspect(|&waiter| self.involve(id, waiter));
            count += 1;
        }
        count
    }

    pub fn add_up(mut self) -> Self {
        for id in (1..self.entries.len()).rev() {
            let Entry { parent, time, .. } = self.entries[id];
            self.entries[parent].time += time;
        }
        self
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|it| it.key.kind() != Kind::Blocked && it.time > Nanos::ZERO)
    }
}
