//! Distributions of waits, small enough to keep one for each thread.

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::prefetch::prefetch;
use crate::timeline::{Nanos, Timestamp};

/// Up to this many values are kept as they are, in less room than a histogram takes.
const EXACT_LIMIT: usize = 256;
/// The histogram's finest step. Its steps are otherwise under 1% of the value.
const RESOLUTION_NS: u64 = 16;
/// The histogram grows to fit any value up to half the range.
const LARGEST: u64 = u64::MAX / 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Latency {
    pub count: u64,
    /// `None` without waits, and in a brief summary.
    pub p50_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub worst_ns: Option<Nanos>,
    pub worst_start_ns: Option<Timestamp>,
    /// The worst wait was not seen whole, so it lasted at least `worst_ns`.
    pub worst_clipped: bool,
}

/// The waits of at least `from_ns`, and shorter than the next bucket's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WaitBucket {
    pub from_ns: Nanos,
    pub count: u64,
    pub total_ns: Nanos,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wait {
    pub start: Timestamp,
    pub length: Nanos,
    pub clipped: bool,
}

#[derive(Debug, Default)]
pub(super) struct Distribution {
    count: u64,
    worst: Wait,
    values: Values,
}

/// A histogram takes its values many at a time, since each alone would find it out of the cache.
#[derive(Debug, Default)]
struct Open {
    exact: Vec<u64>,
    binned: Option<Box<Histogram<u32>>>,
}

#[derive(Debug)]
enum Values {
    Open(Open),
    /// The median and the 99th percentile.
    Settled(Option<Nanos>, Option<Nanos>),
}

impl Default for Values {
    fn default() -> Self {
        Self::Open(Open::default())
    }
}

impl Distribution {
    #[inline]
    pub fn add(&mut self, wait: Wait) {
        self.add_unranked(wait.length, || wait);
        if let Values::Open(values) = &mut self.values {
            values.add(wait.length.0);
        }
    }

    /// A wait is about to be added.
    #[inline(always)]
    pub fn expect(&self) {
        if let Values::Open(values) = &self.values {
            values.exact.last().map(prefetch);
        }
    }

    /// Adds a wait to the count and the worst, but not to the percentiles.
    #[inline(always)]
    pub fn add_unranked(&mut self, length: Nanos, wait: impl FnOnce() -> Wait) {
        self.add_worst(1, length, wait);
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_worst(other.count, other.worst.length, || other.worst);
        if let (Values::Open(own), Values::Open(other)) = (&mut self.values, &other.values) {
            other.exact.iter().for_each(|&value| own.add(value));
            if let Some(histogram) = &other.binned {
                _ = own.bin().add(&**histogram);
            }
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn worst(&self) -> Option<Wait> {
        (self.count > 0).then_some(self.worst)
    }

    /// In steps of 1, 3 and 10, from the shortest wait to the longest.
    pub fn histogram(&self) -> Vec<WaitBucket> {
        let edges = (3..=10).flat_map(|power| [1, 3].map(|digit| digit * 10u64.pow(power)));
        let empty = |from| WaitBucket { from_ns: Nanos(from), count: 0, total_ns: Nanos::ZERO };
        let mut buckets: Vec<_> = [0].into_iter().chain(edges).map(empty).collect();
        let mut add = |length: u64, count: u64| {
            let at = buckets.partition_point(|bucket| bucket.from_ns.0 <= length) - 1;
            buckets[at].count += count;
            buckets[at].total_ns += Nanos(length.saturating_mul(count));
        };
        if let Values::Open(Open { exact, binned }) = &self.values {
            exact.iter().for_each(|&length| add(length, 1));
            for histogram in binned.iter() {
                for bin in histogram.iter_recorded() {
                    let length = histogram.median_equivalent(bin.value_iterated_to());
                    add(length.min(self.worst.length.0), bin.count_at_value().into());
                }
            }
        }
        while buckets.pop_if(|bucket| bucket.count == 0).is_some() {}
        buckets.into_iter().skip_while(|bucket| bucket.count == 0).collect()
    }

    /// Frees the values. No more can be added or merged.
    pub fn settle(&mut self) -> Latency {
        let worst = self.worst();
        let (p50_ns, p99_ns) = match &mut self.values {
            Values::Open(Open { exact, binned: None }) => {
                let mut at = |percent: usize| {
                    let rank = (exact.len() * percent).div_ceil(100).checked_sub(1)?;
                    Some(Nanos(*exact.select_nth_unstable(rank).1))
                };
                (at(50), at(99))
            }
            Values::Open(values) => {
                let histogram = values.bin();
                let middle =
                    |quantile| histogram.median_equivalent(histogram.value_at_quantile(quantile));
                let at = |quantile| Some(Nanos(middle(quantile)).min(self.worst.length));
                (at(0.5), at(0.99))
            }
            Values::Settled(p50, p99) => (*p50, *p99),
        };
        self.values = Values::Settled(p50_ns, p99_ns);
        Latency {
            count: self.count,
            p50_ns,
            p99_ns,
            worst_ns: worst.map(|wait| wait.length),
            worst_start_ns: worst.map(|wait| wait.start),
            worst_clipped: self.worst.clipped,
        }
    }

    #[inline(always)]
    fn add_worst(&mut self, count: u64, length: Nanos, wait: impl FnOnce() -> Wait) {
        if length > self.worst.length || self.count == 0 {
            self.worst = wait();
        }
        self.count += count;
    }
}

impl Open {
    #[inline]
    fn add(&mut self, value: u64) {
        if self.exact.len() == EXACT_LIMIT {
            self.bin();
        }
        self.exact.push(value);
    }

    /// Moves all values into the histogram.
    #[cold]
    fn bin(&mut self) -> &mut Histogram<u32> {
        let histogram = self.binned.get_or_insert_with(|| {
            let highest = self.exact.iter().max().map_or(0, |&value| value.min(LARGEST));
            let highest = highest.max(2 * RESOLUTION_NS);
            let mut histogram = Histogram::new_with_bounds(RESOLUTION_NS, highest, 2)
                .expect("the bounds are valid");
            histogram.auto(true);
            histogram.into()
        });
        self.exact.drain(..).for_each(|value| _ = histogram.record(value.min(LARGEST)));
        histogram
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(micros: impl Iterator<Item = u64>) -> Distribution {
        let mut distribution = Distribution::default();
        for length in micros.map(|micros| Nanos(micros * 1000)) {
            distribution.add(Wait { length, ..Wait::default() });
        }
        distribution
    }

    /// A few waits give exact nearest-rank percentiles, and none give none.
    #[test]
    fn few_values_are_exact() {
        let latency = of((1..=200).rev()).settle();
        assert_eq!((latency.p50_ns, latency.p99_ns), (Some(Nanos(100_000)), Some(Nanos(198_000))));
        assert_eq!(of(0..0).settle(), Latency::default());
    }

    /// Merged distributions of any size stay within 1%, and the worst stays exact.
    #[test]
    fn many_values_are_close() {
        let mut all = of(1..=100);
        all.merge(&of(201..=100_000));
        all.merge(&of(101..=200));
        let latency = all.settle();
        assert!(latency.p50_ns.unwrap().0.abs_diff(50_000_000) < 500_000);
        assert!(latency.p99_ns.unwrap().0.abs_diff(99_000_000) < 990_000);
        assert_eq!((latency.count, latency.worst_ns), (100_000, Some(Nanos(100_000_000))));
    }
}
