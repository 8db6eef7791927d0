//! A trace as SQLite tables with Perfetto's names. `docs/query.md` defines them.
//!
//! `Rows` holds the trace and `TABLES` describes it, cell by cell; neither knows of SQLite, which
//! reads them in place through one virtual table module. Indexes are built on first use.

mod annotations;
mod describe;
mod functions;
mod index;
mod load;
mod rows;
mod schema;
mod script;
mod slots;
mod span_join;
mod state_row;
mod stream;
#[cfg(test)]
mod stream_tests;
#[cfg(test)]
mod tests;
mod tracks;
mod vtab;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode};

pub use self::rows::Rows;
pub use self::schema::{Cell, Column, Kind, TABLES, Table};
pub use self::script::Script;
use self::span_join::SpanJoin;
pub use self::stream::Survey;

/// Takes the results of a script, one statement after another.
pub trait Results {
    fn begin(&mut self, columns: &[&str]) -> std::io::Result<()>;
    fn row(&mut self, cells: &[ValueRef<'_>]) -> std::io::Result<()>;
    fn end(&mut self) -> std::io::Result<()>;
}

/// It lives in memory, and can neither open nor write a file.
pub struct Database(Connection);

impl Database {
    pub fn new(rows: Rows) -> Result<Self> {
        let (mut connection, rows) = (Connection::open_in_memory()?, Arc::new(rows));
        // Large sorts would otherwise spill to temporary files.
        connection.execute_batch("PRAGMA temp_store = MEMORY")?;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        vtab::create_tables(&connection, &rows)?;
        functions::create(&connection, &rows)?;
        connection.execute_batch(include_str!("views.sql"))?;
        connection.authorizer(Some(authorise))?;
        Ok(Self(connection))
    }

    /// An error of `results` is returned as the `io::Error` that it is.
    pub fn run(&self, script: &Script, results: &mut impl Results) -> Result<()> {
        for statement in &script.statements {
            self.statement(&statement.sql, results).map_err(|error| match error.downcast() {
                Ok(error) => anyhow!("{}", explain(error, statement, script.has_many_lines)),
                Err(other) => other,
            })?;
        }
        Ok(())
    }

    fn statement(&self, sql: &str, results: &mut impl Results) -> Result<()> {
        if let Some(join) = SpanJoin::parse(sql)? {
            return join.create(&self.0);
        }
        let mut statement = self.0.prepare(sql)?;
        let names: Vec<_> = statement.column_names().map(String::from).collect();
        let mut rows = statement.query([])?;
        // A statement that fails at once should print no heading.
        let mut next = rows.next()?;
        if names.is_empty() {
            return Ok(());
        }
        results.begin(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
        while let Some(row) = next {
            let cells: Vec<_> = (0..names.len()).map(|at| row.get_ref_unwrap(at)).collect();
            results.row(&cells)?;
            next = rows.next()?;
        }
        Ok(results.end()?)
    }
}

/// A script may keep tables and views of its own, which last as long as it does.
fn authorise(context: AuthContext<'_>) -> Authorization {
    const SCHEMA_PRAGMAS: [&str; 4] = ["table_info", "table_xinfo", "table_list", "function_list"];
    let is_allowed = match context.action {
        AuthAction::Pragma { pragma_name, .. } => {
            SCHEMA_PRAGMAS.iter().any(|name| name.eq_ignore_ascii_case(pragma_name))
        }
        AuthAction::Function { function_name } => function_name != "load_extension",
        AuthAction::Attach { .. } | AuthAction::CreateVtable { .. } => false,
        AuthAction::Unknown { .. } => false,
        _ => true,
    };
    if is_allowed { Authorization::Allow } else { Authorization::Deny }
}

fn explain(error: rusqlite::Error, statement: &script::Statement, with_line: bool) -> String {
    let is_denied = error.sqlite_error_code() == Some(ErrorCode::AuthorizationForStatementDenied);
    let (message, offset) = match error {
        rusqlite::Error::SqlInputError { msg, offset, .. } => (msg, offset as usize),
        rusqlite::Error::InvalidParameterCount(..) => ("parameters have no values here".into(), 0),
        other => (other.to_string(), 0),
    };
    let advice = if is_denied {
        "; ATTACH, VACUUM, settings and virtual tables other than span joins are not available"
            .into()
    } else if message.starts_with("no such table") {
        let names = TABLES.iter().map(Table::shown_name);
        format!("; the tables are {}", names.collect::<Vec<_>>().join(", "))
    } else if message.starts_with("no such column") {
        "; `PRAGMA table_info(TABLE)` lists a table's columns".into()
    } else {
        String::new()
    };
    let before = statement.sql.bytes().take(offset);
    let line = statement.line + before.filter(|&byte| byte == b'\n').count();
    let place = if with_line { format!(" on line {line}") } else { String::new() };
    format!("SQL error{place}: {message}{advice}")
}
