//! The report's sections on threads.

use super::columns::*;
use super::*;
use crate::analysis::summary::*;
use crate::output::table::Column;
use crate::text::{escape, interrupts};
use crate::timeline::Timestamp;

type Thread<'a> = &'a ThreadSummary;

impl<'a> Report<'a> {
    fn targets(&self) -> impl Iterator<Item = Thread<'a>> + use<'a> {
        self.summary.threads.iter().filter(|thread| thread.in_scope)
    }

    pub(super) fn threads(&mut self) {
        // In a scoped trace, a target that only sleeps is worth a row too.
        let floor = Nanos(self.summary.scoped.into());
        let weight = |thread: &Thread| thread.activity.active() + floor;
        let Some(rows) = self.section("THREADS, busiest first", self.targets(), weight) else {
            return;
        };
        let mut columns = identity::<Thread>(|row| row);
        columns.extend(all_states::<Thread>(|row| &row.activity));
        self.page.table(&rows, columns);
    }

    pub(super) fn cpu_waits(&mut self) {
        fn waits(thread: &Thread) -> crate::analysis::Latency {
            thread.activity.cpu_wait.unwrap_or_default()
        }
        if self.summary.sampled {
            return;
        }
        let title = "WAITS FOR A CPU, worst first";
        let Some(rows) = self.section(title, self.targets(), |row| waits(row).worst_ns) else {
            return;
        };
        let at = |start: Timestamp| offset(start - self.summary.trace_start_ns);
        let mut columns = identity::<Thread>(|row| row);
        columns.extend(percentiles::<Thread>(|row| row.activity.cpu_wait));
        columns.extend([
            Column::figure("AT", |row| waits(row).worst_start_ns.map_or_else(|| "-".into(), at)),
            Column::text("POLICY", |row: &Thread| policy(row)).optional(),
            Column::text("CPUS", |row: &Thread| affinity(row)).optional(),
            Column::text("CGROUP", |row: &Thread| cgroup(row.cgroup.as_ref(), 18)).optional(),
        ]);
        self.page.table(&rows, columns);
    }

    pub(super) fn outsiders(&mut self) {
        let title = "OUTSIDERS, seen only as they held a CPU that a target wanted, or woke one";
        let outsiders = self.summary.threads.iter().filter(|thread| !thread.in_scope);
        // The list must have room for both those that held most and those that woke most.
        let mut involved = ranked(outsiders, |thread| thread.wakeups_made);
        involved.retain(|it| it.wakeups_made > Some(0) || it.activity.running_ns > Nanos::ZERO);
        let chief_wakers = involved.iter().take(self.top.unwrap_or(0) / 3);
        let chief_wakers: Vec<_> =
            chief_wakers.filter(|it| it.wakeups_made > Some(0)).map(|it| it.utid).collect();
        let held = |thread: &Thread| (thread.activity.running_ns, thread.wakeups_made.unwrap_or(0));
        let weight = |thread: &Thread| (chief_wakers.contains(&thread.utid), held(thread));
        let Some(rows) = self.section(title, involved.into_iter(), weight) else { return };
        let mut columns = identity::<Thread>(|row| row);
        columns.extend([
            Column::figure("HELD A CPU", |row: &Thread| duration(row.activity.running_ns)),
            Column::figure("WOKE TARGETS", |row: &Thread| or_unknown(row.wakeups_made, count)),
            Column::text("POLICY", |row: &Thread| policy(row)).optional(),
            Column::text("CGROUP", |row: &Thread| cgroup(row.cgroup.as_ref(), 38)).optional(),
        ]);
        self.page.table(&ranked(rows.into_iter(), held), columns);
    }

