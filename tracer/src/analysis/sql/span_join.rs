//! Perfetto's `SPAN_JOIN`, `SPAN_LEFT_JOIN` and `SPAN_OUTER_JOIN`: where the spans of two tables
//! meet in time. The result is an ordinary table, filled at once.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::types::Value;
use rusqlite::{Connection, ToSql, params_from_iter};

pub(super) struct SpanJoin {
    name: String,
    /// Each table, and the column by which it is partitioned.
    sides: [(String, Option<String>); 2],
    /// Whether each side's time is kept where the other has no span.
    keeps: [bool; 2],
}

struct Side {
    /// Besides the time and the partition.
    columns: Vec<String>,
    /// In order of time. A side without a partition has them all under `None`.
    spans: BTreeMap<Option<i64>, Vec<Span>>,
}

struct Span {
    ts: i64,
    /// Before `ts` for a slice that never ends, which counts as an instant.
    end: i64,
    cells: Box<[Value]>,
}

/// A span, or the time between two.
type Piece<'a> = (i64, i64, Option<&'a [Value]>);

impl SpanJoin {
    /// `None` for any other statement.
    pub fn parse(sql: &str) -> Result<Option<Self>> {
        let (head, arguments) = sql.split_once('(').unwrap_or((sql, ""));
        let words: Vec<_> = head.split_whitespace().collect();
        let lower: Vec<_> = words.iter().map(|word| word.to_ascii_lowercase()).collect();
        let keeps = match lower.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["create", "virtual", "table", .., _, "using", module] => match module {
                "span_join" => [false, false],
                "span_left_join" => [true, false],
                "span_outer_join" => [true, true],
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let side = |text: &str| match text.split_whitespace().collect::<Vec<_>>()[..] {
            [table] => Some((table.into(), None)),
            [table, by, column] if by.eq_ignore_ascii_case("partitioned") => {
                Some((table.into(), Some(column.into())))
            }
            _ => None,
        };
        let sides = arguments.trim_end().strip_suffix(')').and_then(|it| it.split_once(','));
        let (left, right) = sides
            .and_then(|(left, right)| side(left).zip(side(right)))
            .context("a span join takes two tables, each as TABLE or TABLE PARTITIONED COLUMN")?;
        if let (Some(left), Some(right)) = (&left.1, &right.1) {
            let is_same = String::as_str(left).eq_ignore_ascii_case(right);
            ensure!(is_same, "a span join cannot be partitioned by both {left} and {right}");
        }
        Ok(Some(Self { name: words[words.len() - 3].into(), sides: [left, right], keeps }))
    }

    pub fn create(&self, connection: &Connection) -> Result<()> {
        let [left, right] = self
            .sides
            .each_ref()
            .map(|(table, partition)| Side::read(connection, table, partition.as_deref()));
        let (sides, name) = ([left?, right?], &self.name);
        let partition = self.sides.iter().find_map(|(_, partition)| partition.clone());
        let others = sides.iter().flat_map(|side| &side.columns);
        let quoted = others.map(|column| format!("\"{}\"", column.replace('"', "\"\"")));
        let columns: Vec<_> = ["ts".into(), "dur".into()]
            .into_iter()
            .chain(partition.clone())
            .chain(quoted)
            .collect();
        connection.execute(&format!("CREATE TABLE {name}({})", columns.join(", ")), [])?;
        let blanks = vec!["?"; columns.len()].join(", ");
        let mut insert = connection.prepare(&format!("INSERT INTO {name} VALUES ({blanks})"))?;
        let nulls = sides.each_ref().map(|side| vec![Value::Null; side.columns.len()]);
        let keys = sides.iter().flat_map(|side| side.spans.keys().copied());
        let keys: BTreeSet<_> = keys.filter(|key| key.is_some() == partition.is_some()).collect();
        connection.execute_batch("SAVEPOINT span_join")?;
        for key in keys {
            let pieces = [0, 1].map(|at| sides[at].pieces(key, self.keeps[1 - at]));
            for (ts, dur, cells) in meetings(&pieces[0], &pieces[1]) {
                let own = [ts, dur].into_iter().chain(key).map(Value::Integer).collect::<Vec<_>>();
                let cells = [0, 1].map(|at| cells[at].unwrap_or(&nulls[at]));
                let row = own.iter().chain(cells.into_iter().flatten());
                insert.execute(params_from_iter(row.map(|cell| cell as &dyn ToSql)))?;
            }
        }
        Ok(connection.execute_batch("RELEASE span_join")?)
    }
}

impl Side {
    fn read(connection: &Connection, table: &str, partition: Option<&str>) -> Result<Self> {
        let own: Vec<_> = ["ts", "dur"].into_iter().chain(partition).collect();
        let mut select =
            connection.prepare(&format!("SELECT {}, * FROM {table}", own.join(", ")))?;
        let names = select.column_names().map(String::from).enumerate();
        let (places, columns): (Vec<_>, Vec<_>) =
            names.filter(|(_, name)| !own.iter().any(|it| it.eq_ignore_ascii_case(name))).unzip();
        let (mut spans, mut rows) = (BTreeMap::<_, Vec<_>>::new(), select.query([])?);
        while let Some(row) = rows.next()? {
            let number = |at: usize| match row.get(at)? {
                Value::Integer(number) => Ok(Some(number)),
                Value::Real(number) if at < 2 => Ok(Some(number as i64)),
                Value::Null => Ok(None),
                _ => bail!("for a span join, {} of {table} must be an integer", own[at]),
            };
            let key = if partition.is_some() { number(2)? } else { None };
            let (ts, dur) = (number(0)?.unwrap_or(0), number(1)?.unwrap_or(0));
            if key.is_some() == partition.is_some() {
                let cells = places.iter().map(|&at| row.get(at)).collect::<Result<_, _>>()?;
                spans.entry(key).or_default().push(Span { ts, end: ts.saturating_add(dur), cells });
            }
        }
        for spans in spans.values_mut() {
            spans.sort_by_key(|span| (span.ts, span.end));
            if let Some([_, Span { ts, .. }]) = spans.array_windows().find(|[a, b]| b.ts < a.end) {
                bail!(
                    "spans of {table} overlap at ts {ts}, and a span join cannot have that within a partition"
                );
            }
        }
        Ok(Self { columns, spans })
    }

