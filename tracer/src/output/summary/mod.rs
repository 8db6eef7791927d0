//! A summary as text: the report, and the screen that closes a recording.

mod closing;
mod columns;
mod findings;
mod health;
mod machine;
mod stacks;
#[cfg(test)]
mod tests;
mod threads;

use std::cmp::Reverse;

pub(super) use closing::argument;
pub use closing::closing_screen;
pub(super) use columns::{cgroup, thread_label};
pub use findings::ReportJson;
pub(super) use findings::{holder_label, threads_label};
use jiff::tz::TimeZone;

use super::table::Page;
use super::units::*;
use crate::analysis::summary::Summary;
use crate::analysis::wall_time;
use crate::timeline::Nanos;

const LABEL_NOTE: &str = "Note        ";

/// Each table has at most `top` rows. `None` shows every row, even those with nothing to say.
pub fn report(summary: &Summary, top: Option<usize>) -> String {
    let mut report = Report { summary, top, page: Page::new(100), has_hidden_rows: false };
    report.heading();
    report.findings();
    report.page.lines.push(String::new());
    report.overview();
    report.threads();
    report.cpu_waits();
    report.histogram();
    report.throttling();
    report.outsiders();
    report.blocked();
    report.stacks();
    report.processes();
    report.cpus();
    report.counters();
    report.gaps();
    if report.has_hidden_rows {
        report.page.heading("For more rows, add --top N or --all. For every figure, add --json.");
    }
    report.page.finish()
}

struct Report<'a> {
    summary: &'a Summary,
    top: Option<usize>,
    page: Page,
    has_hidden_rows: bool,
}

impl Report<'_> {
    fn heading(&mut self) {
        let (summary, page) = (self.summary, &mut self.page);
        let mut what = match summary.source {
            "foreign" => format!("{} of scheduling events", duration(summary.trace_duration_ns)),
            _ => format!("{} of {}", duration(summary.trace_duration_ns), summary.scope),
        };
        what.extend(summary.host.iter().map(|host| format!(" on {host}")));
        what.extend(summary.kernel.iter().map(|kernel| format!(", Linux {kernel}")));
        let start = wall_time(summary.trace_start_ns, summary.wall_offset_ns, &TimeZone::system());
        what.extend(start.map(|start| format!(", from {start}")));
        page.paragraph("Trace       ", &what);
        if summary.duration_ns < summary.trace_duration_ns {
            let from = summary.start_ns - summary.trace_start_ns;
            let (to, length) = (offset(from + summary.duration_ns), duration(summary.duration_ns));
            page.paragraph("Window      ", &format!("{length}, from {} to {to}", offset(from)));
        }
        if summary.filtered {
            let threads = counted(summary.threads.len() as u64 + summary.omitted.threads, "thread");
            page.paragraph(
                "Filter      ",
                &format!("{threads}; figures of CPUs and cgroups are for all"),
            );
        }
    }

    fn overview(&mut self) {
        let (summary, page) = (self.summary, &mut self.page);
        page.paragraph("Activity    ", &health::activity(summary));
        page.paragraph("Events      ", &health::events(summary));
        match health::source(summary) {
            Some(source) => page.paragraph("Source      ", source),
            None => page.paragraph("Self-check  ", &health::self_check(&summary.self_check, 3)),
        }
        health::audited_times(&summary.self_check).inspect(|it| page.paragraph("            ", it));
        let stats = summary.stats.iter().filter(|&(_, &value)| value > 0);
        let stats: Vec<_> = stats.map(|(name, &value)| format!("{name}={value}")).collect();
        if !stats.is_empty() {
            page.paragraph("Stats       ", &stats.join(", "));
        }
        summary.notices.iter().for_each(|notice| page.paragraph(LABEL_NOTE, notice));
    }

    /// Starts a section with the weightiest of `items`, and returns those. With none, there is no
    /// section.
    fn section<T, W: Ord + Default>(
        &mut self,
        title: &str,
        items: impl Iterator<Item = T>,
        weight: impl Fn(&T) -> W,
    ) -> Option<Vec<T>> {
        let mut rows = ranked(items, &weight);
        let available = rows.len();
        if let Some(top) = self.top {
            rows.truncate(rows.partition_point(|row| weight(row) > W::default()).min(top));
        }
        self.has_hidden_rows |= (1..available).contains(&rows.len());
        match rows.len() {
            0 => return None,
            shown if shown == available => self.page.heading(title),
            shown if self.summary.omitted.threads > 0 => {
                self.page.heading(&format!("{title} (first {shown})"))
            }
            shown => {
                self.page.heading(&format!("{title} ({shown} of {})", count(available as u64)))
            }
        }
        Some(rows)
    }
}

fn ranked<T, W: Ord>(items: impl Iterator<Item = T>, weight: impl Fn(&T) -> W) -> Vec<T> {
    let mut rows: Vec<_> = items.collect();
    rows.sort_by_key(|row| Reverse(weight(row)));
    rows
}

fn time(value: Option<Nanos>) -> String {
    or_unknown(value, duration)
}
