//! The stacks in `report --json`.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{Lab, Report, ThreadReport, Truth};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Stack {
    pub frames: Vec<Frame>,
    pub cut_short: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub module: Option<String>,
    pub build_id: Option<String>,
    pub offset: Option<u64>,
}

/// A thread's waits that have the same stacks. One that was not recorded is empty.
#[derive(Debug)]
pub struct Waits {
    pub count: u64,
    pub kernel: Stack,
    pub user: Stack,
    pub waker_kernel: Stack,
    pub waker_user: Stack,
}

impl Stack {
    /// The functions, innermost first, between spaces. One without a name is `?`.
    pub fn text(&self) -> String {
        let names = self.frames.iter().map(|frame| frame.function.as_deref().unwrap_or("?"));
        names.collect::<Vec<_>>().join(" ")
    }
}

impl Report {
    /// The longest in total come first.
    pub fn waits(&self, thread: &ThreadReport) -> Result<Vec<Waits>> {
        let stacks = HashMap::<String, Stack>::deserialize(&self.rest["stacks"])?;
        let rows = thread.rest["top_stacks"].as_array().context("there are no top_stacks")?;
        let waits = rows.iter().map(|row| {
            let stack =
                |role: &str| stacks.get(&row[role].to_string()).cloned().unwrap_or_default();
            Ok(Waits {
                count: row["count"].as_u64().context("there is no count")?,
                kernel: stack("kernel"),
                user: stack("user"),
                waker_kernel: stack("waker_kernel"),
                waker_user: stack("waker_user"),
            })
        });
        waits.collect()
    }
}

/// What became of the stacks of many long sleeps on one CPU.
#[derive(Debug)]
pub struct Flood {
    /// By the kernel's count.
    pub sleeps: u64,
    /// The most stacks that docs/stacks.md allows in the trace's time.
    pub budget: u64,
    pub taken: u64,
    /// The sum of all counts of missing stacks.
    pub missing: u64,
}

impl Lab {
    /// Records the `server` workload with `--stacks`.
    pub fn flood_with_waits(&self, arguments: &str) -> Result<Flood> {
        let arguments = format!("--stacks -- workload server --cpus 0 --sleep 5ms {arguments}");
        let (trace, finished) = self.record("flood.fxt", &arguments)?;
        let (report, truth) = (trace.report()?, finished.stdout.parse::<Truth>()?);
        let stat = |name: &str| report.rest["stats"][name].as_u64().context("a stat is missing");
        let missing = stat("stacks_skipped")? + stat("stacks_dropped")?;
        let budget = 1000 + report.duration_ns / 500_000;
        let mut flood = Flood { sleeps: 0, budget, taken: 0, missing };
        for thread in &truth.threads {
            flood.sleeps += thread.switches - thread.involuntary_switches;
            let waits = report.waits(report.thread(thread.tid)?)?;
            let sleeps = waits.iter().filter(|waits| waits.kernel.text().contains("nanosleep"));
            flood.taken += sleeps.map(|waits| waits.count).sum::<u64>();
        }
        // Each thread also waits a few times as it starts and ends.
        flood.sleeps = flood.sleeps.saturating_sub(4 * truth.threads.len() as u64);
        Ok(flood)
    }
}

impl Flood {
    /// Fails unless the budget held, and the sleeps have their stacks or were counted.
    pub fn check(&self) -> Result<()> {
        ensure!((1..=self.budget).contains(&self.taken), "the budget did not hold: {self:?}");
        // A sleep that is interrupted on its way to the scheduler can come out too short.
        ensure!(self.taken + self.missing >= self.sleeps * 9 / 10, "some went uncounted: {self:?}");
        Ok(())
    }
}
