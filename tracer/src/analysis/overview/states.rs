//! Time by state in each column, for one thread or for many.

use super::series::{Grid, Series, Span};
use crate::analysis::summary::Bucket;
use crate::timeline::{Nanos, Spent};

/// By `Bucket`.
pub type StateTimes = [Nanos; 8];

const SPENT_IN: [Bucket; 3] = [Bucket::Running, Bucket::Runnable, Bucket::Sleeping];

#[derive(Clone, Debug, Default)]
pub(super) struct States {
    seen: Series<8>,
    /// The kernel's totals for unknown time, by `SPENT_IN`.
    spent: Series<3>,
}

impl States {
    #[inline(always)]
    pub fn add(&mut self, span: Span, bucket: Bucket) {
        self.seen.add(span, bucket as usize, 1.0);
    }

    pub fn add_usage(&mut self, span: Span, spent: Spent) {
        for (layer, time) in [spent.running, spent.waiting, spent.sleeping].into_iter().enumerate()
        {
            self.spent.share_out(span, layer, time.0 as f64);
        }
    }

    pub fn finish(self, grid: Grid) -> Vec<StateTimes> {
        self.place_totals(grid).0
    }

    /// For a sum that includes `thread`. Its totals go where its own time has room for them, since
    /// in the unknown time of others it would count as more than one thread.
    pub fn follow(&mut self, thread: &Self, grid: Grid) {
        if !thread.spent.is_empty() {
            self.spent.add_columns(grid, thread.clone().place_totals(grid).1);
        }
    }

    /// A total takes the place of unknown time. Where it has no room, because of an exact run or
    /// since the kernel counts late, it moves to a nearby column that samples cover too. Also
    /// returns by how much that changed each column's totals.
    fn place_totals(self, grid: Grid) -> (Vec<StateTimes>, Vec<[f64; 3]>) {
        let mut columns: Vec<_> = self.seen.finish(grid).into_iter().map(rounded).collect();
        let spent = self.spent.finish(grid);
        let mut moves: Vec<_> = spent.iter().map(|totals| totals.map(|time| -time)).collect();
        let sampled: Vec<_> = (0..spent.len()).filter(|&at| spent[at] != [0.0; 3]).collect();
        let forwards = sampled.iter().map(|&at| (at, rounded(spent[at])));
        let backwards = sampled.iter().rev().map(|&at| (at, [Nanos::ZERO; 3]));
        let mut left = [Nanos::ZERO; 3];
        for (at, new) in forwards.chain(backwards) {
            let column = &mut columns[at];
            for (layer, bucket) in SPENT_IN.into_iter().enumerate() {
                let taken = (left[layer] + new[layer]).min(column[Bucket::Unknown as usize]);
                left[layer] = left[layer] + new[layer] - taken;
                column[Bucket::Unknown as usize] = column[Bucket::Unknown as usize] - taken;
                column[bucket as usize] += taken;
                moves[at][layer] += taken.0 as f64;
            }
        }
        (columns, moves)
    }
}

pub(super) fn rounded<const N: usize>(sums: [f64; N]) -> [Nanos; N] {
    sums.map(|sum| Nanos(sum.round() as u64))
}
