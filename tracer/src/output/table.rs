//! Plain columns and paragraphs that fit a width. Everything put in them is escaped.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Row, presets};

use crate::text::escape;

pub struct Column<'a, T> {
    pub(super) title: &'static str,
    pub(super) cell: Box<dyn Fn(&T) -> String + 'a>,
    pub(super) is_text: bool,
    is_optional: bool,
}

impl<'a, T> Column<'a, T> {
    /// Aligned right, and never shortened.
    pub fn figure(title: &'static str, cell: impl Fn(&T) -> String + 'a) -> Self {
        Self { title, cell: Box::new(cell), is_text: false, is_optional: false }
    }

    /// Aligned left, and shortened if the table would be too wide.
    pub fn text(title: &'static str, cell: impl Fn(&T) -> String + 'a) -> Self {
        Self { is_text: true, ..Self::figure(title, cell) }
    }

    /// Left out if no row has more to say than zero or unknown.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    pub(super) fn is_shown(&self, rows: &[T]) -> bool {
        let is_blank = |cell: String| matches!(cell.as_str(), "" | "0" | "0%" | "?");
        !self.is_optional || !rows.iter().map(&self.cell).all(is_blank)
    }
}

/// Text under construction, whose lines all fit its width.
pub struct Page {
    width: u16,
    pub lines: Vec<String>,
}

impl Page {
    pub fn new(width: u16) -> Self {
        Self { width, lines: Vec::new() }
    }

    /// Starts a section, after a blank line.
    pub fn heading(&mut self, text: &str) {
        self.lines.push(String::new());
        self.paragraph("", text);
    }

    /// Wraps `text` in a block to the right of `label`.
    pub fn paragraph(&mut self, label: &str, text: &str) {
        let mut table = blank_table(self.width - label.len() as u16);
        table.add_row([escape::terminal(text)]);
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 0)));
        for (number, line) in table.lines().enumerate() {
            let lead = if number == 0 { label } else { "" };
            self.lines.push(format!("{lead:0$}{1}", label.len(), line.trim_end()));
        }
    }

    pub fn table<T>(&mut self, rows: &[T], mut columns: Vec<Column<T>>) {
        const GUTTER: u16 = 2;
        columns.retain(|column| column.is_shown(rows));
        let mut table = blank_table(self.width + GUTTER);
        // Without a delimiter, a cell is cut where the room ends, not after its last whole word.
        table.set_delimiter('\0').set_truncation_indicator("…");
        let one_line = |cells: Vec<String>| {
            let mut row = Row::from(cells);
            row.max_height(1);
            row
        };
        table.add_row(one_line(columns.iter().map(|column| column.title.into()).collect()));
        for row in rows {
            let cells = columns.iter().map(|column| escape::terminal((column.cell)(row)));
            table.add_row(one_line(cells.collect()));
        }
        for (laid_out, column) in table.column_iter_mut().zip(&columns) {
            laid_out.set_padding((0, GUTTER));
            if !column.is_text {
                laid_out.set_constraint(ColumnConstraint::ContentWidth);
                laid_out.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.lines.extend(table.lines().map(|line| line.trim_end().to_owned()));
    }

    pub fn finish(self) -> String {
        self.lines.join("\n") + "\n"
    }
}

fn blank_table(width: u16) -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_width(width);
    table
}
