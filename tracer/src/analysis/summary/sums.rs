//! A map for the hot path, in which the same key mostly comes again.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Up to this many keys are searched in turn, and need no index.
const FEW: usize = 4;

#[derive(Debug)]
pub(super) struct Sums<K, V> {
    entries: Vec<(K, V)>,
    /// Of the entries past the first few. Most maps have none, and must be small.
    places: Option<Box<FxHashMap<K, u32>>>,
    latest: usize,
}

impl<K, V> Default for Sums<K, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), places: None, latest: 0 }
    }
}

impl<K: Copy + Eq + Hash, V: Default> Sums<K, V> {
    #[inline(always)]
    pub fn at(&mut self, key: K) -> &mut V {
        if self.entries.get(self.latest).is_none_or(|(latest, _)| *latest != key) {
            self.latest = self.place(key);
        }
        &mut self.entries[self.latest].1
    }

    #[inline(never)]
    fn place(&mut self, key: K) -> usize {
        let among_few = self.entries.iter().take(FEW).position(|(other, _)| *other == key);
        among_few.or_else(|| Some(*self.places.as_ref()?.get(&key)? as usize)).unwrap_or_else(
            || {
                let place = self.entries.len();
                if place >= FEW {
                    self.places.get_or_insert_default().insert(key, place as u32);
                }
                self.entries.push((key, V::default()));
                place
            },
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.iter()
    }
}
