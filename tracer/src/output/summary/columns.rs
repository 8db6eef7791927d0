//! The columns and cells that several tables share.

use super::time;
use crate::analysis::Latency;
use crate::analysis::summary::{Activity, ThreadSummary, Throttling};
use crate::output::table::Column;
use crate::text::units::*;
use crate::text::{escape, shorten};
use crate::timeline::{Name, Nanos, Tid};

pub fn identity<'a, T>(thread: fn(&T) -> &ThreadSummary) -> Vec<Column<'a, T>>
where
    T: 'a,
{
    vec![
        Column::figure("TID", move |row| or_unknown(thread(row).tid, |tid| tid.to_string())),
        Column::text("NAME", move |row| escape::text(&thread(row).name)),
    ]
}

/// The states in which there was work to do.
pub fn active_states<'a, T: 'a>(of: fn(&T) -> &Activity) -> Vec<Column<'a, T>> {
    vec![
        Column::figure("RUNNING", move |row| duration(of(row).running_ns)),
        Column::figure("CPU WAIT", move |row| time(of(row).runnable_ns)),
        Column::figure("THROTTLED", move |row| time(of(row).throttled_ns)).optional(),
        Column::figure("UNINT", move |row| time(of(row).uninterruptible_ns)).optional(),
    ]
}

pub fn all_states<'a, T: 'a>(of: fn(&T) -> &Activity) -> Vec<Column<'a, T>> {
    let mut columns = active_states(of);
    columns.extend([
        Column::figure("SLEEP", move |row| time(of(row).sleeping_ns)),
        Column::figure("OTHER", move |row| time(of(row).other_ns)).optional(),
        Column::figure("UNKNOWN", move |row| duration(of(row).unknown_ns)).optional(),
        Column::figure("SWITCHES", move |row| count(of(row).switches)),
        Column::figure("MIGR", move |row| or_unknown(of(row).migrations, count)),
    ]);
    columns
}

pub fn percentiles<'a, T: 'a>(of: fn(&T) -> Option<Latency>) -> [Column<'a, T>; 4] {
    let show = |value: Option<Nanos>| value.map_or_else(|| "-".into(), duration);
    [
        Column::figure("WAITS", move |row| or_unknown(of(row), |it| count(it.count))),
        Column::figure("P50", move |row| or_unknown(of(row), |it| show(it.p50_ns))),
        Column::figure("P99", move |row| or_unknown(of(row), |it| show(it.p99_ns))),
        Column::figure("WORST", move |row| or_unknown(of(row), worst)),
    ]
    .map(Column::optional)
}

pub fn worst(latency: Latency) -> String {
    let at_least = if latency.worst_clipped { ">" } else { "" };
    latency.worst_ns.map_or_else(|| "-".into(), |worst| format!("{at_least}{}", duration(worst)))
}

pub fn thread_label(name: &Name, tid: Option<Tid>) -> String {
    format!("{} ({})", escape::text(name), or_unknown(tid, |tid| tid.to_string()))
}

pub fn cgroup(path: Option<&Name>, room: usize) -> String {
    shorten::tail(&or_unknown(path, escape::terminal), room)
}

pub fn limit(throttling: &Throttling) -> String {
    or_unknown(throttling.quota_ns.zip(throttling.period_ns), |(quota, period)| {
        format!("{} per {}", duration(quota), duration(period))
    })
}
