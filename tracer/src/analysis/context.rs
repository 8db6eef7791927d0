//! What a thread's cgroup, affinity and policy mean for it.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::timeline::*;

pub(super) const SCHED_IDLE: u8 = 5;
/// `SCHED_FIFO`, `SCHED_RR` and `SCHED_DEADLINE`.
pub(super) const REAL_TIME_POLICIES: [u8; 3] = [1, 2, 6];

/// The cgroup if it has a quota, or else its nearest ancestor with one.
pub(super) fn quota_over(cgroup: CgroupId, catalog: &Catalog) -> Option<&CgroupInfo> {
    let path = &catalog.cgroups.get(&cgroup)?.path;
    let covers = |other: &&CgroupInfo| other.quota.is_some() && holds(&other.path, path);
    let cgroups = catalog.cgroups.values().map(|cgroup| &**cgroup);
    cgroups.filter(covers).max_by_key(|cgroup| cgroup.path.0.len())
}

/// Whether the cgroup at `inner` is the one at `outer`, or lies below it.
pub(super) fn holds(Name(outer): &Name, Name(inner): &Name) -> bool {
    let below = inner.strip_prefix(outer.strip_suffix(b"/").unwrap_or(outer));
    matches!(below, Some([] | [b'/', ..]))
}

/// The path of a cgroup, and those of all above it.
pub(super) fn lineage(path: &Name) -> impl Iterator<Item = Name> {
    let ancestors = Path::new(OsStr::from_bytes(&path.0)).ancestors();
    ancestors.map(|path| path.as_os_str().as_bytes().into())
}

/// The CPUs of a list such as `0-3,8`.
pub(super) fn cpu_ranges(list: &str) -> Option<Vec<RangeInclusive<u16>>> {
    let parse = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').map(parse).collect()
}
