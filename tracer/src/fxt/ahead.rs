//! Hands events from a thread that decodes to the one that analyses, in batches.
//!
//! Passing memory between two CPUs can cost more than decoding it, so the frequent events travel in
//! a brief form of half the size.

use std::mem::{self, ManuallyDrop};
use std::num::{NonZeroU16, NonZeroU32};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{io, panic, thread};

use crate::timeline::*;

/// Few enough to stay in a CPU's cache, and enough to make a wakeup for each batch cheap.
const BATCH_EVENTS: usize = 16384;
/// Whole events can own much memory.
const BATCH_WHOLE_EVENTS: usize = 1024;
const BATCHES_AHEAD: usize = 4;

/// About as many events pass while memory answers.
const FORESEEN: usize = 12;

/// `low` is the low half of a timestamp. An optional id is stored plus one.
#[derive(Clone, Copy)]
enum Brief {
    /// The high half of the timestamps that follow.
    Epoch(u32),
    /// Between threads, or with `None` the idle task.
    Switch {
        low: u32,
        cpu: Cpu,
        prev: Option<NonZeroU32>,
        prev_state: State,
        syscall: Option<NonZeroU16>,
        next: Option<NonZeroU32>,
        priority: Priority,
    },
    Wake {
        low: u32,
        thread: Utid,
        cpu: Cpu,
        waker: Waker,
    },
    Migrate {
        low: u32,
        thread: Utid,
        to: Cpu,
    },
    Enqueue {
        low: u32,
        thread: Utid,
        cpu: Cpu,
    },
    /// The next of the batch's whole events.
    Whole,
}

const _: () = assert!(size_of::<Brief>() == 20);

struct Batch {
    briefs: Vec<Brief>,
    whole: Vec<Event>,
}

/// The present event and some that follow, by which a reader can fetch data before it needs it.
#[derive(Clone, Copy, Default)]
pub struct Ahead<'a>(&'a [Brief]);

pub(super) struct Queue {
    batch: Batch,
    epoch: u32,
    full: SyncSender<Batch>,
    used: Receiver<Batch>,
}

/// Runs `produce` on a new thread, and `each` on this one for every event that it pushes.
pub(super) fn read_ahead<T: Send>(
    produce: impl FnOnce(&mut Queue) -> T + Send,
    mut each: impl FnMut(&Event, Ahead),
) -> io::Result<T> {
    let ((full, batches), (give_back, used)) = (mpsc::sync_channel(BATCHES_AHEAD), mpsc::channel());
    thread::scope(|scope| {
        let producer = thread::Builder::new().spawn_scoped(scope, move || {
            let mut queue = Queue { batch: Batch::default(), epoch: 0, full, used };
            let result = produce(&mut queue);
            queue.send();
            result
        })?;
        let mut epoch = 0;
        for batch in batches {
            batch.play(&mut epoch, &mut each);
            _ = give_back.send(batch);
        }
        Ok(producer.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
    })
}

impl Default for Batch {
    fn default() -> Self {
        Self { briefs: Vec::with_capacity(BATCH_EVENTS), whole: Vec::new() }
    }
}

impl Batch {
    #[inline(always)]
    fn play(&self, epoch: &mut u32, each: &mut impl FnMut(&Event, Ahead)) {
        let mut whole = self.whole.iter();
        let occupant = |id: Option<NonZeroU32>| {
            id.map_or(Occupant::Idle, |id| Occupant::Thread(Utid(id.get() - 1)))
        };
        for (at, brief) in self.briefs.iter().enumerate() {
            let ts = |low| Timestamp(u64::from(*epoch) << 32 | u64::from(low));
            // These own nothing, so the call to drop them is saved.
            let expanded;
            let event: &Event = match *brief {
                Brief::Switch { low, cpu, prev, prev_state, syscall, next, priority } => {
                    expanded = ManuallyDrop::new(Event::Switch(Switch {
                        ts: ts(low),
                        cpu,
                        prev: occupant(prev),
                        prev_state,
                        syscall: syscall.map(|id| SyscallId(id.get() - 1)),
                        next: occupant(next),
                        next_priority: next.map(|_| priority),
                        edge: false,
                    }));
                    &expanded
                }
                Brief::Wake { low, thread, cpu, waker } => {
                    let wake = Wake { ts: ts(low), thread, cpu, waker, created: false };
                    expanded = ManuallyDrop::new(Event::Wake(wake));
                    &expanded
                }
                Brief::Migrate { low, thread, to } => {
                    expanded = ManuallyDrop::new(Event::Migrate { ts: ts(low), thread, to });
                    &expanded
                }
                Brief::Enqueue { low, thread, cpu } => {
                    expanded = ManuallyDrop::new(Event::Enqueue { ts: ts(low), thread, cpu });
                    &expanded
                }
                Brief::Whole => whole.next().expect("each has its brief"),
                Brief::Epoch(high) => {
                    *epoch = high;
                    continue;
                }
            };
            each(event, Ahead(&self.briefs[at..]));
        }
    }
}

impl Ahead<'_> {
    /// A thread that wakes when memory that is asked for now will have answered.
    #[inline(always)]
    pub fn woken_soon(self) -> Option<Utid> {
        self.woken_at(FORESEEN)
    }

    /// One that wakes twice as late, for data that says where the rest lies.
    #[inline(always)]
    pub fn woken_later(self) -> Option<Utid> {
        self.woken_at(2 * FORESEEN)
    }

    #[inline(always)]
    fn woken_at(self, distance: usize) -> Option<Utid> {
        if let Brief::Wake { thread, .. } = *self.0.get(distance)? { Some(thread) } else { None }
    }
}

