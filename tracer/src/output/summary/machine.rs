//! The report's sections on processes, cgroups, CPUs, counters and gaps.

use super::columns::*;
use super::*;
use crate::analysis::summary::*;
use crate::output::table::Column;
use crate::text::escape;

impl Report<'_> {
    pub(super) fn throttling(&mut self) {
        type Row<'a> = &'a Throttling;
        let title = match self.summary.sampled {
            true => "THROTTLED BY A CPU QUOTA, from cpu.stat, summed over CPUs",
            false => "THROTTLED BY A CPU QUOTA, summed over threads",
        };
        let cgroups = self.summary.throttling.iter().flatten();
        let Some(rows) = self.section(title, cgroups, |row| row.tally.total_ns) else { return };
        let columns = vec![
            Column::figure("TOTAL", |row: &Row| duration(row.tally.total_ns)),
            Column::figure("COUNT", |row: &Row| count(row.tally.count)),
            Column::figure("WORST", |row: &Row| time(row.tally.worst_ns)),
            Column::figure("LIMIT", |row: &Row| limit(row)),
            Column::text("CGROUP", |row: &Row| cgroup(row.cgroup.as_ref(), 56)),
        ];
        self.page.table(&rows, columns);
    }

    pub(super) fn processes(&mut self) {
        type Row<'a> = &'a ProcessSummary;
        let processes = self.summary.processes.iter();
        // It would repeat the table of threads.
        if self.top.is_some() && processes.clone().all(|it| it.group.thread_count == 1) {
            return;
        }
        let title = "PROCESSES, summed over their threads";
        let Some(rows) = self.section(title, processes, |row| row.group.activity.active()) else {
            return;
        };
        let mut columns = vec![
            Column::figure("PID", |row: &Row| or_unknown(row.pid, |pid| pid.to_string())),
            Column::text("NAME", |row: &Row| escape::text(&row.name)),
            Column::figure("THREADS", |row: &Row| count(row.group.thread_count)),
        ];
        columns.extend(active_states::<Row>(|row| &row.group.activity));
        columns.push(Column::figure("SWITCHES", |row: &Row| count(row.group.activity.switches)));
        let waits = percentiles::<Row>(|row| row.group.activity.cpu_wait);
        columns.extend(waits.into_iter().skip(1));
        self.page.table(&rows, columns);
    }

    pub(super) fn cpus(&mut self) {
        type Row<'a> = &'a CpuSummary;
        let summary = self.summary;
        if summary.sampled && summary.cpus.iter().all(|it| it.unknown_ns == summary.duration_ns) {
            return;
        }
        let title =
            if summary.scoped { "CPUS, seen only while targets wanted them" } else { "CPUS" };
        let weight = |row: &Row| (true, row.running_ns + row.runnable_ns.unwrap_or_default());
        let Some(mut rows) = self.section(title, summary.cpus.iter(), weight) else { return };
        rows.sort_by_key(|row| row.cpu);
        let share = |time: Nanos| percent(time.0, summary.duration_ns.0);
        let busy = if summary.scoped { "TARGETS" } else { "BUSY" };
        let mut columns = vec![
            Column::figure("CPU", |row: &Row| row.cpu.to_string()),
            Column::figure(busy, |row: &Row| share(row.running_ns)),
            Column::figure("OUTSIDERS", |row: &Row| share(row.outsiders_ns)).optional(),
            Column::figure("IDLE", |row: &Row| share(row.idle_ns)),
            Column::figure("UNKNOWN", |row: &Row| share(row.unknown_ns)).optional(),
            Column::figure("SWITCHES", |row: &Row| or_unknown(row.switches, count)),
            Column::figure("MIGR", |row: &Row| or_unknown(row.migrations, count)),
            Column::figure("CPU WAIT", |row: &Row| time(row.runnable_ns)),
        ];
        columns.extend(percentiles::<Row>(|row| row.cpu_wait));
        self.page.table(&rows, columns);
    }

    /// One row for each counter. Totals are summed over owners; a level shows its highest owner.
    pub(super) fn counters(&mut self) {
        let summary = self.summary;
        let threads =
            summary.threads.iter().map(|it| (&it.counters, thread_label(&it.name, it.tid)));
        let processes = summary.processes.iter().map(|it| (&it.counters, escape::text(&it.name)));
        let mut rows: Vec<CounterRow> = Vec::new();
        for track in &summary.counters {
            CounterRow::add(
                &mut rows,
                track,
                &track.owner.as_ref().map(escape::text).unwrap_or_default(),
            );
        }
        for (tracks, owner) in processes.chain(threads) {
            // A thread's levels, such as its last CPU, mean nothing beside another's.
            let is_shown = |it: &&CounterSummary| {
                matches!(it.reading, Reading::Growth { .. }) || !it.name.starts_with("thread.")
            };
            tracks.iter().filter(is_shown).for_each(|it| CounterRow::add(&mut rows, it, &owner));
        }
        for row in &mut rows {
            if let Some(&(total, span)) = summary.omitted.counters.get(&row.largest.name) {
                row.total = Some(row.total.unwrap_or(0).saturating_add(total));
                row.span = row.span.max(span);
            }
        }
        rows.retain(|row| self.top.is_none() || row.largest_value > 0);
        if rows.is_empty() {
            return;
        }
        self.page.heading("COUNTERS");
        let columns = vec![
            Column::text("NAME", |row: &CounterRow| row.largest.name.to_string()),
            Column::figure("TOTAL", |row: &CounterRow| match row.largest.reading {
                Reading::Growth { .. } => {
                    or_unknown(row.total, |it| quantity(it, &row.largest.unit))
                }
                Reading::Level { .. } => String::new(),
            })
            .optional(),
            Column::figure("OVER", |row: &CounterRow| duration(row.span)),
            Column::text("DETAIL", CounterRow::detail).optional(),
        ];
        self.page.table(&rows, columns);
    }

    pub(super) fn gaps(&mut self) {
        type Row<'a> = &'a Gap;
        let summary = self.summary;
        let weight = |row: &Row| (true, row.duration_ns);
        let Some(rows) = self.section("GAPS, longest first", summary.gaps.iter(), weight) else {
            return;
        };
        let columns = vec![
            Column::figure("AT", |row: &Row| offset(row.start_ns - summary.trace_start_ns)),
            Column::figure("LENGTH", |row: &Row| duration(row.duration_ns)),
            Column::figure("CPU", |row: &Row| row.cpu.map_or("all".into(), |cpu| cpu.to_string())),
            Column::figure("LOST", |row: &Row| or_unknown(row.lost, count)),
        ];
        self.page.table(&rows, columns);
    }
}

