//! A trace over time, in a few hundred columns: CPUs, the busiest threads, waits and counters. It
//! shares the summary's pass, and its memory does not grow with the trace's length.

mod counters;
mod series;
mod states;
#[cfg(test)]
pub(crate) mod tests;
mod threads;

pub use self::counters::CounterRow;
use self::counters::Counters;
pub use self::series::Grid;
use self::series::{Series, Span};
pub use self::states::StateTimes;
use self::states::{States, rounded};
pub use self::threads::ThreadRow;
use self::threads::Threads;
use super::Window;
use super::off_cpu::{OffCpu, OffCpuBuilder};
use super::summary::{Bucket, Companion, Filter, Summary};
use crate::timeline::*;

/// Where each row of the heat map starts: at nothing, and then at 1, 2 and 5 of each power of ten
/// from a microsecond.
pub const WAIT_STEPS: [Nanos; 23] = {
    let (mut steps, mut step) = ([Nanos::ZERO; 23], 1);
    while step < steps.len() {
        steps[step] = Nanos([1, 2, 5][(step - 1) % 3] * 10u64.pow(3 + (step as u32 - 1) / 3));
        step += 1;
    }
    steps
};

/// Each list has an entry for each of the grid's columns.
pub struct Overview<'a> {
    pub grid: Grid,
    pub sees: Visibility,
    /// Summed over the threads in scope that the filter matches. Sleep is left out: it is most of
    /// the work, and no chart shows it.
    pub total: Vec<StateTimes>,
    pub threads: Vec<ThreadRow<'a>>,
    pub cpus: Vec<(Cpu, Vec<CpuTimes>)>,
    /// Those threads' waits for a CPU, throttling included, by their start and by `WAIT_STEPS`.
    /// `None` if the source cannot see single waits.
    pub waits: Option<Vec<[u64; WAIT_STEPS.len()]>>,
    pub counters: Vec<CounterRow>,
    pub off_cpu: OffCpu,
}

/// The first four add up to the column's width.
#[derive(Clone, Copy, Debug)]
pub struct CpuTimes {
    pub running: Nanos,
    /// Threads outside the scope or the filter.
    pub others: Nanos,
    pub idle: Nanos,
    pub unknown: Nanos,
    /// Summed over the threads in scope on its run queue.
    pub queued: Nanos,
}

enum CpuLayer {
    Running,
    Others,
    Idle,
    Queued,
}

/// Places timestamps in the overview.
#[derive(Clone, Copy, Debug, Default)]
struct Axis {
    /// It starts with the first column.
    window: Window,
}

impl Axis {
    #[inline(always)]
    fn offset(self, ts: Timestamp) -> Nanos {
        ts.min(self.window.to) - self.window.from
    }

    #[inline(always)]
    fn span(self, start: Timestamp, end: Timestamp) -> Option<Span> {
        let (length, start) = (self.window.overlap(start, end)?, self.offset(start));
        Some(Span { start, end: start + length })
    }
}

#[derive(Debug, Default)]
pub struct OverviewBuilder {
    axis: Axis,
    filter: Filter,
    sees: Visibility,
    total: States,
    threads: Threads,
    /// By number, and then by `CpuLayer`.
    cpus: Vec<Series<4>>,
    waits: Series<{ WAIT_STEPS.len() }>,
    counters: Counters,
    off_cpu: OffCpuBuilder,
}

