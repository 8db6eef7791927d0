//! Hands events from a thread that decodes to the one that analyses, in batches.

use std::mem::{self, ManuallyDrop};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{io, panic, thread};

use crate::timeline::{Event, Utid};

/// Few enough to stay in a CPU's cache, and enough to make a wakeup for each batch cheap.
const BATCH_EVENTS: usize = 8192;
/// Events that own memory can be large.
const BATCH_OWNERS: usize = 512;
const BATCHES_AHEAD: usize = 4;

/// About as many events pass while memory answers.
const FORESEEN: usize = 12;

/// Most events own nothing, so only the few that may are visited to be dropped.
#[derive(Default)]
struct Batch {
    events: Vec<ManuallyDrop<Event>>,
    owners: Vec<usize>,
}

pub(super) struct Queue {
    batch: Batch,
    full: SyncSender<Batch>,
    used: Receiver<Batch>,
}

/// Runs `produce` on a new thread, and `each` on this one for every event that it pushes.
pub(super) fn read_ahead<T: Send>(
    produce: impl FnOnce(&mut Queue) -> T + Send,
    mut each: impl FnMut(&Event, Option<Utid>),
) -> io::Result<T> {
    let ((full, batches), (give_back, used)) = (mpsc::sync_channel(BATCHES_AHEAD), mpsc::channel());
    thread::scope(|scope| {
        let producer = thread::Builder::new().spawn_scoped(scope, move || {
            let mut queue = Queue { batch: Batch::default(), full, used };
            let result = produce(&mut queue);
            queue.send();
            result
        })?;
        for batch in batches {
            for (at, event) in batch.events.iter().enumerate() {
                each(event, batch.events.get(at + FORESEEN).and_then(|it| woken(it)));
            }
            _ = give_back.send(batch);
        }
        Ok(producer.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
    })
}

#[inline(always)]
fn woken(event: &Event) -> Option<Utid> {
    if let Event::Wake(wake) = event { Some(wake.thread) } else { None }
}

impl Queue {
    #[inline(always)]
    pub fn push(&mut self, event: &Event) {
        match *event {
            Event::Switch(it) => self.batch.add(|| Event::Switch(it)),
            Event::Wake(it) => self.batch.add(|| Event::Wake(it)),
            _ => self.push_rare(event),
        }
        if self.batch.events.len() >= BATCH_EVENTS {
            self.send();
        }
    }

    #[inline(never)]
    fn push_rare(&mut self, event: &Event) {
        if !matches!(event, Event::Migrate { .. } | Event::Enqueue { .. } | Event::Sample(_)) {
            self.batch.owners.push(self.batch.events.len());
        }
        self.batch.add(|| event.clone());
        if self.batch.owners.len() >= BATCH_OWNERS {
            self.send();
        }
    }

    #[cold]
    fn send(&mut self) {
        let mut next = self.used.try_recv().unwrap_or_default();
        next.clear();
        // Nobody receives after a panic, which the other thread reports.
        _ = self.full.send(mem::replace(&mut self.batch, next));
    }
}

impl Batch {
    /// Unlike a `push`, this writes the fields in place, with no copy that stalls on the stack.
    #[inline(always)]
    fn add(&mut self, make: impl FnOnce() -> Event) {
        self.events.extend(std::iter::once_with(|| ManuallyDrop::new(make())));
    }

    fn clear(&mut self) {
        // From the back, so that the places of the rest hold.
        while let Some(at) = self.owners.pop() {
            drop(ManuallyDrop::into_inner(self.events.swap_remove(at)));
        }
        self.events.clear();
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::State;
    use crate::timeline::testing::Script;

    /// Events of every weight arrive whole and in order, across many batches.
    #[test]
    fn nothing_is_lost_or_reordered() {
        let mut s = Script::new(1);
        for number in 0..2000 {
            let thread = s.thread("short");
            let runs = if number == 1000 { 3 * BATCH_EVENTS } else { 1 };
            (0..runs).for_each(|_| _ = s.at(s.now.0 + 1).run(0, thread).leave(0, State::Sleeping));
        }
        let (events, mut seen) = (s.end(), Vec::new());
        let produce = |queue: &mut Queue| events.iter().for_each(|event| queue.push(event));
        read_ahead(produce, |event, _| seen.push(event.clone())).unwrap();
        assert!(seen == events);
    }
}
