//! A capture counts its anomalies from its start, but a trace must have only its own.

use std::collections::VecDeque;

use crate::timeline::{Nanos, Timestamp};

/// A trace's counts can start this much before it does.
const PERIOD: Nanos = Nanos::from_millis(1000);

pub type Stats = Vec<(String, u64)>;

/// Earlier totals, oldest first. One that repeats the last is not kept.
#[derive(Default)]
pub struct Tallies {
    earlier: VecDeque<(Timestamp, Stats)>,
    due: Timestamp,
}

impl Tallies {
    /// No trace will start before `oldest`.
    pub fn update(&mut self, now: Timestamp, oldest: Timestamp, totals: impl FnOnce() -> Stats) {
        if now < self.due {
            return;
        }
        self.due = now + PERIOD;
        let totals = totals();
        if self.earlier.back().is_none_or(|(_, last)| *last != totals) {
            self.earlier.push_back((now, totals));
        }
        while self.earlier.get(1).is_some_and(|(ts, _)| *ts <= oldest) {
            self.earlier.pop_front();
        }
    }

    /// What `totals` have gained since `start`. One that was not followed is left out.
    pub fn since(&self, start: Timestamp, totals: &Stats) -> Stats {
        let base = self.earlier.iter().rfind(|(ts, _)| *ts <= start).or(self.earlier.front());
        let gain = |(name, before): &(String, u64)| {
            let (_, total) = totals.iter().find(|(other, _)| other == name)?;
            Some((name.clone(), total.saturating_sub(*before)))
        };
        base.iter().flat_map(|(_, stats)| stats).filter_map(gain).collect()
    }
}
