//! Holds Perfetto's reading of an export against `query`'s reading of the trace, row for row.
//! It allows only the differences that `docs/perfetto.md` lists.

mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::rows::*;
use super::Perfetto;
use crate::run;

/// The most that the export moves an event to keep it in order.
const NUDGE_NS: u64 = 16;
const SPARE_CPU: i64 = 1023;
/// From here, ids are made up.
const PID_MAX: i64 = 1 << 22;

/// An export that has proved to agree.
pub struct Agreement {
    pub perfetto: Perfetto,
    /// The rows of `thread_state` and `sched` that both have.
    pub rows: usize,
}

struct Comparison {
    /// Perfetto's utid for each of ours.
    utids: BTreeMap<i64, i64>,
    their_threads: BTreeMap<i64, Thread>,
    /// Where events of one thread coincide, or where sight of a thread begins or ends.
    ties: BTreeSet<i64>,
    gaps: Vec<(i64, i64)>,
}

impl Agreement {
    pub fn check(schedtrace: &Path, trace: &Path) -> Result<Self> {
        Self::compare(schedtrace, trace)
            .with_context(|| format!("the export of {}", trace.display()))
    }

    fn compare(schedtrace: &Path, trace: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let export = folder.path().join("export.pftrace");
        let mut command = Command::new(schedtrace);
        command.arg("export").arg(trace).args(["--to", "perfetto", "-o"]).arg(&export);
        run(command.env_remove("SUDO_UID"))?.success()?;
        let mut perfetto = Perfetto::load(&export)?;
        let Ours { threads, states, runs, gaps, counters } = Ours::of(schedtrace, trace)?;

        let faults: Vec<(String,)> = perfetto
            .rows("SELECT DISTINCT name FROM stats WHERE value > 0 AND severity != 'info'")?;
        let loss = (!gaps.is_empty()).then(|| ("ftrace_cpu_has_data_loss".to_owned(),));
        ensure!(faults == Vec::from_iter(loss), "Perfetto's stats have {faults:?}");
        let their_counters: Vec<Counter> = perfetto.rows(COUNTERS)?;
        ensure!(their_counters == counters, "counters differ:\n{their_counters:?}\n{counters:?}");
        let their_gaps: Vec<Gap> =
            perfetto.rows("SELECT ts, dur FROM slice WHERE name = 'gap' ORDER BY ts, dur")?;
        ensure!(their_gaps.iter().eq(gaps.iter().filter(|gap| gap.dur > 0)), "gaps differ");

        let their_threads: Vec<Thread> = perfetto.rows(THREADS)?;
        // An uninterruptible wait needs a nanosecond of its own, for its reason.
        let edges = states.iter().filter(|row| row.dur <= 1 || row.clipped == 1);
        let hops = runs.windows(2).filter(|pair| pair[1].follows_at_once(&pair[0]));
        let comparison = Comparison {
            utids: pair_threads(&threads, &their_threads)?,
            their_threads: their_threads.into_iter().map(|it| (it.utid, it)).collect(),
            ties: (edges.flat_map(|row| [row.ts, row.end()]))
                .chain(hops.map(|pair| pair[1].ts))
                .chain(threads.iter().filter_map(|thread| thread.end_ts))
                .collect(),
            gaps: gaps.iter().map(|gap| (gap.ts, gap.ts + gap.dur)).collect(),
        };
        let their_states = perfetto.rows(&thread_states("NULL", "0"))?;
        let rows =
            comparison.table(join_waits(states, &gaps), their_states).context("thread_state")?
                + comparison.table(runs, perfetto.rows(RUNS)?).context("sched")?;
        Ok(Self { perfetto, rows })
    }
}

