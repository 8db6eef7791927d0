//! Throttling as the sources without wakeups see it: by cgroup, from the kernel's count.

use std::collections::BTreeMap;

use crate::analysis::context::holds;
use crate::timeline::*;

#[derive(Debug, Default)]
pub(super) struct Quotas {
    counted: BTreeMap<CgroupId, i64>,
    /// In this period, summed over CPUs.
    pub withheld: BTreeMap<CgroupId, Nanos>,
}

impl Quotas {
    pub fn sample(&mut self, sample: &Sample, catalog: &Catalog) {
        let counter = catalog.counters.get(sample.counter);
        if let Owner::Cgroup(cgroup) = sample.owner
            && counter.is_some_and(|info| info.name == CounterInfo::THROTTLED_TIME)
            && let Some(before) = self.counted.insert(cgroup, sample.value)
            && sample.value > before
        {
            *self.withheld.entry(cgroup).or_default() += Nanos(sample.value.abs_diff(before));
        }
    }

    /// Of the cgroup and its ancestors, the one whose quota withheld most.
    pub fn worst_over(&self, cgroup: CgroupId, catalog: &Catalog) -> Option<(CgroupId, Nanos)> {
        let path = |id| catalog.cgroups.get(&id).map(|info| &info.path);
        let binds = |outer| Some(holds(path(outer)?, path(cgroup)?));
        let binding = self.withheld.iter().filter(|(id, _)| binds(**id) == Some(true));
        binding.map(|(&id, &time)| (id, time)).max_by_key(|&(_, time)| time)
    }
}
