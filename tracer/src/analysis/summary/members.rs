//! Threads as members of pools. A pool is all threads whose names differ only in their digits.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::model::{Held, Holder, Threads};
use crate::prefetch::prefetch;
use crate::timeline::*;

/// Past this many names, a new one is known only by its pool, and a new pool as `*`.
const MOST_NAMES: usize = 1 << 16;
/// How many threads the recorder remembers after their exit, for the waits in which they ran.
const DEPARTED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct NameId(u32);

/// One thread, or several of one pool.
#[derive(Clone, Copy, Debug)]
pub(super) struct Who {
    pub pool: NameId,
    /// The pool's, if their names differ.
    name: NameId,
    /// `None` if they are several.
    utid: Option<Utid>,
    upid: Upid,
    tid: Option<Tid>,
    was_in_scope: bool,
    is_recorder: bool,
}

impl Who {
    pub fn join(&mut self, other: Self) {
        if self.utid != other.utid {
            (self.utid, self.tid) = (None, None);
        }
        if self.name != other.name {
            self.name = if self.utid.is_some() { other.name } else { self.pool };
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Members {
    /// Each name, and its pool.
    names: Vec<(Arc<Name>, NameId)>,
    ids: HashMap<Name, NameId>,
    threads: IdMap<Utid, Who>,
    departed: VecDeque<Utid>,
}

impl Members {
    pub fn declare(&mut self, info: &ThreadInfo) -> Who {
        let name = self.intern(&info.name);
        let pool = self.names[name.0 as usize].1;
        let was_in_scope = info.in_scope || self.was_in_scope(info.utid);
        let (utid, upid, tid) = (Some(info.utid), info.upid, info.tid);
        let who = Who { pool, name, utid, upid, tid, was_in_scope, is_recorder: info.recorder };
        self.threads.insert(info.utid, who);
        who
    }

    /// The thread is about to hold a CPU that others wait for.
    #[inline(always)]
    pub fn expect(&self, thread: Utid) {
        self.threads.expect(thread);
    }

    pub fn who(&self, thread: Utid) -> Option<Who> {
        self.threads.get(thread).copied()
    }

    pub fn was_in_scope(&self, thread: Utid) -> bool {
        self.threads.get(thread).is_some_and(|who| who.was_in_scope)
    }

    pub fn identify(&self, thread: Utid) -> Option<(Option<Tid>, Arc<Name>)> {
        self.threads.get(thread).map(|who| (who.tid, self.names[who.name.0 as usize].0.clone()))
    }

    pub fn depart(&mut self, thread: Utid) {
        self.departed.push_back(thread);
        if self.departed.len() > DEPARTED {
            self.departed.pop_front().and_then(|oldest| self.threads.remove(oldest));
        }
    }

    fn intern(&mut self, name: &Name) -> NameId {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let pattern = name.pool();
        let pool = match (pattern != *name, self.names.len() >= MOST_NAMES) {
            (true, true) => return self.intern(&pattern),
            (false, true) if *name.0 != *b"*" => return self.intern(&"*".into()),
            (true, false) => Some(self.intern(&pattern)),
            (false, _) => None,
        };
        let id = NameId(self.names.len() as u32);
        self.names.push((name.clone().into(), pool.unwrap_or(id)));
        self.ids.insert(name.clone(), id);
        id
    }

    pub fn suspect(&self, holder: Utid, own: Who) -> (Suspect, Option<Who>) {
        match self.threads.get(holder) {
            Some(&who) if who.utid != own.utid => {
                let is_sibling = (who.pool, who.upid) == (own.pool, own.upid);
                let suspect = match is_sibling {
                    _ if who.is_recorder => Suspect::Recorder(who.pool),
                    true => Suspect::Siblings,
                    false => Suspect::Pool(who.pool),
                };
                (suspect, Some(who))
            }
            _ => (Suspect::Unknown, None),
        }
    }

    pub fn describe(&self, who: Who) -> Threads {
        let [pool, name] = [who.pool, who.name].map(|id| (*self.names[id.0 as usize].0).clone());
        Threads { pool, name, tid: who.tid, several: who.utid.is_none() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Suspect {
    Pool(NameId),
    Recorder(NameId),
    /// Of the waiting thread's own pool and process.
    Siblings,
    WakingCpu,
    IdleCpu,
    Unknown,
}

/// Waiting time, by who held the CPU.
#[derive(Debug, Default)]
pub(super) struct Suspects {
    /// In order of suspect.
    shares: Vec<(Suspect, Option<Who>, Nanos)>,
    /// The part in which a thread held the CPU while another CPU was idle.
    pub beside_idle: Nanos,
}

impl Suspects {
    /// Fetches at once what a search would miss step by step.
    pub fn expect(&self) {
        self.shares.iter().take(16).for_each(prefetch);
    }

    pub fn charge(&mut self, suspect: Suspect, who: Option<Who>, time: Nanos, beside_idle: Nanos) {
        self.beside_idle += beside_idle;
        match self.shares.binary_search_by_key(&suspect, |share| share.0) {
            Ok(at) => {
                let (_, known, total) = &mut self.shares[at];
                known.iter_mut().zip(who).for_each(|(known, who)| known.join(who));
                *total += time;
            }
            Err(at) => self.shares.insert(at, (suspect, who, time)),
        }
    }

    pub fn merge(&mut self, other: &Self, is_wanted: impl Fn(Suspect) -> bool) {
        self.beside_idle += other.beside_idle;
        for &(suspect, who, time) in other.shares.iter().filter(|share| is_wanted(share.0)) {
            self.charge(suspect, who, time, Nanos::ZERO);
        }
    }

    pub fn total(&self, is_wanted: impl Fn(Suspect) -> bool) -> Nanos {
        self.shares.iter().filter(|share| is_wanted(share.0)).map(|share| share.2).sum()
    }

    /// Longest first.
    pub fn describe(&self, members: &Members) -> Vec<Held> {
        let describe = |&(suspect, who, duration_ns): &(Suspect, Option<Who>, Nanos)| {
            let holder = match (suspect, who) {
                (Suspect::Pool(_) | Suspect::Recorder(_), Some(who)) => {
                    Holder::Threads(members.describe(who))
                }
                (Suspect::Siblings, _) => Holder::OwnPool,
                (Suspect::WakingCpu, _) => Holder::WakingCpu,
                (Suspect::IdleCpu, _) => Holder::IdleCpu,
                _ => Holder::Unknown,
            };
            Held { holder, duration_ns }
        };
        let mut held: Vec<_> = self.shares.iter().map(describe).collect();
        held.sort_by_key(|held| Reverse(held.duration_ns));
        held
    }
}
