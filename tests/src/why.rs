//! The part of `why --json` that tests read.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::{ThreadTruth, Trace};

#[derive(Debug, Deserialize)]
pub struct Why {
    pub threads: Vec<WhyThread>,
    pub start_ns: u64,
    pub wall_ns: u64,
    pub cause: WhyPart,
    pub breakdown: Vec<WhyPart>,
    pub worst_delays: Vec<WhyPart>,
    pub longest_waits: Vec<WhyPart>,
}

#[derive(Debug, Deserialize)]
pub struct WhyThread {
    pub tid: u32,
    pub name: String,
}

/// A cause, a node of the breakdown, or a delay.
#[derive(Debug, Deserialize)]
pub struct WhyPart {
    pub kind: String,
    pub thread: Option<WhyThread>,
    pub duration_ns: u64,
    pub ts: Option<u64>,
    pub reason: Option<String>,
    pub held_by: Option<String>,
    #[serde(default)]
    pub children: Vec<WhyPart>,
}

impl Trace {
    /// Asks about `subject` between two readings of `CLOCK_MONOTONIC`.
    pub fn why(&self, subject: impl std::fmt::Display, during: Range<u64>) -> Result<Why> {
        let start_ns = self.report()?.start_ns;
        let [from, to] = [during.start, during.end].map(|ts| ts.saturating_sub(start_ns));
        let why: Why = self.json("why", &format!("{subject} --from {from}ns --to {to}ns"))?;
        let sum: u64 = why.breakdown.iter().map(|part| part.duration_ns).sum();
        ensure!(sum == why.wall_ns, "the breakdown does not add up: {why:#?}");
        Ok(why)
    }

    /// Asks about a workload's thread, for as long as it worked.
    pub fn why_thread(&self, thread: &ThreadTruth) -> Result<Why> {
        self.why(thread.tid, thread.start_ns..thread.end_ns)
    }
}

impl WhyPart {
    /// The time of the leaves beneath it that have this kind and tid.
    pub fn time_of(&self, blamed: (&str, Option<u32>)) -> u64 {
        let own = if self.blames() == blamed { self.duration_ns } else { 0 };
        own + self.children.iter().map(|child| child.time_of(blamed)).sum::<u64>()
    }

    /// The time beneath it in which the trace admits that it did not see who ran.
    fn unseen_ns(&self) -> u64 {
        let is_unseen =
            self.reason.as_deref() == Some("source") || self.held_by.as_deref() == Some("unknown");
        let own = if is_unseen { self.duration_ns } else { 0 };
        own + self.children.iter().map(Self::unseen_ns).sum::<u64>()
    }

    /// Its kind and tid.
    pub fn blames(&self) -> (&str, Option<u32>) {
        (&self.kind, self.thread.as_ref().map(|thread| thread.tid))
    }
}

impl Why {
    /// Fails unless the cause is this, and took `truth_ns` to within 5% of the wall time.
    pub fn expect_cause(&self, kind: &str, culprit: Option<u32>, truth_ns: u64) -> Result<()> {
        ensure!(self.cause.blames() == (kind, culprit), "expected {kind} {culprit:?}: {self:#?}");
        self.expect_near(self.cause.duration_ns, truth_ns)
    }

    /// Fails unless the two are within 5% of the wall time. Some kernels report no switch from
    /// certain tasks, so a little of the truth may be in time that the trace calls unknown.
    pub fn expect_near(&self, found_ns: u64, truth_ns: u64) -> Result<()> {
        let unseen_ns: u64 = self.breakdown.iter().map(WhyPart::unseen_ns).sum();
        let most_ns = found_ns + unseen_ns.min(self.wall_ns / 5);
        let is_near = truth_ns.clamp(found_ns, most_ns).abs_diff(truth_ns) <= self.wall_ns / 20;
        ensure!(is_near, "found {found_ns} ns, but the truth is {truth_ns}: {self:#?}");
        Ok(())
    }
}
