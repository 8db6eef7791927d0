//! Lets SQLite read a table in place.
//!
//! A plan names an index: the columns that must equal a value, then a column with bounds or the
//! columns to order by. Serving GROUP BY from an index spares SQLite its far slower sort. SQLite
//! checks every constraint again, so a search may give too many rows, but never too few.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rusqlite::types::ValueRef;
use rusqlite::vtab::IndexConstraintOp::{self, *};
use rusqlite::vtab::{
    Context, CreateVTab, Filters, IndexInfo, Module, VTab, VTabConfig, VTabConnection, VTabCursor,
    VTabKind, sqlite3_vtab,
};
use rusqlite::{Connection, Error, Result};

use super::index::{self, Order};
use super::{Cell, Column, Kind, Rows, TABLES, Table};

/// So many rows are fetched at once, while SQLite reads as many others.
const FORESEEN: usize = 16;

pub(super) fn create_tables(connection: &Connection, rows: &Arc<Rows>) -> Result<()> {
    const MODULE: Module<TraceTable> = Module::read_only_module();
    connection.create_module(c"trace", &MODULE, Some(rows.clone()))?;
    let create = |table: &Table| format!("CREATE VIRTUAL TABLE {} USING trace;", table.name);
    connection.execute_batch(&TABLES.iter().map(create).collect::<String>())
}

#[derive(Clone, Default, PartialEq)]
struct Plan {
    /// The index's columns. The first `equalities` take an argument each.
    columns: Vec<usize>,
    equalities: usize,
    /// Whether an argument follows that bounds the next column from below, and from above.
    bounds: [bool; 2],
    backwards: bool,
}

#[repr(C)]
struct TraceTable {
    base: sqlite3_vtab,
    table: &'static Table,
    rows: Arc<Rows>,
    plans: Mutex<Vec<Plan>>,
    indexes: Mutex<foldhash::HashMap<Vec<usize>, Arc<Order>>>,
}

// SAFETY: the only pointers are those of `base`, which SQLite alone uses, on the connection's thread.
unsafe impl Send for TraceTable {}

// SAFETY: the struct is `repr(C)`, and starts with its `sqlite3_vtab`.
unsafe impl VTab for TraceTable {
    type Aux = Arc<Rows>;
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        connection: &mut VTabConnection,
        rows: Option<&Arc<Rows>>,
        _module: &str,
        _database: &str,
        name: &str,
        _arguments: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let table = TABLES.iter().find(|table| table.name == name);
        let (table, rows) = table.zip(rows.cloned()).ok_or(Error::InvalidQuery)?;
        connection.config(VTabConfig::Innocuous)?;
        let declare = |column: &Column| format!("{} {:?}", column.name, column.kind);
        let columns: Vec<_> = table.columns.iter().map(declare).collect();
        let schema = CString::new(format!("CREATE TABLE x({})", columns.join(", ")))?;
        let (base, plans, indexes) = Default::default();
        Ok((schema.into(), Self { base, table, rows, plans, indexes }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let columns = self.table.columns;
        let can_index = |column: usize| columns.get(column).is_some_and(|it| it.kind != Kind::Real);
        let find = |column: usize, operators: &[IndexConstraintOp]| {
            info.constraints().enumerate().position(|(at, it)| {
                (it.is_usable() && it.column() as usize == column)
                    && operators.contains(&it.operator())
                    && info.collation(at).is_ok_and(|name| name.eq_ignore_ascii_case("BINARY"))
            })
        };
        let len = (self.table.len)(&self.rows).max(1) as f64;
        let (mut plan, mut arguments, mut matches) = (Plan::default(), Vec::new(), len);
        for column in (0..columns.len()).filter(|&column| can_index(column)) {
            if let Some(constraint) = find(column, &[SQLITE_INDEX_CONSTRAINT_EQ]) {
                plan.columns.push(column);
                arguments.push(constraint);
                matches /= self.variety(&columns[column], len);
            }
        }
        plan.equalities = plan.columns.len();
        let time = columns.iter().position(|column| column.name == "ts");
        for column in time.into_iter().chain([0]).filter(|&it| columns[it].kind == Kind::Integer) {
            let lower = find(column, &[SQLITE_INDEX_CONSTRAINT_GT, SQLITE_INDEX_CONSTRAINT_GE]);
            let upper = find(column, &[SQLITE_INDEX_CONSTRAINT_LT, SQLITE_INDEX_CONSTRAINT_LE]);
            if lower.or(upper).is_some() && !plan.columns.contains(&column) {
                plan.columns.push(column);
                plan.bounds = [lower.is_some(), upper.is_some()];
                arguments.extend(lower.into_iter().chain(upper));
                matches /= if lower.and(upper).is_some() { 64.0 } else { 3.0 };
                break;
            }
        }

        let wanted: Vec<_> = info.order_bys().map(|it| it.column() as usize).collect();
        let descending = info.order_bys().filter(|it| it.is_order_by_desc()).count();
        if !wanted.is_empty()
            && (descending == 0 || descending == wanted.len())
            && wanted.iter().all(|&column| can_index(column))
            && wanted.starts_with(&plan.columns[plan.equalities..])
        {
            plan.columns.splice(plan.equalities.., wanted);
            plan.backwards = descending > 0;
            info.set_order_by_consumed(true);
        }
        for (&constraint, position) in arguments.iter().zip(1..) {
            info.constraint_usage(constraint).set_argv_index(position);
        }
        let search = if arguments.is_empty() { 0.0 } else { len.log2() / 8.0 };
        info.set_estimated_rows(matches.ceil() as i64);
        info.set_estimated_cost(search + matches.max(1.0));
        let mut plans = self.plans.lock().map_err(|_| Error::UnwindingPanic)?;
        info.set_idx_num(plans.len() as c_int);
        plans.push(plan);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        let (base, plan, order, left) = Default::default();
        Ok(Cursor { base, table: self, plan_number: None, plan, order, left, row: None })
    }
}

impl CreateVTab for TraceTable {
    const KIND: VTabKind = VTabKind::Default;
}

impl TraceTable {
    /// A guess at how many values the column has, for the query planner.
    fn variety(&self, column: &Column, len: f64) -> f64 {
        let distinct = match column.name {
            "id" | "ts" | "ts_end" | "waker_id" | "arg_set_id" | "parent_id" => len,
            "utid" | "tid" | "waker_utid" => self.rows.threads.len() as f64,
            "upid" | "pid" | "parent_upid" => self.rows.processes.len() as f64,
            "track_id" => self.rows.tracks.len() as f64,
            "name" | "key" | "dur" => 50.0,
            _ => 4.0,
        };
        distinct.clamp(1.0, len)
    }

