//! The beat of a repeated round of readings, and how far the budget has stretched it.

use std::mem;

use crate::timeline::{Nanos, Timestamp};

pub(super) struct Pace {
    pub due: Timestamp,
    /// The budget has delayed the present round.
    pub held_back: bool,
    interval: Nanos,
    began: Timestamp,
    slowest: Nanos,
}

impl Pace {
    pub(super) fn new(interval: Nanos, began: Timestamp, due: Timestamp) -> Self {
        Self { due, held_back: false, interval, began, slowest: Nanos::ZERO }
    }

    pub(super) fn begin_round(&mut self, now: Timestamp) {
        self.began = now;
        self.move_past(now);
    }

    pub(super) fn skip_round(&mut self, now: Timestamp) {
        self.held_back = true;
        self.move_past(now);
    }

    pub(super) fn end_round(&mut self, now: Timestamp) {
        if mem::take(&mut self.held_back) {
            self.slowest = self.slowest.max(now - self.began);
        }
    }

    /// The longest round, if the budget made it half an interval late or more.
    pub(super) fn slowed_to(&self) -> Option<Nanos> {
        (self.slowest > self.interval + Nanos(self.interval.0 / 2)).then_some(self.slowest)
    }

    /// Keeps to the beat, but makes up for no round that was missed.
    fn move_past(&mut self, now: Timestamp) {
        let beats = (now - self.due).0 / self.interval.0 + 1;
        self.due = self.due + Nanos(self.interval.0.saturating_mul(beats));
    }
}
