//! Findings from what the kernel counts for a cgroup, a CPU or the machine.

use super::rules::{LEAST_COST, floor};
use super::{CgroupQuota, Finding, FindingKind};
use crate::analysis::summary::{CounterSummary, Reading, Summary};
use crate::timeline::{Cpu, Nanos, Visibility};

/// Steal is counted in ticks of 10 ms, so a few say nothing.
const LEAST_STEAL: Nanos = Nanos::from_millis(100);

pub(super) fn findings(summary: &Summary, sees: Visibility) -> impl Iterator<Item = Finding> {
    let counted = summary.throttling.iter().flatten().filter(move |_| !sees.throttling);
    let throttling = counted.filter(|it| it.tally.total_ns >= LEAST_COST).map(|it| {
        let (cgroup, quota_ns, period_ns) = (it.cgroup.clone(), it.quota_ns, it.period_ns);
        let bare = Finding::bare(FindingKind::Throttling, it.tally.total_ns, summary.duration_ns);
        Finding { quota: Some(CgroupQuota { cgroup, quota_ns, period_ns }), ..bare }
    });
    let stalled = growth(summary, "pressure.memory").map(|(time, _)| time).sum();
    let memory = (stalled >= floor(summary.duration_ns))
        .then(|| Finding::bare(FindingKind::MemoryStall, stalled, summary.duration_ns));
    throttling.chain(memory).chain(steal(summary))
}

/// Over the CPUs that lost a tenth of their time.
fn steal(summary: &Summary) -> Option<Finding> {
    let least = LEAST_STEAL.max(Nanos(summary.duration_ns.0 / 10));
    let hit = || growth(summary, "cpu.steal_time").filter(|&(time, _)| time >= least);
    let (_, worst) = hit().max_by_key(|&(time, _)| time)?;
    let observed = hit().map(|_| summary.duration_ns).sum();
    let bare = Finding::bare(FindingKind::Steal, hit().map(|(time, _)| time).sum(), observed);
    Some(Finding { cpu: cpu_of(worst), ..bare })
}

fn growth<'a>(
    summary: &'a Summary,
    name: &'a str,
) -> impl Iterator<Item = (Nanos, &'a CounterSummary)> {
    summary.counters.iter().filter(move |it| *it.name == *name).filter_map(|it| match it.reading {
        Reading::Growth { total } => Some((Nanos(total?.unsigned_abs()), it)),
        Reading::Level { .. } => None,
    })
}

fn cpu_of(counter: &CounterSummary) -> Option<Cpu> {
    let number = counter.owner.as_ref()?.0.strip_prefix(b"CPU ")?;
    str::from_utf8(number).ok()?.parse().ok().map(Cpu)
}
