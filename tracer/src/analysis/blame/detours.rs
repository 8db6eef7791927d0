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
//!
//! A timer or an interrupt shows no request. It takes only the earlier sleeps that clients ended.

use super::history::*;
use super::requests::Search;
use crate::timeline::*;

/// A search that finds no request can take the whole wait, so only so many are made.
const MOST_FAILURES: usize = 3;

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
    /// Makes them cover `stretch`, at whose end the second of `link` wakes the first. Returns the
    /// steps taken.
    pub fn plan(&mut self, history: &History, link: [Utid; 2], stretch: Stretch) -> usize {
        if self.covered.end == stretch.end && self.covered.start <= stretch.start {
            return 0;
        }
        self.list.clear();
        let mut search = Search::new(history, link, stretch.clone());
        let (mut left, mut failures, mut unprompted) = (search.sleeps.len(), 0, None);
        while left > 0 && failures < MOST_FAILURES {
            left -= 1;
            let (Stretch { start, end }, wait) = search.sleeps[left].clone();
            match history.wait(wait).until {
                Until::End(ChainEnd::Timer | ChainEnd::Irq(_)) => unprompted = Some((end, wait)),
                Until::WokenBy(waker) => {
                    if let Some((end, wait)) = unprompted.filter(|_| search.is_client(waker)) {
                        self.list.push(Detour { since: start, end, wait });
                        continue;
                    }
                    unprompted = None;
                    match (left > 0).then(|| search.request(waker, end)).flatten() {
                        Some(since) => {
                            self.list.push(Detour { since, end, wait });
                            left = search.sleeps[..left].partition_point(|it| it.0.end <= since);
                        }
                        None => failures += 1,
                    }
                }
                _ => unprompted = None,
            }
        }
        self.covered = stretch;
        search.steps
    }

    /// For a sleep that ends at `end`, unless it is the last of its detour.
    pub fn of(&self, end: Timestamp) -> Option<Detour> {
        let at = self.list.partition_point(|detour| detour.since >= end);
        self.list.get(at).copied().filter(|detour| end < detour.end)
    }
}
