//! Whom an event loop asked for something, and when.

use rustc_hash::FxHashMap;

use super::history::*;
use crate::timeline::*;

/// More mean that sleepers wake each other, in a trace that contradicts itself.
const MOST_HOPS_AT_ONCE: usize = 16;
/// These keep the work in proportion to the wait.
const MOST_PIECES_BEFORE: usize = 16;
const STEPS_PER_SLEEP: usize = 256;

/// What one loop asked of others, within one wait for it.
pub(super) struct Search<'a> {
    history: &'a History,
    asker: Utid,
    /// Just before it took its waiter's request.
    floor: Timestamp,
    /// Earliest first.
    pub sleeps: Vec<(Stretch, WaitId)>,
    /// When each waker first woke it, and whether unasked, once that is known.
    wakers: FxHashMap<Utid, (Timestamp, Option<bool>)>,
    pub steps: usize,
}

impl<'a> Search<'a> {
    pub fn new(history: &'a History, [waiter, asker]: [Utid; 2], stretch: Stretch) -> Self {
        let (track, mut sleeps, mut steps) = (&history.life(asker).track, Vec::new(), 0);
        for (piece, doing) in track.during(stretch.clone(), &mut Cursor::default()) {
            steps += 1;
            if let Doing::Waiting(id) = doing
                && history.wait(id).is_for_any_event
            {
                sleeps.push((piece, id));
            }
        }
        let floor = awake_since(history, waiter, track, stretch.start) - Nanos(1);
        Self { history, asker, floor, sleeps, wakers: FxHashMap::default(), steps }
    }

    /// A client speaks first, and a server only once it was asked.
    pub fn is_client(&mut self, waker: Utid) -> bool {
        if self.wakers.is_empty() {
            for (sleep, id) in self.sleeps.iter().rev() {
                self.wakers
                    .extend(self.history.wait(*id).awaited().map(|it| (it, (sleep.end, None))));
            }
        }
        let Some(&(first, known)) = self.wakers.get(&waker) else { return false };
        let is_affordable = self.steps < STEPS_PER_SLEEP * self.sleeps.len();
        let is_client =
            known.unwrap_or_else(|| is_affordable && self.request(waker, first).is_none());
        self.wakers.insert(waker, (first, Some(is_client)));
        is_client
    }

    /// When the loop started the work that `replier` finished at `end`, going back from waker to waker.
    pub fn request(&mut self, replier: Utid, end: Timestamp) -> Option<Timestamp> {
        let (history, mut within) = (self.history, self.floor..end);
        let (mut thread, mut hops_at_once) = (replier, 0);
        while thread != self.asker {
            let (mut has_slept, mut unknown) = (false, Nanos::ZERO);
            let mut doings = history.life(thread).track.backwards(within.clone());
            let woken = doings.find_map(|(piece, doing)| {
                self.steps += 1;
                let Doing::Waiting(id) = doing else { return None };
                match history.wait(id).state {
                    State::Sleeping => has_slept = true,
                    State::Unknown => unknown += length(&piece),
                    // Whoever ends a wait for a disk brings no work.
                    _ => return None,
                }
                Some((history.wait(id).awaited()?, piece.end))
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

/// When `waiter` last woke the loop before `ts`, or else anyone did. The waiter can be slow to fall
/// asleep, while the loop has long passed its request on.
fn awake_since(history: &History, waiter: Utid, track: &Track<Doing>, ts: Timestamp) -> Timestamp {
    let before = || track.backwards(Timestamp(0)..ts).take(MOST_PIECES_BEFORE);
    let wakeups = || {
        before().filter_map(|(piece, doing)| {
            let Doing::Waiting(id) = doing else { return None };
            let wait = history.wait(id);
            (wait.state == State::Sleeping && piece.end < ts).then(|| (piece.end, wait.awaited()))
        })
    };
    let wakeup = wakeups().find(|&(_, by)| by == Some(waiter)).or_else(|| wakeups().next());
    wakeup.map(|(at, _)| at).or_else(|| Some(before().last()?.0.start)).unwrap_or(ts)
}
