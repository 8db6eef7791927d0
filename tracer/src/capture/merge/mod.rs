//! Puts the records of many rings into one order of time.
//!
//! Slots stay in their rings until their turn. Only records up to a watermark are released, and a
//! quiet ring holds nothing up.

mod tournament;

use std::collections::VecDeque;

use schedtrace_common::Slot;

use self::tournament::Tournament;
use crate::clock::KernelClock;
use crate::timeline::{Cpu, Nanos, Timestamp};

/// Slots are handed on this many at a time, so that the consumer can look ahead.
const BATCH: usize = 64;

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
}

/// Notes are the records that come from anywhere but a CPU's ring, in any order.
pub struct Merge<Note> {
    clock: KernelClock,
    notes: VecDeque<(Timestamp, Note)>,
    heads: Tournament,
    batch: [Released; BATCH],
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
            batch: [Released { ts: Timestamp(0), cpu: Cpu(0), slot: Slot([0; 3]) }; BATCH],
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
        let heads = rings.iter().map(|ring| Some(self.clock.convert(ring.peek()?.time())));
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

    /// Returns whether there may be more.
    fn release_batch(
        &mut self,
        rings: &mut [impl Ring],
        watermark: Timestamp,
        consumer: &mut impl Consumer<Note>,
    ) -> bool {
        let next_note = self.notes.front().map_or(Timestamp::MAX, |(ts, _)| *ts);
        let length = self.fill_batch(rings, next_note.min(watermark + Nanos(1)));
        consumer.slots(&self.batch[..length]);
        if length == BATCH {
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
    fn fill_batch(&mut self, rings: &mut [impl Ring], end: Timestamp) -> usize {
        let (clock, mut length) = (self.clock, 0);
        let mut winner = self.heads.winner();
        while let Some(cpu) = winner {
            let ring = &mut rings[cpu.index()];
            let mut next = ring.peek();
            // On a small machine one ring often goes on for long, and its slots need not wait for
            // the tournament's result.
            while winner == Some(cpu) {
                let Some(slot) = next else { return length };
                let ts = clock.convert(slot.time());
                if ts >= end || length == BATCH {
                    return length;
                }
                self.batch[length] = Released { ts: self.clamp(ts), cpu, slot };
                length += 1;
                ring.advance();
                next = ring.peek();
                winner = self.heads.replace(cpu, next.map(|slot| clock.convert(slot.time())));
            }
        }
        length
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
    use proptest::prelude::*;
    use schedtrace_common::SlotEvent;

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
        fn slots(&mut self, slots: &[Released]) {
            self.extend(slots.iter().map(|slot| format!("{}@{}", slot.ts.0, slot.cpu)));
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

    proptest! {
        #![proptest_config(crate::timeline::testing::config(32))]

        /// For any number of rings, and after years of uptime, the order is that of a sort.
        #[test]
        fn it_agrees_with_a_sort(
            mut times in prop::collection::vec(prop::collection::vec(0..1000u64, 0..40), 0..20),
            uptime in prop::sample::select(vec![0, 1 << 58]),
        ) {
            times.iter_mut().flatten().for_each(|time| *time += uptime);
            times.iter_mut().for_each(|ring| ring.sort());
            let mut rings: Vec<VecDeque<u64>> = times.iter().cloned().map(Into::into).collect();
            let by_ring = times.iter().enumerate();
            let mut all: Vec<_> =
                by_ring.flat_map(|(cpu, ring)| ring.iter().map(move |time| (*time, cpu))).collect();
            all.sort();
            let (mut merge, mut seen) = (Merge::<&str>::new(KernelClock::default()), Vec::new());
            for watermark in [500, 1000] {
                merge.release(&mut rings, Timestamp(uptime + watermark), &mut seen);
            }
            let all: Vec<_> = all.iter().map(|(time, cpu)| format!("{time}@{cpu}")).collect();
            prop_assert_eq!(seen, all);
        }
    }
}