    fn pieces(&self, key: Option<i64>, with_gaps: bool) -> Vec<Piece<'_>> {
        let spans = self.spans.get(&key).or(self.spans.get(&None));
        let (mut pieces, mut covered) = (Vec::new(), i64::MIN);
        for Span { ts, end, cells } in spans.into_iter().flatten() {
            pieces.extend((with_gaps && covered < *ts).then_some((covered, *ts, None)));
            pieces.push((*ts, *end, Some(&**cells)));
            covered = *end.max(ts);
        }
        pieces.extend(with_gaps.then_some((covered, i64::MAX, None)));
        pieces
    }
}

/// The time, length and cells of each overlap.
fn meetings<'a>(
    mut left: &'a [Piece<'a>],
    mut right: &'a [Piece<'a>],
) -> impl Iterator<Item = (i64, i64, [Option<&'a [Value]>; 2])> {
    std::iter::from_fn(move || {
        loop {
            let (a, b) = (*left.first()?, *right.first()?);
            let first = if a.1.max(a.0) <= b.1.max(b.0) { &mut left } else { &mut right };
            first.split_off_first();
            let meet = (a.0 == b.0 && a.2.is_some() && b.2.is_some())
                || (b.0..b.1).contains(&a.0)
                || (a.0..a.1).contains(&b.0);
            if meet && a.2.or(b.2).is_some() {
                let ts = a.0.max(b.0);
                return Some((ts, a.1.min(b.1).saturating_sub(ts), [a.2, b.2]));
            }
        }
    })
}
