//! Two traces' differences, as text.

use std::path::Path;

use super::command::why_command;
use super::summary::{holder_label, threads_label};
use super::table::{Column, Page};
use crate::analysis::diff::*;
use crate::text::escape;
use crate::text::units::*;
use crate::timeline::Nanos;

/// Shows at most `top` findings and pools.
pub fn diff(diff: &Diff, paths: [&Path; 2], top: usize) -> String {
    let mut page = Page::new(100);
    for (label, run) in [("Before      ", &diff.before), ("After       ", &diff.after)] {
        let (length, cpus) = (duration(run.duration_ns), counted(run.cpu_count as u64, "CPU"));
        page.paragraph(label, &format!("{length} of {}, on {cpus}", run.scope));
    }
    diff.notices.iter().for_each(|notice| page.paragraph("Note        ", notice));

    match diff.findings.len() {
        0 => page.heading("FINDINGS: none; no share changed by more than two runs usually differ"),
        all if all > top => page.heading(&format!("FINDINGS, largest first ({top} of {all})")),
        _ => page.heading("FINDINGS, largest first"),
    }
    for (change, number) in diff.findings.iter().take(top).zip(1..) {
        let label = format!("{number}. ");
        page.paragraph(&label, &sentence(change));
        let is_gone = change.kind == Measure::Presence && change.after_ns == Nanos::ZERO;
        let (path, threads) = (paths[usize::from(!is_gone)], &change.threads);
        let command = why_command(Some(path), Some((threads.tid, &threads.name)), None);
        page.lines.push(format!("{:1$}{command}", "", label.len()));
    }

    let moved = diff.pools.iter().take_while(|pool| pool.movement() > Nanos::ZERO);
    let rows: Vec<_> = moved.take(top).collect();
    if !rows.is_empty() {
        page.heading("MOST CHANGED, before → after, as shares of one thread's time");
        page.table(&rows, columns());
    }
    page.finish()
}

fn sentence(change: &Change) -> String {
    let (who, grew) = (threads_label(&change.threads), change.after_ns > change.before_ns);
    let more = if grew { "more" } else { "less" };
    let shares = format!("{} → {}", share(change.before_ns), share(change.after_ns));
    let mut text = match change.kind {
        Measure::CpuWait => format!("{who} waits {more} for a CPU: {shares}."),
        Measure::Throttled => format!("{who} is throttled {more}: {shares}."),
        Measure::Uninterruptible => {
            format!("{who} spends {more} in uninterruptible waits: {shares}.")
        }
        Measure::Blocked => format!(
            "{who} waits {more} for other threads: {shares}. That can be for a lock, a reply or work."
        ),
        Measure::Running => format!("{who} runs {more}: {shares} of a CPU."),
        Measure::TailLatency => format!(
            "{who} has a {} tail of waits for a CPU: p99 {} → {}.",
            if grew { "longer" } else { "shorter" },
            duration(change.before_ns),
            duration(change.after_ns)
        ),
        Measure::Presence if grew => {
            format!("{who} is new, and uses {} of a CPU.", share(change.after_ns))
        }
        Measure::Presence => {
            format!("{who} is gone, and used {} of a CPU.", share(change.before_ns))
        }
    };
    let held = |it: &Blame| {
        format!("{} {} → {}", holder_label(&it.holder), share(it.before_ns), share(it.after_ns))
    };
    if !change.blame.is_empty() {
        let holders: Vec<_> = change.blame.iter().take(3).map(held).collect();
        text += &format!(" In its way: {}.", holders.join(", "));
    }
    text
}

/// Of a second. A pool can pass 100%.
fn share(Nanos(rate): Nanos) -> String {
    percent(rate, 1_000_000_000)
}

fn columns<'a>() -> Vec<Column<'a, &'a PoolDiff>> {
    let pair = |title, cell: fn(&Rates) -> String| {
        Column::figure(title, move |row: &&PoolDiff| {
            let [before, after] =
                [&row.before, &row.after].map(|it| it.as_ref().map_or("-".into(), cell));
            let says_nothing = |cell: &String| matches!(cell.as_str(), "-" | "0%" | UNKNOWN);
            match before == after || says_nothing(&before) && says_nothing(&after) {
                true if after != "-" => after,
                true => before,
                false => format!("{before} → {after}"),
            }
        })
    };
    let name = |row: &&PoolDiff| {
        let mut names = [&row.before, &row.after].into_iter().flatten().map(|it| &it.threads.name);
        let first = names.next().unwrap_or(&row.pool);
        escape::text(if names.all(|name| name == first) { first } else { &row.pool })
    };
    vec![
        Column::text("NAME", name),
        pair("THREADS", |it| count(it.thread_count)),
        pair("RUNNING", |it| share(it.running_ns)),
        pair("CPU WAIT", |it| or_unknown(it.runnable_ns, share)),
        pair("THROTTLED", |it| or_unknown(it.throttled_ns, share)).optional(),
        pair("UNINT", |it| or_unknown(it.uninterruptible_ns, share)).optional(),
        pair("P99 WAIT", |it| or_unknown(it.waits, |_| it.p99_ns.map_or("-".into(), duration)))
            .optional(),
    ]
}
