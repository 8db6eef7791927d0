//! What changed between two traces, pool by pool. `docs/diff.md` states the rules.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::summary::{Activity, Held, Holder, PoolSummary, Summary, Threads, is_recorder};
use crate::timeline::{Name, Nanos};

const SECOND: u128 = 1_000_000_000;
/// A change worth less than this is no finding.
const LEAST_COST: Nanos = Nanos::from_millis(20);
/// With fewer waits, the 99th percentile is a handful of them.
const LEAST_WAITS: u64 = 500;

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
    pub held_by: Vec<Held>,
    /// These two are no rates.
    pub waits: Option<u64>,
    pub p99_ns: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    CpuWait,
    Throttled,
    Uninterruptible,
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
    pools.retain(|name, _| !is_recorder(name));
    let (mut findings, mut diffs) = (Vec::new(), Vec::new());
    for (name, sides) in pools {
        let [old, new] = sides.map(|pool| pool.map(|pool| rates(pool, tells_apart)));
        match (&old, &new) {
            (Some(old), Some(new)) => {
                let is_kernel = sides.iter().flatten().all(|pool| pool.kernel_thread);
                findings.extend(changes(old, new, is_kernel));
            }
            // A pool may only have been out of one trace's scope.
            _ if before.scoped != after.scoped => {}
            _ => findings.extend(presence(sides, [before, after])),
        }
        diffs.push(PoolDiff { pool: name.clone(), before: old, after: new });
    }
    findings.sort_by_key(|change| (change.kind == Measure::Presence, Reverse(change.cost_ns)));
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
        held_by: pool.held_by.iter().map(held).collect(),
        waits: it.cpu_wait.map(|waits| waits.count),
        p99_ns: it.cpu_wait.and_then(|waits| waits.p99_ns),
    }
}

fn changes(old: &Rates, new: &Rates, is_kernel: bool) -> Vec<Change> {
    let change = |kind, before_ns, after_ns, cost_ns| {
        let waits = matches!(kind, Measure::CpuWait | Measure::TailLatency);
        let blame = if waits { blame(old, new, after_ns > before_ns) } else { Vec::new() };
        Change { kind, threads: new.threads.clone(), before_ns, after_ns, cost_ns, blame }
    };
    // A short life gives a wild rate, so the change must be large over the shorter of the two.
    let is_costly = |rate| over(rate, old.present_ns.min(new.present_ns)) >= LEAST_COST;
    let one_thread = old.observed_ns.min(new.observed_ns).0;
    let delays = [
        (Measure::CpuWait, old.runnable_ns, new.runnable_ns),
        (Measure::Throttled, old.throttled_ns, new.throttled_ns),
        (Measure::Uninterruptible, old.uninterruptible_ns, new.uninterruptible_ns),
    ];
    let mut changes = Vec::new();
    for (kind, before, after) in delays.into_iter().filter(|_| !is_kernel) {
        let Some((before, after)) = before.zip(after) else { continue };
        let gap = distance(before, after);
        let is_large = gap >= before.min(after) && gap.0 >= one_thread / 20;
        if (is_large || gap.0 >= one_thread / 5) && is_costly(gap) {
            changes.push(change(kind, before, after, gap));
        }
    }

    // A thread that waits more runs less, which is no second finding.
    let (before, after) = (old.running_ns, new.running_ns);
    let is_explained = changes.iter().any(|it| (it.after_ns > it.before_ns) != (after > before));
    let gap = distance(before, after);
    let is_large = gap + gap >= before.min(after) && gap >= Nanos::from_millis(100);
    // The same work, such as starting up, is a smaller share of a longer trace.
    let totals = [over(before, old.present_ns), over(after, new.present_ns)];
    let is_same_work = distance(totals[0], totals[1]).0 < totals[0].min(totals[1]).0 / 2;
    if is_large && is_costly(gap) && !is_explained && !is_same_work {
        changes.push(change(Measure::Running, before, after, gap));
    }

    let waits = old.waits.min(new.waits).unwrap_or_default();
    if let Some((before, after)) = old.p99_ns.zip(new.p99_ns)
        && (waits >= LEAST_WAITS && !is_kernel)
        && !changes.iter().any(|change| change.kind == Measure::CpuWait)
        && before.max(after).0 / 5 >= before.min(after).0
        && distance(before, after) >= Nanos::from_millis(1).max(Nanos(LEAST_COST.0 / (waits / 100)))
    {
        let slowest_waits = new.waits.unwrap_or_default() / 100;
        let lost = Nanos(distance(before, after).0.saturating_mul(slowest_waits));
        changes.push(change(Measure::TailLatency, before, after, per_second(lost, new.present_ns)));
    }
    changes
}

/// The holders whose share moved the way that the wait did, by a tenth of all such movement.
fn blame(old: &Rates, new: &Rates, grew: bool) -> Vec<Blame> {
    let mut holders = BTreeMap::new();
    for (is_new, held) in [old, new]
        .iter()
        .zip([false, true])
        .flat_map(|(rates, is_new)| rates.held_by.iter().map(move |held| (is_new, held)))
    {
        let key = match &held.holder {
            Holder::Threads(threads) => Ok(&threads.pool),
            other => Err(other),
        };
        let (holder, before_ns, after_ns) = (held.holder.clone(), Nanos::ZERO, Nanos::ZERO);
        let blame = holders.entry(key).or_insert(Blame { holder, before_ns, after_ns });
        *if is_new { &mut blame.after_ns } else { &mut blame.before_ns } = held.duration_ns;
        if is_new && grew {
            blame.holder = held.holder.clone();
        }
    }
    let moved =
        |it: &Blame| if grew { it.after_ns - it.before_ns } else { it.before_ns - it.after_ns };
    let mut blame: Vec<_> = holders.into_values().collect();
    let all: Nanos = blame.iter().map(moved).sum();
    blame.retain(|it| it.holder != Holder::Unknown && moved(it).0 > all.0 / 10);
    blame.sort_by_key(|it| Reverse(moved(it)));
    // Where one trace cannot see all waits' holders, every holder in the other would seem new.
    blame.retain(|_| old.waits.is_some() == new.waits.is_some());
    blame
}

fn presence(sides: [Option<&PoolSummary>; 2], runs: [&Summary; 2]) -> Option<Change> {
    let pool = sides[0].or(sides[1])?;
    let running =
        |side: usize| sides[side].map_or(Nanos::ZERO, |pool| pool.group.activity.running_ns);
    let [before_ns, after_ns] =
        [0, 1].map(|side| per_second(running(side), runs[side].duration_ns));
    let (cost_ns, threads) = (before_ns + after_ns, pool.threads.clone());
    let is_busy = cost_ns >= Nanos::from_millis(100) && running(0) + running(1) >= LEAST_COST;
    is_busy.then(|| Change {
        kind: Measure::Presence,
        threads,
        before_ns,
        after_ns,
        cost_ns,
        blame: vec![],
    })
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
    if before.scoped != after.scoped {
        notices
            .insert("Only one trace is system-wide, so only threads in both are compared.".into());
    }
    if !pools.iter().any(|pool| pool.before.is_some() && pool.after.is_some()) {
        notices.insert("No thread's name is in both traces, so none could be compared.".into());
    }
    notices.into_iter().collect()
}

#[cfg(test)]
mod tests;
