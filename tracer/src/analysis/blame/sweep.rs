//! Explains a large pool in one pass through time, where a walk for each thread would be quadratic.
//!
//! At any moment, the blocked threads hang from those that will wake them. Each root of that forest
//! is charged once for every thread of the subject beneath it. The leaves are the same as the
//! walk's, but the links above them are lost.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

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
    /// As a root, it is charged from `since` for its own time, and for that of those beneath it.
    weights: [u64; 2],
    since: Timestamp,
}

#[derive(Clone, Copy, Default)]
struct Queue {
    weights: [u64; 2],
    since: Timestamp,
}

struct Sweep<'a> {
    tally: Tally<'a>,
    /// Where each of the two weights goes.
    parents: [EntryId; 2],
    forest: Forest,
    /// By node, less one.
    members: Vec<Member<'a>>,
    nodes: IdMap<Utid, usize>,
    queues: FxHashMap<Option<Cpu>, Queue>,
    now: Timestamp,
}

pub(super) fn sweep<'a>(history: &'a History, subject: &[Utid]) -> (Tally<'a>, Episodes) {
    let mut tally = Tally::new(history, subject);
    let (blocked, episodes) = own_waits(&mut tally, subject);
    let (now, mut nodes, mut members) = (history.window.start, IdMap::default(), Vec::new());
    for (thread, life) in history.lives.iter() {
        let (in_subject, doing) = (tally.is_subject(thread), Doing::Running(None));
        let (next, awaited, weights) = Default::default();
        members.push(Member {
            thread,
            life,
            in_subject,
            next,
            doing,
            awaited,
            weights,
            since: now,
        });
        nodes.insert(thread, members.len());
    }
    let mut changes: BinaryHeap<_> = (1..=members.len()).map(|node| Reverse((now, node))).collect();
    let (forest, queues) = (Forest::new(members.len()), FxHashMap::default());
    let mut sweep = Sweep { tally, parents: [ROOT, blocked], forest, members, nodes, queues, now };
    let mut changed = Vec::new();
    while let Some(&Reverse((now, _))) = changes.peek() {
        sweep.now = now;
        // All leave before any enters, or a handover would look like a cycle.
        while let Some(&Reverse((_, node))) = changes.peek().filter(|next| next.0.0 == now) {
            changes.pop();
            sweep.leave(node);
            changed.push(node);
        }
        if now >= history.window.end {
            break;
        }
        changes.extend(changed.drain(..).map(|node| Reverse((sweep.enter(node), node))));
    }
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

    fn leave(&mut self, node: usize) {
        self.reweigh(node, [0, 0]);
        if let Some(awaited) = self.members[node - 1].awaited.take() {
            self.forest.cut(node, self.own_weight(node, self.now - Nanos(1)));
            let root = self.forest.root(awaited);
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
        match awaited.map(|&awaited| (awaited, self.forest.root(awaited))) {
            Some((awaited, root)) if root != node => {
                self.forest.link(node, awaited, self.own_weight(node, self.now));
                self.members[node - 1].awaited = Some(awaited);
                self.recount(root);
            }
            _ => self.recount(node),
        }
        end.min(history.window.end)
    }

    fn recount(&mut self, root: usize) {
        let weights = [self.own_weight(root, self.now), self.forest.tree_weight(root)];
        self.reweigh(root, weights);
    }

    /// Charges the time so far at the old weights.
    fn reweigh(&mut self, node: usize, weights: [u64; 2]) {
        let member = &mut self.members[node - 1];
        let old = std::mem::replace(&mut member.weights, weights);
        let elapsed = self.now - std::mem::replace(&mut member.since, self.now);
        let (thread, doing) = (member.thread, member.doing);
        if let Doing::CpuWait(cpu) = doing {
            return self.requeue(cpu, old, weights);
        }
        for (parent, weight) in self.parents.into_iter().zip(old) {
            match (doing, Nanos(elapsed.0.saturating_mul(weight))) {
                (Doing::CpuWait(_), _) | (_, Nanos::ZERO) => {}
                (Doing::Running(cpu), time) => self.tally.running(parent, thread, cpu, time),
                (Doing::Waiting(id), time) => {
                    self.tally.chain_end(parent, thread, id, time);
                }
            }
        }
    }

    fn requeue(&mut self, cpu: Option<Cpu>, old: [u64; 2], new: [u64; 2]) {
        if old == new {
            return;
        }
        let queue = self.queues.entry(cpu).or_default();
        let stretch = std::mem::replace(&mut queue.since, self.now)..self.now;
        for (at, weight) in queue.weights.iter_mut().enumerate() {
            if *weight > 0 && !stretch.is_empty() {
                self.tally.cpu_wait(self.parents[at], None, cpu, stretch.clone(), *weight);
            }
            *weight = *weight + new[at] - old[at];
        }
    }
}
