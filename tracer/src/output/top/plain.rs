//! One refresh as plain text, for a pipe or a log.

use super::columns::Column;
use super::{Arrangement, Reading, cells, heading};
use crate::analysis::summary::live::Row;
use crate::output::table::{self, Page};
use crate::text::units::or_unknown;
use crate::timeline::Nanos;

/// Nothing is shortened.
const WIDTH: u16 = 30_000;
const CPUS_PER_LINE: usize = 16;

/// Lists the first `most` rows of those that ran or were delayed, or may have been.
pub fn plain(reading: &Reading, arrangement: &Arrangement, most: usize) -> String {
    let Reading { period, loads } = reading;
    let mut page = Page::new(WIDTH);
    let loss = heading::loss(period).map(|loss| format!("; {loss}")).unwrap_or_default();
    page.lines.push(heading::title(period, true) + &loss);
    for loads in loads.chunks(CPUS_PER_LINE) {
        let percent = |busy: f64| format!("{:.0}", 100.0 * busy);
        let loads =
            loads.iter().map(|&(cpu, busy)| format!(" {cpu}:{}", or_unknown(busy, percent)));
        page.lines.push(format!("CPU busy%{}", loads.collect::<String>()));
    }
    page.lines.push(heading::totals(period));

    let all = arrangement.grouping.rows(period);
    let is_active = |row: &&Row| {
        row.figures.activity.running_ns + row.figures.delay + row.figures.unseen > Nanos::ZERO
    };
    let rows = arrangement.order(period).into_iter().map(|index| &all[index]);
    let rows: Vec<_> = rows.filter(is_active).take(most).collect();
    let mut columns = Column::all(arrangement.grouping);
    columns.retain(|&column| column <= Column::Culprit);
    columns.sort();
    let describe = |column: Column| {
        let cell = move |row: &&Row| cells::text(column, row, period, usize::MAX);
        match (column.is_text(), column.title(arrangement.grouping)) {
            (true, title) => table::Column::text(title, cell),
            (false, title) => table::Column::figure(title, cell),
        }
    };
    page.table(&rows, columns.into_iter().map(describe).collect());
    page.finish() + "\n"
}
