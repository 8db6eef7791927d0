//! What the tables are read from. A row's id is its position.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::tracks::Track;
use crate::analysis::summary::Gap;
use crate::timeline::*;

/// A whole trace, in memory.
#[derive(Default)]
pub struct Rows {
    /// What a reader of any result should know, one sentence each.
    pub caveats: Vec<String>,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    /// In order of time, as are `samples` and `slices`.
    pub(super) states: Vec<StateRow>,
    /// What samples found in unknown time.
    pub(super) glimpses: Vec<StateRow>,
    pub(super) usages: Vec<Usage>,
    pub(super) idle: Vec<CpuSlice>,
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
    pub(super) waker_rows: OnceLock<Vec<u32>>,
}

/// A position in `threads` or in `processes`.
pub(super) fn row_of(id: impl DenseId) -> u32 {
    ShownId::from(id).0
}

#[derive(Clone, Copy)]
pub(super) struct StateRow {
    pub ts: Timestamp,
    pub dur: Nanos,
    pub thread: Utid,
    pub state: State,
    pub clipped: bool,
    pub detail: Detail,
}

#[derive(Clone, Copy)]
pub(super) enum Detail {
    Running { cpu: Option<Cpu>, priority: Option<Priority>, end_state: Option<State> },
    Waiting { cpu: Option<Cpu>, waker: Option<Waker>, throttled: bool },
    Blocked { syscall: Option<SyscallId>, stack: Option<StackId> },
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

impl StateRow {
    pub fn waker(&self) -> Option<Waker> {
        match self.detail {
            Detail::Waiting { waker, .. } => waker,
            _ => None,
        }
    }

    pub fn waking_thread(&self) -> Option<Utid> {
        match self.waker()? {
            Waker::Thread(thread) => Some(thread),
            _ => None,
        }
    }
}

impl Rows {
    /// The runs of threads and of idle CPUs, in order of time.
    pub(super) fn runs(&self) -> &[RunRow] {
        self.runs.get_or_init(|| {
            let threads = self.states.iter().filter_map(|row| {
                let Detail::Running { cpu, priority, end_state } = row.detail else { return None };
                let thread = row_of(row.thread);
                Some(RunRow { ts: row.ts, dur: row.dur, thread, cpu, priority, end_state })
            });
            let idle = self.idle.iter().map(|slice| RunRow {
                ts: slice.start,
                dur: slice.end - slice.start,
                thread: 0,
                cpu: Some(slice.cpu),
                priority: None,
                end_state: Some(State::Runnable),
            });
            let mut runs: Vec<_> = threads.chain(idle).collect();
            runs.sort_by_key(|run| run.ts);
            runs
        })
    }

    /// The row in which the thread that began this row's wait was running.
    pub(super) fn waker_row(&self, row: usize) -> Option<u32> {
        const NONE: u32 = u32::MAX;
        let rows = self.waker_rows.get_or_init(|| {
            let mut latest_runs = vec![NONE; self.threads.len()];
            let resolve = |(row, id): (&StateRow, u32)| {
                if row.state == State::Running {
                    latest_runs[row.thread.index()] = id;
                }
                let covers = |id: &u32| {
                    self.states.get(*id as usize).is_some_and(|run| run.ts + run.dur >= row.ts)
                };
                let latest = row.waking_thread().and_then(|it| latest_runs.get(it.index()));
                latest.copied().filter(covers).unwrap_or(NONE)
            };
            self.states.iter().zip(0..).map(resolve).collect()
        });
        Some(rows[row]).filter(|&id| id != NONE)
    }
}
