//! The screen that follows a recording.

use std::path::Path;

use super::columns::*;
use super::*;
use crate::analysis::summary::{FindingKind, ThreadSummary};
use crate::output::command::argument;
use crate::output::table::Column;

/// A terminal's 24 lines also hold the line that names the file, and the next prompt.
const HEIGHT: usize = 22;
const MOST_ROWS: usize = 8;

/// It fits a terminal of 80 by 24, but the last, the next command to type, is never broken.
/// `path` is `None` if the trace went to stdout.
pub fn closing_screen(summary: &Summary, path: Option<&Path>) -> String {
    let mut head = Page::new(80);
    // Only outlandish names make a sentence longer than its lines.
    let mut say = |label, text: &str, most_lines: usize| {
        let limit = head.lines.len() + most_lines;
        head.paragraph(label, text);
        if head.lines.len() > limit {
            head.lines.truncate(limit);
            head.lines[limit - 1].pop();
            head.lines[limit - 1].push('…');
        }
    };
    say("Recorded    ", &recorded(summary), 2);
    say("Activity    ", &health::activity(summary), 3);
    say("Events      ", &health::events(summary), 3);
    match health::source(summary) {
        Some(source) => say("Source      ", source, 3),
        None => say("Self-check  ", &health::self_check(&summary.self_check, 1), 3),
    }
    for finding in summary.findings.iter().take(2) {
        let note = if finding.kind == FindingKind::Affinity {
            ", while a CPU that it may not use idled"
        } else {
            ""
        };
        say("Finding     ", &(findings::headline(finding, summary) + note), 2);
    }
    // Findings say more, and leave no room.
    let is_healthy = summary.findings.is_empty();
    if let Some(most) = summary.throttling.iter().flatten().find(|_| is_healthy) {
        let (total, path) = (duration(most.tally.total_ns), cgroup(most.cgroup.as_ref(), 32));
        say("Throttled   ", &format!("{total} by {path}, limit {}", limit(most)), 2);
    }
    if let Some(outsiders) = outsiders(summary).filter(|_| is_healthy) {
        say("In the way  ", &outsiders, 2);
    }
    // Notices may take all but a small table and the ending.
    let mut page = head;
    for (shown, notice) in summary.notices.iter().enumerate() {
        let before = page.lines.len();
        page.paragraph(LABEL_NOTE, notice);
        if page.lines.len() > HEIGHT - 7 {
            page.lines.truncate(before);
            let rest = counted((summary.notices.len() - shown) as u64, "more note");
            page.paragraph(LABEL_NOTE, &format!("The report has {rest}."));
            break;
        }
    }
    let room = (HEIGHT - 4 - page.lines.len() - usize::from(!is_healthy)).min(MOST_ROWS);
    threads(&mut page, summary, room);
    page.lines.push(String::new());
    let why = |finding| format!("Why:  {}", findings::command(finding, summary, path));
    page.lines.extend(summary.findings.first().map(why));
    page.lines.push(next(path));
    page.finish()
}

/// For a summary that knows only the trace's length, loss and notices.
pub fn bare_closing_screen(summary: &Summary, switches: u64, path: Option<&Path>) -> String {
    let mut page = Page::new(80);
    page.paragraph("Recorded    ", &recorded(summary));
    let activity = format!("{}, too quick to sum up while recording", counted(switches, "switch"));
    page.paragraph("Activity    ", &activity);
    page.paragraph("Events      ", &health::events(summary));
    summary.notices.iter().for_each(|notice| page.paragraph(LABEL_NOTE, notice));
    page.lines.extend([String::new(), next(path)]);
    page.finish()
}

fn recorded(summary: &Summary) -> String {
    format!("{} of {}", duration(summary.duration_ns), summary.scope)
}

fn next(path: Option<&Path>) -> String {
    format!("Next: schedtrace report {}", path.map_or("FILE".into(), argument))
}

fn outsiders(summary: &Summary) -> Option<String> {
    let held = |thread: &&ThreadSummary| thread.activity.running_ns;
    let outsiders = summary.threads.iter().filter(|it| !it.in_scope && held(it) > Nanos::ZERO);
    let show =
        |it: &&ThreadSummary| format!("{} {}", thread_label(&it.name, it.tid), duration(held(it)));
    let top: Vec<_> = ranked(outsiders, held).iter().take(3).map(show).collect();
    (!top.is_empty()).then(|| top.join(", "))
}

/// The most delayed threads, and those that ran most, which are the likely cause.
fn threads(page: &mut Page, summary: &Summary, room: usize) {
    type Row<'a> = &'a ThreadSummary;
    let is_shown = |it: &Row| it.in_scope && (summary.scoped || it.activity.active() > Nanos::ZERO);
    let mut rows = ranked(summary.threads.iter().filter(is_shown), |it| it.activity.delayed());
    let rest = rows.split_off(room.div_ceil(2).min(rows.len()));
    rows.extend(ranked(rest.into_iter(), |it| it.activity.running_ns).into_iter().take(room / 2));
    if rows.is_empty() {
        return;
    }
    let mut columns = identity::<Row>(|row| row);
    columns.extend(active_states::<Row>(|row| &row.activity));
    columns.extend([
        // Both would leave no room for names.
        if summary.gaps.is_empty() {
            Column::figure("SWITCHES", |row: &Row| count(row.activity.switches))
        } else {
            Column::figure("UNKNOWN", |row: &Row| duration(row.activity.unknown_ns))
        },
        Column::figure("WORST WAIT", |row: &Row| or_unknown(row.activity.cpu_wait, worst))
            .optional(),
    ]);
    page.lines.push(String::new());
    page.table(&ranked(rows.into_iter(), |it| it.activity.active()), columns);
}
