//! Holds work to a share of one core.

use crate::timeline::{Nanos, Timestamp};

/// Unused CPU time is saved for this long, so that a short burst of work need not wait.
const SAVINGS_NS: f64 = 1e9;

#[derive(Debug)]
pub(crate) struct Budget {
    share: f64,
    /// Negative after work that cost more than was left.
    balance_ns: f64,
    as_of: Timestamp,
}

impl Budget {
    pub(crate) fn new(share: f64, now: Timestamp) -> Self {
        Self { share, balance_ns: share * SAVINGS_NS, as_of: now }
    }

    pub(crate) fn spend(&mut self, cpu_time: Nanos, now: Timestamp) {
        let earned = (now - self.as_of).0 as f64 * self.share;
        self.balance_ns =
            (self.balance_ns + earned).min(self.share * SAVINGS_NS) - cpu_time.0 as f64;
        self.as_of = now;
    }

    /// When all that was spent will have been earned.
    pub(crate) fn solvent_at(&self) -> Timestamp {
        self.as_of + Nanos((-self.balance_ns / self.share).max(0.0).ceil() as u64)
    }

    pub(crate) fn is_solvent(&self, now: Timestamp) -> bool {
        self.solvent_at() <= now
    }
}
