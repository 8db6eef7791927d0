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

    fn is_closed(&self) -> bool {
        false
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
