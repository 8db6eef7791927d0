//! The data of the charts over time.

use serde::Serialize;

use super::Label;
use crate::analysis::overview::*;
use crate::analysis::summary::{Bucket, Summary};
use crate::output::command::argument;
use crate::output::summary::thread_label;
use crate::text::escape;
use crate::text::units;
use crate::timeline::{Nanos, Tid, Visibility};

/// Past this many CPUs, neighbours share a row.
const MOST_CPU_ROWS: usize = 256;
const MOST_COUNTERS: usize = 36;
const OWNERS_PER_COUNTER: usize = 3;

#[derive(Serialize)]
pub struct OverTime {
    /// The trace, as a word for a shell.
    file: String,
    /// The first column's offset into the trace.
    from_ns: Nanos,
    duration_ns: Nanos,
    column_ns: Nanos,
    /// Whether a gap touches each column.
    gaps: Vec<u8>,
    /// Mean numbers of threads, in thousandths.
    pub load: Strips,
    /// Shares of time in thousandths.
    pub threads: Strips,
    /// The same. `queued` is a mean number of threads, in hundredths.
    pub cpus: Strips,
    pub heat: Option<Heat>,
    pub counters: Vec<Counter>,
}

#[derive(Serialize)]
pub struct Strips {
    /// From the bottom up. One that is zero throughout is left out.
    pub layers: Vec<Layer>,
    pub rows: Vec<Strip>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Layer {
    /// Names its colour in the style sheet.
    pub key: &'static str,
    pub label: &'static str,
}

#[derive(Serialize)]
pub struct Strip {
    label: Label,
    tid: Option<Tid>,
    /// By layer and column.
    values: Vec<Vec<u64>>,
}

#[derive(Serialize)]
pub struct Heat {
    /// Where each row starts, and then where the last ends.
    steps: Vec<String>,
    /// By column and row.
    counts: Vec<Vec<u64>>,
}

#[derive(Serialize)]
pub struct Counter {
    name: Label,
    description: Label,
    unit: Label,
    is_rate: bool,
    values: Vec<Option<f32>>,
}

/// What a source cannot tell apart is named as one.
pub fn states(sees: Visibility) -> Vec<(Layer, &'static [Bucket])> {
    use Bucket::*;
    let state = |key, label, buckets: &'static [Bucket]| (Layer { key, label }, buckets);
    let mut states = vec![state("running", "running", &[Running])];
    match sees.throttling {
        true => states.extend([
            state("waiting", "waiting for a CPU", &[Runnable]),
            state("throttled", "throttled", &[Throttled]),
        ]),
        false => {
            states.push(state("waiting", "waiting for a CPU, or throttled", &[Runnable, Throttled]))
        }
    }
    match sees.uninterruptible {
        true => states.extend([
            state("stuck", "uninterruptible", &[Uninterruptible, Io]),
            state("rest", "sleeping", &[Sleeping]),
        ]),
        false => states.push(state(
            "rest",
            "sleeping, or uninterruptible",
            &[Sleeping, Uninterruptible, Io],
        )),
    }
    states.extend([state("other", "stopped or exiting", &[Other]), (UNKNOWN, &[Unknown])]);
    states
}

const UNKNOWN: Layer = Layer { key: "unknown", label: "unknown" };

impl OverTime {
    pub fn of(summary: &Summary, overview: &Overview) -> Self {
        let grid = overview.grid;
        let mut gaps = vec![0; grid.columns()];
        for gap in &summary.gaps {
            let [start, end] = [gap.start_ns, gap.start_ns + gap.duration_ns]
                .map(|ts| ((ts - summary.start_ns).0 / grid.width().0) as usize);
            gaps.iter_mut().take(end + 1).skip(start).for_each(|column| *column = 1);
        }
        Self {
            file: summary.file.as_deref().map_or("FILE".into(), argument),
            from_ns: summary.start_ns - summary.trace_start_ns,
            duration_ns: summary.duration_ns,
            column_ns: grid.width(),
            gaps,
            load: load(overview),
            threads: threads(overview),
            cpus: cpus(summary, overview),
            heat: overview.waits.as_deref().and_then(heat),
            counters: counters(&overview.counters),
        }
    }
}

impl Strips {
    fn new(mut layers: Vec<Layer>, mut rows: Vec<Strip>) -> Self {
        for layer in (0..layers.len()).rev() {
            if rows.iter().flat_map(|row| &row.values[layer]).all(|&value| value == 0) {
                layers.remove(layer);
                rows.iter_mut().for_each(|row| drop(row.values.remove(layer)));
            }
        }
        Self { layers, rows }
    }
}

/// Each time as a multiple of its column's width, in parts of `scale`. Only nothing is zero.
fn shares(times: impl Iterator<Item = Nanos>, grid: Grid, scale: f64) -> Vec<u64> {
    let share = |(time, width): (Nanos, Nanos)| {
        ((time.0 as f64 * scale / width.0 as f64).round() as u64).max((time.0 > 0).into())
    };
    times.zip(grid.widths()).map(share).collect()
}

fn state_shares(columns: &[StateTimes], buckets: &[Bucket], grid: Grid) -> Vec<u64> {
    let time = |times: &StateTimes| buckets.iter().map(|&bucket| times[bucket as usize]).sum();
    shares(columns.iter().map(time), grid, 1000.0)
}

fn load(overview: &Overview) -> Strips {
    let mut states = states(overview.sees);
    states.retain(|(layer, _)| !matches!(layer.key, "rest" | "other"));
    let values = states.iter().map(|it| state_shares(&overview.total, it.1, overview.grid));
    let row =
        Strip { label: Label::new("Threads, on average"), tid: None, values: values.collect() };
    Strips::new(states.iter().map(|state| state.0).collect(), vec![row])
}

fn threads(overview: &Overview) -> Strips {
    let (mut states, grid) = (states(overview.sees), overview.grid);
    states
        .insert(1, (Layer { key: "outsiders", label: "an outsider running" }, &[Bucket::Running]));
    let strip = |row: &ThreadRow| {
        let absent = if row.thread.in_scope { "outsiders" } else { "running" };
        let values = states.iter().map(|&(layer, buckets)| {
            state_shares(&row.states, if layer.key == absent { &[] } else { buckets }, grid)
        });
        let uncharted = shares(row.uncharted.iter().copied(), grid, 1000.0);
        let label = Label::new(thread_label(&row.thread.name, row.thread.tid));
        let tid = row.thread.tid.filter(|_| row.thread.in_scope);
        Strip { label, tid, values: values.chain([uncharted]).collect() }
    };
    let uncharted = Layer { key: "uncharted", label: "not charted" };
    let layers = states.iter().map(|state| state.0).chain([uncharted]).collect();
    Strips::new(layers, overview.threads.iter().map(strip).collect())
}

fn cpus(summary: &Summary, overview: &Overview) -> Strips {
    let (running, others) = match (summary.filtered, summary.scoped) {
        (true, _) => ("running the chosen threads", "running others"),
        (false, true) => ("running targets", "running outsiders"),
        (false, false) => ("busy", "running outsiders"),
    };
    type Part = (Layer, fn(&CpuTimes) -> Nanos, f64);
    let mut parts: Vec<Part> = vec![
        (Layer { key: "running", label: running }, |it| it.running, 1000.0),
        (Layer { key: "outsiders", label: others }, |it| it.others, 1000.0),
        (Layer { key: "rest", label: "idle" }, |it| it.idle, 1000.0),
        (UNKNOWN, |it| it.unknown, 1000.0),
    ];
    if !summary.sampled {
        let label = if summary.scoped { "targets in its queue" } else { "threads in its queue" };
        parts.push((Layer { key: "queued", label }, |it| it.queued, 100.0));
    }
    let strip = |group: &[(_, Vec<CpuTimes>)]| {
        let values = parts.iter().map(|&(_, time, scale)| {
            let sum = |column: usize| group.iter().map(|(_, times)| time(&times[column])).sum();
            let grid = overview.grid;
            shares((0..grid.columns()).map(sum), grid, scale / group.len() as f64)
        });
        let label = match group {
            [(first, _), .., (last, _)] => format!("CPUs {first} to {last}"),
            _ => format!("CPU {}", group[0].0),
        };
        Strip { label: Label::new(label), tid: None, values: values.collect() }
    };
    let rows = overview.cpus.chunks(overview.cpus.len().div_ceil(MOST_CPU_ROWS).max(1)).map(strip);
    Strips::new(parts.iter().map(|part| part.0).collect(), rows.collect())
}

fn heat(columns: &[[u64; WAIT_STEPS.len()]]) -> Option<Heat> {
    let is_used = |&step: &usize| columns.iter().any(|counts| counts[step] > 0);
    let mut used = (0..WAIT_STEPS.len()).filter(is_used);
    let first = used.next()?;
    let last = used.next_back().unwrap_or(first);
    let name = |step| WAIT_STEPS.get(step).map_or("more".into(), |&it| units::duration(it));
    let counts = columns.iter().map(|counts| counts[first..=last].to_vec()).collect();
    Some(Heat { steps: (first..=last + 1).map(name).collect(), counts })
}

/// Those that changed visibly. Stalls and stolen time come first, as they bear most on scheduling.
fn counters(rows: &[CounterRow]) -> Vec<Counter> {
    let peak = |row: &CounterRow| row.values.iter().flatten().copied().fold(0.0, f64::max);
    let changed = |row: &&CounterRow| {
        let rest = if row.info.cumulative { 0.0 } else { peak(row) };
        row.values.iter().flatten().any(|value| (value - rest).abs() > rest / 100.0)
    };
    let mut rows: Vec<_> = rows.iter().filter(changed).collect();
    let order = |row: &CounterRow| (row.info.unit != "ns", row.info.id);
    rows.sort_by(|a, b| order(a).cmp(&order(b)).then(peak(b).total_cmp(&peak(a))));
    let groups = rows.chunk_by(|a, b| a.info.id == b.info.id);
    let counter = |row: &&CounterRow| {
        let owner = row.owner.as_ref().map(escape::text);
        let owner = owner.or(row.per_cpu.then(|| "mean of CPUs".into()));
        Counter {
            name: Label::new(
                owner.map_or(row.info.name.clone(), |it| format!("{}, {it}", row.info.name)),
            ),
            description: Label::new(&row.info.description),
            unit: Label::new(&row.info.unit),
            is_rate: row.info.cumulative,
            values: row.values.iter().map(|value| value.map(|value| value as f32)).collect(),
        }
    };
    let shown = groups.flat_map(|owners| owners.iter().take(OWNERS_PER_COUNTER));
    shown.take(MOST_COUNTERS).map(counter).collect()
}
