//! What changed between two traces, pool by pool. `docs/diff.md` states the rules.

mod rules;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::rules::{changes, least_one_off, presence};
use super::summary::{Activity, Held, Holder, PoolSummary, Summary, Threads};
use crate::timeline::{End, Name, Nanos};

const SECOND: u128 = 1_000_000_000;

#[derive(Debug, Serialize)]
pub struct Diff {
    /// Largest first.
    pub findings: Vec<Change>,
    pub before: Run,
    pub after: Run,
    /// Most changed first.
    pub pools: Vec<PoolDiff>,
    /// Why the two may not be comparable, one sentence each.
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Run {
    pub source: &'static str,
    pub scope: String,
    pub duration_ns: Nanos,
    pub cpu_count: usize,
}

#[derive(Debug, Serialize)]
pub struct PoolDiff {
    pub pool: Name,
    /// `None` if the pool is not in that trace.
    pub before: Option<Rates>,
    pub after: Option<Rates>,
}

/// Times are for each second in which the pool was present, summed over its threads.
#[derive(Clone, Debug, Serialize)]
pub struct Rates {
    #[serde(flatten)]
    pub threads: Threads,
    pub thread_count: u64,
    pub present_ns: Nanos,
    pub observed_ns: Nanos,
    pub running_ns: Nanos,
    /// With throttling, unless both traces see that.
    pub runnable_ns: Option<Nanos>,
    pub throttled_ns: Option<Nanos>,
    pub uninterruptible_ns: Option<Nanos>,
    pub sleeping_ns: Option<Nanos>,
    /// The part of that which other threads ended.
    pub blocked_ns: Option<Nanos>,
    pub held_by: Vec<Held>,
    /// These four are no rates.
    pub blocks: Option<u64>,
    pub waits: Option<u64>,
    pub p99_ns: Option<Nanos>,
    pub worst_ns: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    CpuWait,
    Throttled,
    Uninterruptible,
    /// Sleeps that other threads end. Those can be waits for a lock, a reply or work.
    Blocked,
    Running,
    /// The 99th percentile of waits for a CPU.
    TailLatency,
    /// A busy pool is in only one of the traces. Its rate is its running time over the whole trace.
    Presence,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub kind: Measure,
    /// As the later trace has them, if it does.
    #[serde(flatten)]
    pub threads: Threads,
    pub before_ns: Nanos,
    pub after_ns: Nanos,
    /// The time gained or lost each second.
    pub cost_ns: Nanos,
    /// The holders of the CPU that explain a change in waiting, largest first.
    pub blame: Vec<Blame>,
}

#[derive(Debug, Serialize)]
pub struct Blame {
    #[serde(flatten)]
    pub holder: Holder,
    pub before_ns: Nanos,
    pub after_ns: Nanos,
}

pub fn compare(before: &Summary, after: &Summary) -> Diff {
    let both = |part: fn(&Activity) -> Option<Nanos>| {
        [before, after].iter().all(|run| part(&run.total.activity).is_some())
    };
    let tells_apart = [both(|it| it.throttled_ns), both(|it| it.uninterruptible_ns)];
    let mut pools = BTreeMap::<&Name, [Option<&PoolSummary>; 2]>::new();
    for (side, run) in [before, after].into_iter().enumerate() {
        for pool in run.pools.iter().filter(|pool| pool.present_ns > Nanos::ZERO) {
            pools.entry(&pool.threads.pool).or_default()[side] = Some(pool);
        }
    }
    pools.retain(|_, sides| !sides.iter().flatten().any(|pool| pool.recorder));
    let (mut findings, mut diffs) = (Vec::new(), Vec::new());
    for (name, sides) in pools {
        let [old, new] = sides.map(|pool| pool.map(|pool| rates(pool, tells_apart)));
        match (&old, &new) {
            (Some(old), Some(new)) => {
                let is_kernel = sides.iter().flatten().all(|pool| pool.kernel_thread);
                findings.extend(changes(old, new, is_kernel, least_one_off([before, after])));
            }
            // A pool may only have been out of one trace's scope.
            _ if before.scoped != after.scoped => continue,
            _ => findings.extend(presence(sides, [before, after])),
        }
        diffs.push(PoolDiff { pool: name.clone(), before: old, after: new });
    }
    findings.sort_by_key(|Change { kind, cost_ns, .. }| {
        (*kind == Measure::Presence, *kind == Measure::Blocked, Reverse(*cost_ns))
    });
    diffs.sort_by_cached_key(|pool| Reverse(pool.movement()));
    let run = |summary: &Summary| Run {
        source: summary.source,
        scope: summary.scope.clone(),
        duration_ns: summary.duration_ns,
        cpu_count: summary.cpus.len(),
    };
    let notices = notices(before, after, &diffs);
    Diff { findings, before: run(before), after: run(after), pools: diffs, notices }
}

impl PoolDiff {
    /// How much its time changed, over as long as both traces had it.
    pub fn movement(&self) -> Nanos {
        let times = |rates: &Option<Rates>| {
            let of = |it: &Rates| {
                [Some(it.running_ns), it.runnable_ns, it.throttled_ns, it.uninterruptible_ns]
            };
            rates.as_ref().map(of).unwrap_or_default().map(Option::unwrap_or_default)
        };
        let rate =
            times(&self.before).into_iter().zip(times(&self.after)).map(|(a, b)| distance(a, b));
        let present = [&self.before, &self.after].into_iter().flatten().map(|it| it.present_ns);
        over(rate.sum(), present.min().unwrap_or_default())
    }
}

fn per_second(time: Nanos, span: Nanos) -> Nanos {
    Nanos((u128::from(time.0) * SECOND / u128::from(span.0.max(1))).try_into().unwrap_or(u64::MAX))
}

fn over(rate: Nanos, span: Nanos) -> Nanos {
    Nanos((u128::from(rate.0) * u128::from(span.0) / SECOND).try_into().unwrap_or(u64::MAX))
}

fn distance(a: Nanos, b: Nanos) -> Nanos {
    Nanos(a.0.abs_diff(b.0))
}

/// What only one trace tells apart goes back into the wider state.
fn rates(pool: &PoolSummary, [throttling, uninterruptible]: [bool; 2]) -> Rates {
    let (it, rate) = (&pool.group.activity, |time| per_second(time, pool.present_ns));
    let split = |wider: Option<Nanos>, part: Option<Nanos>, is_apart: bool| match is_apart {
        true => (wider.map(rate), part.map(rate)),
        false => (wider.map(|wider| rate(wider + part.unwrap_or_default())), None),
    };
    let (runnable_ns, throttled_ns) = split(it.runnable_ns, it.throttled_ns, throttling);
    let (sleeping_ns, uninterruptible_ns) =
        split(it.sleeping_ns, it.uninterruptible_ns, uninterruptible);
    let held =
        |held: &Held| Held { holder: held.holder.clone(), duration_ns: rate(held.duration_ns) };
    Rates {
        threads: pool.threads.clone(),
        thread_count: pool.group.thread_count,
        present_ns: pool.present_ns,
        observed_ns: rate(it.observed_ns - it.unknown_ns),
        running_ns: rate(it.running_ns),
        runnable_ns,
        throttled_ns,
        uninterruptible_ns,
        sleeping_ns,
        blocked_ns: pool.woken_by_threads.map(|it| rate(it.total_ns)),
        blocks: pool.woken_by_threads.map(|it| it.count),
        held_by: pool.held_by.iter().map(held).collect(),
        waits: it.cpu_wait.map(|waits| waits.count),
        p99_ns: it.cpu_wait.and_then(|waits| waits.p99_ns),
        worst_ns: it.cpu_wait.and_then(|waits| waits.worst_ns),
    }
}

fn notices(before: &Summary, after: &Summary, pools: &[PoolDiff]) -> Vec<String> {
    let mut notices = BTreeSet::new();
    for (name, run) in [("earlier", before), ("later", after)] {
        notices.extend(run.fault.iter().map(|fault| format!("In the {name} trace: {fault}.")));
        if run.lost_events > 0 || !run.gaps.is_empty() {
            notices.insert(format!("The {name} trace lost events. Its unknown time is left out."));
        }
        if run.sampled {
            notices.insert(format!(
                "The {} source has only the kernel's totals. It cannot see tail latency or \
                 uninterruptible time, nor all who held a CPU.",
                run.source
            ));
        }
    }
    let is_whole_command = |run: &Summary| run.end_reason.as_deref() == Some(End::COMMAND_EXITED);
    let factor = after.duration_ns.0 as f64 / before.duration_ns.0 as f64;
    if is_whole_command(before) && is_whole_command(after) && !(0.8..1.25).contains(&factor) {
        notices.insert(format!(
            "The command took {factor:.2} times as long. That is no finding, since all figures are \
             shares of the time."
        ));
    }
    if before.scoped != after.scoped {
        notices
            .insert("Only one trace is system-wide, so only threads in both are compared.".into());
    }
    if !pools.iter().any(|pool| pool.before.is_some() && pool.after.is_some()) {
        notices.insert("No thread's name is in both traces, so none could be compared.".into());
    }
    notices.into_iter().collect()
}
