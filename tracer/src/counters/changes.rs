//! The gate between sampling and the trace: only news passes, and only if it can be true.

use rustc_hash::FxHashMap;

use super::Selection;
use super::table::Accrual;
use crate::timeline::{CounterId, DenseId, Owner, Sample};

/// After this many readings in a row below the last admitted one, it was that one that was wrong,
/// or the counter has wrapped.
const FALLS_TO_RESTART: u8 = 3;

#[derive(Debug)]
pub struct Changes {
    accruals: Vec<Accrual>,
    tracks: FxHashMap<Owner, Vec<Track>>,
    dropped: u64,
}

#[derive(Debug)]
struct Track {
    counter: CounterId,
    falls: u8,
    last: i64,
}

impl Changes {
    /// The name of the stat for `dropped`.
    pub const DROPPED: &str = "counter_values_dropped";

    pub fn new(selection: &Selection) -> Self {
        let accruals = selection.iter().map(|(_, counter)| counter.accrual).collect();
        Self { accruals, tracks: FxHashMap::default(), dropped: 0 }
    }

    pub fn admit(&mut self, &Sample { counter, owner, value, .. }: &Sample) -> bool {
        let cumulative = self.accruals.get(counter.index()) == Some(&Accrual::Cumulative);
        // 2^64-1 arrives as either, by a cast or by saturation.
        if value == i64::MAX || (cumulative && value < 0) {
            self.dropped += 1;
            return false;
        }
        let tracks = self.tracks.entry(owner).or_default();
        let Some(track) = tracks.iter_mut().find(|track| track.counter == counter) else {
            tracks.push(Track { counter, falls: 0, last: value });
            return true;
        };
        if cumulative && value < track.last && track.falls + 1 < FALLS_TO_RESTART {
            track.falls += 1;
            self.dropped += 1;
            return false;
        }
        track.falls = 0;
        std::mem::replace(&mut track.last, value) != value
    }

    pub fn forget(&mut self, owner: Owner) {
        self.tracks.remove(&owner);
    }

    /// How many values could not be true.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}
