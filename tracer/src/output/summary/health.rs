//! The sentences that say what a trace holds, and how far to trust it.

use jiff::tz::TimeZone;

use super::columns::thread_label;
use crate::analysis::summary::{Disagreement, SelfCheck, Summary, Verdict};
use crate::analysis::wall_time;
use crate::text::units::*;

/// A label, and what is said under it.
pub type Fact = (&'static str, String);

/// Which trace, and which part of it.
pub fn subject(summary: &Summary) -> Vec<Fact> {
    let mut what = match summary.source {
        "foreign" => format!("{} of scheduling events", duration(summary.trace_duration_ns)),
        _ => format!("{} of {}", duration(summary.trace_duration_ns), summary.scope),
    };
    what.extend(summary.host.iter().map(|host| format!(" on {host}")));
    what.extend(summary.kernel.iter().map(|kernel| format!(", Linux {kernel}")));
    let start = wall_time(summary.trace_start_ns, summary.wall_offset_ns, &TimeZone::system());
    what.extend(start.map(|start| format!(", from {start}")));
    let mut facts = vec![("Trace", what)];
    if let Some(trigger) = &summary.trigger {
        let when = offset(trigger.ts - summary.trace_start_ns);
        let hint = if trigger.thread.is_some() { "; `schedtrace why` explains it" } else { "" };
        let what = crate::output::watch::trigger(trigger);
        facts.push(("Trigger", format!("at {when}, {what}{hint}")));
    }
    if summary.duration_ns < summary.trace_duration_ns {
        let from = summary.start_ns - summary.trace_start_ns;
        let (to, length) = (offset(from + summary.duration_ns), duration(summary.duration_ns));
        facts.push(("Window", format!("{length}, from {} to {to}", offset(from))));
    }
    if summary.filtered {
        let threads = counted(summary.threads.len() as u64 + summary.omitted.threads, "thread");
        facts.push(("Filter", format!("{threads}; figures of CPUs and cgroups are for all")));
    }
    facts
}

pub fn overview(summary: &Summary) -> Vec<Fact> {
    let mut facts = vec![("Activity", activity(summary)), ("Events", events(summary))];
    facts.push(match source(summary) {
        Some(source) => ("Source", source.into()),
        None => ("Self-check", self_check(&summary.self_check, 3)),
    });
    facts.extend(audited_times(&summary.self_check).map(|times| ("", times)));
    let stats = summary.stats.iter().filter(|&(_, &value)| value > 0);
    let stats: Vec<_> = stats.map(|(name, &value)| format!("{name}={value}")).collect();
    if !stats.is_empty() {
        facts.push(("Stats", stats.join(", ")));
    }
    facts.extend(summary.notices.iter().map(|notice| ("Note", notice.clone())));
    facts
}

pub fn activity(summary: &Summary) -> String {
    let total = &summary.total.activity;
    if summary.cpus.is_empty() {
        return "the trace has no scheduling events".into();
    }
    let mut text = format!(
        "{} on {} ran {} and waited {} for a CPU, in {}",
        counted(summary.total.thread_count, "thread"),
        counted(summary.cpus.len() as u64, "CPU"),
        duration(total.running_ns),
        super::time(total.runnable_ns),
        counted(total.switches, "switch"),
    );
    if !summary.gaps.is_empty() {
        text += ", besides what gaps hide";
    }
    if total.throttled_ns.is_none() {
        text += "; any throttling counts as CPU wait";
    }
    text
}

/// Nothing is known to be lost or cut off.
pub fn is_whole(summary: &Summary) -> bool {
    summary.complete
        && summary.fault.is_none()
        && summary.lost_events == 0
        && summary.gaps.is_empty()
}

pub fn events(summary: &Summary) -> String {
    let mut parts = Vec::new();
    let is_ours = summary.source != "foreign";
    match &summary.fault {
        Some(fault) => parts.push(format!("INCOMPLETE: {fault}")),
        None if !summary.complete && is_ours => {
            parts.push("INCOMPLETE: the trace has no end".into())
        }
        None => {}
    }
    if summary.lost_events > 0 {
        parts.push(format!("{} LOST", count(summary.lost_events)));
    }
    if let Some(longest) = summary.gaps.iter().map(|gap| gap.duration_ns).max() {
        let longest = duration(longest);
        parts.push(format!("time in gaps is unknown, and the longest is {longest}"));
    }
    if parts.is_empty() {
        parts.push(
            if is_ours { "none lost" } else { "from another program; loss is unknown" }.into(),
        );
    }
    let reason = summary.end_reason.as_ref().filter(|_| is_ours);
    parts.extend(reason.map(|reason| format!("stopped: {reason}")));
    parts.join("; ")
}

/// What a source without wakeups knows. It has no self-check, since it takes the kernel's word.
pub fn source(summary: &Summary) -> Option<&'static str> {
    summary.sampled.then_some(match summary.source {
        "perf" => {
            "perf: runs and preemptions are exact, CPU wait and sleep are the kernel's totals, \
             and states are sampled; it cannot see wakeups"
        }
        _ => {
            "proc: totals are the kernel's, and states are sampled; it cannot see single waits, \
             wakeups, or who held a CPU"
        }
    })
}

/// Names at most `named` of the threads that disagree.
pub fn self_check(check: &SelfCheck, named: usize) -> String {
    let checked = counted(check.threads_checked, "thread");
    let mut text = match check.verdict {
        Verdict::Agree => format!("switches and CPU time agree with the kernel's for {checked}"),
        Verdict::Disagree => {
            let examples: Vec<_> =
                check.disagreements.iter().take(named).map(disagreement).collect();
            let (number, examples) = (count(check.threads_disagreeing), examples.join("; "));
            format!("DISAGREES with the kernel for {number} of {checked}: {examples}")
        }
        Verdict::NotChecked if check.threads_skipped > 0 => "not checked".into(),
        Verdict::NotChecked => "not checked: no thread has two readings of its counters".into(),
    };
    if check.threads_skipped > 0 {
        text += &format!("; gaps hide {}", counted(check.threads_skipped, "thread"));
    }
    text
}

fn disagreement(thread: &Disagreement) -> String {
    let (label, it) = (thread_label(&thread.name, thread.tid), thread.comparison);
    if it.traced_switches.abs_diff(it.kernel_switches) > 1 {
        let traced = counted(it.traced_switches, "switch");
        format!("{label} has {traced}, not {}", count(it.kernel_switches))
    } else {
        let (traced, kernel) = (duration(it.traced_running_ns), duration(it.kernel_running_ns));
        format!("{label} runs {traced}, not {kernel}")
    }
}

pub fn audited_times(check: &SelfCheck) -> Option<String> {
    let it = check.total;
    let mut text = format!(
        "traced/kernel: switches {}/{}, running {}/{}",
        count(it.traced_switches),
        count(it.kernel_switches),
        duration(it.traced_running_ns),
        duration(it.kernel_running_ns),
    );
    // Only threads that were not waiting at either reading count, and those may never have.
    let waits = it.traced_waiting_ns.zip(it.kernel_waiting_ns);
    if let Some((traced, kernel)) = waits.filter(|(traced, kernel)| traced.0 + kernel.0 > 0) {
        text += &format!(", waiting {}/{}", duration(traced), duration(kernel));
    }
    (check.threads_checked > 0).then_some(text)
}
