//! The queries that both sides answer, and their rows.

use serde::Deserialize;

pub const THREADS: &str = "
    SELECT utid, upid, tid, pid, ifnull(thread.name, '') name, ifnull(process.name, '') process,
      thread.end_ts, first_run, first_cpu
    FROM thread LEFT JOIN process USING (upid) LEFT JOIN (
      SELECT utid, min(ts) first_run, cpu first_cpu FROM sched WHERE dur > 32 AND utid > 0 GROUP BY utid
    ) USING (utid) ORDER BY utid";

/// A run, with the state that ended it. What we do not know is `KN` and 120 to Perfetto.
pub const RUNS: &str = "
    SELECT utid, ts, dur, ifnull(end_state, 'KN') state, cpu, ifnull(priority, 120) priority
    FROM sched ORDER BY utid, id";

pub const COUNTERS: &str = "
    SELECT name, ifnull(unit, '') unit, count(DISTINCT track_id) tracks, count(*) samples,
      sum(CAST(value AS INT) % 1000003) checksum
    FROM counter JOIN counter_track ON counter_track.id = track_id
    WHERE name NOT GLOB 'sampled_*' GROUP BY 1, 2 ORDER BY 1, 2";

/// The arguments stand for columns that only we have.
pub fn thread_states(waker_irq: &str, clipped: &str) -> String {
    format!(
        "SELECT s.utid, s.ts, s.dur, s.state, s.cpu, NULL priority, s.io_wait, s.blocked_function,
           s.waker_utid, s.irq_context, waker.ts waker_ts, waker.ts + waker.dur waker_end,
           {waker_irq} waker_irq, {clipped} clipped
         FROM thread_state s LEFT JOIN thread_state waker ON waker.id = s.waker_id
         ORDER BY s.utid, s.id"
    )
}

#[derive(Debug, Deserialize)]
pub struct Thread {
    pub utid: i64,
    pub upid: Option<i64>,
    pub tid: Option<i64>,
    pub pid: Option<i64>,
    pub name: String,
    pub process: String,
    pub end_ts: Option<i64>,
    pub first_run: Option<i64>,
    pub first_cpu: Option<i64>,
}

/// Of `sched` if it has a priority, and else of `thread_state`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Row {
    pub utid: i64,
    pub ts: i64,
    pub dur: i64,
    pub state: String,
    pub cpu: Option<i64>,
    pub priority: Option<i64>,
    pub io_wait: Option<i64>,
    pub blocked_function: Option<String>,
    pub waker_utid: Option<i64>,
    pub irq_context: Option<i64>,
    pub waker_ts: Option<i64>,
    pub waker_end: Option<i64>,
    pub waker_irq: Option<String>,
    pub clipped: i64,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Counter {
    name: String,
    unit: String,
    tracks: i64,
    samples: i64,
    checksum: i64,
}

impl Thread {
    /// Perfetto finds some name for a thread that has none.
    pub fn is_named_as(&self, theirs: &Self) -> bool {
        self.name == theirs.name || self.name.is_empty()
    }

    pub fn is_stand_in(&self) -> bool {
        ["<unknown>", "<interrupts>"].contains(&&*self.process)
    }
}

impl Row {
    pub fn end(&self) -> i64 {
        self.ts + self.dur
    }

    pub fn is_unknown(&self) -> bool {
        self.state == "KN"
    }

    pub fn has_exited(&self) -> bool {
        self.priority.is_none() && ["Z", "X"].contains(&&*self.state)
    }

    /// Rows of one lane follow each other. The idle thread has one for each CPU.
    pub fn lane(&self, utid: i64) -> (i64, Option<i64>) {
        (utid, self.cpu.filter(|_| utid == 0))
    }

    /// Whether its thread left another CPU in the nanosecond in which it got this one.
    pub fn follows_at_once(&self, run: &Self) -> bool {
        self.utid != 0 && (self.utid, self.ts) == (run.utid, run.end()) && self.cpu != run.cpu
    }

    /// Whether only a migration, throttling or an enqueue parts it from the wait before.
    pub fn goes_on_with(&self, wait: &Self) -> bool {
        (self.utid, self.ts, &self.state) == (wait.utid, wait.end(), &wait.state)
            && ["R", "R+"].contains(&&*self.state)
            && self.irq_context.is_none()
    }
}
