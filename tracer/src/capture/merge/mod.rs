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

/// Slots are handed on this many at a time, so that the merge and its consumer each have the cache
/// for a while.
const BATCH: usize = 4096;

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

    /// Returns whether there may be more.
    fn release_batch(
        &mut self,
        rings: &mut [impl Ring],
        watermark: Timestamp,
        consumer: &mut impl Consumer<Note>,
    ) -> bool {
        let next_note = self.notes.front().map_or(Timestamp::MAX, |(ts, _)| *ts);
        self.fill_batch(rings, next_note.min(watermark + Nanos(1)));
        consumer.slots(&self.batch);
        if self.batch.len() == BATCH {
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
    fn fill_batch(&mut self, rings: &mut [impl Ring], end: Timestamp) {
        self.batch.clear();
        for _ in 0..BATCH {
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
mod tests {
    use proptest::prelude::*;
    use schedtrace_common::SlotEvent;

    use super::*;

    impl Ring for VecDeque<u64> {
        fn peek(&self, ahead: usize) -> Option<Slot> {
            self.get(ahead).map(|time| Slot::new(*time, SlotEvent::Overflow))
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
