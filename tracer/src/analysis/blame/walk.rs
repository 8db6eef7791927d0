//! Follows each wait of the subject down its chain.
//!
//! At any moment a thread has one chain, and each link ends no later than the one above. So one
//! thread's walk meets each change in the history at most once. A pool's walks can overlap.

use super::detours::{Detour, Detours};
use super::episodes::Episodes;
use super::history::*;
use super::tally::{EntryId, ROOT, Tally};
use crate::timeline::*;

/// One link of the chain that is being followed.
struct Link<'a> {
    thread: Utid,
    pieces: Pieces<'a, Doing>,
    /// The thread of the link above, and when this one wakes it.
    wakes: Option<(Utid, Timestamp)>,
    /// Its present wait, while a detour stands in for that.
    set_aside: Option<Step>,
    entry: EntryId,
    /// A link above is a delay already.
    in_episode: bool,
}

/// A wait to follow.
#[derive(Clone, Copy)]
struct Step {
    thread: Utid,
    entry: EntryId,
    wait: WaitId,
    end: Timestamp,
}

impl Link<'_> {
    #[inline(always)]
    fn step(&self, wait: WaitId) -> Step {
        Step { thread: self.thread, entry: self.entry, wait, end: self.pieces.true_end }
    }
}

#[derive(Default)]
struct Visit {
    hint: Cursor,
    /// Its place on the chain.
    depth: Option<usize>,
    detours: Detours,
}

pub(super) struct Walker<'a> {
    pub tally: Tally<'a>,
    pub episodes: Episodes,
    steps: usize,
    visits: IdMap<Utid, Visit>,
    chain: Vec<Link<'a>>,
}

impl<'a> Walker<'a> {
    pub fn new(history: &'a History, subject: &[Utid]) -> Self {
        let (episodes, steps, visits, chain) = Default::default();
        Self { tally: Tally::new(history, subject), episodes, steps, visits, chain }
    }

    /// Returns how many steps all walks so far have taken.
    pub fn walk(&mut self, victim: Utid, stretch: Stretch) -> usize {
        let history = self.tally.history;
        self.descend(victim, stretch, None, ROOT, false);
        while let Some(link) = self.chain.last_mut() {
            let Link { thread, entry, mut in_episode, .. } = *link;
            let Some((piece, doing)) = link.pieces.next() else {
                self.visits.get_or_insert_with(thread, Visit::default).depth = None;
                self.chain.pop();
                continue;
            };
            self.steps += 1;
            in_episode = in_episode || self.episodes.add(history, victim, thread, &piece, doing);
            match doing {
                Doing::Running(cpu) => self.tally.running(entry, thread, cpu, length(&piece)),
                Doing::CpuWait(cpu) => {
                    self.steps += self.tally.cpu_wait(entry, Some(thread), cpu, piece, 1);
                }
                Doing::Waiting(id) => self.follow(id, piece, in_episode),
            }
        }
        self.steps
    }

    /// Takes a wait of the chain's last thread.
    #[inline(always)]
    fn follow(&mut self, id: WaitId, piece: Stretch, in_episode: bool) {
        let (history, time) = (self.tally.history, length(&piece));
        let Some(link) = self.chain.last_mut() else { return };
        link.set_aside = None;
        let (mut step, mut counts) = (link.step(id), true);
        if let Some((waiter, horizon)) = link.wakes.filter(|&(_, at)| step.end < at)
            && history.wait(id).is_for_any_event
        {
            let Visit { detours, .. } = self.visits.get_or_insert_with(step.thread, Visit::default);
            self.steps += detours.plan(history, [waiter, step.thread], piece.start..horizon);
            if let Some(Detour { wait, end, .. }) = detours.of(step.end) {
                link.set_aside = Some(step);
                (step, counts) = (Step { wait, end, ..step }, false);
            }
        }
        let mut untried = self.chain.len();
        loop {
            let Step { thread, entry, wait: id, end } = step;
            let wait = history.wait(id);
            let depth = wait.awaited().and_then(|it| self.visits.get(it)?.depth);
            if let (Some(awaited), None) = (wait.awaited(), depth) {
                let link = self.tally.link(entry, id, awaited);
                if link != entry && counts {
                    self.tally.entries[link].count_wait(wait, time);
                }
                return self.descend(awaited, piece, Some((thread, end)), link, in_episode);
            }
            // A detour can lead back to its loop, which had yet to ask. Its own wait holds then.
            // Otherwise only a trace that contradicts itself has a cycle.
            let is_detour = |&at: &usize| self.chain[at].set_aside.is_some();
            let Some(at) = depth.and_then(|depth| (depth..untried).rev().find(is_detour)) else {
                let leaf = self.tally.chain_end(entry, thread, id, time);
                return self.tally.entries[leaf].count_wait(wait, time);
            };
            (step, counts, untried) = (self.chain[at].set_aside.unwrap_or(step), false, at);
        }
    }

    #[inline(always)]
    fn descend(
        &mut self,
        thread: Utid,
        stretch: Stretch,
        wakes: Option<(Utid, Timestamp)>,
        entry: EntryId,
        in_episode: bool,
    ) {
        let visit = self.visits.get_or_insert_with(thread, Visit::default);
        visit.depth = Some(self.chain.len());
        let pieces = self.tally.history.life(thread).track.during(stretch, &mut visit.hint);
        self.chain.push(Link { thread, pieces, wakes, set_aside: None, entry, in_episode });
    }
}
