//! Explains a large pool in one pass through time, where a walk for each thread would be quadratic.
//!
//! At any moment, the blocked threads hang from those that will wake them. Each root of that forest
//! is charged once for every thread of the subject beneath it. The leaves are the same as the
//! walk's, but the links above them are lost.

use std::collections::binary_heap::{BinaryHeap, PeekMut};

use rustc_hash::FxHashMap;

use super::episodes::Episodes;
use super::forest::Forest;
use super::history::*;
use super::tally::{EntryId, Key, ROOT, Tally, What};
use crate::timeline::*;

struct Member<'a> {
    thread: Utid,
    life: &'a Life,
    in_subject: bool,
    next: Cursor,
    doing: Doing,
    /// The node from which it hangs.
    awaited: Option<usize>,
    /// The threads of the subject that hang from it. It is up to date only for a root.
    beneath: u64,
    /// As a root, it is charged from `since` for its own time, and for that of those beneath it.
    weights: [u64; 2],
    since: Timestamp,
    /// Its running time on one CPU, by weight, that is not yet in the tally.
    ran: (Option<Cpu>, [Nanos; 2]),
}

#[derive(Clone, Copy, Default)]
struct Queue {
    weights: [u64; 2],
    since: Timestamp,
}

/// When a node changes next, as one number, which compares without a branch. The earliest is largest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due(u128);

impl Due {
    fn new(ts: Timestamp, node: usize) -> Self {
        Self(u128::from(!ts.0) << 64 | node as u128)
    }

    fn ts(&self) -> Timestamp {
        Timestamp(!(self.0 >> 64) as u64)
    }

    fn node(&self) -> usize {
        self.0 as usize
    }
}

struct Sweep<'a> {
    tally: Tally<'a>,
    /// Where each of the two weights goes.
    parents: [EntryId; 2],
    forest: Forest,
    /// By node, less one.
    members: Vec<Member<'a>>,
    nodes: IdMap<Utid, usize>,
    /// By the CPU's number plus one. The first is for waits whose CPU is unknown.
    queues: Vec<Queue>,
    now: Timestamp,
}

pub(super) fn sweep<'a>(history: &'a History, subject: &[Utid]) -> (Tally<'a>, Episodes) {
    let mut tally = Tally::new(history, subject);
    let (blocked, episodes) = own_waits(&mut tally, subject);
    let (now, mut nodes, mut members) = (history.window.start, IdMap::default(), Vec::new());
    for (thread, life) in history.lives.iter() {
        let (in_subject, doing) = (tally.is_subject(thread), Doing::Running(None));
        let (next, awaited, beneath, weights, ran) = Default::default();
        members.push(Member {
            thread,
            life,
            in_subject,
            next,
            doing,
            awaited,
            beneath,
            weights,
            since: now,
            ran,
        });
        nodes.insert(thread, members.len());
    }
    let mut changes: BinaryHeap<_> = (1..=members.len()).map(|node| Due::new(now, node)).collect();
    let (forest, queues) = (Forest::new(members.len()), vec![Queue::default(); Cpu::LIMIT + 1]);
    let mut sweep = Sweep { tally, parents: [ROOT, blocked], forest, members, nodes, queues, now };
    let mut changed = Vec::new();
    while let Some(now) = changes.peek().map(Due::ts) {
        sweep.now = now;
        // All leave before any enters, or a handover would look like a cycle.
        while let Some(next) = changes.peek_mut().filter(|next| next.ts() == now) {
            let node = PeekMut::pop(next).node();
            sweep.leave(node);
            changed.push(node);
        }
        if now >= history.window.end {
            break;
        }
        changed.drain(..).for_each(|node| changes.push(Due::new(sweep.enter(node), node)));
    }
    (1..=sweep.members.len()).for_each(|node| sweep.tally_runs(node));
    (sweep.tally, episodes)
}

/// Makes the one entry for all waits for other threads, and finds the subject's own delays.
fn own_waits(tally: &mut Tally, subject: &[Utid]) -> (EntryId, Episodes) {
    let history = tally.history;
    let blocked = tally.child(ROOT, Key::of(What::Blocked));
    let (mut episodes, mut by_syscall) = (Episodes::default(), FxHashMap::<_, Nanos>::default());
    for &thread in subject {
        for (piece, doing) in history.doings(thread) {
            episodes.add(history, thread, thread, &piece, doing);
            if let Doing::Waiting(id) = doing
                && let Some(awaited) = history.wait(id).awaited()
            {
                tally.involve(blocked, awaited);
                tally.entries[blocked].count_wait(history.wait(id), length(&piece));
                *by_syscall.entry(history.wait(id).syscall).or_default() += length(&piece);
            }
        }
    }
    let entry = &mut tally.entries[blocked];
    entry.key.syscall = super::publish::nearly_all(by_syscall.into_iter()).flatten();
    entry.shortened = true;
    (blocked, episodes)
}

