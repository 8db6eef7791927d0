//! The busiest threads over time. Nobody knows beforehand who they will be, so many are charted,
//! and the less busy half is dropped whenever they are too many.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::series::{Grid, Span};
use super::states::{StateTimes, States};
use crate::analysis::summary::{Bucket, Holder, Summary, ThreadSummary};
use crate::timeline::*;

pub(super) const MOST_CHARTED: usize = 1024;
const MOST_WAKERS: usize = 256;
const MOST_OUTSIDERS: usize = 4;
/// Past this many rows, a thread needs to be busy for a part in `NOTABLE` of the time.
const FEWEST_ROWS: usize = 8;
const NOTABLE: u64 = 100;

pub struct ThreadRow<'a> {
    pub thread: &'a ThreadSummary,
    pub states: Vec<StateTimes>,
    /// The part of its life in each column that is in no state above, since it was not yet among
    /// the busiest, or the filter did not match it.
    pub uncharted: Vec<Nanos>,
    /// Its charted blocked time, by what ended it. `None` is all wakers past the first many.
    pub woken_by: FxHashMap<Option<Waker>, Nanos>,
}

#[derive(Debug, Default)]
pub(super) struct Threads {
    /// The living, and the ended that are charted.
    all: IdMap<Utid, Thread>,
    charted: Vec<Utid>,
    /// The activity that it takes to be charted.
    floor: Nanos,
}

#[derive(Debug)]
struct Thread {
    role: Role,
    life: Span,
    active: Nanos,
    chart: Option<Box<Chart>>,
    /// Without a chart: its latest interval, which is often all the sleep before it got busy.
    latest: Option<(Span, Bucket)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Role {
    /// The filter matches it, under its present name.
    pub is_chosen: bool,
    pub was_in_scope: bool,
}

impl Role {
    #[inline]
    pub fn counts(self) -> bool {
        self.is_chosen && self.was_in_scope
    }
}

#[derive(Debug, Default)]
struct Chart {
    states: States,
    woken_by: FxHashMap<Option<Waker>, Nanos>,
    /// The thread's activity before it was charted.
    missed: Nanos,
}

const ALIVE: Nanos = Nanos(u64::MAX);

impl Threads {
    pub fn declare(&mut self, info: &ThreadInfo, is_chosen: bool, now: Nanos) {
        let (role, life) =
            (Role { is_chosen, was_in_scope: false }, Span { start: now, end: ALIVE });
        let new = || Thread { role, life, active: Nanos::ZERO, chart: None, latest: None };
        let role = &mut self.all.get_or_insert_with(info.utid, new).role;
        *role = Role { is_chosen, was_in_scope: role.was_in_scope || info.in_scope };
    }

    pub fn exit(&mut self, id: Utid, now: Nanos) {
        match self.all.get_mut(id) {
            Some(thread) if thread.chart.is_some() => thread.life.end = now,
            _ => _ = self.all.remove(id),
        }
    }

    #[inline(always)]
    pub fn expect(&self, id: Utid) {
        self.all.expect(id);
    }

    #[inline(always)]
    pub fn role(&self, id: Utid) -> Option<Role> {
        self.all.get(id).map(|thread| thread.role)
    }

    #[inline(always)]
    pub fn add(&mut self, interval: &Interval, span: Span, bucket: Bucket) {
        let active = if Bucket::ACTIVE.contains(&bucket) { span.length() } else { Nanos::ZERO };
        self.charge(interval.thread, active, Some((span, bucket)), |chart| {
            chart.states.add(span, bucket);
            if let Some(waker) = interval.waker
                && interval.state.is_blocked()
                && interval.state != State::Idle
            {
                chart.add_waker(waker, span.length());
            }
        });
    }

    pub fn add_usage(&mut self, id: Utid, span: Span, spent: Spent) {
        let active = spent.running + spent.waiting;
        self.charge(id, active, None, |chart| chart.states.add_usage(span, spent));
    }

    #[inline(always)]
    fn charge(
        &mut self,
        id: Utid,
        active: Nanos,
        latest: Option<(Span, Bucket)>,
        draw: impl FnOnce(&mut Chart),
    ) {
        let Some(thread) = self.all.get_mut(id) else { return };
        let is_new = thread.chart.is_none() && thread.active + active >= self.floor;
        if is_new {
            thread.start_chart();
        }
        thread.active += active;
        match &mut thread.chart {
            Some(chart) => draw(chart),
            None => thread.latest = latest,
        }
        if is_new {
            self.admit(id);
        }
    }