    /// Sleeps are ranked by how busy the thread is: the longest ones are those of idle threads.
    pub(super) fn blocked(&mut self) {
        type Row<'a> = (Thread<'a>, &'a BlockedIn);
        let blockages =
            |thread: Thread<'a>| thread.blocked_in.iter().flatten().map(move |it| (thread, it));
        let sampled = self.summary.sampled;
        let titled =
            |title| format!("{title}{}", if sampled { ", estimated from samples" } else { "" });
        let columns = || {
            let mut columns = identity::<Row>(|row| row.0);
            columns.extend([
                Column::figure("TOTAL", |row: &Row| duration(row.1.tally.total_ns)),
                Column::figure("COUNT", |row: &Row| count(row.1.tally.count)),
                Column::figure("WORST", |row: &Row| duration(row.1.tally.worst_ns)),
                Column::text("IN", |row: &Row| place(row.1)),
            ]);
            if sampled {
                // Samples cannot count waits, or tell how long one lasted.
                columns.drain(3..5);
            }
            columns
        };
        let stuck = self.targets().flat_map(blockages).filter(|(_, it)| it.state == "D");
        let title = &titled("UNINTERRUPTIBLE WAITS");
        if let Some(rows) = self.section(title, stuck, |row| row.1.tally.total_ns) {
            self.page.table(&rows, columns());
        }
        let longest = |thread| blockages(thread).find(|(_, it)| it.state != "D");
        let (title, sleepers) =
            (&titled("WHERE THE BUSIEST SLEPT MOST"), self.targets().filter_map(longest));
        let floor = Nanos(self.summary.scoped.into());
        if let Some(rows) = self.section(title, sleepers, |row| row.0.activity.active() + floor) {
            let mut columns = columns();
            if !sampled {
                columns.push(Column::text("ALL ITS WAKEUPS CAME FROM", |row: &Row| wakers(row.0)));
            }
            self.page.table(&rows, columns);
        }
    }
}

fn policy(thread: &ThreadSummary) -> String {
    match (thread.policy, thread.nice) {
        (Some("other"), Some(nice)) => format!("nice {nice}"),
        (Some(policy @ ("batch" | "ext")), Some(nice)) if nice != 0 => format!("{policy} {nice}"),
        (policy, _) => or_unknown(policy, Into::into),
    }
}

fn affinity(thread: &ThreadSummary) -> String {
    or_unknown(thread.affinity.as_deref(), Into::into)
}

pub(super) fn place(blocked: &BlockedIn) -> String {
    let mut parts = Vec::new();
    parts.extend(blocked.syscall.as_deref().map(String::from));
    parts.extend(blocked.blocked_function.as_ref().map(escape::text));
    let place = parts.join(" > ");
    let kind = match blocked.state {
        "D" if blocked.io_wait == Some(true) => "(I/O)",
        "T" => "(stopped)",
        "t" => "(traced)",
        "I" => "(idle)",
        "P" => "(parked)",
        _ if place.is_empty() => UNKNOWN,
        _ => "",
    };
    format!("{place} {kind}").trim().into()
}

fn wakers(thread: &ThreadSummary) -> String {
    let wakers = thread.woken_by.as_deref().unwrap_or_default();
    let all = wakers.iter().map(|waker| waker.count).sum();
    let share = |it: &WokenBy| format!("{} {}", percent(it.count, all), waker(&it.waker));
    match wakers {
        [] => "-".into(),
        [only] => waker(&only.waker),
        _ => wakers.iter().take(3).map(share).collect::<Vec<_>>().join(", "),
    }
}

pub fn waker(waker: &NamedWaker) -> String {
    match waker {
        NamedWaker::Thread { tid, name, .. } => {
            or_unknown(name.as_ref(), |it| thread_label(it, *tid))
        }
        NamedWaker::Timer => "timer".into(),
        NamedWaker::Irq { line, name } => interrupts::irq(*line, name.as_deref()),
        NamedWaker::Softirq { vector, .. } => interrupts::softirq(*vector),
        NamedWaker::Interrupt => "interrupt".into(),
        NamedWaker::Unknown => "unknown".into(),
    }
}
