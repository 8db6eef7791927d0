//! The longest single waits for another thread that was busy, such as one slow reply among many.

use std::cmp::Reverse;

use super::history::*;
use super::model::Delay;
use crate::timeline::*;

const KEPT: usize = 3;
/// Of the longest waits, at most this many are looked into, and this much time.
const CANDIDATES: usize = 32;
const WINDOWS_EXAMINED: u64 = 2;
/// In medians of the subject's waits, to within a factor of two.
const OUTLIER: u64 = 32;
const LEAST: Nanos = Nanos::from_millis(10);

impl History {
    /// Only those that are twice as long as `worst`, which would otherwise tell the same.
    pub(super) fn longest_waits(&self, threads: &[Utid], worst: Option<&Delay>) -> Vec<Delay> {
        let least = worst.map_or(LEAST, |worst| LEAST.max(worst.duration_ns + worst.duration_ns));
        // A longer one is the cause already.
        let most = Nanos(length(&self.window).0 / 2);
        let (mut waits, mut by_log2) = (Vec::new(), [0u64; 64]);
        for &thread in threads {
            for (piece, doing) in self.doings(thread) {
                let (Doing::Waiting(id), time) = (doing, length(&piece)) else { continue };
                by_log2[time.0.max(1).ilog2() as usize] += 1;
                if (least..most).contains(&time) && is_for_another(self.wait(id)) {
                    waits.push((Reverse(time), piece.end, thread));
                }
            }
        }
        // A worker's everyday waits for work are no stalls.
        let (all, mut so_far) = (by_log2.iter().sum::<u64>(), 0);
        let median = by_log2.iter().position(|count| {
            so_far += count;
            2 * so_far >= all
        });
        waits.retain(|(Reverse(time), ..)| Some((time.0 / OUTLIER).ilog2() as usize) >= median);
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

fn is_for_another(wait: &Wait) -> bool {
    wait.awaited().is_some() || matches!(wait.until, Until::End(ChainEnd::Stopped { .. }))
}