impl Queue {
    #[inline(always)]
    pub fn switch(&mut self, switch: Switch) {
        let Switch { ts, cpu, prev, prev_state, syscall, next, next_priority, edge } = switch;
        let id = |occupant| match occupant {
            Occupant::Thread(thread) => thread.0.checked_add(1).map(NonZeroU32::new),
            Occupant::Idle => Some(None),
            Occupant::Unknown => None,
        };
        let syscall = syscall.map_or(Some(None), |id| id.0.checked_add(1).map(NonZeroU16::new));
        match (id(prev), id(next), syscall) {
            (Some(prev), Some(next), Some(syscall))
                if !edge && next.is_some() == next_priority.is_some() =>
            {
                let (low, priority) = (self.low_half(ts), next_priority.unwrap_or(Priority(0)));
                self.add(Brief::Switch { low, cpu, prev, prev_state, syscall, next, priority });
            }
            _ => self.add_whole(Event::Switch(switch)),
        }
    }

    #[inline(always)]
    pub fn wake(&mut self, wake: Wake) {
        let Wake { ts, thread, cpu, waker, created: false } = wake else {
            return self.add_whole(Event::Wake(wake));
        };
        let low = self.low_half(ts);
        self.add(Brief::Wake { low, thread, cpu, waker });
    }

    pub fn push(&mut self, event: Event) {
        let brief = match event {
            Event::Switch(switch) => return self.switch(switch),
            Event::Wake(wake) => return self.wake(wake),
            Event::Migrate { ts, thread, to } => {
                Brief::Migrate { low: self.low_half(ts), thread, to }
            }
            Event::Enqueue { ts, thread, cpu } => {
                Brief::Enqueue { low: self.low_half(ts), thread, cpu }
            }
            event => return self.add_whole(event),
        };
        self.add(brief);
    }

    #[inline(always)]
    fn low_half(&mut self, ts: Timestamp) -> u32 {
        let high = (ts.0 >> 32) as u32;
        if high != self.epoch {
            self.epoch = high;
            self.add(Brief::Epoch(high));
        }
        ts.0 as u32
    }

    #[inline(never)]
    fn add_whole(&mut self, event: Event) {
        if self.batch.whole.len() >= BATCH_WHOLE_EVENTS {
            self.send();
        }
        self.batch.whole.push(event);
        self.add(Brief::Whole);
    }

    #[inline(always)]
    fn add(&mut self, brief: Brief) {
        let briefs = &mut self.batch.briefs;
        // There is always room. Told so, the compiler writes in place, with no copy that stalls.
        if briefs.len() < briefs.capacity() {
            briefs.push(brief);
        }
        if briefs.len() >= BATCH_EVENTS {
            self.send();
        }
    }

    #[cold]
    fn send(&mut self) {
        let mut next = self.used.try_recv().unwrap_or_default();
        next.briefs.clear();
        next.whole.clear();
        // Nobody receives after a panic, which the other thread reports.
        _ = self.full.send(mem::replace(&mut self.batch, next));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::testing::Script;

    /// Events of every weight arrive whole and in order, across many batches and epochs.
    #[test]
    fn nothing_is_lost_or_reordered() {
        let mut s = Script::new(1);
        for number in 0..2000 {
            let thread = s.thread("short");
            let runs = if number == 1000 { 3 * BATCH_EVENTS } else { 1 };
            for syscall in (0..runs).map(|run| [0, u16::MAX].get(run).copied().map(SyscallId)) {
                s.at(s.now.0 + 1_000_000).wake(thread, 0, Waker::Timer).run(0, thread);
                s.leave(0, State::Sleeping).amend(|switch| switch.syscall = syscall);
            }
        }
        let (events, mut seen) = (s.end(), Vec::new());
        let produce = |queue: &mut Queue| events.iter().for_each(|it| queue.push(it.clone()));
        read_ahead(produce, |event, _| seen.push(event.clone())).unwrap();
        assert!(seen == events);
    }
}
