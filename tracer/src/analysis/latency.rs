//! Distributions of waits, small enough to keep one for each thread.

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::timeline::{Nanos, Timestamp};

/// Up to this many values are kept as they are, in less room than a histogram takes.
const EXACT_LIMIT: usize = 256;
/// The histogram's finest step. Its steps are otherwise under 1% of the value.
const RESOLUTION_NS: u64 = 16;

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

#[derive(Debug)]
enum Values {
    Exact(Vec<u64>),
    Binned(Box<Histogram<u32>>),
    /// The median and the 99th percentile.
    Settled(Option<Nanos>, Option<Nanos>),
}

impl Default for Values {
    fn default() -> Self {
        Self::Exact(Vec::new())
    }
}

impl Distribution {
    #[inline]
    pub fn add(&mut self, wait: Wait) {
        self.add_unranked(wait.length, || wait);
        self.values.add(wait.length.0);
    }

    /// Adds a wait to the count and the worst, but not to the percentiles.
    #[inline(always)]
    pub fn add_unranked(&mut self, length: Nanos, wait: impl FnOnce() -> Wait) {
        self.add_worst(1, length, wait);
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_worst(other.count, other.worst.length, || other.worst);
        match &other.values {
            Values::Exact(values) => values.iter().for_each(|&value| self.values.add(value)),
            Values::Binned(histogram) => _ = self.values.binned().map(|own| own.add(&**histogram)),
            Values::Settled(..) => {}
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
        match &self.values {
            Values::Exact(values) => values.iter().for_each(|&length| add(length, 1)),
            Values::Binned(histogram) => histogram.iter_recorded().for_each(|bin| {
                let length = histogram.median_equivalent(bin.value_iterated_to());
                add(length.min(self.worst.length.0), bin.count_at_value().into());
            }),
            Values::Settled(..) => {}
        }
        while buckets.pop_if(|bucket| bucket.count == 0).is_some() {}
        buckets.into_iter().skip_while(|bucket| bucket.count == 0).collect()
    }

    /// Frees the values. No more can be added or merged.
    pub fn settle(&mut self) -> Latency {
        let worst = self.worst();
        let (p50_ns, p99_ns) = match &mut self.values {
            Values::Exact(values) => {
                values.sort_unstable();
                let rank = |percent: usize| (values.len() * percent).div_ceil(100).checked_sub(1);
                let at = |percent| Some(Nanos(values[rank(percent)?]));
                (at(50), at(99))
            }
            Values::Binned(histogram) => {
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

impl Values {
    #[inline]
    fn add(&mut self, value: u64) {
        match self {
            // The histogram grows to fit any value up to half the range.
            Self::Binned(histogram) => _ = histogram.record(value.min(u64::MAX / 4)),
            Self::Exact(values) if values.len() < EXACT_LIMIT => values.push(value),
            _ => self.add_first_binned(value),
        }
    }

    #[cold]
    fn add_first_binned(&mut self, value: u64) {
        if self.binned().is_some() {
            self.add(value);
        }
    }

    fn binned(&mut self) -> Option<&mut Histogram<u32>> {
        if let Self::Exact(values) = self {
            let mut histogram = Histogram::new_with_bounds(RESOLUTION_NS, 2 * RESOLUTION_NS, 2)
                .expect("the bounds are valid");
            histogram.auto(true);
            let values = std::mem::take(values);
            *self = Self::Binned(Box::new(histogram));
            values.into_iter().for_each(|value| self.add(value));
        }
        match self {
            Self::Binned(histogram) => Some(histogram),
            _ => None,
        }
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
