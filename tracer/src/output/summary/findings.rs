//! Findings in words, each with the command that looks into it, and the histogram of waits.

use std::path::Path;

use serde::Serialize;

use super::columns::*;
use super::*;
use crate::analysis::WaitBucket;
use crate::analysis::summary::*;
use crate::output::command::why_command;
use crate::output::table::Column;
use crate::text::escape;

const BAR_WIDTH: u64 = 40;

/// The summary as `report --json` prints it, findings first.
#[derive(Serialize)]
pub struct ReportJson<'a> {
    findings: Vec<Worded<'a>>,
    #[serde(flatten)]
    summary: &'a Summary,
}

#[derive(Serialize)]
struct Worded<'a> {
    text: String,
    command: String,
    #[serde(flatten)]
    finding: &'a Finding,
}

impl<'a> ReportJson<'a> {
    pub fn of(summary: &'a Summary) -> Self {
        let word = |finding| {
            let command = command(finding, summary, summary.file.as_deref());
            Worded { text: sentences(finding, summary), command, finding }
        };
        Self { findings: summary.findings.iter().map(word).collect(), summary }
    }
}

impl Report<'_> {
    pub(super) fn findings(&mut self) {
        let (summary, top) = (self.summary, self.top);
        self.top = top.map(|top| top.div_ceil(2));
        let title = "FINDINGS, costliest first";
        // They are in order already, and the sort is stable.
        let shown = self.section(title, summary.findings.iter(), |_| Nanos(1));
        self.top = top;
        if shown.is_none() {
            self.page.heading(&format!("FINDINGS: {}", none_found(summary)));
        }
        for (finding, number) in shown.into_iter().flatten().zip(1..) {
            let label = format!("{number}. ");
            self.page.paragraph(&label, &sentences(finding, summary));
            let command = command(finding, summary, summary.file.as_deref());
            self.page.lines.push(format!("{:1$}{command}", "", label.len()));
        }
    }

    pub(super) fn histogram(&mut self) {
        let Some(buckets) = self.summary.cpu_wait_histogram.as_ref() else { return };
        let Some(most) = buckets.iter().map(|bucket| bucket.count).max() else { return };
        let bar = |row: &WaitBucket| "#".repeat((row.count * BAR_WIDTH).div_ceil(most) as usize);
        self.page.heading("ALL WAITS FOR A CPU, by length");
        let columns = vec![
            Column::figure("FROM", |row: &WaitBucket| duration(row.from_ns)),
            Column::figure("WAITS", |row: &WaitBucket| count(row.count)),
            Column::figure("TOTAL", |row: &WaitBucket| duration(row.total_ns)),
            Column::text("", bar),
        ];
        self.page.table(buckets, columns);
    }
}

/// No finding is good news only as far as the trace could see.
pub fn none_found(summary: &Summary) -> &'static str {
    let total = &summary.total.activity;
    if total.observed_ns == total.unknown_ns {
        "none, for the trace shows no thread's state"
    } else if summary.sampled || !summary.gaps.is_empty() || total.uninterruptible_ns.is_none() {
        "none in what this trace could see"
    } else {
        "none; no thread lost much time to CPU waits, quotas or I/O"
    }
}

/// The cost and the cause, in one sentence.
pub fn headline(finding: &Finding, summary: &Summary) -> String {
    let cost =
        format!("{}{}", if finding.sampled { "about " } else { "" }, duration(finding.cost_ns));
    let cost = format!(
        "{cost} ({})",
        percent(finding.cost_ns.min(finding.observed_ns).0, finding.observed_ns.0)
    );
    let quota = || finding.quota.as_ref().map_or_else(|| "a quota".into(), quota);
    let Some(victims) = &finding.victims else {
        return match finding.kind {
            FindingKind::Steal => format!(
                "The hypervisor stole {cost} of CPU time, most from CPU {}",
                or_unknown(finding.cpu, |cpu| cpu.to_string())
            ),
            FindingKind::MemoryStall => format!("Some thread stalled on memory for {cost}"),
            _ => {
                format!("Threads were throttled for {}, by {}", duration(finding.cost_ns), quota())
            }
        };
    };
    let who = match victims.thread_count {
        1 => threads_label(&victims.threads),
        number => format!("{} ({} threads)", escape::text(&victims.threads.name), count(number)),
    };
    match finding.kind {
        FindingKind::Throttling => format!("{who} lost {cost} to {}", quota()),
        FindingKind::IdleCpu => format!("{who} waited {cost} for a CPU that ran nothing"),
        FindingKind::Uninterruptible => {
            let place = finding.blocked_in.as_ref().map(super::threads::place);
            let place = place.filter(|place| place != UNKNOWN).map(|it| format!(", most in {it}"));
            format!("{who} spent {cost} in uninterruptible waits{}", place.unwrap_or_default())
        }
        FindingKind::Stopped => format!("{who} spent {cost} stopped by a signal or a debugger"),
        FindingKind::WakeupStorm => {
            let run = duration(Nanos(finding.cost_ns.0 / victims.switches.max(1)));
            format!(
                "Storm of wakeups or yields: {who} ran {cost} in {} runs of {run}",
                count(victims.switches)
            )
        }
        _ => format!("{who} waited {cost} for a CPU{}", holders(finding, summary.sampled)),
    }
}

