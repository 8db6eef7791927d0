//! What the tables are read from. A row's id is its position in the whole table.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

pub(super) use super::state_row::{Detail, StateRow, Tight};
use super::tracks::Track;
use crate::analysis::summary::Gap;
use crate::timeline::*;

/// A whole trace in memory, or a batch of its long tables beside the whole of the others.
#[derive(Default)]
pub struct Rows {
    /// What a reader of any result should know, one sentence each.
    pub caveats: Vec<String>,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    pub(super) first_ids: FirstIds,
    /// In order of time, as are `samples` and `slices`.
    pub(super) states: Vec<StateRow>,
    /// What samples found in unknown time.
    pub(super) glimpses: Vec<StateRow>,
    pub(super) usages: Vec<Usage>,
    pub(super) idle: Vec<IdleRow>,
    /// Row 0 of these two is the idle thread and its process, as in Perfetto.
    pub(super) threads: Vec<ThreadRow>,
    pub(super) processes: Vec<ProcessRow>,
    pub(super) tracks: Vec<Track>,
    pub(super) samples: Vec<SampleRow>,
    pub(super) slices: Vec<SliceRow>,
    /// In order of set.
    pub(super) args: Vec<ArgRow>,
    pub(super) cpus: Vec<Cpu>,
    pub(super) gaps: Vec<Gap>,
    pub(super) stats: Vec<(String, u64)>,
    pub(super) metadata: Vec<(&'static str, Option<String>, Option<i64>)>,
    pub(super) sees: Visibility,
    pub(super) syscalls: BTreeMap<SyscallId, Box<str>>,
    pub(super) blocked_functions: BTreeMap<StackId, String>,
    /// The wakers that are no threads, in words.
    pub(super) interrupts: foldhash::HashMap<Waker, String>,
    pub(super) runs: OnceLock<Vec<RunRow>>,
    pub(super) waker_distances: OnceLock<Vec<Option<NonZeroU32>>>,
}

/// How many rows of each table the earlier batches had.
#[derive(Default)]
pub(super) struct FirstIds {
    pub state: usize,
    pub run: usize,
    pub sample: usize,
}

/// A position in `threads` or in `processes`.
pub(super) fn row_of(id: impl DenseId) -> u32 {
    ShownId::from(id).0
}

pub(super) struct IdleRow {
    pub ts: Timestamp,
    pub dur: Nanos,
    pub cpu: Cpu,
    /// Its place in time among `states`.
    pub states_before: u32,
}

pub(super) struct RunRow {
    pub ts: Timestamp,
    pub dur: Nanos,
    pub thread: u32,
    pub cpu: Option<Cpu>,
    pub priority: Option<Priority>,
    pub end_state: Option<State>,
}

#[derive(Default)]
pub(super) struct ThreadRow {
    pub tid: Option<u64>,
    pub name: Option<String>,
    pub process: u32,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub in_scope: bool,
    pub kernel_thread: bool,
    pub context: Context,
    pub cgroup: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct ProcessRow {
    pub pid: Option<u64>,
    pub name: Option<String>,
    pub parent: Option<u32>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub(super) struct SampleRow {
    pub ts: Timestamp,
    pub track: u32,
    pub value: f64,
}

pub(super) struct SliceRow {
    pub ts: Timestamp,
    /// `None` if it never ended.
    pub dur: Option<Nanos>,
    pub track: u32,
    pub name: Option<Arc<str>>,
    pub category: Option<Arc<str>>,
    pub depth: u32,
    pub parent: Option<u32>,
    /// Its arguments are the set with its own id.
    pub has_args: bool,
}

pub(super) struct ArgRow {
    pub set: u32,
    pub key: Arc<str>,
    pub value_type: &'static str,
    pub value: ArgValue,
}

#[derive(Clone)]
pub(super) enum ArgValue {
    Null,
    Integer(i64),
    Real(f64),
    Text(Arc<str>),
}

impl Rows {
    /// The runs of threads and of idle CPUs, in order of time.
    pub(super) fn runs(&self) -> &[RunRow] {
        self.runs.get_or_init(|| {
            let (mut runs, mut idle) = (Vec::new(), self.idle.iter().peekable());
            for (position, row) in self.states.iter().enumerate() {
                while let Some(earlier) = idle.next_if(|it| it.states_before as usize <= position) {
                    runs.push(earlier.run());
                }
                if let Detail::Running { cpu, priority, end_state } = row.detail {
                    let thread = row_of(row.thread);
                    runs.push(RunRow {
                        ts: row.ts,
                        dur: row.dur,
                        thread,
                        cpu,
                        priority,
                        end_state,
                    });
                }
            }
            runs.extend(idle.map(IdleRow::run));
            runs
        })
    }

    /// The id of the row in which the thread that began this row's wait was running.
    pub(super) fn waker_row(&self, row: usize) -> Option<usize> {
        let distances = self.waker_distances.get_or_init(|| LatestRuns::default().wakers(self));
        distances[row].map(|distance| self.first_ids.state + row - distance.get() as usize)
    }
}

impl IdleRow {
    fn run(&self) -> RunRow {
        let (cpu, end_state) = (Some(self.cpu), Some(State::Runnable));
        RunRow { ts: self.ts, dur: self.dur, thread: 0, cpu, priority: None, end_state }
    }
}

/// By thread, the id and the end of its latest `Running` row.
#[derive(Default)]
pub(super) struct LatestRuns(Vec<Option<(usize, Timestamp)>>);

impl LatestRuns {
    /// For each of the states, how many rows back its waker's run is.
    pub fn wakers(&mut self, rows: &Rows) -> Vec<Option<NonZeroU32>> {
        self.0.resize(rows.threads.len(), None);
        let resolve = |(row, id): (&StateRow, usize)| {
            if row.state == State::Running {
                *self.0.get_mut(row.thread.index())? = Some((id, row.ts + row.dur));
            }
            let (run, end) = (*self.0.get(row.waking_thread()?.index())?)?;
            NonZeroU32::new((id - run).try_into().ok().filter(|_| end >= row.ts)?)
        };
        rows.states.iter().zip(rows.first_ids.state..).map(resolve).collect()
    }
}
