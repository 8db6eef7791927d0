//! A map for the hot path: as quick as a vector, yet its memory follows the living entries.
//!
//! Ids count up, so their low bits make a slot number that rarely collides. An id whose slot is
//! taken by an older one goes to an ordinary map.

use std::collections::BTreeMap;

use super::DenseId;
use crate::prefetch::prefetch;

const MIN_SLOTS: usize = 16;

#[derive(Clone, Debug)]
pub struct IdMap<K, V> {
    /// A power of two of them, or none.
    slots: Vec<Option<(K, V)>>,
    displaced: BTreeMap<usize, V>,
    len: usize,
}

impl<K, V> Default for IdMap<K, V> {
    fn default() -> Self {
        Self { slots: Vec::new(), displaced: BTreeMap::new(), len: 0 }
    }
}

impl<K: DenseId, V> IdMap<K, V> {
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<&V> {
        match self.slots.get(self.home(key))? {
            Some((found, value)) if found.index() == key.index() => Some(value),
            _ => self.displaced.get(&key.index()),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        #[cold]
        #[inline(never)]
        fn look_up<V>(displaced: &mut BTreeMap<usize, V>, index: usize) -> Option<&mut V> {
            displaced.get_mut(&index)
        }
        let home = self.home(key);
        match self.slots.get_mut(home)? {
            Some((found, value)) if found.index() == key.index() => Some(value),
            _ => look_up(&mut self.displaced, key.index()),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The key is about to be looked up.
    #[inline(always)]
    pub fn expect(&self, key: K) {
        self.slots.get(self.home(key)).map(prefetch);
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(key) {
            return Some(std::mem::replace(old, value));
        }
        self.len += 1;
        if self.len * 4 > self.slots.len() * 3 {
            self.grow();
        }
        self.place(key, value);
        None
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        if self.get(key).is_none() {
            self.insert(key, make());
        }
        self.get_mut(key).expect("it was just inserted")
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let home = self.home(key);
        let at_home = self.slots.get_mut(home)?.take_if(|(found, _)| found.index() == key.index());
        let value =
            at_home.map(|(_, value)| value).or_else(|| self.displaced.remove(&key.index()))?;
        self.len -= 1;
        Some(value)
    }

    /// In order of key.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let at_home = self.slots.iter().flatten().map(|(key, value)| (*key, value));
        sorted(
            at_home
                .chain(self.displaced.iter().map(|(index, value)| (K::from_index(*index), value))),
        )
    }

    /// In order of key.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        let at_home = self.slots.iter_mut().flatten().map(|(key, value)| (*key, value));
        sorted(
            at_home.chain(
                self.displaced.iter_mut().map(|(index, value)| (K::from_index(*index), value)),
            ),
        )
    }

    /// In no order, which is much quicker.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.slots.iter().flatten().map(|(_, value)| value).chain(self.displaced.values())
    }

    #[inline(always)]
    fn home(&self, key: K) -> usize {
        key.index() & self.slots.len().wrapping_sub(1)
    }

    fn place(&mut self, key: K, value: V) {
        let home = self.home(key);
        match &mut self.slots[home] {
            Some(_) => _ = self.displaced.insert(key.index(), value),
            free => *free = Some((key, value)),
        }
    }

    fn grow(&mut self) {
        let empty = std::iter::repeat_with(|| None).take((self.slots.len() * 2).max(MIN_SLOTS));
        let at_home = std::mem::replace(&mut self.slots, empty.collect()).into_iter().flatten();
        let displaced = std::mem::take(&mut self.displaced).into_iter();
        for (key, value) in
            at_home.chain(displaced.map(|(index, value)| (K::from_index(index), value)))
        {
            self.place(key, value);
        }
    }
}

fn sorted<K: DenseId, V>(entries: impl Iterator<Item = (K, V)>) -> impl Iterator<Item = (K, V)> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|(key, _)| key.index());
    entries.into_iter()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::timeline::{Utid, testing};

    #[test]
    fn memory_follows_the_living_entries() {
        let mut map = IdMap::default();
        for id in 0..1000 {
            map.insert(Utid(id), id);
            if ![3, 707].contains(&id) {
                assert_eq!(map.remove(Utid(id)), Some(id));
            }
        }
        assert_eq!(map.iter().collect::<Vec<_>>(), [(Utid(3), &3), (Utid(707), &707)]);
        assert_eq!(map.slots.len(), MIN_SLOTS);
    }

    proptest! {
        #![proptest_config(testing::config(64))]

        /// Through collisions and growth, it answers as an ordinary map does.
        #[test]
        fn it_agrees_with_a_tree_map(steps in prop::collection::vec((0..200u32, any::<Option<u8>>()), 0..300)) {
            let (mut map, mut model) = (IdMap::default(), BTreeMap::new());
            for (id, value) in steps.into_iter().map(|(id, value)| (Utid(id), value)) {
                prop_assert_eq!(map.get(id), model.get(&id));
                match value {
                    Some(value) => prop_assert_eq!(map.insert(id, value), model.insert(id, value)),
                    None => prop_assert_eq!(map.remove(id), model.remove(&id)),
                }
            }
            prop_assert!(map.iter().eq(model.iter().map(|(id, value)| (*id, value))));
        }
    }
}
