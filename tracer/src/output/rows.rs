//! The results of a query, printed as they come.

use std::collections::HashSet;
use std::io::{self, Write};

use rusqlite::types::ValueRef;
use serde::{Serialize, Serializer};
use unicode_width::UnicodeWidthStr;

use super::json;
use crate::analysis::sql::Results;
use crate::text::escape;

/// A table's columns fit this many of its first rows, and widen later if they must.
const ROWS_MEASURED: usize = 1000;
/// A longer cell is shown whole, but does not widen its column.
const WIDEST_COLUMN: usize = 120;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

pub struct Printer<W> {
    out: W,
    format: Format,
    has_printed: bool,
    rows: usize,
    keys: Vec<String>,
    layout: Vec<Layout>,
    held: Vec<Vec<String>>,
}

#[derive(Clone, Default)]
struct Layout {
    width: usize,
    has_numbers: bool,
}

impl<W: Write> Printer<W> {
    pub fn new(out: W, format: Format) -> Self {
        let (keys, layout, held) = Default::default();
        Self { out, format, has_printed: false, rows: 0, keys, layout, held }
    }

    fn csv_line(&mut self, cells: &[ValueRef<'_>]) -> io::Result<()> {
        for (at, cell) in cells.iter().enumerate() {
            self.out.write_all(if at > 0 { b"," } else { b"" })?;
            match *cell {
                ValueRef::Null => {}
                ValueRef::Integer(value) => write!(self.out, "{value}")?,
                ValueRef::Real(_) => self.out.write_all(plain(cell).as_bytes())?,
                _ => self.out.write_all(escape::spreadsheet(&plain(cell)).as_bytes())?,
            }
        }
        writeln!(self.out)
    }

    fn hold(&mut self, cells: &[ValueRef<'_>]) {
        let texts: Vec<_> = cells.iter().map(plain).collect();
        for ((layout, text), cell) in self.layout.iter_mut().zip(&texts).zip(cells) {
            layout.width = layout.width.max(text.width().min(WIDEST_COLUMN));
            layout.has_numbers |= matches!(cell, ValueRef::Integer(_) | ValueRef::Real(_));
        }
        self.held.push(texts);
    }

    fn release(&mut self) -> io::Result<()> {
        let mut line = String::new();
        for texts in self.held.drain(..) {
            line.clear();
            for (text, layout) in texts.iter().zip(&self.layout) {
                let padding = layout.width.saturating_sub(text.width());
                let before = if layout.has_numbers { padding } else { 0 };
                line.extend(std::iter::repeat_n(' ', before));
                line += text;
                line.extend(std::iter::repeat_n(' ', padding - before + 2));
            }
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

impl<W: Write> Results for Printer<W> {
    fn begin(&mut self, columns: &[&str]) -> io::Result<()> {
        if std::mem::replace(&mut self.has_printed, true) && self.format != Format::Json {
            writeln!(self.out)?;
        }
        self.rows = 0;
        let titles: Vec<_> = columns.iter().map(|name| ValueRef::Text(name.as_bytes())).collect();
        match self.format {
            Format::Table => {
                self.layout = vec![Layout::default(); columns.len()];
                self.hold(&titles);
                Ok(())
            }
            Format::Csv => self.csv_line(&titles),
            Format::Json => {
                self.keys = distinct(columns);
                self.out.write_all(b"[")
            }
        }
    }

    fn row(&mut self, cells: &[ValueRef<'_>]) -> io::Result<()> {
        self.rows += 1;
        match self.format {
            Format::Table => {
                self.hold(cells);
                if self.rows.is_multiple_of(ROWS_MEASURED) { self.release() } else { Ok(()) }
            }
            Format::Csv => self.csv_line(cells),
            Format::Json => {
                self.out.write_all(if self.rows > 1 { b",\n" } else { b"" })?;
                json::write_value(&mut self.out, &Object(&self.keys, cells))
            }
        }
    }

    fn end(&mut self) -> io::Result<()> {
        match self.format {
            Format::Table => self.release(),
            Format::Csv => Ok(()),
            Format::Json => self.out.write_all(b"]\n"),
        }
    }
}

/// Safe on a terminal.
fn plain(cell: &ValueRef<'_>) -> String {
    match *cell {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(value) => value.to_string(),
        ValueRef::Real(value) => format!("{value:?}"),
        ValueRef::Text(bytes) => escape::terminal(bytes),
        ValueRef::Blob(bytes) => hex::encode(bytes),
    }
}

/// A repeated name gets a number, since readers of JSON keep only one value for a key.
fn distinct(columns: &[&str]) -> Vec<String> {
    let (mut taken, mut seen): (HashSet<_>, _) =
        (columns.iter().map(|name| name.to_string()).collect(), HashSet::new());
    let key = |name: &&str| {
        let mut numbered = (2..=u32::MAX).map(|number| format!("{name}_{number}"));
        match seen.insert(name.to_string()) {
            true => name.to_string(),
            false => numbered.find(|key| taken.insert(key.clone())).unwrap_or_default(),
        }
    };
    columns.iter().map(key).collect()
}

struct Object<'a>(&'a [String], &'a [ValueRef<'a>]);

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value = |cell: &ValueRef<'_>| match *cell {
            ValueRef::Null => serde_json::Value::Null,
            ValueRef::Integer(value) => value.into(),
            ValueRef::Real(value) => value.into(),
            ValueRef::Text(bytes) => escape::text(&bytes.into()).into(),
            ValueRef::Blob(_) => plain(cell).into(),
        };
        serializer.collect_map(self.0.iter().zip(self.1.iter().map(value)))
    }
}
