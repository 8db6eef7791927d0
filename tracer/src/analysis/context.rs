//! What a thread's cgroup, affinity and policy mean for it.

use std::ops::RangeInclusive;

use crate::timeline::*;

pub(super) const SCHED_IDLE: u8 = 5;
/// `SCHED_FIFO`, `SCHED_RR` and `SCHED_DEADLINE`.
pub(super) const REAL_TIME_POLICIES: [u8; 3] = [1, 2, 6];

/// The cgroup if it has a quota, or else its nearest ancestor with one.
pub(super) fn quota_over(cgroup: CgroupId, catalog: &Catalog) -> Option<&CgroupInfo> {
    let path = &catalog.cgroups.get(&cgroup)?.path.0;
    let covers = |other: &&CgroupInfo| {
        let below = path.strip_prefix(other.path.0.strip_suffix(b"/").unwrap_or(&other.path.0));
        other.quota.is_some() && matches!(below, Some([] | [b'/', ..]))
    };
    let cgroups = catalog.cgroups.values().map(|cgroup| &**cgroup);
    cgroups.filter(covers).max_by_key(|cgroup| cgroup.path.0.len())
}

/// The CPUs of a list such as `0-3,8`.
pub(super) fn cpu_ranges(list: &str) -> Option<Vec<RangeInclusive<u16>>> {
    let parse = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').map(parse).collect()
}
