//! Makes a period's rows from the sheets of its threads.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use super::model::*;
use super::sheet::{GroupSheet, Sheet};
use crate::analysis::context::lineage;
use crate::analysis::summary::members::Members;
use crate::timeline::*;

/// At least this many threads, and as many processes, keep their rows in the period in which they
/// end. Lesser ones count only in their groups.
pub(super) const ENDED_KEPT: usize = 2048;

#[derive(Debug, Default)]
pub(super) struct Rows {
    threads: Vec<Row>,
    processes: Vec<Row>,
    open_processes: IdMap<Upid, Box<(Labels, GroupSheet)>>,
    cgroups: BTreeMap<Option<CgroupId>, GroupSheet>,
    total: GroupSheet,
}

/// What names ids.
#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    pub catalog: &'a Catalog,
    pub members: &'a Members,
}

impl Rows {
    /// `now` is `None` for a thread that has ended, or left the scope.
    pub fn add_thread(&mut self, info: &ThreadInfo, sheet: Sheet, now: Option<Now>, names: Names) {
        let (Names { catalog, members }, is_living) = (names, now.is_some());
        let process = catalog.processes.get(info.upid);
        let labels = Labels {
            tid: info.tid,
            pid: process.and_then(|process| process.pid),
            thread: Some(info.name.clone()),
            process: process.map(|process| process.name.clone()),
            cgroup: path(info.context.cgroup, catalog),
            is_kernel: info.kernel_thread,
            policy: info.context.policy,
            nice: info.context.nice,
        };
        let (own, group) = &mut **self.open_processes.get_or_insert_with(info.upid, Box::default);
        if group.living == 0 {
            *own = Labels { tid: None, thread: None, ..labels.clone() };
        }
        for group in [group, self.cgroups.entry(info.context.cgroup).or_default(), &mut self.total]
        {
            group.add(&sheet, is_living);
        }
        let figures = sheet.figures(is_living.into(), catalog, members);
        let row = Row { key: Key::Thread(info.utid), labels, figures, now, has_ended: !is_living };
        self.threads.push(row);
    }

    pub fn end_process(&mut self, process: Upid, names: Names) {
        if let Some((labels, sheet)) = self.open_processes.remove(process).map(|it| *it) {
            self.processes.push(group_row(Key::Process(process), labels, sheet, names));
        }
    }

    /// Call it while all rows are of those that have ended.
    pub fn forget_lesser(&mut self) {
        for rows in [&mut self.threads, &mut self.processes] {
            if rows.len() >= 2 * ENDED_KEPT {
                let rank = |row: &Row| Reverse(row.figures.activity.active());
                rows.select_nth_unstable_by_key(ENDED_KEPT, rank);
                rows.truncate(ENDED_KEPT);
            }
        }
    }

    /// The total, and the rows of threads, processes and cgroups. `withheld` is the throttling that
    /// is known only by cgroup.
    pub fn finish(
        mut self,
        withheld: &BTreeMap<CgroupId, Nanos>,
        names: Names,
    ) -> (Figures, [Vec<Row>; 3]) {
        for process in self.open_processes.iter().map(|(upid, _)| upid).collect::<Vec<_>>() {
            self.end_process(process, names);
        }
        let cgroups = cgroup_rows(self.cgroups, withheld, names);
        (self.total.figures(names.catalog, names.members), [self.threads, self.processes, cgroups])
    }
}

/// Each cgroup counts in all above it too.
fn cgroup_rows(
    own: BTreeMap<Option<CgroupId>, GroupSheet>,
    withheld: &BTreeMap<CgroupId, Nanos>,
    names: Names,
) -> Vec<Row> {
    let mut tree = BTreeMap::<Option<Name>, (GroupSheet, Option<Nanos>)>::new();
    for (id, sheet) in own {
        match path(id, names.catalog) {
            Some(path) => {
                lineage(&path).for_each(|it| tree.entry(Some(it)).or_default().0.merge(&sheet))
            }
            None => tree.entry(None).or_default().0.merge(&sheet),
        }
    }
    for (&id, &time) in withheld {
        *tree.entry(path(Some(id), names.catalog)).or_default().1.get_or_insert_default() += time;
    }
    let row = |(cgroup, (sheet, withheld)): (Option<Name>, (GroupSheet, Option<Nanos>))| {
        let key = Key::Cgroup(foldhash::quality::FixedState::default().hash_one(&cgroup));
        let mut row = group_row(key, Labels { cgroup, ..Labels::default() }, sheet, names);
        if let Some(time) = withheld {
            let Figures { activity, delay, .. } = &mut row.figures;
            (activity.throttled_ns, *delay, row.has_ended) = (Some(time), time.max(*delay), false);
        }
        row
    };
    tree.into_iter().map(row).collect()
}

fn group_row(key: Key, labels: Labels, sheet: GroupSheet, names: Names) -> Row {
    let figures = sheet.figures(names.catalog, names.members);
    Row { key, labels, has_ended: figures.threads == 0, figures, now: None }
}

fn path(cgroup: Option<CgroupId>, catalog: &Catalog) -> Option<Name> {
    Some(catalog.cgroups.get(&cgroup?)?.path.clone())
}