impl OverviewBuilder {
    /// `summary` is that of the same pass. At most `rows` of its targets get a row.
    pub fn finish(mut self, summary: &Summary, rows: usize) -> Overview<'_> {
        let grid = Grid::over(summary.duration_ns);
        let cpus = summary.cpus.iter().map(|it| {
            let columns = std::mem::take(self.cpu(it.cpu)).finish(grid).into_iter().map(rounded);
            let times = |([running, others, idle, queued], width): ([Nanos; 4], Nanos)| CpuTimes {
                running,
                others,
                idle,
                unknown: width - running - others - idle,
                queued,
            };
            (it.cpu, columns.zip(grid.widths()).map(times).collect())
        });
        let cpus = cpus.collect();
        self.threads.counted().for_each(|thread| self.total.follow(thread, grid));
        let waits = self.waits.finish(grid).into_iter().map(|counts| counts.map(|it| it as u64));
        Overview {
            grid,
            sees: self.sees,
            total: self.total.finish(grid),
            threads: self.threads.rows(summary, grid, rows),
            cpus,
            waits: (!self.sees.only_totals).then(|| waits.collect()),
            counters: self.counters.rows(grid),
            off_cpu: self.off_cpu.finish(),
        }
    }

    #[inline(always)]
    fn cpu(&mut self, cpu: Cpu) -> &mut Series<4> {
        if cpu.index() >= self.cpus.len() {
            self.cpus.resize_with(cpu.index() + 1, Series::default);
        }
        &mut self.cpus[cpu.index()]
    }

    #[inline(never)]
    fn rare_event(&mut self, event: &Event, catalog: &Catalog) {
        self.off_cpu.event(event, catalog);
        match event {
            Event::Start(trace) => {
                self.axis.window.from = self.axis.window.from.max(trace.ts);
                self.sees = trace.sees;
            }
            Event::Thread(info) => {
                let is_chosen = self.filter.passes_in(info, catalog);
                self.threads.declare(info, is_chosen, self.axis.offset(info.ts));
            }
            Event::Exit { ts, thread } => self.threads.exit(*thread, self.axis.offset(*ts)),
            Event::Usage(usage) => self.usage(usage),
            Event::Sample(sample) => self.counters.add(sample, self.axis, catalog),
            _ => {}
        }
    }

    fn usage(&mut self, usage: &Usage) {
        let role = self.threads.role(usage.thread).filter(|role| role.is_chosen);
        let Some((role, span)) = role.zip(self.axis.span(usage.start, usage.end)) else { return };
        let spent = usage.within(self.axis.window);
        self.threads.add_usage(usage.thread, span, spent);
        if role.counts() {
            self.total.add_usage(span, spent);
        }
    }
}

impl Companion for OverviewBuilder {
    fn start(&mut self, window: Window, filter: &Filter) {
        (self.axis, self.filter) = (Axis { window }, filter.clone());
        self.off_cpu.start(window, filter);
    }

    #[inline(always)]
    fn expect(&self, thread: Utid) {
        self.threads.expect(thread);
    }

    #[inline(always)]
    fn event(&mut self, event: &Event, catalog: &Catalog) {
        if !matches!(event, Event::Switch(_) | Event::Wake(_) | Event::Migrate { .. }) {
            self.rare_event(event, catalog);
        }
    }

    fn end(&mut self, catalog: &Catalog) {
        self.counters.end(self.axis, catalog);
        self.off_cpu.end(catalog);
    }
}

impl Observer for OverviewBuilder {
    #[inline]
    fn interval(&mut self, interval: &Interval) {
        let Some(span) = self.axis.span(interval.start, interval.end) else { return };
        let Some(role) = self.threads.role(interval.thread) else { return };
        let bucket = Bucket::of(interval);
        if let (Bucket::Running | Bucket::Runnable, Some(cpu)) = (bucket, interval.cpu) {
            let layer = match bucket {
                Bucket::Running if role.counts() => CpuLayer::Running,
                Bucket::Running => CpuLayer::Others,
                _ => CpuLayer::Queued,
            };
            self.cpu(cpu).add(span, layer as usize, 1.0);
        }
        if role.counts() && bucket != Bucket::Sleeping {
            self.total.add(span, bucket);
        }
        if role.is_chosen {
            self.threads.add(interval, span, bucket);
        }
        self.off_cpu.interval(interval);
    }

    #[inline]
    fn cpu_slice(&mut self, slice: &CpuSlice) {
        if slice.occupant == Occupant::Idle
            && let Some(span) = self.axis.span(slice.start, slice.end)
        {
            self.cpu(slice.cpu).add(span, CpuLayer::Idle as usize, 1.0);
        }
    }

    #[inline]
    fn cpu_wait(&mut self, wait: &CpuWait) {
        if let Some(span) = self.axis.span(wait.start, wait.end)
            && (span.length() > Nanos::ZERO || !wait.clipped)
            && self.threads.role(wait.thread).is_some_and(|role| role.counts())
        {
            let step = WAIT_STEPS.partition_point(|&step| step <= span.length()) - 1;
            self.waits.at(span.start)[step] += 1.0;
        }
    }
}