    /// Charted activity counts twice, so that equally busy threads do not take turns.
    #[cold]
    fn admit(&mut self, id: Utid) {
        self.charted.push(id);
        if self.charted.len() <= MOST_CHARTED {
            return;
        }
        let rank = |id: &Utid| {
            let thread = self.all.get(*id)?;
            Some(thread.active + (thread.active - thread.chart.as_ref()?.missed))
        };
        self.charted.sort_by_cached_key(|id| Reverse(rank(id)));
        let dropped = self.charted.split_off(MOST_CHARTED / 2);
        self.floor = rank(&dropped[0]).unwrap_or_default() + Nanos(1);
        for id in dropped {
            match self.all.get_mut(id) {
                Some(thread) if thread.life.end == ALIVE => thread.chart = None,
                _ => _ = self.all.remove(id),
            }
        }
    }

    /// The charts of the threads that count in the total.
    pub fn counted(&self) -> impl Iterator<Item = &States> {
        let threads = self.charted.iter().filter_map(|&id| self.all.get(id));
        threads.filter(|it| it.role.counts()).filter_map(|it| Some(&it.chart.as_ref()?.states))
    }

    /// The targets and then the outsiders, busiest first. Those that a finding names have a place.
    pub fn rows(mut self, summary: &Summary, grid: Grid, most: usize) -> Vec<ThreadRow<'_>> {
        let named = named_in_findings(summary, most / 4);
        let is_named = |it: &ThreadSummary| named.contains(&(it.tid, &it.name));
        let is_charted =
            |it: &&ThreadSummary| self.all.get(it.utid).is_some_and(|it| it.chart.is_some());
        let mut threads: Vec<_> = summary.threads.iter().filter(is_charted).collect();
        threads.sort_by_key(|it| Reverse((is_named(it), it.activity.active())));
        let is_busy = |it: &ThreadSummary| it.activity.active().0 > summary.duration_ns.0 / NOTABLE;
        let is_narrow = summary.scoped || summary.filtered;
        let (targets, outsiders): (Vec<_>, Vec<_>) =
            threads.into_iter().partition(|it| it.in_scope);
        let targets = (targets.into_iter().enumerate())
            .filter(|&(rank, it)| rank < FEWEST_ROWS || is_narrow || is_named(it) || is_busy(it));
        let outsiders =
            outsiders.into_iter().filter(|it| summary.filtered || is_named(it) || is_busy(it));
        let targets = targets.map(|(_, it)| it).take(most);
        let mut threads: Vec<_> = targets.chain(outsiders.take(MOST_OUTSIDERS)).collect();
        threads.sort_by_key(|it| Reverse((it.in_scope, it.activity.active())));
        let rows = threads.into_iter().filter_map(|thread| {
            let Thread { life, chart, .. } = self.all.remove(thread.utid)?;
            let Chart { states, woken_by, .. } = *chart?;
            let states = states.finish(grid);
            let life = Span { end: life.end.min(summary.duration_ns), ..life };
            let rest = |(lived, times): (Nanos, &StateTimes)| lived - times.iter().copied().sum();
            let uncharted = grid.overlaps(life).zip(&states).map(rest).collect();
            Some(ThreadRow { thread, states, uncharted, woken_by })
        });
        rows.collect()
    }
}

impl Thread {
    #[cold]
    fn start_chart(&mut self) {
        let mut chart = Chart { missed: self.active, ..Chart::default() };
        self.latest.take().inspect(|&(span, bucket)| chart.states.add(span, bucket));
        self.chart = Some(Box::new(chart));
    }
}

impl Chart {
    #[inline]
    fn add_waker(&mut self, waker: Waker, length: Nanos) {
        let has_room = self.woken_by.len() < MOST_WAKERS;
        match self.woken_by.get_mut(&Some(waker)) {
            Some(total) => *total += length,
            None => *self.woken_by.entry(has_room.then_some(waker)).or_default() += length,
        }
    }
}

/// The worst-hit thread and the chief holder of each of the first findings.
fn named_in_findings(summary: &Summary, findings: usize) -> Vec<(Option<Tid>, &Name)> {
    let mut named = Vec::new();
    for finding in summary.findings.iter().take(findings) {
        named.extend(finding.victims.iter().map(|it| (it.worst_hit.tid, &it.worst_hit.name)));
        if let Some(Holder::Threads(holder)) = finding.held_by.first().map(|held| &held.holder) {
            named.push((holder.tid, &holder.name));
        }
    }
    named
}
