//! The tree in which time is added up.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub(super) use super::entry::{Entry, EntryId, Key, What};
use super::history::*;
use super::model::{HeldBy, Kind};
use crate::timeline::*;

/// Links of a chain beyond this many are followed, but get no entry of their own.
pub(super) const MAX_DEPTH: usize = 10;
pub(super) const ROOT: EntryId = 0;
const LOCKING_SYSCALLS: [&str; 4] = ["futex", "flock", "fcntl", "sem"];

const SHORTCUTS: usize = 1 << 14;

/// What decides an entry below its parent, as two ids.
#[derive(Clone, Copy)]
enum Step {
    Run = 1,
    Link,
    ChainEnd,
    CpuWait,
}

pub(super) struct Tally<'a> {
    pub history: &'a History,
    /// A parent comes before its children. Its time is theirs only after `add_up`.
    pub entries: Vec<Entry>,
    pub subject: FxHashSet<Utid>,
    children: FxHashMap<(EntryId, Key), EntryId>,
    parties: FxHashSet<(EntryId, Utid)>,
    cpu_hints: Vec<Cursor>,
    /// Where recent steps led. Making and finding a `Key` would be most of a walk's work.
    shortcuts: Vec<([u64; 2], EntryId)>,
}

impl<'a> Tally<'a> {
    pub fn new(history: &'a History, subject: &[Utid]) -> Self {
        Self {
            history,
            entries: vec![Entry::new(Key::of(What::Blocked), ROOT, 0, false)],
            subject: subject.iter().copied().collect(),
            children: FxHashMap::default(),
            parties: FxHashSet::default(),
            cpu_hints: vec![Cursor::default(); history.cpus.len()],
            shortcuts: vec![([0; 2], ROOT); SHORTCUTS],
        }
    }

    pub fn is_subject(&self, thread: Utid) -> bool {
        self.subject.contains(&thread)
    }

    #[inline(always)]
    fn shortcut(
        &mut self,
        parent: EntryId,
        (step, first, second): (Step, u32, u32),
        find: impl FnOnce(&mut Self) -> EntryId,
    ) -> EntryId {
        let key = [(parent as u64) << 3 | step as u64, u64::from(first) << 32 | u64::from(second)];
        let at = FxBuildHasher.hash_one((key[0], key[1])) as usize % SHORTCUTS;
        if self.shortcuts[at].0 != key {
            self.shortcuts[at] = (key, find(self));
        }
        self.shortcuts[at].1
    }

    pub fn child(&mut self, parent: EntryId, key: Key) -> EntryId {
        *self.children.entry((parent, key)).or_insert_with(|| {
            let syscall = self.history.syscall(key.syscall).unwrap_or_default();
            let is_lock = LOCKING_SYSCALLS.iter().any(|stem| syscall.starts_with(stem));
            self.entries.push(Entry::new(key, parent, self.entries[parent].depth + 1, is_lock));
            self.entries.len() - 1
        })
    }

    pub fn involve(&mut self, id: EntryId, thread: Utid) {
        let parties = &mut self.entries[id].parties;
        if parties.last() != Some(&thread) && self.parties.insert((id, thread)) {
            parties.push(thread);
        }
    }

    /// Returns the entry under which the awaited thread's doings go.
    #[inline]
    pub fn link(&mut self, parent: EntryId, id: WaitId, awaited: Utid) -> EntryId {
        let wait = self.history.wait(id);
        self.shortcut(parent, (Step::Link, id.0, 0), |it| it.find_link(parent, wait, awaited))
    }

    fn find_link(&mut self, parent: EntryId, wait: &Wait, awaited: Utid) -> EntryId {
        let is_unborn = matches!(wait.until, Until::CreatedBy(_));
        let key = Key {
            family: self.history.life(awaited).family,
            state: Some(wait.state).filter(|_| !is_unborn),
            syscall: wait.syscall,
            manner: wait.manner,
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
        id
    }

    #[inline]
    pub fn running(&mut self, parent: EntryId, thread: Utid, cpu: Option<Cpu>, time: Nanos) {
        let id = self.shortcut(parent, (Step::Run, thread.0, 0), |it| {
            let thread = (parent != ROOT).then_some(thread);
            it.child(parent, Key { thread, ..Key::of(What::Running) })
        });
        self.entries[id].add(time, cpu);
    }

    /// A wait that leads to no other thread, or that cannot be followed to one.
    #[inline]
    pub fn chain_end(&mut self, parent: EntryId, thread: Utid, id: WaitId, time: Nanos) -> EntryId {
        let leaf = self.shortcut(parent, (Step::ChainEnd, id.0, thread.0), |it| {
            let wait = it.history.wait(id);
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
            it.child(parent, key)
        });
        self.entries[leaf].add(time, None);
        leaf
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
        let charge = |tally: &mut Self, turn: Stretch, occupant: Occupant| {
            let step = (Step::CpuWait, occupant.pack(), waiter.map_or(u32::MAX, |it| it.0));
            let id = tally.shortcut(parent, step, |it| it.find_holder(parent, waiter, occupant));
            tally.entries[id].add(Nanos(length(&turn).0.saturating_mul(weight)), cpu);
        };
        let Some((track, at)) =
            cpu.and_then(|cpu| Some((self.history.cpus.get(cpu.index())?, cpu.index())))
        else {
            charge(self, stretch, Occupant::Unknown);
            return 1;
        };
        let mut count = 0;
        for (turn, occupant) in track.during(stretch, &mut self.cpu_hints[at]) {
            charge(self, turn, occupant);
            count += 1;
        }
        count
    }

    fn find_holder(&mut self, parent: EntryId, waiter: Option<Utid>, holder: Occupant) -> EntryId {
        let (held_by, thread) = match holder {
            Occupant::Thread(it) if self.is_subject(it) => (HeldBy::Subject, Some(it)),
            Occupant::Thread(it) => (HeldBy::Other, Some(it)),
            Occupant::Idle => (HeldBy::Idle, None),
            Occupant::Unknown => (HeldBy::Unknown, None),
        };
        let family = waiter.map(|waiter| self.history.life(waiter).family).unwrap_or_default();
        let id = self.child(parent, Key { thread, family, ..Key::of(What::CpuWait(held_by)) });
        waiter.inspect(|&waiter| self.involve(id, waiter));
        id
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
