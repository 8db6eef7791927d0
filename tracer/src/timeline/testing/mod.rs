//! Streams for tests: drawn by hand with `Script`, or at random with `stream`.

mod random;
mod script;

use proptest::test_runner::{Config, RngSeed};
pub(crate) use random::stream;
pub(crate) use script::Script;

use super::*;

/// Seeded, and leaves no file behind.
pub(crate) fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Everything that a tracker has said.
#[derive(Debug, Default)]
pub(crate) struct Observed {
    pub intervals: Vec<Interval>,
    pub slices: Vec<CpuSlice>,
    pub waits: Vec<CpuWait>,
}

impl Observed {
    pub fn of(events: &[Event]) -> Self {
        let (mut tracker, mut observed) = (Tracker::default(), Self::default());
        events.iter().for_each(|event| tracker.apply(event, &mut observed));
        tracker.finish(&mut observed);
        observed
    }

    pub fn thread(&self, thread: Utid) -> impl Iterator<Item = &Interval> {
        self.intervals.iter().filter(move |interval| interval.thread == thread)
    }
}

impl Observer for Observed {
    fn interval(&mut self, interval: &Interval) {
        self.intervals.push(*interval);
    }

    fn cpu_slice(&mut self, slice: &CpuSlice) {
        self.slices.push(*slice);
    }

    fn cpu_wait(&mut self, wait: &CpuWait) {
        self.waits.push(*wait);
    }
}
