//! Puts the records of many rings into one order of time.
//!
//! Slots are read in place, so the merge holds no memory of its own for them. Only records up to a
//! watermark are released, and a quiet ring holds nothing up.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use schedtrace_common::{Slot, SlotEvent};

use crate::clock::KernelClock;
use crate::timeline::{Cpu, Nanos, Timestamp};

/// How many records pass between two looks at whether the consumer wants more.
const BATCH: u32 = 1024;

/// One CPU's slots, in order of time.
pub trait Ring {
    fn peek(&self) -> Option<Slot>;
    fn advance(&mut self);
    fn free_read_slots(&mut self);
}

/// For a merge of notes alone.
pub enum NoRing {}

impl Ring for NoRing {
    fn peek(&self) -> Option<Slot> {
        match *self {}
    }

    fn advance(&mut self) {}

    fn free_read_slots(&mut self) {}
}

pub trait Consumer<Note> {
    fn slot(&mut self, ts: Timestamp, cpu: Cpu, event: SlotEvent);
    /// `late` tells that `ts` is not when it happened.
    fn note(&mut self, ts: Timestamp, note: Note, late: bool);
    fn wants_more(&mut self) -> bool;
}

/// Notes are the records that come from anywhere but a CPU's ring, in any order.
pub struct Merge<Note> {
    clock: KernelClock,
    notes: VecDeque<(Timestamp, Note)>,
    heads: BinaryHeap<Reverse<(Timestamp, u16)>>,
    released: Timestamp,
    reached: Timestamp,
    late: u64,
}

impl<Note> Merge<Note> {
    pub fn new(clock: KernelClock) -> Self {
        Self {
            clock,
            notes: VecDeque::new(),
            heads: BinaryHeap::new(),
            released: Timestamp(0),
            reached: Timestamp(0),
            late: 0,
        }
    }

    pub fn add(&mut self, ts: Timestamp, note: Note) {
        self.notes.push_back((ts, note));
    }

    pub fn waiting_notes(&self) -> usize {
        self.notes.len()
    }

    /// The time of the last record released.
    pub fn released(&self) -> Timestamp {
        self.released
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
        self.heads.clear();
        for (cpu, ring) in rings.iter().enumerate() {
            self.heads.extend(
                ring.peek().map(|slot| Reverse((self.clock.convert(slot.time()), cpu as u16))),
            );
        }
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

    /// Returns whether there may be more.
    fn release_batch(
        &mut self,
        rings: &mut [impl Ring],
        watermark: Timestamp,
        consumer: &mut impl Consumer<Note>,
    ) -> bool {
        let next_note = self.notes.front().map_or(Timestamp::MAX, |(ts, _)| *ts);
        let end = next_note.min(watermark + Nanos(1));
        let mut budget = BATCH;
        while let Some(&Reverse((ts, cpu))) = self.heads.peek()
            && ts < end
        {
            // This ring goes on without a look at the heap until another one's turn comes.
            let rivals = self.heads.as_slice().iter().skip(1).take(2);
            let turn_end = rivals.fold(end, |end, Reverse((ts, _))| end.min(*ts + Nanos(1)));
            let next = self.release_turn(
                &mut rings[usize::from(cpu)],
                Cpu(cpu),
                turn_end,
                &mut budget,
                consumer,
            );
            match (self.heads.peek_mut(), next) {
                (Some(mut head), Some(next)) => head.0.0 = next,
                (head, _) => _ = head.map(PeekMut::pop),
            }
            if budget == 0 {
                return true;
            }
        }
        let Some((ts, note)) = self.notes.pop_front_if(|(ts, _)| *ts <= watermark) else {
            return false;
        };
        let clamped = self.clamp(ts);
        consumer.note(clamped, note, clamped != ts);
        true
    }

    /// Returns the time of the ring's next slot, if it has one.
    #[inline(always)]
    fn release_turn(
        &mut self,
        ring: &mut impl Ring,
        cpu: Cpu,
        end: Timestamp,
        budget: &mut u32,
        consumer: &mut impl Consumer<Note>,
    ) -> Option<Timestamp> {
        loop {
            let slot = ring.peek()?;
            let ts = self.clock.convert(slot.time());
            if ts >= end || *budget == 0 {
                return Some(ts);
            }
            *budget -= 1;
            ring.advance();
            consumer.slot(self.clamp(ts), cpu, slot.event());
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

#[cfg(test)]
mod tests {
    use super::*;

    impl Ring for VecDeque<u64> {
        fn peek(&self) -> Option<Slot> {
            self.front().map(|time| Slot::new(*time, SlotEvent::Overflow))
        }

        fn advance(&mut self) {
            self.pop_front();
        }

        fn free_read_slots(&mut self) {}
    }

    impl Consumer<&str> for Vec<String> {
        fn slot(&mut self, ts: Timestamp, cpu: Cpu, _: SlotEvent) {
            self.push(format!("{}@{cpu}", ts.0));
        }

        fn note(&mut self, ts: Timestamp, note: &str, late: bool) {
            self.push(format!("{}{note}{}", ts.0, if late { "!" } else { "" }));
        }

        fn wants_more(&mut self) -> bool {
            true
        }
    }

    /// A quiet ring holds nothing up, and what is past the watermark waits.
    #[test]
    fn records_come_in_order_up_to_the_watermark() {
        let mut rings = [VecDeque::from([1, 5, 30]), VecDeque::new(), VecDeque::from([2, 3, 9])];
        let (mut merge, mut seen) = (Merge::new(KernelClock::default()), Vec::new());
        merge.add(Timestamp(25), "b");
        merge.add(Timestamp(3), "a");
        assert!(merge.release(&mut rings, Timestamp(10), &mut seen));
        assert_eq!(seen, ["1@0", "2@2", "3a", "3@2", "5@0", "9@2"]);
        merge.release(&mut rings, Timestamp(99), &mut seen);
        assert_eq!((&seen[6..], merge.late()), (&["25b".to_owned(), "30@0".to_owned()][..], 0));
    }

    /// One ring is read later than another, and a timestamp steps back.
    #[test]
    fn late_records_are_clamped_and_counted() {
        let mut rings = [VecDeque::from([10, 8, 12]), VecDeque::new()];
        let (mut merge, mut seen) = (Merge::new(KernelClock::default()), Vec::new());
        merge.release(&mut rings, Timestamp(20), &mut seen);
        rings[1].extend([4, 21]);
        merge.add(Timestamp(5), "n");
        merge.release(&mut rings, Timestamp(30), &mut seen);
        assert_eq!(seen, ["10@0", "10@0", "12@0", "12@1", "12n!", "21@1"]);
        assert_eq!(merge.late(), 3);
    }
}