/// Finds each of our threads by its first run, or else by its tid, and checks what it is called.
fn pair_threads(ours: &[Thread], theirs: &[Thread]) -> Result<BTreeMap<i64, i64>> {
    let mut unpaired: Vec<_> = theirs.iter().rev().filter(|it| !it.is_stand_in()).collect();
    let mut utids = BTreeMap::new();
    for thread in ours {
        let is_same = |other: &&Thread| match (thread.first_run, other.first_run) {
            (Some(own), Some(ts)) => {
                own.abs_diff(ts) <= NUDGE_NS && thread.first_cpu == other.first_cpu
            }
            (None, None) => thread.is_named_as(other) && is_same_id(thread.tid, other.tid),
            _ => false,
        };
        let found = unpaired.iter().rposition(is_same).with_context(|| format!("no {thread:?}"))?;
        let other = unpaired.remove(found);
        // A thread that takes over its process by `exec` keeps its first tid there.
        let took_over = thread.tid == thread.pid
            && ours
                .iter()
                .any(|it| it.upid == thread.upid && it.tid == it.pid && it.utid < thread.utid);
        let is_right = thread.is_named_as(other)
            && (took_over || is_same_id(thread.tid, other.tid))
            && is_same_id(thread.pid, other.pid)
            && thread.process == other.process;
        ensure!(is_right || thread.utid == 0, "{thread:?} is {other:?} to Perfetto");
        utids.insert(thread.utid, other.utid);
    }
    // Perfetto gives every process a main thread.
    unpaired.retain(|thread| thread.tid != thread.pid || thread.first_run.is_some());
    ensure!(unpaired.is_empty(), "only Perfetto has {unpaired:?}");
    Ok(utids)
}

fn is_same_id(ours: Option<i64>, theirs: Option<i64>) -> bool {
    ours == theirs || (ours.is_none() && theirs >= Some(PID_MAX))
}

/// To Perfetto a wait for a CPU is one row, and is never `W`. Even an empty gap parts two waits.
fn join_waits(states: Vec<Row>, gaps: &[Gap]) -> Vec<Row> {
    let mut joined: Vec<Row> = Vec::new();
    for mut row in states {
        if row.state == "W" {
            row.state = "R".into();
        }
        let follows_gap = row.clipped == 1 && gaps.iter().any(|gap| gap.ts + gap.dur == row.ts);
        match joined.last_mut() {
            Some(last) if row.goes_on_with(last) && !follows_gap => last.dur += row.dur,
            _ => joined.push(row),
        }
    }
    joined
}

impl Comparison {
    /// Returns the number of rows that match.
    fn table(&self, ours: Vec<Row>, theirs: Vec<Row>) -> Result<usize> {
        let mut lanes = BTreeMap::<_, [Vec<Row>; 2]>::new();
        for row in ours {
            lanes.entry(row.lane(self.utids[&row.utid])).or_default()[0].push(row);
        }
        for row in theirs.into_iter().filter(|row| !self.their_threads[&row.utid].is_stand_in()) {
            lanes.entry(row.lane(row.utid)).or_default()[1].push(row);
        }
        let each = lanes.iter().map(|(&(utid, _), [ours, theirs])| {
            self.lane(ours, theirs).with_context(|| format!("{:?}", self.their_threads[&utid]))
        });
        each.sum()
    }

    fn lane(&self, ours: &[Row], theirs: &[Row]) -> Result<usize> {
        let mut unmatched = ours.iter().peekable();
        for (index, row) in theirs.iter().enumerate() {
            if unmatched.next_if(|own| self.is_same(own, row)).is_some() {
                continue;
            }
            // An empty run sets a state, and a retracted state leaves a nanosecond behind.
            let is_brief = (0..=NUDGE_NS as i64).contains(&row.dur);
            let is_last = index + 1 == theirs.len();
            let mut at_once =
                theirs[index..].iter().take_while(|it| it.ts <= row.ts + NUDGE_NS as i64);
            let next_is_unknown = at_once.any(Row::is_unknown);
            let is_at_edge = self.is_near_tie(row.ts);
            let is_extra = (row.cpu == Some(SPARE_CPU) && row.utid == 0)
                || (row.is_unknown() && row.priority.is_none())
                || (is_brief && (next_is_unknown || is_at_edge || row.utid == 0))
                || (row.dur == -1 && is_last && (row.utid == 0 || row.has_exited()));
            if !is_extra {
                bail!("only Perfetto has\n{row:?}\nwhere ours is\n{:?}", unmatched.peek());
            }
        }
        let missing = unmatched.find(|row| !row.has_exited());
        ensure!(missing.is_none(), "Perfetto lacks {missing:?}");
        Ok(ours.len())
    }

