//! Which rows are shown, and in what order.

use std::cmp::Reverse;

use crate::analysis::summary::live::{Key, Labels, Period, Row};
use crate::timeline::{Name, Nanos};

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Grouping {
    #[default]
    #[value(alias = "thread")]
    Threads,
    #[value(alias = "process")]
    Processes,
    #[value(alias = "cgroup")]
    Cgroups,
}

/// In the order of the columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Sort {
    #[value(aliases = ["tid", "pid"])]
    Id,
    Name,
    #[value(aliases = ["run", "cpu"])]
    Running,
    #[default]
    Delay,
    Wait,
    #[value(alias = "thrt")]
    Throttled,
    #[value(alias = "i/o")]
    Io,
    #[value(alias = "d")]
    Uninterruptible,
    P99,
    Max,
    Switches,
}

#[derive(Clone, Debug, Default)]
pub struct Arrangement {
    pub grouping: Grouping,
    pub sort: Sort,
    pub is_inverted: bool,
    pub filter: String,
    pub hides_kernel: bool,
}

impl Grouping {
    pub(super) fn rows(self, period: &Period) -> &[Row] {
        match self {
            Self::Threads => &period.threads,
            Self::Processes => &period.processes,
            Self::Cgroups => &period.cgroups,
        }
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Threads => "thread",
            Self::Processes => "process",
            Self::Cgroups => "cgroup",
        }
    }
}

impl Sort {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Name => "name",
            Self::Running => "running",
            Self::Delay => "delay",
            Self::Wait => "CPU wait",
            Self::Throttled => "throttled",
            Self::Io => "I/O",
            Self::Uninterruptible => "uninterruptible",
            Self::P99 => "p99 wait",
            Self::Max => "longest wait",
            Self::Switches => "switches",
        }
    }

    /// Larger comes first, and unknown last.
    fn rank(self, row: &Row) -> Option<u64> {
        let activity = &row.figures.activity;
        let time = match self {
            Self::Id => return id(&row.labels).map(|id| (u32::MAX - id).into()),
            Self::Switches => return Some(activity.switches),
            Self::Name => None,
            Self::Running => Some(activity.running_ns),
            Self::Delay => Some(row.figures.delay),
            Self::Wait => activity.runnable_ns,
            Self::Throttled => activity.throttled_ns,
            Self::Io => activity.io_wait_ns,
            Self::Uninterruptible => uninterruptible(row),
            Self::P99 => activity.cpu_wait?.p99_ns,
            Self::Max => activity.cpu_wait?.worst_ns,
        };
        time.map(|time| time.0)
    }
}

impl Arrangement {
    /// Indices into the grouping's rows.
    pub(super) fn order(&self, period: &Period) -> Vec<usize> {
        let rows = self.grouping.rows(period).iter().enumerate();
        let is_shown = |row: &Row| {
            !(self.hides_kernel && row.labels.is_kernel)
                && (self.filter.is_empty() || matches(row, &self.filter))
        };
        let mut ranked: Vec<_> = (rows.filter(|(_, row)| is_shown(row)))
            .map(|(index, row)| {
                let name = name(row).filter(|_| self.sort == Sort::Name);
                // One that has not run for want of a CPU may look like one that had no work.
                let activity = row.figures.activity.active() + row.figures.unseen;
                // Cgroups come in the order of their paths, so a parent stays above its only child.
                let key = (self.grouping != Grouping::Cgroups).then_some(row.key);
                (Reverse(self.sort.rank(row)), name, Reverse(activity), key, index)
            })
            .collect();
        ranked.sort_unstable();
        if self.is_inverted {
            ranked.reverse();
        }
        ranked.into_iter().map(|(.., index)| index).collect()
    }
}

pub(super) fn id(labels: &Labels) -> Option<u32> {
    match labels.thread {
        Some(_) => labels.tid.map(|tid| tid.0),
        None => labels.pid.map(|pid| pid.0),
    }
}

pub(super) fn name(row: &Row) -> Option<&Name> {
    match row.key {
        Key::Thread(_) => row.labels.thread.as_ref(),
        Key::Process(_) => row.labels.process.as_ref(),
        Key::Cgroup(_) => row.labels.cgroup.as_ref(),
    }
}

/// Without the part that is I/O.
pub(super) fn uninterruptible(row: &Row) -> Option<Nanos> {
    let activity = &row.figures.activity;
    Some(activity.uninterruptible_ns? - activity.io_wait_ns?)
}

/// Whether one of the terms between `|` is in the row's name or its process's, in any case, or is
/// its tid or pid. A term with `/` is looked for in its cgroup too.
pub(super) fn matches(row: &Row, terms: &str) -> bool {
    let labels = &row.labels;
    terms.split('|').map(str::trim).filter(|term| !term.is_empty()).any(|term| {
        let has_term = |name: &Name| {
            name.0.windows(term.len()).any(|part| part.eq_ignore_ascii_case(term.as_bytes()))
        };
        let cgroup = labels.cgroup.as_ref().filter(|_| term.contains('/'));
        let ids = [id(labels), labels.pid.map(|pid| pid.0)];
        [name(row), labels.process.as_ref(), cgroup].into_iter().flatten().any(has_term)
            || term.parse().is_ok_and(|number| ids.contains(&Some(number)))
    })
}
