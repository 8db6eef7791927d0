//! Puts the records of many rings into one order of time.
//!
//! Slots stay in their rings until their turn. Only records up to a watermark are released, and a
//! quiet ring holds nothing up.

mod tournament;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use schedtrace_common::Slot;

use self::tournament::Tournament;
use crate::clock::KernelClock;
use crate::timeline::{Cpu, Nanos, Timestamp};

/// How long a record may take from its timestamp to its ring, at most. A hypervisor can pause a CPU
/// in between.
pub const MARGIN: Duration = Duration::from_millis(10);
/// How long a stop waits for something that has stalled.
pub const PATIENCE: Duration = Duration::from_secs(1);
const MOST_WAITING_NOTES: usize = 1 << 16;
/// Slots are handed on in batches, so that the merge and its consumer each have the cache for a
/// while. With few rings the merge needs little of it, and a short batch stays there.
const BATCH_PER_RING: usize = 16;
const BATCH_BOUNDS: (usize, usize) = (128, 4096);

/// One CPU's slots, in order of time.
pub trait Ring {
    /// The first unread slot, or the one after it.
    fn peek(&self, ahead: usize) -> Option<Slot>;
    fn advance(&mut self);
    fn free_read_slots(&mut self);
}

/// For a merge of notes alone.
pub enum NoRing {}

impl Ring for NoRing {
    fn peek(&self, _ahead: usize) -> Option<Slot> {
        match *self {}
    }

    fn advance(&mut self) {}

    fn free_read_slots(&mut self) {}
}

#[derive(Clone, Copy)]
pub struct Released {
    pub ts: Timestamp,
    pub cpu: Cpu,
    pub slot: Slot,
}

pub trait Consumer<Note> {
    fn slots(&mut self, slots: &[Released]);
    /// `late` tells that `ts` is not when it happened.
    fn note(&mut self, ts: Timestamp, note: Note, late: bool);
    fn wants_more(&mut self) -> bool;
    /// It will never want more again.
    fn is_closed(&self) -> bool;
}

/// Notes are the records that come from anywhere but a CPU's ring, in any order.
pub struct Merge<Note> {
    clock: KernelClock,
    notes: VecDeque<(Timestamp, Note)>,
    heads: Tournament,
    batch: Vec<Released>,
    released: Timestamp,
    reached: Timestamp,
    late: u64,
}

impl<Note> Merge<Note> {
    pub fn new(clock: KernelClock) -> Self {
        Self {
            clock,
            notes: VecDeque::new(),
            heads: Tournament::default(),
            batch: Vec::new(),
            released: Timestamp(0),
            reached: Timestamp(0),
            late: 0,
        }
    }

    pub fn add(&mut self, ts: Timestamp, note: Note) {
        self.notes.push_back((ts, note));
    }

    /// So many notes wait for a stalled consumer that further ones should stay where they are.
    pub fn is_backed_up(&self, consumer: &mut impl Consumer<Note>) -> bool {
        self.notes.len() >= MOST_WAITING_NOTES && !consumer.wants_more()
    }

    /// The last watermark up to which all was released.
    pub fn reached(&self) -> Timestamp {
        self.reached
    }

    /// How many records came after later ones had been released, and were given those ones' time.
    pub fn late(&self) -> u64 {
        self.late
    }

    /// Returns whether everything up to the watermark was released. At equal times notes go first.
    pub fn release(
        &mut self,
        rings: &mut [impl Ring],
        watermark: Timestamp,
        consumer: &mut impl Consumer<Note>,
    ) -> bool {
        self.notes.make_contiguous().sort_by_key(|(ts, _)| *ts);
        let heads = rings.iter().map(|ring| [0, 1].map(|ahead| time_of(ring, ahead, self.clock)));
        self.heads.restart(watermark, heads);
        let finished = loop {
            if !consumer.wants_more() {
                break false;
            }
            if !self.release_batch(rings, watermark, consumer) {
                self.reached = watermark;
                break true;
            }
        };
        rings.iter_mut().for_each(Ring::free_read_slots);
        finished
    }

    /// Releases all up to `end`. If the consumer stalls or closes first, the error is how far it came.
    pub fn finish(
        &mut self,
        rings: &mut [impl Ring],
        end: Timestamp,
        consumer: &mut impl Consumer<Note>,
    ) -> Result<(), Timestamp> {
        let (mut reached, mut deadline) = (self.released, Instant::now() + PATIENCE);
        while !self.release(rings, end, consumer) {
            if std::mem::replace(&mut reached, self.released) != reached {
                deadline = Instant::now() + PATIENCE;
            }
            if consumer.is_closed() || Instant::now() > deadline {
                return Err(reached);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Returns whether there may be more.
    fn release_batch(
        &mut self,
        rings: &mut [impl Ring],
        watermark: Timestamp,
        consumer: &mut impl Consumer<Note>,
    ) -> bool {
        let next_note = self.notes.front().map_or(Timestamp::MAX, |(ts, _)| *ts);
        let most = (rings.len() * BATCH_PER_RING).clamp(BATCH_BOUNDS.0, BATCH_BOUNDS.1);
        self.fill_batch(rings, most, next_note.min(watermark + Nanos(1)));
        consumer.slots(&self.batch);
        if self.batch.len() == most {
            return true;
        }
        let Some((ts, note)) = self.notes.pop_front_if(|(ts, _)| *ts <= watermark) else {
            return false;
        };
        let clamped = self.clamp(ts);
        consumer.note(clamped, note, clamped != ts);
        true
    }

    #[inline(never)]
    fn fill_batch(&mut self, rings: &mut [impl Ring], most: usize, end: Timestamp) {
        self.batch.clear();
        for _ in 0..most {
            let Some(cpu) = self.heads.winner() else { return };
            let ring = &mut rings[cpu.index()];
            let Some(slot) = ring.peek(0) else { return };
            let ts = self.clock.convert(slot.time());
            if ts >= end {
                return;
            }
            let ts = self.clamp(ts);
            self.batch.push(Released { ts, cpu, slot });
            ring.advance();
            self.heads.advance(cpu, time_of(ring, 1, self.clock));
        }
    }

    #[inline]
    fn clamp(&mut self, ts: Timestamp) -> Timestamp {
        if ts < self.released {
            self.late += 1;
        } else {
            self.released = ts;
        }
        self.released
    }
}

#[inline(always)]
fn time_of(ring: &impl Ring, ahead: usize, clock: KernelClock) -> Option<Timestamp> {
    Some(clock.convert(ring.peek(ahead)?.time()))
}

#[cfg(test)]
mod tests;
