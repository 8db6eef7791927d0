//! The SQL functions that Perfetto's users expect.

use std::sync::Arc;

use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::{ToSql, Value};
use rusqlite::{Connection, Error, Result};

use super::rows::{ArgValue, Rows};

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_DETERMINISTIC
    .union(FunctionFlags::SQLITE_INNOCUOUS)
    .union(FunctionFlags::SQLITE_UTF8);
const TIME_UNITS: [(&str, i64); 5] =
    [("ns", 1), ("us", 1000), ("ms", 1_000_000), ("s", 1_000_000_000), ("min", 60_000_000_000)];

type Math = fn(f64) -> f64;
const MATH: [(&str, Math); 5] = [
    ("sqrt", f64::sqrt),
    ("ln", f64::ln),
    ("exp", f64::exp),
    ("log2", f64::log2),
    ("log10", f64::log10),
];

pub(super) fn create(connection: &Connection, rows: &Arc<Rows>) -> Result<()> {
    for (name, arity) in [
        ("translate_state", 1),
        ("translate_state", 2),
        ("sched_state_to_human_readable_string", 1),
        ("sched_state_io_to_human_readable_string", 2),
    ] {
        define(connection, name, arity, |call| {
            let io_wait = if call.len() > 1 { call.get(1)? } else { None };
            Ok(call.get::<Option<String>>(0)?.map(|state| translate_state(&state, io_wait)))
        })?;
    }
    let (start, end) = (rows.start, rows.end);
    for (name, value) in
        [("trace_start", start.0), ("trace_end", end.0), ("trace_dur", (end - start).0)]
    {
        define(connection, name, 0, move |_| Ok(i64::try_from(value).unwrap_or(i64::MAX)))?;
    }
    for (unit, nanos) in TIME_UNITS {
        define(connection, &format!("time_to_{unit}"), 1, move |call| {
            Ok(match call.get(0)? {
                Value::Integer(time) => Value::Integer(time / nanos),
                _ => call.get::<Option<f64>>(0)?.map(|time| time / nanos as f64).into(),
            })
        })?;
        define(connection, &format!("time_from_{unit}"), 1, move |call| {
            Ok(match call.get(0)? {
                Value::Integer(time) => time.checked_mul(nanos),
                _ => call.get::<Option<f64>>(0)?.map(|time| (time * nanos as f64).round() as i64),
            })
        })?;
    }
    for (name, function) in MATH {
        define(connection, name, 1, move |call| {
            Ok(call.get::<Option<f64>>(0)?.map(function).filter(|result| result.is_finite()))
        })?;
    }
    define(connection, "pow", 2, |call| {
        Ok(call.get::<Option<f64>>(0)?.zip(call.get(1)?).map(|(base, power)| base.powf(power)))
    })?;
    connection.create_aggregate_function("percentile", 2, FLAGS, Percentile)?;
    let rows = rows.clone();
    define(connection, "extract_arg", 2, move |call| {
        let (Some(set), Some(key)) = (call.get::<Option<i64>>(0)?, call.get_raw(1).as_str().ok())
        else {
            return Ok(Value::Null);
        };
        let from = rows.args.partition_point(|arg| i64::from(arg.set) < set);
        let args = rows.args[from..].iter().take_while(|arg| i64::from(arg.set) == set);
        Ok(match args.filter(|arg| *arg.key == *key).last().map(|arg| &arg.value) {
            None | Some(ArgValue::Null) => Value::Null,
            Some(&ArgValue::Integer(value)) => Value::Integer(value),
            Some(&ArgValue::Real(value)) => Value::Real(value),
            Some(ArgValue::Text(text)) => Value::Text(text.to_string()),
        })
    })
}

fn define<T: ToSql>(
    connection: &Connection,
    name: &str,
    arity: i32,
    function: impl Fn(&Context<'_>) -> Result<T> + Send + 'static,
) -> Result<()> {
    connection.create_scalar_function(name, arity, FLAGS, move |call| function(call))
}

/// It interpolates between neighbours, as SQLite's extension of that name does.
struct Percentile;

impl Aggregate<(Vec<f64>, f64), Option<f64>> for Percentile {
    fn init(&self, call: &mut Context<'_>) -> Result<(Vec<f64>, f64)> {
        match call.get(1)? {
            percent @ 0.0..=100.0 => Ok((Vec::new(), percent)),
            _ => Err(Error::UserFunctionError("a percentile is between 0 and 100".into())),
        }
    }

    fn step(&self, call: &mut Context<'_>, (values, _): &mut (Vec<f64>, f64)) -> Result<()> {
        values.extend(call.get::<Option<f64>>(0)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, all: Option<(Vec<f64>, f64)>) -> Result<Option<f64>> {
        Ok(all.and_then(|(mut values, percent)| {
            values.sort_unstable_by(f64::total_cmp);
            let rank = values.len().checked_sub(1)? as f64 * percent / 100.0;
            let [below, above] = [rank.floor(), rank.ceil()].map(|rank| values[rank as usize]);
            Some(below + (above - below) * rank.fract())
        }))
    }
}

/// A state as Perfetto's viewer shows it. What is no state, such as `Running`, stays as it is.
fn translate_state(state: &str, io_wait: Option<bool>) -> String {
    let mut words = String::new();
    for letter in state.chars() {
        let word = match letter {
            '+' if !words.is_empty() => {
                words += " (Preempted)";
                continue;
            }
            'R' => "Runnable",
            'S' => "Sleeping",
            'D' => match io_wait {
                Some(true) => "Uninterruptible Sleep (IO)",
                Some(false) => "Uninterruptible Sleep (non-IO)",
                None => "Uninterruptible Sleep",
            },
            'T' => "Stopped",
            't' => "Traced",
            'X' => "Exit (Dead)",
            'Z' => "Exit (Zombie)",
            'x' => "Task Dead",
            'I' => "Idle",
            'K' => "Wake Kill",
            'W' => "Waking",
            'P' => "Parked",
            'N' => "No Load",
            _ => return state.into(),
        };
        words += if words.is_empty() { "" } else { " + " };
        words += word;
    }
    words
}
