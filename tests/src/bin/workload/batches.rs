//! The cost of a switch, measured so that a noisy machine hardly moves it.

use std::time::Duration;

use crate::crew::Worker;

/// How many switches are timed together.
pub const SWITCHES: u64 = 500;

#[derive(Default)]
pub struct Batches {
    ns_per_switch: Vec<f64>,
}

impl Batches {
    pub fn push(&mut self, time: Duration, switches: u64) {
        self.ns_per_switch.push(time.as_nanos() as f64 / switches as f64);
    }

    /// Reports the 10th percentile as `ns_per_switch`: noise only ever adds time.
    pub fn report(mut self, worker: &mut Worker) {
        self.ns_per_switch.sort_by(f64::total_cmp);
        if let Some(&cost) = self.ns_per_switch.get(self.ns_per_switch.len() / 10) {
            worker.report("ns_per_switch", cost);
        }
    }
}
