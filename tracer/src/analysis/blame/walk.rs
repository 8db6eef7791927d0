//! Follows each wait of the subject down its chain.
//!
//! At any moment a thread has one chain, and each link ends no later than the one above. So one
//! thread's walk meets each change in the history at most once. A pool's walks can overlap.

use super::episodes::Episodes;
use super::history::*;
use super::tally::{EntryId, ROOT, Tally};
use crate::timeline::*;

/// One link of the chain that is being followed.
struct Link<'a> {
    thread: Utid,
    pieces: Pieces<'a, Doing>,
    entry: EntryId,
    /// A link above is a delay already.
    in_episode: bool,
}

#[derive(Default)]
struct Visit {
    hint: Cursor,
    on_chain: bool,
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
        self.descend(victim, stretch, ROOT, false);
        while let Some(link) = self.chain.last_mut() {
            let Link { thread, entry, mut in_episode, .. } = *link;
            let Some((piece, doing)) = link.pieces.next() else {
                self.visits.get_or_insert_with(thread, Visit::default).on_chain = false;
                self.chain.pop();
                continue;
            };
            self.steps += 1;
            in_episode = in_episode || self.episodes.add(history, victim, thread, &piece, doing);
            let time = length(&piece);
            match doing {
                Doing::Running(cpu) => self.tally.running(entry, thread, cpu, time),
                Doing::CpuWait(cpu) => {
                    self.steps += self.tally.cpu_wait(entry, Some(thread), cpu, piece, 1);
                }
                Doing::Waiting(id) => {
                    let wait = history.wait(id);
                    // Only a trace that contradicts itself has a cycle.
                    let is_new = |&it: &Utid| self.visits.get(it).is_none_or(|it| !it.on_chain);
                    if let Some(awaited) = wait.awaited().filter(is_new) {
                        let entry = self.tally.link(entry, id, awaited, time);
                        self.descend(awaited, piece, entry, in_episode);
                    } else {
                        let leaf = self.tally.chain_end(entry, thread, id, time);
                        self.tally.entries[leaf].count_wait(wait, time);
                    }
                }
            }
        }
        self.steps
    }

    #[inline(always)]
    fn descend(&mut self, thread: Utid, stretch: Stretch, entry: EntryId, in_episode: bool) {
        let visit = self.visits.get_or_insert_with(thread, Visit::default);
        visit.on_chain = true;
        let pieces = self.tally.history.life(thread).track.during(stretch, &mut visit.hint);
        self.chain.push(Link { thread, pieces, entry, in_episode });
    }
}
