//! Sums over columns of time, for a trace whose length is not known beforehand.

use crate::timeline::Nanos;

/// Columns double in width whenever there would be more.
const MOST_COLUMNS: u64 = 400;

/// A stretch of time, counted from the start of the first column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: Nanos,
    pub end: Nanos,
}

impl Span {
    #[inline]
    pub fn length(self) -> Nanos {
        self.end - self.start
    }
}

/// The columns of a whole overview. They are equally wide, but the last may be cut short.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    shift: u32,
    duration: Nanos,
}

impl Grid {
    pub(super) fn over(duration: Nanos) -> Self {
        Self { shift: u64::BITS - (duration.0 / MOST_COLUMNS).leading_zeros(), duration }
    }

    pub fn width(self) -> Nanos {
        Nanos(1 << self.shift)
    }

    pub fn columns(self) -> usize {
        self.duration.0.div_ceil(self.width().0) as usize
    }

    pub fn widths(self) -> impl Iterator<Item = Nanos> {
        self.overlaps(Span { start: Nanos::ZERO, end: self.duration })
    }

    /// How much of the span lies in each column.
    pub(super) fn overlaps(self, span: Span) -> impl Iterator<Item = Nanos> {
        (0..self.columns()).map(move |column| overlap(span, column, self.shift))
    }
}

/// `N` sums for each column. They are exact for whole numbers up to 104 days in nanoseconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Series<const N: usize> {
    shift: u32,
    cells: Vec<[f64; N]>,
}

impl<const N: usize> Series<N> {
    /// Adds `rate` for each nanosecond of the span.
    #[inline(always)]
    pub fn add(&mut self, span: Span, layer: usize, rate: f64) {
        let column = span.start.0 >> self.shift;
        match self.cells.get_mut(column as usize) {
            Some(cell) if span.end.0 >> self.shift == column => {
                cell[layer] += rate * span.length().0 as i64 as f64;
            }
            _ => self.spread(span, layer, rate),
        }
    }

    /// Adds `amount`, evenly over the span.
    pub fn share_out(&mut self, span: Span, layer: usize, amount: f64) {
        match span.length() {
            Nanos::ZERO => self.at(span.start)[layer] += amount,
            length => self.add(span, layer, amount / length.0 as f64),
        }
    }

    #[inline]
    pub fn at(&mut self, moment: Nanos) -> &mut [f64; N] {
        if moment.0 >> self.shift >= self.cells.len() as u64 {
            self.reach(moment);
        }
        &mut self.cells[(moment.0 >> self.shift) as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Only `finish` may follow, with the same grid.
    pub fn add_columns(&mut self, grid: Grid, columns: Vec<[f64; N]>) {
        self.regroup(grid.shift, grid.columns());
        self.cells.iter_mut().zip(columns).for_each(|(sums, parts)| add_each(sums, parts));
    }

    pub fn finish(mut self, grid: Grid) -> Vec<[f64; N]> {
        self.regroup(grid.shift, grid.columns());
        self.cells
    }

    #[inline(never)]
    fn spread(&mut self, span: Span, layer: usize, rate: f64) {
        self.at(span.end);
        for column in (span.start.0 >> self.shift) as usize..=(span.end.0 >> self.shift) as usize {
            self.cells[column][layer] += rate * overlap(span, column, self.shift).0 as f64;
        }
    }

    #[cold]
    fn reach(&mut self, moment: Nanos) {
        let shift = Grid::over(moment).shift;
        let columns = (moment.0 >> shift) as usize + 1;
        if shift > self.shift {
            self.regroup(shift, columns);
        } else {
            self.cells.resize(columns, [0.0; N]);
        }
    }

    /// What happened at the very end of the last column stays in it.
    fn regroup(&mut self, shift: u32, columns: usize) {
        let finer = std::mem::replace(&mut self.cells, vec![[0.0; N]; columns]);
        for (column, sums) in (0u64..).zip(finer).filter(|_| columns > 0) {
            let wider = (column << self.shift >> shift).min(columns as u64 - 1);
            add_each(&mut self.cells[wider as usize], sums);
        }
        self.shift = shift;
    }
}

fn add_each<const N: usize>(sums: &mut [f64; N], parts: [f64; N]) {
    sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
}

fn overlap(span: Span, column: usize, shift: u32) -> Nanos {
    let start = Nanos((column as u64) << shift);
    span.end.min(start + Nanos(1 << shift)) - span.start.max(start)
}
