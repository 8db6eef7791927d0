//! The table's columns, and which of them a width has room for.

use super::{Arrangement, Grouping, Sort};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Column {
    Id,
    Name,
    Threads,
    Running,
    Wait,
    Throttled,
    Io,
    Uninterruptible,
    P99,
    Max,
    Switches,
    Culprit,
    Now,
    Cpu,
    Nice,
    Process,
    Cgroup,
}

use Column::*;

/// What fits in 80 columns. The others come only once the culprit has grown.
const BASICS: [Column; 8] = [Id, Name, Running, Wait, Throttled, Io, P99, Culprit];
/// What makes room for a culprit's tid, and for the longest that one usually is.
const CULPRIT_GROWTH: [u16; 2] = [8, 22];

impl Column {
    /// The most wanted first.
    pub fn all(grouping: Grouping) -> Vec<Self> {
        let rest: &[Self] = match grouping {
            Grouping::Threads => &[
                Id,
                Throttled,
                Io,
                P99,
                Max,
                Uninterruptible,
                Now,
                Process,
                Switches,
                Cpu,
                Nice,
                Cgroup,
            ],
            Grouping::Processes => {
                &[Id, Throttled, Io, P99, Max, Uninterruptible, Threads, Switches, Cgroup]
            }
            Grouping::Cgroups => &[Throttled, Io, P99, Max, Uninterruptible, Threads, Switches],
        };
        [&[Name, Wait, Culprit, Running], rest].concat()
    }

    pub fn title(self, grouping: Grouping) -> &'static str {
        match (self, grouping) {
            (Id, Grouping::Threads) => "TID",
            (Id, _) => "PID",
            (Name, Grouping::Threads) => "THREAD",
            (Name, Grouping::Processes) | (Process, _) => "PROCESS",
            (Name | Cgroup, _) => "CGROUP",
            (Threads, _) => "THREADS",
            (Running, _) => "RUN%",
            (Wait, _) => "WAIT%",
            (Throttled, _) => "THRT%",
            (Io, _) => "I/O%",
            (Uninterruptible, _) => "D%",
            (P99, _) => "P99",
            (Max, _) => "MAX",
            (Switches, _) => "SW/S",
            (Culprit, _) => "CULPRIT",
            (Now, _) => "NOW",
            (Cpu, _) => "CPU",
            (Nice, _) => "NICE",
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Name | Culprit | Now | Process | Cgroup)
    }

    pub fn is_sorted_by(self, sort: Sort) -> bool {
        match sort {
            Sort::Delay => matches!(self, Wait | Throttled | Io | Uninterruptible),
            Sort::Id => self == Id,
            Sort::Name => self == Name,
            Sort::Running => self == Running,
            Sort::Wait => self == Wait,
            Sort::Throttled => self == Throttled,
            Sort::Io => self == Io,
            Sort::Uninterruptible => self == Uninterruptible,
            Sort::P99 => self == P99,
            Sort::Max => self == Max,
            Sort::Switches => self == Switches,
        }
    }

    /// With the blank to its left.
    fn least_width(self, grouping: Grouping) -> u16 {
        match self {
            Name if grouping == Grouping::Cgroups => 24,
            Name => 16,
            Cpu => 4,
            Running | Wait | Throttled | Io | Uninterruptible | Nice => 6,
            Id | Threads | P99 | Max | Switches => 8,
            Now => 18,
            Culprit | Cgroup => 23,
            Process => 25,
        }
    }
}

/// The columns that fit, from left to right, with their widths.
pub(super) fn lay_out(arrangement: &Arrangement, width: u16) -> Vec<(Column, u16)> {
    let Arrangement { grouping, sort, .. } = *arrangement;
    let mut wanted = Column::all(grouping);
    let is_needed = |it: Column| it == Name || (sort != Sort::Delay && it.is_sorted_by(sort));
    wanted.sort_by_key(|&column| !is_needed(column));
    let (mut chosen, mut spare) = (Vec::new(), width);
    for column in wanted {
        let least = column.least_width(grouping);
        let is_extra = !is_needed(column) && !BASICS.contains(&column);
        if spare < least + u16::from(is_extra) * CULPRIT_GROWTH[0] && !chosen.is_empty() {
            break;
        }
        chosen.push((column, least.min(spare)));
        spare = spare.saturating_sub(least);
    }
    chosen.sort();
    let path = if grouping == Grouping::Cgroups { Name } else { Cgroup };
    let last = chosen.last().map_or(Name, |(column, _)| *column);
    let shares = [(Culprit, CULPRIT_GROWTH[0]), (path, spare / 2), (Culprit, CULPRIT_GROWTH[1])];
    for (grows, most) in shares.into_iter().chain([(path, spare), (last, spare)]) {
        if let Some((_, width)) = chosen.iter_mut().find(|(column, _)| *column == grows) {
            *width += most.min(spare);
            spare -= most.min(spare);
        }
    }
    chosen
}
