//! Sums by key, of which every thread has two. With thousands of threads each is out of the cache
//! when its turn comes, so adding to one reads little: the same key mostly comes again, and
//! otherwise it is appended, to be merged later.

use std::ops::AddAssign;

use crate::prefetch::prefetch;

/// Up to this many keys are searched in turn.
const FEW: usize = 8;
const LEAST_UNMERGED: usize = 64;

#[derive(Debug)]
pub(super) struct Sums<K, V> {
    latest: Option<(K, V)>,
    earlier: Vec<(K, V)>,
    /// How many of `earlier` had distinct keys as they were last merged.
    merged: usize,
}

impl<K, V> Default for Sums<K, V> {
    fn default() -> Self {
        Self { latest: None, earlier: Vec::new(), merged: 0 }
    }
}

impl<K: Copy + Ord, V: Copy + AddAssign> Sums<K, V> {
    #[inline(always)]
    pub fn add(&mut self, key: K, value: V) {
        match &mut self.latest {
            Some((latest, sum)) if *latest == key => *sum += value,
            latest => {
                if let Some(old) = latest.replace((key, value)) {
                    self.keep(old);
                }
            }
        }
    }

    /// A new key is about to come.
    #[inline(always)]
    pub fn expect(&self) {
        self.earlier.last().map(prefetch);
    }

    /// Until then, `iter` can give a key's sum in parts.
    pub fn settle(&mut self) {
        self.earlier.extend(self.latest.take());
        self.merge();
        self.earlier.shrink_to_fit();
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.earlier.iter().chain(&self.latest)
    }

    #[inline(never)]
    fn keep(&mut self, (key, value): (K, V)) {
        if self.earlier.len() <= FEW
            && let Some((_, sum)) = self.earlier.iter_mut().find(|(other, _)| *other == key)
        {
            return *sum += value;
        }
        if self.earlier.len() >= 2 * self.merged + LEAST_UNMERGED {
            self.merge();
        }
        self.earlier.push((key, value));
    }

    fn merge(&mut self) {
        self.earlier.sort_unstable_by_key(|(key, _)| *key);
        self.earlier.dedup_by(|(key, value), (kept, sum)| {
            if key == kept {
                *sum += *value;
            }
            key == kept
        });
        self.merged = self.earlier.len();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::timeline::testing::config(64))]

        /// With few keys or many, it ends as an ordinary map does, and is never much larger.
        #[test]
        fn it_agrees_with_a_tree_map(keys in 1..40u8, steps in prop::collection::vec(any::<u8>(), 0..600)) {
            let (mut sums, mut model) = (Sums::default(), BTreeMap::new());
            for step in steps {
                sums.add(step % keys, u64::from(step));
                *model.entry(step % keys).or_default() += u64::from(step);
                prop_assert!(sums.earlier.len() <= 2 * model.len() + LEAST_UNMERGED);
            }
            sums.settle();
            prop_assert!(sums.iter().copied().eq(model));
        }
    }
}
