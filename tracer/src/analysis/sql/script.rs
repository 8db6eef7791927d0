//! SQL as people save it, cut into statements that SQLite understands.

use anyhow::{Result, bail, ensure};

/// Perfetto's modules whose views and functions are always there.
const MODULES: [&str; 4] =
    ["sched.states", "sched.with_context", "slices.with_context", "time.conversion"];

pub struct Script {
    pub(super) statements: Vec<Statement>,
    pub(super) has_many_lines: bool,
}

pub(super) struct Statement {
    pub sql: String,
    /// Where it starts, counting from 1.
    pub line: usize,
}

impl Script {
    pub const MAX_BYTES: usize = 16 << 20;

    /// Takes UTF-8, or UTF-16 with a byte order mark.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.len() <= Self::MAX_BYTES, "the SQL is over 16 MiB, which is the limit");
        let Some(text) = decode(bytes).filter(|text| !text.contains('\0')) else {
            bail!("the SQL is not text in UTF-8 or UTF-16");
        };
        let (mut statements, mut line) = (Vec::new(), 1);
        let (mut sql, mut start) = (String::new(), line);
        for token in tokens(&text).chain([";"]) {
            let is_blank = is_comment(token) || token.chars().all(is_space);
            if token == ";" {
                statements.extend(translate(std::mem::take(&mut sql), start)?);
            } else if !is_blank {
                start = if sql.is_empty() { line } else { start };
                sql += token;
            } else if !sql.is_empty() {
                // Lines keep their numbers.
                sql.push(if token == "\n" { '\n' } else { ' ' });
                sql.extend(token.matches('\n').filter(|_| is_comment(token)));
            }
            line += token.matches('\n').count();
        }
        ensure!(!statements.is_empty(), "the SQL holds no statement to run");
        Ok(Self { statements, has_many_lines: text.trim_end().contains('\n') })
    }
}

fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, []) = rest.as_chunks() else { return None };
        char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes.into()).ok(),
    }
}

/// Text copied from a page has no-break spaces, and joined files have several byte order marks.
fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
}

fn is_comment(token: &str) -> bool {
    token.starts_with("--") || token.starts_with("/*")
}

/// Each comment and quotation whole, and every other character alone.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let through = |from: usize, close: &str| {
            rest[from..].find(close).map_or(rest.len(), |at| from + at + close.len())
        };
        let len = match rest.chars().next()? {
            '-' if rest.starts_with("--") => rest.find(['\n', '\r']).unwrap_or(rest.len()),
            '/' if rest.starts_with("/*") => through(2, "*/"),
            '\'' | '"' | '`' => through(1, &rest[..1]),
            '[' => through(1, "]"),
            other => other.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(len);
        Some(token)
    })
}

/// Turns what Perfetto adds to SQLite into plain SQLite, or into nothing.
fn translate(mut sql: String, line: usize) -> Result<Option<Statement>> {
    let words: Vec<_> = sql.split_whitespace().take(5).map(str::to_ascii_lowercase).collect();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => return Ok(None),
        ["include", "perfetto", "module", module] => {
            let known = MODULES.join(", ");
            ensure!(MODULES.contains(&module), "of Perfetto's modules, there are only {known}");
            return Ok(None);
        }
        ["create", "perfetto", kind, ..] | ["create", "or", "replace", "perfetto", kind] => {
            ensure!(
                matches!(kind, "table" | "view"),
                "CREATE PERFETTO works only for a TABLE or a VIEW"
            );
            let kind_at = sql.to_ascii_lowercase().find(kind).unwrap_or_default();
            sql.replace_range(..kind_at, "CREATE ");
        }
        _ => {}
    }
    sql.truncate(sql.trim_end().len());
    Ok(Some(Statement { sql, line }))
}