struct CounterRow<'a> {
    total: Option<i64>,
    span: Nanos,
    largest: &'a CounterSummary,
    largest_value: u64,
    largest_owner: String,
}

impl<'a> CounterRow<'a> {
    fn add(rows: &mut Vec<Self>, track: &'a CounterSummary, owner: &str) {
        let (total, largest_value) = match track.reading {
            Reading::Growth { total } => (total, total.unwrap_or(0).unsigned_abs()),
            Reading::Level { min, max, .. } => (None, max.unsigned_abs().max(min.unsigned_abs())),
        };
        let span = track.span_ns;
        let new =
            || Self { total, span, largest: track, largest_value, largest_owner: owner.into() };
        let Some(row) = rows.iter_mut().find(|row| row.largest.name == track.name) else {
            return rows.push(new());
        };
        let total = row.total.into_iter().chain(total).reduce(i64::saturating_add);
        let span = row.span.max(span);
        if largest_value > row.largest_value {
            *row = new();
        }
        (row.total, row.span) = (total, span);
    }

    fn detail(&self) -> String {
        let (owner, show) = (&self.largest_owner, |value| quantity(value, &self.largest.unit));
        match self.largest.reading {
            Reading::Growth { total: Some(total @ 1..) } if !owner.is_empty() => {
                format!("most: {owner}, {}", show(total))
            }
            Reading::Growth { .. } => String::new(),
            Reading::Level { min, max, last } => {
                let whose =
                    if owner.is_empty() { String::new() } else { format!("most: {owner}, ") };
                format!("{whose}{} to {}, last {}", show(min), show(max), show(last))
            }
        }
    }
}
