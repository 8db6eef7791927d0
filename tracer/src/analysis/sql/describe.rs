//! What a trace says of itself: the tables `stats` and `metadata`, and the caveats.

use std::collections::BTreeMap;

use super::rows::{Rows, row_of};
use crate::fxt::ReadOutcome;
use crate::timeline::*;

pub(super) fn describe(
    rows: &mut Rows,
    catalog: &Catalog,
    end: Option<&End>,
    outcome: ReadOutcome,
) {
    let trace = &catalog.trace;
    let mut stats: BTreeMap<_, _> = end.iter().flat_map(|end| end.stats.clone()).collect();
    stats.extend(outcome.skipped.into_iter().map(|(name, count)| (name.into(), count)));
    let missed = stats.get(End::EVENTS_MISSED).copied().unwrap_or(0);
    let lost = rows.gaps.iter().filter_map(|gap| gap.lost).fold(missed, u64::saturating_add);
    if trace.source != Source::Foreign {
        stats.insert("lost_events".into(), lost);
    }
    rows.stats = stats.into_iter().collect();

    let (fault, sees) = (outcome.fault.map(|fault| fault.to_string()), trace.sees);
    let trigger = catalog.trigger;
    let texts = [
        ("source", Some(trace.source.name().into())),
        ("scope", Some(trace.scope.clone())),
        ("host", trace.host.clone()),
        ("system_release", trace.kernel.clone()),
        ("end_reason", end.map(|end| end.reason.clone())),
        ("fault", fault.clone()),
        ("trigger", trigger.map(|trigger| trigger.kind.name().into())),
    ];
    let notices = end.iter().flat_map(|end| &end.notices);
    let texts = texts.into_iter().chain(notices.map(|it| ("notice", Some(it.clone()))));
    let flags = [
        ("complete", end.is_some()),
        ("scoped", trace.scoped),
        ("sampled", sees.only_totals),
        ("sees_uninterruptible", sees.uninterruptible),
        ("sees_migrations", sees.migrations),
        ("sees_syscalls", sees.syscalls),
        ("sees_blocked_functions", sees.blocked_functions),
        ("sees_throttling", sees.throttling),
    ];
    let stall = trigger.and_then(|trigger| trigger.stall);
    let numbers = [
        ("wall_offset_ns", trace.wall_offset_ns),
        ("boot_offset_ns", trace.boot_offset_ns),
        ("trigger_ts", trigger.map(|trigger| trigger.ts.0 as i64)),
        ("trigger_utid", stall.and_then(|stall| Some(row_of(stall.thread?).into()))),
        ("trigger_wait_ts", stall.map(|stall| stall.start.0 as i64)),
        ("trigger_wait_dur", stall.map(|stall| stall.length.0 as i64)),
    ];
    let numbers = numbers.into_iter().chain(flags.map(|(name, it)| (name, Some(it.into()))));
    rows.metadata = (texts.map(|(name, text)| (name, text, None)))
        .chain(numbers.map(|(name, number)| (name, None, number)))
        .filter(|(_, text, number)| text.is_some() || number.is_some())
        .collect();

    rows.caveats.extend(fault);
    if sees.only_totals {
        let what = match sees.only_samples {
            true => "switches, so `sched` and `thread_state` are empty",
            false => "wakeups, so `thread_state` has only runs and preemptions",
        };
        rows.caveats.push(format!(
            "the {} source cannot see {what}; `thread_usage` has the rest of each thread's \
                 time, and `state_sample` its sampled states",
            trace.source.name()
        ));
    }
    if lost > 0 || !rows.gaps.is_empty() {
        rows.caveats.push(format!("{lost} events were lost; the `gap` table says when"));
    }
}