impl Sweep<'_> {
    fn own_weight(&self, node: usize, at: Timestamp) -> u64 {
        let member = &self.members[node - 1];
        u64::from(member.in_subject && member.life.observed.contains(&at))
    }

    /// A thread that wakes another is running, so mostly no search is needed.
    fn root(&mut self, node: usize) -> usize {
        if self.members[node - 1].awaited.is_none() { node } else { self.forest.root(node) }
    }

    fn leave(&mut self, node: usize) {
        self.reweigh(node, [0, 0]);
        if let Some(awaited) = self.members[node - 1].awaited.take() {
            let own = self.own_weight(node, self.now - Nanos(1));
            let (beneath, root) = (self.forest.cut(node, own), self.root(awaited));
            self.members[node - 1].beneath = beneath;
            self.members[root - 1].beneath -= beneath + own;
            self.recount(root);
        }
    }

    /// Returns when it changes next.
    fn enter(&mut self, node: usize) -> Timestamp {
        let history = self.tally.history;
        self.reweigh(node, [0, 0]);
        let member = &mut self.members[node - 1];
        member.next = member.life.track.seek(self.now, member.next);
        let (doing, end) = member.life.track.step(&mut member.next);
        member.doing = doing;
        let awaited = match doing {
            Doing::Waiting(id) => history.wait(id).awaited().and_then(|it| self.nodes.get(it)),
            _ => None,
        };
        match awaited.copied().map(|awaited| (awaited, self.root(awaited))) {
            Some((awaited, root)) if root != node => {
                let own = self.own_weight(node, self.now);
                self.forest.link(node, awaited, own);
                self.members[node - 1].awaited = Some(awaited);
                self.members[root - 1].beneath += self.members[node - 1].beneath + own;
                self.recount(root);
            }
            _ => self.recount(node),
        }
        end.min(history.window.end)
    }

    fn recount(&mut self, root: usize) {
        self.reweigh(root, [self.own_weight(root, self.now), self.members[root - 1].beneath]);
    }

    /// Charges the time so far at the old weights.
    #[inline(always)]
    fn reweigh(&mut self, node: usize, weights: [u64; 2]) {
        let member = &mut self.members[node - 1];
        let old = member.weights;
        if (old[0], old[1]) == (weights[0], weights[1]) {
            return;
        }
        member.weights = weights;
        let elapsed = self.now - std::mem::replace(&mut member.since, self.now);
        let times = old.map(|weight| Nanos(elapsed.0.saturating_mul(weight)));
        match member.doing {
            Doing::CpuWait(cpu) => self.requeue(cpu, old, weights),
            _ if times[0] + times[1] == Nanos::ZERO => {}
            Doing::Running(cpu) => {
                if member.ran.0 != cpu {
                    self.tally_runs(node);
                }
                let ran = &mut self.members[node - 1].ran;
                *ran = (cpu, [ran.1[0] + times[0], ran.1[1] + times[1]]);
            }
            Doing::Waiting(id) => {
                for (parent, time) in self.parents.into_iter().zip(times) {
                    if time > Nanos::ZERO {
                        self.tally.chain_end(parent, member.thread, id, time);
                    }
                }
            }
        }
    }

    fn tally_runs(&mut self, node: usize) {
        let member = &mut self.members[node - 1];
        let (cpu, times) = std::mem::take(&mut member.ran);
        for (parent, time) in self.parents.into_iter().zip(times) {
            if time > Nanos::ZERO {
                self.tally.running(parent, member.thread, cpu, time);
            }
        }
    }

    fn requeue(&mut self, cpu: Option<Cpu>, old: [u64; 2], new: [u64; 2]) {
        let queue = &mut self.queues[cpu.map_or(0, |cpu| cpu.index() + 1)];
        let stretch = std::mem::replace(&mut queue.since, self.now)..self.now;
        for (at, weight) in queue.weights.iter_mut().enumerate() {
            if *weight > 0 && !stretch.is_empty() {
                self.tally.cpu_wait(self.parents[at], None, cpu, stretch.clone(), *weight);
            }
            *weight = *weight + new[at] - old[at];
        }
    }
}
