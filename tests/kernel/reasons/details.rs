//! The parts of a report that give reasons.

use anyhow::{Context, Result, ensure};
use schedtrace_tests::{Report, ThreadReport, Trace};
use serde_json::Value;

/// Reads a report, and fails unless it saw everything and agrees with the kernel's counters.
pub fn sound_report(trace: &Trace) -> Result<Report> {
    let report = trace.report()?;
    check_soundness(&report).with_context(|| trace.text("report", "").unwrap_or_default())?;
    Ok(report)
}

pub fn check_soundness(report: &Report) -> Result<()> {
    let (check, stats) = (&report.rest["self_check"], &report.rest["stats"]);
    ensure!(report.complete && report.lost_events == 0, "{} events lost", report.lost_events);
    ensure!(check["verdict"] == "agree", "the self-check says {check}");
    // An emulated CPU can be paused as it writes a record, which may then be out of order.
    for name in ["unseen_wakeups", "unseen_switches", "switches_to_unnamed_threads"] {
        ensure!(number(&stats[name]) <= number(&stats["late_records"]), "{stats}");
    }
    Ok(())
}

/// Fails if any of the thread's time is unknown, unless late records account for that.
pub fn check_known(report: &Report, thread: &ThreadReport) -> Result<()> {
    let stats = &report.rest["stats"];
    let has_excuse = number(&stats["unseen_wakeups"]) + number(&stats["unseen_switches"]) > 0;
    ensure!(thread.unknown_ns == Some(0) || has_excuse, "time is unknown: {thread:?}");
    Ok(())
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

fn sum(entries: &Value, field: &str, matches: impl Fn(&Value) -> bool) -> u64 {
    list(entries).iter().filter(|entry| matches(entry)).map(|entry| number(&entry[field])).sum()
}

/// How many of the thread's wakeups came from wakers that match.
pub fn wakeups(thread: &ThreadReport, matches: impl Fn(&Value) -> bool) -> u64 {
    sum(&thread.rest["woken_by"], "count", matches)
}

/// How many of the thread's waits match.
pub fn waits(thread: &ThreadReport, matches: impl Fn(&Value) -> bool) -> u64 {
    sum(&thread.rest["blocked_in"], "count", matches)
}

pub fn has_notice(report: &Report, words: &str) -> bool {
    list(&report.rest["notices"]).iter().any(|notice| notice.to_string().contains(words))
}
