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
//! for that waker too, back to when the loop set it to work, directly or through others. There the
//! same reasoning starts anew. Where no such request shows, each sleep stays with its own waker.

use super::history::*;
use crate::timeline::*;

/// A search that finds no request can take the whole wait, so only so many are made.
const MOST_FAILURES: usize = 3;
/// More mean that sleepers wake each other, in a trace that contradicts itself.
const MOST_HOPS_AT_ONCE: usize = 16;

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
        let (mut next, mut searched, mut failures) = (sleeps.next(), 0, 0);
        while let Some((piece, wait)) = next.filter(|_| failures < MOST_FAILURES) {
            next = sleeps.next();
            let (Some(waker), Some(_)) = (history.wait(wait).awaited(), &next) else { continue };
            let within = stretch.start..piece.end;
            let Some(since) = history.request(thread, waker, within, &mut searched) else {
                failures += 1;
                continue;
            };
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

impl History {
    /// When `asker` started the work that `replier` ends `within` with, going back from waker to waker.
    fn request(
        &self,
        asker: Utid,
        replier: Utid,
        mut within: Stretch,
        steps: &mut usize,
    ) -> Option<Timestamp> {
        let (mut thread, mut hops_at_once) = (replier, 0);
        while thread != asker {
            let (mut has_slept, mut unknown) = (false, Nanos::ZERO);
            let mut doings = self.life(thread).track.backwards(within.clone());
            let woken = doings.find_map(|(piece, doing)| {
                *steps += 1;
                let Doing::Waiting(id) = doing else { return None };
                match self.wait(id).state {
                    State::Sleeping => has_slept = true,
                    State::Unknown => unknown += length(&piece),
                    // Whoever ends a wait for a disk brings no work.
                    _ => return None,
                }
                Some((self.wait(id).awaited()?, piece.end))
            });
            let Some((waker, at)) = woken else {
                // A thread that was at work all along needed no wakeup.
                return (!has_slept && unknown + unknown < length(&within)).then_some(within.start);
            };
            hops_at_once = if at == within.end { hops_at_once + 1 } else { 0 };
            if hops_at_once > MOST_HOPS_AT_ONCE {
                return None;
            }
            (thread, within.end) = (waker, at);
        }
        Some(within.end)
    }
}