    fn index(&self, columns: &[usize]) -> Result<Arc<Order>> {
        let mut indexes = self.indexes.lock().map_err(|_| Error::UnwindingPanic)?;
        let index = indexes.entry(columns.to_vec()).or_insert_with(|| {
            let columns = columns.iter().map(|&column| &self.table.columns[column]);
            Arc::new(index::build(&self.rows, (self.table.len)(&self.rows), columns))
        });
        Ok(index.clone())
    }
}

#[repr(C)]
struct Cursor<'a> {
    base: rusqlite::vtab::sqlite3_vtab_cursor,
    table: &'a TraceTable,
    plan_number: Option<c_int>,
    plan: Plan,
    order: Arc<Order>,
    /// The positions in `order` that are yet to come.
    left: Range<usize>,
    row: Option<usize>,
}

impl Cursor<'_> {
    #[inline]
    fn row_at(&self, position: usize) -> usize {
        (*self.order).as_ref().map_or(position, |ids| ids[position] as usize)
    }

    /// The first position left whose cell is not `before`.
    fn search(&self, column: &Column, before: impl Fn(Cell<'_>) -> bool) -> usize {
        let Range { mut start, mut end } = self.left;
        while start < end {
            let middle = start.midpoint(end);
            match before((column.cell)(&self.table.rows, self.row_at(middle))) {
                true => start = middle + 1,
                false => end = middle,
            }
        }
        start
    }

    /// Leaves the rows whose cell is at least, or at most, the value. Says whether it could.
    fn narrow(&mut self, column: usize, value: ValueRef<'_>, [lower, upper]: [bool; 2]) -> bool {
        let column = &self.table.table.columns[column];
        let bound = match (value, column.kind) {
            (ValueRef::Null, _) => {
                self.left.end = self.left.start;
                return true;
            }
            (ValueRef::Integer(value), Kind::Integer) => Cell::Integer(value),
            // No integer lies strictly between a real and its truncation.
            (ValueRef::Real(value), Kind::Integer) => Cell::Integer(value as i64),
            (ValueRef::Text(_), Kind::Text) if let Ok(text) = value.as_str() => Cell::Text(text),
            _ => return false,
        };
        if lower {
            self.left.start = self.search(column, |cell| cell < bound);
        }
        if upper {
            self.left.end = self.search(column, |cell| cell <= bound);
        }
        true
    }
}

// SAFETY: the struct is `repr(C)`, and starts with its `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, number: c_int, _: Option<&CStr>, arguments: &Filters<'_>) -> Result<()> {
        if self.plan_number.replace(number) != Some(number) {
            let plans = self.table.plans.lock().map_err(|_| Error::UnwindingPanic)?;
            self.plan = plans[number as usize].clone();
            self.order = self.table.index(&self.plan.columns)?;
        }
        self.left = 0..(self.table.table.len)(&self.table.rows);
        let Plan { equalities, bounds: [has_lower, _], .. } = self.plan;
        for (at, value) in arguments.iter().enumerate() {
            let is_lower = has_lower && at == equalities;
            let sides = if at < equalities { [true; 2] } else { [is_lower, !is_lower] };
            if !self.narrow(self.plan.columns[at.min(equalities)], value, sides) {
                break;
            }
        }
        self.next()
    }

    #[inline]
    fn next(&mut self) -> Result<()> {
        let position = if self.plan.backwards { self.left.next_back() } else { self.left.next() };
        self.row = position.map(|position| self.row_at(position));
        // In an index's order, rows lie far apart. Memory answers many requests as fast as one.
        if let Some(ids) = &*self.order
            && self.left.len() >= 2 * FORESEEN
            && self.left.len().is_multiple_of(FORESEEN)
        {
            let Range { start, end } = self.left;
            let soon = if self.plan.backwards { end - 2 * FORESEEN } else { start + FORESEEN };
            (self.table.table.expect)(&self.table.rows, &ids[soon..][..FORESEEN]);
        }
        Ok(())
    }

    fn eof(&self) -> bool {
        self.row.is_none()
    }

    #[inline]
    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let read = self.table.table.columns[column as usize].cell;
        context.set_result(match self.row.map(|row| read(&self.table.rows, row)) {
            None | Some(Cell::Null) => ValueRef::Null,
            Some(Cell::Integer(value)) => ValueRef::Integer(value),
            Some(Cell::Real(value)) => ValueRef::Real(value),
            Some(Cell::Text(text)) => ValueRef::Text(text.as_bytes()),
        })
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.row.unwrap_or_default() as i64)
    }
}
