//! What a capture needs in order to run for months: ids that start over, and tables that shrink.

use std::marker::PhantomData;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{EventSink, Normaliser};
use crate::capture::Unneeded;
use crate::capture::names::{Request, cgroup_id};
use crate::timeline::*;

/// How many more cgroups are named, at least, between two looks for those that are out of use.
const CGROUPS_PER_SWEEP: usize = 256;

/// Counts up. At 10,000 forks a second it runs out in five days, and starts over.
pub struct Numbering<Id> {
    next: u32,
    /// Those that were still in use then.
    taken: FxHashSet<usize>,
    id: PhantomData<Id>,
}

impl<Id: DenseId> Numbering<Id> {
    pub fn starting_at(next: u32) -> Self {
        Self { next, taken: FxHashSet::default(), id: PhantomData }
    }

    pub fn take(&mut self, in_use: impl Iterator<Item = Id>) -> Id {
        // Far enough from the end that the ids to be stepped over cannot reach it.
        if self.next >= u32::MAX - (1 << 23) {
            (self.next, self.taken) = (0, in_use.map(Id::index).collect());
        }
        while self.taken.contains(&(self.next as usize)) {
            self.next += 1;
        }
        self.next += 1;
        Id::from_index(self.next as usize - 1)
    }
}

#[derive(Default)]
pub struct NamedCgroups {
    /// Whether the last sweep found each out of use. By the next, its name has surely come.
    is_unused: FxHashMap<u64, bool>,
    next_sweep: usize,
}

impl NamedCgroups {
    /// Returns whether it is new.
    pub fn insert(&mut self, cgroup: u64) -> bool {
        self.is_unused.insert(cgroup, false).is_none()
    }
}

impl<S: EventSink> Normaliser<S> {
    /// No event tells that a cgroup has been removed.
    pub fn forget_unused_cgroups(&mut self) {
        let named = &mut self.named_cgroups;
        if named.is_unused.len() < named.next_sweep.max(CGROUPS_PER_SWEEP) {
            return;
        }
        let tasks = self.tasks.iter();
        let used =
            tasks.flat_map(|(_, task)| [Some(task.detail.record.cgroup), task.throttled_by()]);
        let used: FxHashSet<u64> = used.flatten().collect();
        named.is_unused.retain(|&cgroup, is_unused| {
            let goes = std::mem::replace(is_unused, !used.contains(&cgroup)) && *is_unused;
            if goes {
                self.quotas.forget(cgroup);
                self.errands.names.push(Request::Forget(cgroup));
                self.sink.forget(Unneeded::Cgroup(cgroup_id(cgroup)));
            }
            !goes
        });
        self.quotas.forget_empty_holds();
        named.next_sweep = named.is_unused.len() + used.len().max(CGROUPS_PER_SWEEP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After starting over, the ids of the living are stepped over.
    #[test]
    fn ids_start_over() {
        let mut numbering = Numbering::starting_at(u32::MAX - (1 << 23) - 1);
        let ids = [(); 4].map(|()| numbering.take([Utid(0), Utid(2)].into_iter()).0);
        assert_eq!(ids, [u32::MAX - (1 << 23) - 1, 1, 3, 4]);
    }
}
