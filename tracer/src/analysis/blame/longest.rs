//! The longest single waits for another thread that was busy, such as one slow reply among many.

use std::cmp::Reverse;

use super::history::*;
use super::model::Delay;
use crate::timeline::*;

const KEPT: usize = 3;
/// Of the longest waits, at most this many are looked into, and this much time.
const CANDIDATES: usize = 32;
const WINDOWS_EXAMINED: u64 = 2;
const LEAST: Nanos = Nanos::from_millis(10);

impl History {
    /// Only those that are twice as long as `worst`, which would otherwise tell the same.
    pub(super) fn longest_waits(&self, threads: &[Utid], worst: Option<&Delay>) -> Vec<Delay> {
        let least = worst.map_or(LEAST, |worst| LEAST.max(worst.duration_ns + worst.duration_ns));
        // A longer one is the cause already.
        let most = Nanos(length(&self.window).0 / 2);
        let mut waits = Vec::new();
        for &thread in threads {
            let long = self.doings(thread).filter(|(it, _)| (least..most).contains(&length(it)));
            for (piece, doing) in long {
                if matches!(doing, Doing::Waiting(id) if self.wait(id).awaited().is_some()) {
                    waits.push((Reverse(length(&piece)), piece.end, thread));
                }
            }
        }
        waits.sort_unstable();
        let (mut kept, mut budget) =
            (Vec::<Delay>::new(), length(&self.window).0.saturating_mul(WINDOWS_EXAMINED));
        for (Reverse(time), end, thread) in waits.into_iter().take(CANDIDATES) {
            // One stall can hold up many threads of a pool.
            let middle = end - Nanos(time.0 / 2);
            if kept.iter().any(|it| (it.ts..it.ts + it.duration_ns).contains(&middle)) {
                continue;
            }
            let Some(left) = budget.checked_sub(time.0).filter(|_| kept.len() < KEPT) else {
                break;
            };
            budget = left;
            kept.extend(self.delay(thread, &(end - time..end)).filter(|it| it.cause.ends_busy()));
        }
        kept
    }
}
