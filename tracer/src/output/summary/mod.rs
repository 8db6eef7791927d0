//! A summary as text: the report, and the screen that closes a recording.

mod closing;
pub(super) mod columns;
pub(super) mod findings;
pub(super) mod health;
mod machine;
pub(super) mod stacks;
#[cfg(test)]
mod tests;
pub(super) mod threads;

use std::cmp::Reverse;

pub use closing::{bare_closing_screen, closing_screen};
pub(super) use columns::{cgroup, thread_label};
pub use findings::ReportJson;
pub(super) use findings::{holder_label, threads_label};

use self::health::Fact;
use super::table::Page;
use crate::analysis::summary::Summary;
use crate::text::units::*;
use crate::timeline::Nanos;

const LABEL_NOTE: &str = "Note        ";

/// Each table has at most `top` rows. `None` shows every row, even those with nothing to say.
pub fn report(summary: &Summary, top: Option<usize>) -> String {
    let mut report = Report { summary, top, page: Page::new(100), has_hidden_rows: false };
    report.facts(health::subject(summary));
    report.findings();
    report.page.lines.push(String::new());
    report.facts(health::overview(summary));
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
    fn facts(&mut self, facts: Vec<Fact>) {
        facts.iter().for_each(|(label, text)| self.page.paragraph(&format!("{label:12}"), text));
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