    fn is_same(&self, ours: &Row, theirs: &Row) -> bool {
        let is_same_time = |own: i64, other: i64| {
            own == other || (self.is_near_tie(own) && own.abs_diff(other) <= NUDGE_NS)
        };
        let in_gap = self.gaps.iter().any(|&(start, end)| (start..=end).contains(&ours.end()));
        let is_same_state = ours.state == theirs.state
            || (ours.priority.is_some() && theirs.is_unknown() && in_gap);
        let is_uninterruptible = ours.state == "D";
        is_same_time(ours.ts, theirs.ts)
            && (is_same_time(ours.end(), theirs.end()) || (ours.has_exited() && theirs.dur == -1))
            && is_same_state
            && (ours.cpu, ours.priority, ours.io_wait)
                == (theirs.cpu, theirs.priority, theirs.io_wait)
            && (ours.blocked_function == theirs.blocked_function || !is_uninterruptible)
            && self.is_same_waker(ours, theirs, is_same_time)
    }

    fn is_same_waker(
        &self,
        ours: &Row,
        theirs: &Row,
        is_same_time: impl Fn(i64, i64) -> bool,
    ) -> bool {
        let waker = theirs.waker_utid.map(|utid| &self.their_threads[&utid]);
        let name = waker.filter(|it| it.is_stand_in()).map(|it| it.name.trim_matches(['<', '>']));
        let Some(own) = ours.waker_utid else {
            let irq = ours.waker_irq.as_deref();
            return ours.irq_context == theirs.irq_context
                && match ours.irq_context {
                    Some(_) => name.is_some_and(|name| irq.is_none_or(|irq| irq.starts_with(name))),
                    None => waker.is_none() || name == Some("unknown"),
                };
        };
        // Perfetto knows the context only if it has the waker running before and after.
        let is_within_run = (ours.waker_ts.zip(ours.waker_end)).is_some_and(|(start, end)| {
            start < ours.ts && ours.ts < end && !self.is_near_tie(ours.ts)
        });
        let is_same_run =
            ours.waker_ts.zip(theirs.waker_ts).is_some_and(|(a, b)| is_same_time(a, b));
        theirs.waker_utid == Some(self.utids[&own])
            && theirs.irq_context != Some(1)
            && (!is_within_run || (is_same_run && theirs.irq_context == Some(0)))
    }

    fn is_near_tie(&self, ts: i64) -> bool {
        self.ties.range(ts - NUDGE_NS as i64..=ts + 1).next().is_some()
    }
}

struct Ours {
    threads: Vec<Thread>,
    states: Vec<Row>,
    runs: Vec<Row>,
    gaps: Vec<Gap>,
    counters: Vec<Counter>,
}

#[derive(Deserialize, PartialEq)]
struct Gap {
    ts: i64,
    dur: i64,
}

impl Ours {
    fn of(schedtrace: &Path, trace: &Path) -> Result<Self> {
        let states = thread_states("s.waker_irq", "s.clipped");
        let gaps = "SELECT ts, dur FROM gap ORDER BY ts, dur";
        let script = [THREADS, &states, RUNS, gaps, COUNTERS].join(";");
        let mut query = Command::new(schedtrace);
        let json = run(query.arg("query").arg(trace).args(["--json", &script]))?.success()?.stdout;
        let json = &mut serde_json::Deserializer::from_str(&json);
        fn next<T: DeserializeOwned>(
            json: &mut serde_json::Deserializer<serde_json::de::StrRead>,
        ) -> Result<T> {
            Ok(T::deserialize(json)?)
        }
        Ok(Self {
            threads: next(json)?,
            states: next(json)?,
            runs: next(json)?,
            gaps: next(json)?,
            counters: next(json)?,
        })
    }
}
