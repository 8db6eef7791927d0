//! A map for the hot path: as quick as a vector, yet it gives back the memory of ended lifetimes.

use std::marker::PhantomData;

use super::DenseId;

const PAGE_LEN: usize = 32;

type Page<V> = Box<[Option<V>; PAGE_LEN]>;

#[derive(Clone, Debug)]
pub struct IdMap<K, V> {
    pages: Vec<Option<Page<V>>>,
    key: PhantomData<K>,
}

impl<K, V> Default for IdMap<K, V> {
    fn default() -> Self {
        Self { pages: Vec::new(), key: PhantomData }
    }
}

impl<K: DenseId, V> IdMap<K, V> {
    #[inline]
    pub fn get(&self, key: K) -> Option<&V> {
        self.pages.get(key.index() / PAGE_LEN)?.as_ref()?[key.index() % PAGE_LEN].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.pages.get_mut(key.index() / PAGE_LEN)?.as_mut()?[key.index() % PAGE_LEN].as_mut()
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.slot(key).replace(value)
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        self.slot(key).get_or_insert_with(make)
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let entry = self.pages.get_mut(key.index() / PAGE_LEN)?;
        let page = entry.as_mut()?;
        let value = page[key.index() % PAGE_LEN].take();
        if page.iter().all(Option::is_none) {
            *entry = None;
        }
        value
    }

    /// In order of key.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.pages.iter().enumerate().flat_map(|(number, page)| {
            let slots = page.iter().flat_map(move |page| page.iter().zip(number * PAGE_LEN..));
            slots.filter_map(|(slot, index)| Some((K::from_index(index), slot.as_ref()?)))
        })
    }

    /// In order of key.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        self.pages.iter_mut().enumerate().flat_map(|(number, page)| {
            let slots =
                page.iter_mut().flat_map(move |page| page.iter_mut().zip(number * PAGE_LEN..));
            slots.filter_map(|(slot, index)| Some((K::from_index(index), slot.as_mut()?)))
        })
    }

    #[inline]
    fn slot(&mut self, key: K) -> &mut Option<V> {
        let number = key.index() / PAGE_LEN;
        if number >= self.pages.len() {
            self.pages.resize_with(number + 1, || None);
        }
        let page =
            self.pages[number].get_or_insert_with(|| Box::new(std::array::from_fn(|_| None)));
        &mut page[key.index() % PAGE_LEN]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::Utid;

    /// Only the pages of living entries stay allocated.
    #[test]
    fn ended_lifetimes_free_their_pages() {
        let mut map = IdMap::default();
        for id in 0..1000 {
            map.insert(Utid(id), id);
        }
        for id in (0..1000).filter(|id| ![3, 700].contains(id)) {
            assert_eq!(map.remove(Utid(id)), Some(id));
        }
        assert_eq!(map.iter().collect::<Vec<_>>(), [(Utid(3), &3), (Utid(700), &700)]);
        assert_eq!(map.pages.iter().flatten().count(), 2);
    }
}