/// A sampled source sees the holders of only some waits.
fn holders(finding: &Finding, is_partial: bool) -> String {
    let is_named = |held: &&Held| held.holder != Holder::Unknown;
    let matters = |held: &&Held| held.duration_ns.0 >= finding.cost_ns.0 / 10;
    let share = |held: &Held| {
        let share = percent(held.duration_ns.min(finding.cost_ns).0, finding.cost_ns.0);
        format!("{} {share}", holder_label(&held.holder))
    };
    let named = finding.held_by.iter().filter(is_named).enumerate();
    let shares: Vec<_> =
        named.filter(|(at, it)| *at == 0 || matters(it)).map(|it| share(it.1)).collect();
    let leading: Nanos = finding.held_by.iter().map(|held| held.duration_ns).sum();
    let is_scattered = leading + leading < finding.cost_ns && !is_partial;
    match shares.is_empty() {
        true => ", and the trace cannot tell who held it".into(),
        false if is_scattered => format!(", held by many, most by {}", shares.join(", ")),
        false => format!(", held by {}", shares.join(", ")),
    }
}

/// The headline, and the evidence.
pub fn sentences(finding: &Finding, summary: &Summary) -> String {
    let mut text = headline(finding, summary) + ".";
    let Some(Victims { worst_hit, thread_count, .. }) = &finding.victims else { return text };
    let beside_idle = finding.beside_idle_ns.filter(|time| time.0 >= finding.cost_ns.0 / 4);
    if let Some(time) = beside_idle {
        text +=
            &format!(" Another CPU was idle for {} of that.", percent(time.0, finding.cost_ns.0));
    }
    if let Some(cpus) = &worst_hit.confined_to
        && matches!(finding.kind, FindingKind::Affinity | FindingKind::CpuContention)
    {
        text += &format!(" {} may run only on CPU {cpus}.", escape::text(&worst_hit.name));
    }
    if worst_hit.gives_way {
        text += &format!(" {} has nice 19, and so gives way.", escape::text(&worst_hit.name));
    }
    match (finding.kind, &finding.quota) {
        (FindingKind::Throttling, _) => {}
        (_, Some(limit)) => {
            text += &format!(
                " This may be {} instead: the trace cannot see when it throttles.",
                quota(limit)
            );
        }
        (FindingKind::IdleCpu, None) => text += " A quota, interrupts or a hypervisor can do that.",
        _ => {}
    }
    if let Some((length, start)) = worst_hit.worst_ns.zip(worst_hit.worst_start_ns) {
        let whose = match thread_count {
            1 => "Longest wait".into(),
            _ => format!("Longest wait of {}", thread_label(&worst_hit.name, worst_hit.tid)),
        };
        text += &format!(
            " {whose}: {} at {}.",
            duration(length),
            offset(start - summary.trace_start_ns)
        );
    }
    text
}

fn quota(quota: &CgroupQuota) -> String {
    let limit = quota.quota_ns.zip(quota.period_ns);
    let limit =
        limit.map(|(quota, period)| format!(", {} per {}", duration(quota), duration(period)));
    format!("the quota of {}{}", cgroup(quota.cgroup.as_ref(), 60), limit.unwrap_or_default())
}

/// It zooms in on a spike, and otherwise keeps the summary's window.
pub fn command(finding: &Finding, summary: &Summary, path: Option<&Path>) -> String {
    let worst_hit = finding.victims.as_ref().map(|victims| &victims.worst_hit);
    let spike =
        worst_hit.filter(|it| it.is_spike).and_then(|it| it.worst_start_ns.zip(it.worst_ns));
    let is_cut = summary.duration_ns < summary.trace_duration_ns;
    let window = spike.or(is_cut.then_some((summary.start_ns, summary.duration_ns)));
    let window = window.map(|(start, length)| (start - summary.trace_start_ns, length));
    why_command(path, worst_hit.map(|it| (it.tid, &it.name)), window)
}

pub fn threads_label(threads: &Threads) -> String {
    match threads.several {
        true => format!("{} (several)", escape::text(&threads.name)),
        false => thread_label(&threads.name, threads.tid),
    }
}

pub fn holder_label(holder: &Holder) -> String {
    match holder {
        Holder::Threads(threads) => threads_label(threads),
        Holder::OwnPool => "its own pool".into(),
        Holder::WakingCpu => "a CPU leaving idle".into(),
        Holder::IdleCpu => "an idle CPU".into(),
        Holder::Unknown => "unknown".into(),
    }
}
