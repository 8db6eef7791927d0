//! An event loop sleeps for many reasons at once, so whoever ends one of its sleeps need not be
//! what the loop's own waiter needed.
//!
//! ```text
//! client    | blocked                                 |
//! proxy      r| epoll |r| epoll |r| epoll           |r|
//!             ↓       ↑         ↑                   ↑
//!          backend  health    health             backend
//! ```
//!
//! The last wakeup before the reply is taken to have brought it. The loop's earlier sleeps count
//! for that waker too, back to when the loop set it to work. There the same reasoning starts anew.

use super::history::*;
use crate::timeline::*;

/// Sleeps that end after `since`, and by `end`, count as this wait.
#[derive(Clone, Copy, Debug)]
pub(super) struct Detour {
    since: Timestamp,
    pub end: Timestamp,
    pub wait: WaitId,
}

/// The detours of one thread, on its way to one wakeup.
#[derive(Debug, Default)]
pub(super) struct Detours {
    covered: Stretch,
    /// Latest first.
    list: Vec<Detour>,
}

impl Detours {
    /// Makes them cover `stretch`, at whose end the thread wakes its waiter. Returns the steps taken.
    pub fn plan(&mut self, history: &History, thread: Utid, stretch: Stretch) -> usize {
        if self.covered.end == stretch.end && self.covered.start <= stretch.start {
            return 0;
        }
        self.list.clear();
        let (track, mut steps) = (&history.life(thread).track, 0);
        let mut sleeps = track.backwards(stretch.clone()).filter_map(|(piece, doing)| {
            steps += 1;
            let Doing::Waiting(id) = doing else { return None };
            history.wait(id).is_for_any_event.then_some((piece, id))
        });
        let (mut next, mut searched) = (sleeps.next(), 0);
        while let Some((piece, wait)) = next {
            next = sleeps.next();
            let (Some(waker), Some(_)) = (history.wait(wait).awaited(), &next) else { continue };
            let mut doings = history.life(waker).track.backwards(stretch.start..piece.end);
            let asked = doings.find(|&(_, doing)| {
                searched += 1;
                matches!(doing, Doing::Waiting(id) if history.wait(id).awaited() == Some(thread))
            });
            let since = asked.map_or(stretch.start, |(idle, _)| idle.end);
            self.list.push(Detour { since, end: piece.end, wait });
            while next.as_ref().is_some_and(|(sleep, _)| sleep.end > since) {
                next = sleeps.next();
            }
        }
        self.covered = stretch;
        steps + searched
    }

    /// For a sleep that ends at `end`, unless it is the last of its detour.
    pub fn of(&self, end: Timestamp) -> Option<Detour> {
        let at = self.list.partition_point(|detour| detour.since >= end);
        self.list.get(at).copied().filter(|detour| end < detour.end)
    }
}
