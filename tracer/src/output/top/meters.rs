//! Each CPU's load: a bar where there is room, and else one character.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::Reading;
use super::cells::share;
use crate::text::units::{UNKNOWN, or_unknown};
use crate::timeline::Cpu;

const NARROWEST_BAR: usize = 20;
const WORDY_BAR: usize = 36;
const LEVELS: [&str; 9] = ["·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
/// Characters come in groups of this many, so that one can count them.
const GROUP: usize = 8;

#[derive(Clone, Copy)]
struct Meter {
    cpu: Cpu,
    busy: Option<f64>,
    /// How many threads waited for it, on average.
    queue: Option<f64>,
}

/// At most `room` lines.
pub(super) fn lines(reading: &Reading, width: usize, room: usize) -> Vec<Line<'static>> {
    let Reading { period, loads } = reading;
    let queue = |cpu: Cpu| {
        let time = period.queued.as_ref()?.get(cpu.index()).copied().unwrap_or_default();
        Some(share(time, period.length()))
    };
    let meters: Vec<_> =
        loads.iter().map(|&(cpu, busy)| Meter { cpu, busy, queue: queue(cpu) }).collect();
    let Some(last) = meters.last().filter(|_| room > 0) else { return Vec::new() };
    let digits = last.cpu.to_string().len();
    let across = meters.len().div_ceil(room).next_power_of_two().max(2).min(meters.len());
    match width / across {
        each @ NARROWEST_BAR.. => {
            let line = |row: &[Meter]| row.iter().flat_map(|it| it.bar(digits, each)).collect();
            meters.chunks(across).map(line).collect()
        }
        _ => strips(&meters, digits, width, room),
    }
}

/// Where even so they do not fit, a character stands for the worst of its neighbours.
fn strips(meters: &[Meter], digits: usize, width: usize, room: usize) -> Vec<Line<'static>> {
    let groups = width.saturating_sub("CPU ".len() + digits) / (GROUP + 1);
    let across = GROUP << groups.max(1).ilog2();
    let merged = meters.len().div_ceil(across * room).next_power_of_two();
    let worst = |near: &[Meter]| {
        let most = |of: fn(&Meter) -> Option<f64>| near.iter().filter_map(of).reduce(f64::max);
        Meter { cpu: near[0].cpu, busy: most(|it| it.busy), queue: most(|it| it.queue) }
    };
    let meters: Vec<_> = meters.chunks(merged).map(worst).collect();
    let line = |row: &[Meter]| {
        let mut line = Line::from(format!("CPU {:>digits$}", row[0].cpu).cyan());
        for group in row.chunks(GROUP) {
            line.push_span(" ");
            group.iter().for_each(|meter| line.push_span(meter.character()));
        }
        line
    };
    meters.chunks(across).map(line).collect()
}

impl Meter {
    fn style(self) -> Style {
        match self.queue {
            Some(0.5..) => Style::new().red().bold(),
            Some(0.1..) => Style::new().yellow(),
            _ => Style::new().green(),
        }
    }

    fn character(self) -> Span<'static> {
        match self.busy.map(|busy| (busy * 8.0).round() as usize) {
            None => UNKNOWN.dim(),
            Some(0) => LEVELS[0].dim(),
            Some(level) => Span::styled(LEVELS[level.min(8)], self.style()),
        }
    }

    fn bar(self, digits: usize, width: usize) -> [Span<'static>; 5] {
        let queue = match self.queue.filter(|&queue| queue >= 0.05) {
            Some(queue) if width >= WORDY_BAR => format!("{queue:.1} waiting "),
            Some(queue) => format!("+{queue:.1} "),
            None => String::new(),
        };
        let figures = queue + &or_unknown(self.busy, |busy| format!("{:.0}%", 100.0 * busy));
        let label = format!("{:>1$}", self.cpu, digits + 1);
        let inside = width - label.len() - "[]".len();
        let filled = (self.busy.unwrap_or(0.0) * inside as f64).round() as usize;
        let filled = filled.min(inside.saturating_sub(figures.len() + 1));
        [
            label.cyan(),
            "[".into(),
            Span::styled("|".repeat(filled), self.style()),
            format!("{figures:>0$}", inside - filled).into(),
            "]".into(),
        ]
    }
}
