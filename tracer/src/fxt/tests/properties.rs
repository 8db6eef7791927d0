//! What holds for any stream, and for any bytes.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::rules::assert_rules;
use super::*;
use crate::timeline::testing::{config, stream};

/// Flips a bit, or copies one word over another.
fn mutate(file: &mut [u8], (from, to, bit): (Index, Index, u8)) {
    if bit < 8 {
        file[to.index(file.len())] ^= 1 << bit;
    } else {
        let [from, to] = [from, to].map(|index| index.index(file.len() / 8) * 8);
        file.copy_within(from..from + 8, to);
    }
}

proptest! {
    #![proptest_config(config(100))]

    /// Any stream survives writing and reading unchanged.
    #[test]
    fn streams_survive(events in stream()) {
        prop_assert_eq!(decode(&encode(&events)).unwrap(), (events, ReadOutcome::default()));
    }

    /// A file that is cut anywhere gives the events before the cut.
    #[test]
    fn cut_files_give_a_prefix(events in stream(), cut: Index) {
        let file = encode(&events);
        let (read, outcome) = decode(&file[..8 + cut.index(file.len() - 8)]).unwrap();
        prop_assert!(events.starts_with(&read) && outcome.fault.is_some());
    }

    /// Whatever is done to a file, ours or another's, what is read of it keeps the stream's rules.
    #[test]
    fn mutated_files_keep_the_rules(
        events in stream(),
        mutations in vec((any::<Index>(), any::<Index>(), 0..12u8), 1..20),
    ) {
        for mut file in [encode(&events), foreign::sample()] {
            for &mutation in &mutations {
                mutate(&mut file, mutation);
                let mut read = Vec::new();
                _ = read_from(&file[..], Taps::default(), |event, _| read.push(event.clone()));
                assert_rules(&read);
            }
        }
    }
}
