//! What a workload says of itself: one JSON line a thread.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

/// The kernel's counters are read once the thread has finished its work and sleeps.
#[derive(Debug, Serialize, Deserialize)]
pub struct ThreadTruth {
    pub tid: u32,
    pub pid: u32,
    pub name: String,
    /// `nvcsw + nivcsw`.
    pub switches: u64,
    /// `nivcsw`.
    pub involuntary_switches: u64,
    /// CPU time, from `schedstat`.
    pub running_ns: u64,
    /// Run-queue wait, from `schedstat`.
    pub runnable_ns: u64,
    /// When the work began and ended, by the thread's own reading of `CLOCK_MONOTONIC`.
    pub start_ns: u64,
    pub end_ns: u64,
    /// What is particular to the workload.
    pub figures: BTreeMap<String, f64>,
}

/// A workload's threads, without its main thread.
#[derive(Debug)]
pub struct Truth {
    pub threads: Vec<ThreadTruth>,
}

impl Truth {
    pub fn thread(&self, name: &str) -> Result<&ThreadTruth> {
        let found = self.threads.iter().find(|thread| thread.name == name);
        found.with_context(|| format!("the workload has no thread {name:?}"))
    }

    /// The figure `name` of the first thread that has it.
    pub fn figure(&self, name: &str) -> Result<f64> {
        let found = self.threads.iter().find_map(|thread| thread.figures.get(name));
        found.copied().with_context(|| format!("the workload has no figure {name:?}"))
    }
}

impl FromStr for Truth {
    type Err = Error;

    fn from_str(stdout: &str) -> Result<Self> {
        let threads: Result<Vec<_>, _> =
            serde_json::Deserializer::from_str(stdout).into_iter().collect();
        let threads = threads.with_context(|| format!("not a workload's output: {stdout}"))?;
        anyhow::ensure!(!threads.is_empty(), "the workload printed nothing");
        Ok(Self { threads })
    }
}
