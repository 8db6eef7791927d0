//! Time by state in each column, for one thread or for many.

use super::series::{Grid, Series, Span};
use crate::analysis::summary::Bucket;
use crate::timeline::{Nanos, Spent};

/// By `Bucket`.
pub type StateTimes = [Nanos; 8];

#[derive(Debug, Default)]
pub(super) struct States {
    seen: Series<8>,
    /// The kernel's totals for unknown time: running, waiting and sleeping.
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

    /// A total takes the place of unknown time. Where an exact run leaves it no room, it moves to
    /// a nearby column that samples cover too.
    pub fn finish(self, grid: Grid) -> Vec<StateTimes> {
        let mut columns: Vec<_> = self.seen.finish(grid).into_iter().map(rounded).collect();
        let spent = self.spent.finish(grid);
        let mut sampled: Vec<_> =
            columns.iter_mut().zip(spent).filter(|it| it.1 != [0.0; 3]).collect();
        let mut left = Spent::default();
        for (column, spent) in &mut sampled {
            let [running, waiting, sleeping] = rounded(*spent);
            left += Spent { running, waiting, sleeping, ..Spent::default() };
            explain(column, &mut left);
        }
        sampled.into_iter().rev().for_each(|(column, _)| explain(column, &mut left));
        columns
    }
}

fn explain(column: &mut StateTimes, left: &mut Spent) {
    let taken = left.taken_from(&mut column[Bucket::Unknown as usize]);
    for (bucket, time, left) in [
        (Bucket::Running, taken.running, &mut left.running),
        (Bucket::Runnable, taken.waiting, &mut left.waiting),
        (Bucket::Sleeping, taken.sleeping, &mut left.sleeping),
    ] {
        column[bucket as usize] += time;
        *left = *left - time;
    }
}

pub(super) fn rounded<const N: usize>(sums: [f64; N]) -> [Nanos; N] {
    sums.map(|sum| Nanos(sum.round() as u64))
}
