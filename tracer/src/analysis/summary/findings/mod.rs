//! What cost the most time. `docs/report.md` states the rules.
//!
//! Each thread is judged as it ends, and those that suffered alike are gathered by pool. Sleep is
//! never judged: it cannot be told from having no work.

mod machine;
mod rules;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use self::rules::Complaint;
use super::account::ThreadAccount;
use super::members::{Members, NameId, Suspects, Who};
use super::{BlockedIn, Held, Summary, Threads};
use crate::analysis::context::{cpu_ranges, quota_over};
use crate::analysis::latency::Wait;
use crate::timeline::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    CpuContention,
    /// Contention while other CPUs, which the threads may not use, were idle.
    Affinity,
    /// Long waits for a CPU that ran nothing.
    IdleCpu,
    Throttling,
    Uninterruptible,
    /// By a signal or a debugger.
    Stopped,
    WakeupStorm,
    Steal,
    MemoryStall,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// Summed over threads, or over CPUs.
    pub cost_ns: Nanos,
    /// The time of those threads or CPUs, of which the cost is a part.
    pub observed_ns: Nanos,
    /// The cost is an estimate from samples of thread states.
    pub sampled: bool,
    /// `None` for what the kernel counts only for a cgroup or the machine.
    pub victims: Option<Victims>,
    /// The three longest holders of the CPU.
    pub held_by: Vec<Held>,
    /// The part of the cost in which another CPU was idle. Only system-wide traces can tell.
    pub beside_idle_ns: Option<Nanos>,
    /// What held the threads back or, in a trace that cannot see throttling, may have.
    pub quota: Option<CgroupQuota>,
    /// Where the worst-hit thread waited most.
    pub blocked_in: Option<BlockedIn>,
    /// The worst-hit CPU.
    pub cpu: Option<Cpu>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Victims {
    #[serde(flatten)]
    pub threads: Threads,
    pub thread_count: u64,
    pub switches: u64,
    pub worst_hit: WorstHit,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorstHit {
    pub tid: Option<Tid>,
    pub name: Name,
    /// Its affinity, if that leaves out a CPU.
    pub confined_to: Option<Box<str>>,
    /// Its longest episode.
    pub worst_ns: Option<Nanos>,
    pub worst_start_ns: Option<Timestamp>,
    /// But for that episode and its like, it would be no finding.
    pub is_spike: bool,
    /// It has nice 19, and so asked to wait. Such findings come last.
    pub gives_way: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct CgroupQuota {
    pub cgroup: Option<Name>,
    pub quota_ns: Option<Nanos>,
    pub period_ns: Option<Nanos>,
}

impl Finding {
    fn bare(kind: FindingKind, cost_ns: Nanos, observed_ns: Nanos) -> Self {
        let (sampled, victims, held_by, beside_idle_ns, quota, blocked_in, cpu) =
            Default::default();
        Self {
            kind,
            cost_ns,
            observed_ns,
            sampled,
            victims,
            held_by,
            beside_idle_ns,
            quota,
            blocked_in,
            cpu,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Cases(BTreeMap<(NameId, FindingKind, IsShortLived), Case>);

type IsShortLived = bool;

/// The threads of one pool that suffered in one way.
#[derive(Debug)]
struct Case {
    who: Who,
    threads: u64,
    switches: u64,
    cost: Nanos,
    observed: Nanos,
    has_spike: bool,
    suspects: Suspects,
    worst_hit: (Complaint, Box<ThreadInfo>),
}

impl Cases {
    pub fn judge(&mut self, thread: &ThreadAccount, trace: &TraceInfo) {
        for complaint in rules::complaints(thread, trace) {
            let key = (thread.who.pool, complaint.kind, rules::is_short_lived(thread));
            let case = self.0.entry(key).or_insert_with(|| {
                let (threads, switches, cost, observed, has_spike, suspects) = Default::default();
                let (who, worst_hit) = (thread.who, (complaint, thread.info.clone()));
                Case { who, threads, switches, cost, observed, has_spike, suspects, worst_hit }
            });
            case.who.join(thread.who);
            case.threads += 1;
            case.switches = case.switches.saturating_add(thread.totals.switches);
            case.cost += complaint.cost;
            case.observed += thread.totals.seen();
            case.has_spike |= complaint.has_spike;
            if complaint.kind == FindingKind::CpuContention {
                case.suspects.merge(&thread.holders.suspects, complaint.blames);
            }
            if complaint.cost > case.worst_hit.0.cost {
                case.worst_hit = (complaint, thread.info.clone());
            }
        }
    }

    /// Costliest first.
    pub fn finish(self, summary: &Summary, catalog: &Catalog, members: &Members) -> Vec<Finding> {
        let floor = rules::floor(summary.duration_ns);
        let mut cases = BTreeMap::<_, Case>::new();
        for ((pool, kind, is_short_lived), case) in self.0 {
            if is_short_lived && !rules::is_large_share(case.cost, case.observed) {
                continue;
            }
            match cases.get_mut(&(pool, kind)) {
                Some(long_lived) => long_lived.absorb(case),
                None => _ = cases.insert((pool, kind), case),
            }
        }
        let cases = cases.into_values().filter(|case| case.has_spike || case.cost >= floor);
        let mut findings: Vec<_> = cases.map(|it| it.finding(summary, catalog, members)).collect();
        findings.extend(machine::findings(summary, catalog.trace.sees));
        let gives_way = |it: &Finding| it.victims.as_ref().is_some_and(|it| it.worst_hit.gives_way);
        findings.sort_by_key(|finding| (gives_way(finding), Reverse(finding.cost_ns)));
        findings
    }
}

impl Case {
    fn absorb(&mut self, other: Self) {
        self.who.join(other.who);
        self.threads += other.threads;
        self.switches = self.switches.saturating_add(other.switches);
        self.cost += other.cost;
        self.observed += other.observed;
        self.suspects.merge(&other.suspects, |_| true);
    }

    fn finding(self, summary: &Summary, catalog: &Catalog, members: &Members) -> Finding {
        let ((complaint, info), sees) = (self.worst_hit, catalog.trace.sees);
        let mut finding = Finding::bare(complaint.kind, self.cost, self.observed);
        let possible_quota =
            || quota_over(info.context.cgroup?, catalog).filter(|_| !sees.throttling).map(quota_of);
        let allowed = info.context.affinity.as_deref().and_then(cpu_ranges);
        let is_confined = allowed.is_some_and(|ranges| {
            ranges.iter().map(ExactSizeIterator::len).sum::<usize>() < summary.cpus.len()
        });
        match complaint.kind {
            FindingKind::CpuContention => {
                finding.held_by = self.suspects.describe(members).into_iter().take(3).collect();
                finding.quota = possible_quota();
                if !summary.scoped && !sees.only_totals {
                    let beside_idle = self.suspects.beside_idle.min(self.cost);
                    finding.beside_idle_ns = Some(beside_idle);
                    if is_confined && beside_idle + beside_idle >= self.cost {
                        finding.kind = FindingKind::Affinity;
                    }
                }
            }
            FindingKind::IdleCpu => finding.quota = possible_quota(),
            FindingKind::Throttling => {
                let cgroup = complaint.throttled_by.and_then(|id| catalog.cgroups.get(&id));
                finding.quota = cgroup.map(|cgroup| quota_of(cgroup));
            }
            FindingKind::Uninterruptible => {
                let at = summary.threads.binary_search_by_key(&info.utid, |thread| thread.utid);
                let places = at.ok().and_then(|at| summary.threads[at].blocked_in.as_ref());
                finding.blocked_in =
                    places.into_iter().flatten().find(|it| it.state == "D").cloned();
                finding.sampled = sees.only_totals;
            }
            _ => {}
        }
        let worst: Option<Wait> = complaint.worst.filter(|_| !sees.only_totals);
        finding.victims = Some(Victims {
            threads: members.describe(self.who),
            thread_count: self.threads,
            switches: self.switches,
            worst_hit: WorstHit {
                tid: info.tid,
                name: info.name,
                confined_to: info.context.affinity.filter(|_| is_confined),
                worst_ns: worst.map(|wait| wait.length),
                worst_start_ns: worst.map(|wait| wait.start),
                is_spike: !complaint.is_steady,
                gives_way: complaint.gives_way,
            },
        });
        finding
    }
}

fn quota_of(cgroup: &CgroupInfo) -> CgroupQuota {
    let (quota_ns, period_ns) = cgroup.quota.map(|quota| (quota.runtime, quota.period)).unzip();
    CgroupQuota { cgroup: Some(cgroup.path.clone()), quota_ns, period_ns }
}
