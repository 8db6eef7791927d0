//! When one thread's time is worth a word.

use super::FindingKind;
use crate::analysis::context::SCHED_IDLE;
use crate::analysis::latency::Wait;
use crate::analysis::summary::account::{Bucket, Rare, ThreadAccount};
use crate::analysis::summary::members::Suspect;
use crate::timeline::*;

/// No finding costs less.
pub(super) const LEAST_COST: Nanos = Nanos::from_millis(20);
const LONG_CPU_WAIT: Nanos = Nanos::from_millis(20);
/// A disk takes as long as a long wait for a CPU, and kernel threads are more patient.
const LONG_STALL: Nanos = Nanos::from_millis(100);
const STORM_SWITCHES_A_MILLISECOND: u64 = 5;
const STORM_LEAST_SWITCHES: u64 = 1000;
const STORM_LONGEST_RUN: Nanos = Nanos(50_000);

/// What steady trouble must cost in all, in a trace of this length.
pub(super) fn floor(duration: Nanos) -> Nanos {
    LEAST_COST.max(Nanos(duration.0 / 50))
}

pub(super) fn is_large_share(cost: Nanos, of: Nanos) -> bool {
    cost.0 > of.0 / 10
}

/// Such a life is too short to be judged alone, so it complains of everything, and those of a pool
/// are judged together.
pub(super) fn is_short_lived(thread: &ThreadAccount) -> bool {
    thread.totals.seen() < LEAST_COST
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Complaint {
    pub kind: FindingKind,
    pub cost: Nanos,
    pub is_steady: bool,
    pub has_spike: bool,
    pub gives_way: bool,
    pub worst: Option<Wait>,
    pub throttled_by: Option<CgroupId>,
    pub blames: fn(Suspect) -> bool,
}

pub(super) fn complaints(
    thread: &ThreadAccount,
    &TraceInfo { sees, scoped, .. }: &TraceInfo,
) -> impl Iterator<Item = Complaint> {
    let (totals, info) = (&thread.totals, &thread.info);
    let time = |bucket: Bucket| totals.times[bucket as usize];
    let (seen, running) = (totals.seen(), time(Bucket::Running));
    let is_storm = totals.switches >= STORM_LEAST_SWITCHES
        && totals.switches / STORM_SWITCHES_A_MILLISECOND >= seen.0 / 1_000_000
        && running.0 / totals.switches < STORM_LONGEST_RUN.0;
    // In a storm, threads of one pool pass the CPU to each other as they pass the work.
    let blames: fn(Suspect) -> bool = match is_storm {
        true => |suspect| matches!(suspect, Suspect::Pool(_)),
        false => {
            |suspect| matches!(suspect, Suspect::Pool(_) | Suspect::Siblings | Suspect::Unknown)
        }
    };
    let complain = |kind, cost: Nanos, worst: Option<Wait>, long: Nanos| {
        let long = if info.kernel_thread { LONG_STALL } else { long };
        let has_spike = cost >= long && worst.is_some_and(|wait| wait.length >= long);
        let throttled_by = thread.rare.last_throttled.map(|(cgroup, ..)| cgroup);
        let is_steady = !info.kernel_thread && is_large_share(cost, seen);
        Complaint {
            kind,
            cost,
            is_steady,
            has_spike,
            gives_way: false,
            worst,
            throttled_by,
            blames,
        }
    };

    let (suspects, worst_wait) = (&thread.holders.suspects, totals.waits.worst());
    let unseen_waits = if is_storm { Nanos::ZERO } else { thread.rare.spent.waiting };
    let mut contended = suspects.total(blames) + unseen_waits;
    // A short life's one sample also stands for the lives that got none.
    if !is_short_lived(thread) {
        contended = contended.min(time(Bucket::Runnable));
    }
    let mut contention = complain(FindingKind::CpuContention, contended, worst_wait, LONG_CPU_WAIT);
    // A thread that mostly sleeps suffers when each of its short jobs starts late.
    let is_often_late = contended.0 / totals.waits.count().max(1) >= 1_000_000 && !sees.only_totals;
    contention.is_steady |=
        !info.kernel_thread && is_often_late && contended >= running && contended.0 > seen.0 / 50;
    contention.gives_way = info.context.nice == Some(19);
    contention.has_spike &= !contention.gives_way;
    let idle = suspects.total(|suspect| suspect == Suspect::IdleCpu);
    let idle_cpu = complain(FindingKind::IdleCpu, idle, worst_wait, LONG_CPU_WAIT);
    let mut throttling =
        complain(FindingKind::Throttling, time(Bucket::Throttled), None, LONG_STALL);
    // A quota stops a thread for much of a period at a time.
    throttling.has_spike = throttling.cost >= LEAST_COST;
    let stuck = match sees.only_totals {
        true => sampled_uninterruptible(thread),
        false => time(Bucket::Uninterruptible) + time(Bucket::Io),
    };
    let stuck =
        complain(FindingKind::Uninterruptible, stuck, Some(thread.rare.worst_stuck), LONG_STALL);
    let Rare { stopped, worst_stop, .. } = *thread.rare;
    let stopped = complain(FindingKind::Stopped, stopped, Some(worst_stop), LONG_STALL);
    let storm = complain(FindingKind::WakeupStorm, running, None, LONG_STALL);
    let storm = Complaint { is_steady: is_storm, ..storm };

    let yields =
        info.context.policy == Some(SCHED_IDLE) || (contention.gives_way && info.kernel_thread);
    let is_short = is_short_lived(thread) && !info.kernel_thread;
    let is_ours = info.recorder;
    // Many kernel threads wait for work in state D.
    let stuck = (!info.kernel_thread).then_some(stuck);
    [
        (!yields).then_some(contention),
        Some(idle_cpu),
        Some(throttling),
        stuck,
        // One that never ran, and that nobody asked about, is a job that was put aside.
        (scoped || running > Nanos::ZERO).then_some(stopped),
        is_storm.then_some(storm),
    ]
    .into_iter()
    .flatten()
    .filter(move |complaint| !is_ours && (is_short || complaint.is_steady || complaint.has_spike))
}

/// One or two samples are chance.
fn sampled_uninterruptible(thread: &ThreadAccount) -> Nanos {
    let stuck =
        || thread.blocked.iter().filter(|(blockage, _)| blockage.state.is_uninterruptible());
    let total: Nanos = stuck().map(|(_, tally)| tally.total_ns).sum();
    if total >= Nanos::from_millis(300) { total } else { Nanos::ZERO }
}
