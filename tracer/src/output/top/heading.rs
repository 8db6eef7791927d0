//! The lines above the table, for the screen and for plain text.

use jiff::tz::TimeZone;

use super::cells::{at_least, share};
use crate::analysis::summary::live::Period;
use crate::analysis::wall_time;
use crate::text::units::*;
use crate::timeline::Nanos;

/// When, for how long, how and whom. `dated` adds what a log needs.
pub(super) fn title(period: &Period, dated: bool) -> String {
    let trace = &period.trace;
    let time = wall_time(period.end, trace.wall_offset_ns, &TimeZone::system());
    let time =
        time.as_deref().and_then(|it| if dated { Some(it) } else { it.split([' ', '.']).nth(1) });
    let (length, source) = (duration(period.length()), trace.source.name());
    format!("{}  last {length}, {source}, {}", time.unwrap_or(UNKNOWN), trace.scope)
}

pub(super) fn loss(period: &Period) -> Option<String> {
    let lost = counted(period.lost_events, "event");
    match (period.has_gap, period.lost_events) {
        (false, 0) => None,
        (true, 0) => Some("LOSING EVENTS".into()),
        (true, _) => Some(format!("LOST {lost}")),
        (false, _) => Some(format!("lost {lost} earlier")),
    }
}

/// How many threads were in each state, on average.
pub(super) fn totals(period: &Period) -> String {
    let (total, activity) = (&period.total, &period.total.activity);
    let mean = |time: Option<Nanos>| {
        or_unknown(time, |time| at_least(format!("{:.2}", share(time, period.length())), total))
    };
    format!(
        "Threads on average: {} running, {} waiting, {} throttled, {} in I/O",
        mean(Some(activity.running_ns)),
        mean(activity.runnable_ns),
        mean(activity.throttled_ns),
        mean(activity.io_wait_ns),
    )
}

/// What a weaker source hides.
pub(super) fn blindness(period: &Period) -> Option<String> {
    let (source, sees) = (period.trace.source.name(), period.trace.sees);
    let culprits = if sees.only_samples { "no" } else { "only some" };
    sees.only_totals.then(|| {
        format!(
            "{source} sees {culprits} culprits; WAIT% includes throttling. eBPF, as root, sees all."
        )
    })
}
