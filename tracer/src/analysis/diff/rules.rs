//! When a difference is more than two runs of one workload usually show.

use super::*;

/// A change worth less than this is no finding.
const LEAST_COST: Nanos = Nanos::from_millis(20);
/// What a cold cache or one unlucky moment can cost a run.
const ONE_OFF: Nanos = Nanos::from_millis(100);
/// With fewer waits, the 99th percentile is a handful of them.
const LEAST_WAITS: u64 = 500;
/// Fewer can be a thread's wait for the end of a run, whatever its length.
const LEAST_BLOCKS: u64 = 10;

/// What a change must cost if it may have happened only once, as at start-up.
pub(super) fn least_one_off(runs: [&Summary; 2]) -> Nanos {
    Nanos(runs[0].duration_ns.min(runs[1].duration_ns).0 / 4).clamp(LEAST_COST, ONE_OFF)
}

/// The wait for a CPU that the pool's own threads, or a CPU leaving idle, do not explain.
fn behind_others(rates: &Rates) -> Nanos {
    let is_own = |held: &&Held| matches!(held.holder, Holder::OwnPool | Holder::WakingCpu);
    let own = rates.held_by.iter().filter(is_own).map(|held| held.duration_ns).sum();
    rates.runnable_ns.unwrap_or_default() - own
}

/// By a factor of 1.5.
fn runs_less(pool: &Rates, than: &Rates) -> bool {
    pool.running_ns.0 + pool.running_ns.0 / 2 <= than.running_ns.0
}

pub(super) fn changes(old: &Rates, new: &Rates, is_kernel: bool, one_off: Nanos) -> Vec<Change> {
    let change = |kind, before_ns, after_ns, cost_ns| {
        let waits = matches!(kind, Measure::CpuWait | Measure::TailLatency);
        let blame = if waits { blame(old, new, after_ns > before_ns) } else { Vec::new() };
        Change { kind, threads: new.threads.clone(), before_ns, after_ns, cost_ns, blame }
    };
    // A short life gives a wild rate, so the change must be large over the shorter of the two.
    let cost = |rate| over(rate, old.present_ns.min(new.present_ns));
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
        let has_doubled = |before: Nanos, after: Nanos| {
            distance(before, after) >= before.min(after).max(Nanos(one_thread / 20))
        };
        let (is_large, least) = match kind {
            Measure::CpuWait => {
                // Whether a pool's threads land on one CPU or on several is largely chance.
                let is_alike = old.thread_count == new.thread_count;
                let is_chance = is_alike && !has_doubled(behind_others(old), behind_others(new));
                let worst = if after > before { new.worst_ns } else { old.worst_ns };
                let least = one_off.min(LEAST_COST + worst.unwrap_or(one_off));
                (has_doubled(before, after) && !is_chance, least)
            }
            Measure::Throttled => (has_doubled(before, after), LEAST_COST),
            _ => (has_doubled(before, after), one_off),
        };
        if (is_large || gap.0 >= one_thread / 5) && cost(gap) >= least {
            changes.push(change(kind, before, after, gap));
        }
    }

    // A thread that has less to do waits less for a CPU, which is no relief.
    let (before, after) = (old.running_ns, new.running_ns);
    let per_run = |wait: Nanos, running: Nanos| wait.0 as f64 / running.0.max(1) as f64;
    changes.retain(|it| {
        let is_relief = per_run(it.after_ns, after) < per_run(it.before_ns, before) / 2.0;
        it.kind != Measure::CpuWait
            || it.after_ns > it.before_ns
            || !runs_less(new, old)
            || is_relief
    });

    // A thread that waits more runs less, which is no second finding.
    let is_explained = changes.iter().any(|it| (it.after_ns > it.before_ns) != (after > before));
    let gap = distance(before, after);
    let is_large = gap + gap >= before.min(after) && gap >= Nanos::from_millis(100);
    // The same work, such as starting up, is a smaller share of a longer trace.
    let totals = [over(before, old.present_ns), over(after, new.present_ns)];
    // Steady work is told from that by its waits, whose number follows the trace's length.
    let is_steady =
        old.waits.zip(new.waits).is_some_and(|(a, b)| a.abs_diff(b) > 10 + a.min(b) / 4);
    let is_same_work =
        !is_steady && distance(totals[0], totals[1]).0 < totals[0].min(totals[1]).0 / 2;
    if is_large && cost(gap) >= one_off && !is_explained && !is_same_work {
        changes.push(change(Measure::Running, before, after, gap));
    }

    if let Some((before, after)) = old.blocked_ns.zip(new.blocked_ns).filter(|_| !is_kernel) {
        let gap = distance(before, after);
        let (slower, faster) = if after > before { (new, old) } else { (old, new) };
        let is_large = gap.0 >= one_thread / 5 && cost(gap) >= one_off;
        if is_large && runs_less(slower, faster) && slower.blocks >= Some(LEAST_BLOCKS) {
            changes.push(change(Measure::Blocked, before, after, gap));
        }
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

pub(super) fn presence(sides: [Option<&PoolSummary>; 2], runs: [&Summary; 2]) -> Option<Change> {
    let pool = sides[0].or(sides[1])?;
    let running =
        |side: usize| sides[side].map_or(Nanos::ZERO, |pool| pool.group.activity.running_ns);
    let [before_ns, after_ns] =
        [0, 1].map(|side| per_second(running(side), runs[side].duration_ns));
    let (cost_ns, threads) = (before_ns + after_ns, pool.threads.clone());
    let is_busy =
        cost_ns >= Nanos::from_millis(100) && running(0) + running(1) >= least_one_off(runs);
    is_busy.then(|| Change {
        kind: Measure::Presence,
        threads,
        before_ns,
        after_ns,
        cost_ns,
        blame: vec![],
    })
}
