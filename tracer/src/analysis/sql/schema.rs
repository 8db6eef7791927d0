//! Every table and column, and how a cell is read from the rows.

use std::sync::Arc;

use super::rows::*;
use super::tracks::Holder;
use crate::analysis::summary::policy_name;
use crate::prefetch::prefetch;
use crate::timeline::*;

pub struct Table {
    /// One that starts with `_` is shown through a view without it.
    pub name: &'static str,
    pub len: fn(&Rows) -> usize,
    /// These rows are about to be read.
    pub(super) expect: fn(&Rows, &[u32]),
    pub columns: &'static [Column],
}

pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    pub cell: fn(&Rows, usize) -> Cell<'_>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Integer,
    Real,
    Text,
}

/// Within a column, cells compare as SQLite compares them.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a str),
}

impl Table {
    /// The name under which users know it.
    pub fn shown_name(&self) -> &'static str {
        self.name.trim_start_matches('_')
    }
}

/// In each cell's expression, the three names are the `Rows`, the row's position and the row.
macro_rules! tables {
    (|$all:ident, $id:ident, $row:ident| $($name:literal in $rows:expr => {
        $($column:literal $kind:ident $cell:expr,)*
    })*) => {
        &[$(Table {
            name: $name,
            len: |$all| $rows.len(),
            expect: |$all, ids| ids.iter().for_each(|&id| prefetch(&$rows[id as usize])),
            columns: &[$(Column {
                name: $column,
                kind: Kind::$kind,
                cell: |$all, $id| {
                    #[allow(unused_variables)]
                    let $row = &$rows[$id];
                    Cell::from($cell)
                },
            }),*],
        }),*]
    };
}

macro_rules! field {
    ($value:expr, $pattern:pat => $field:expr) => {
        if let $pattern = $value { $field } else { None }
    };
}

pub static TABLES: &[Table] = tables! { |all, id, row|
    "thread_state" in all.states => {
        "id" Integer all.first_ids.state + id,
        "ts" Integer row.ts,
        "dur" Integer row.dur,
        "cpu" Integer field!(row.detail, Detail::Running { cpu, .. } => cpu),
        "utid" Integer row_of(row.thread),
        "state" Text row.state,
        "io_wait" Integer row.state.is_uninterruptible().then_some(row.state == State::UninterruptibleIo),
        "blocked_function" Text blocked_function(row, all),
        "waker_utid" Integer row.waking_thread().map(row_of),
        "waker_id" Integer all.waker_row(id),
        "irq_context" Integer interrupted(row),
        "ucpu" Integer field!(row.detail, Detail::Running { cpu, .. } => cpu),
        "waker_irq" Text row.waker().and_then(|waker| all.interrupts.get(&waker)),
        "rq_cpu" Integer field!(row.detail, Detail::Waiting { cpu, .. } | Detail::Throttled { cpu, .. } => cpu),
        "syscall" Text syscall(row, all),
        "throttled" Integer throttled(row, all.sees),
        "clipped" Integer row.clipped,
    }
    "sched" in all.runs() => {
        "id" Integer all.first_ids.run + id,
        "ts" Integer row.ts,
        "dur" Integer row.dur,
        "cpu" Integer row.cpu,
        "utid" Integer row.thread,
        "end_state" Text row.end_state.filter(|&state| state != State::Unknown),
        "priority" Integer row.priority,
        "ucpu" Integer row.cpu,
        "ts_end" Integer row.ts + row.dur,
    }
    "thread" in all.threads => {
        "utid" Integer id,
        "id" Integer id,
        "tid" Integer row.tid,
        "name" Text row.name.as_ref(),
        "start_ts" Integer row.start,
        "end_ts" Integer row.end,
        "upid" Integer row.process,
        "is_main_thread" Integer row.tid.zip(all.processes[row.process as usize].pid).map(|(tid, pid)| tid == pid),
        "is_idle" Integer id == 0,
        "in_scope" Integer row.in_scope,
        "kernel_thread" Integer row.kernel_thread,
        "policy" Text row.context.policy.and_then(policy_name),
        "nice" Integer row.context.nice,
        "affinity" Text row.context.affinity.as_ref(),
        "cgroup" Text row.cgroup.as_ref(),
    }
    "process" in all.processes => {
        "upid" Integer id,
        "id" Integer id,
        "pid" Integer row.pid,
        "name" Text row.name.as_ref(),
        "start_ts" Integer row.start,
        "end_ts" Integer row.end,
        "parent_upid" Integer row.parent,
    }
    "cpu" in all.cpus => {
        "id" Integer *row,
        "ucpu" Integer *row,
        "cpu" Integer *row,
    }
    "counter" in all.samples => {
        "id" Integer all.first_ids.sample + id,
        "ts" Integer row.ts,
        "track_id" Integer row.track,
        "value" Real row.value,
    }
    "slice" in all.slices => {
        "id" Integer id,
        "ts" Integer row.ts,
        "dur" Integer row.dur.map_or(Cell::Integer(-1), Cell::from),
        "track_id" Integer row.track,
        "category" Text row.category.as_ref(),
        "name" Text row.name.as_ref(),
        "depth" Integer row.depth,
        "parent_id" Integer row.parent,
        "arg_set_id" Integer row.has_args.then_some(id),
    }
    "_args" in all.args => {
        "id" Integer id,
        "arg_set_id" Integer row.set,
        "flat_key" Text &row.key,
        "key" Text &row.key,
        "int_value" Integer field!(row.value, ArgValue::Integer(value) => Some(value)),
        "string_value" Text field!(&row.value, ArgValue::Text(value) => Some(value)),
        "real_value" Real field!(row.value, ArgValue::Real(value) => Some(value)),
        "value_type" Text row.value_type,
    }
    "_track" in all.tracks => {
        "id" Integer id,
        "name" Text row.name.as_ref(),
        "type" Text row.kind,
        "parent_id" Integer row.parent,
        "unit" Text row.unit.as_ref(),
        "description" Text row.description.as_ref(),
        "is_counter" Integer row.is_counter,
        "utid" Integer field!(row.holder, Holder::Thread(thread) => Some(thread)),
        "upid" Integer field!(row.holder, Holder::Process(process) => Some(process)),
        "cpu" Integer field!(row.holder, Holder::Other(Owner::Cpu(cpu)) => Some(cpu)),
        "irq" Integer field!(row.holder, Holder::Other(Owner::Irq(line)) => Some(line.0)),
        "softirq" Integer field!(row.holder, Holder::Other(Owner::Softirq(vector)) => Some(vector.0)),
        "cgroup" Text row.cgroup.as_ref(),
    }
    "state_sample" in all.glimpses => {
        "ts" Integer row.ts,
        "dur" Integer row.dur,
        "utid" Integer row_of(row.thread),
        "state" Text row.state,
        "blocked_function" Text blocked_function(row, all),
        "syscall" Text syscall(row, all),
    }
    "thread_usage" in all.usages => {
        "ts" Integer row.start,
        "dur" Integer row.end - row.start,
        "utid" Integer row_of(row.thread),
        "running" Integer row.spent.running,
        "runnable" Integer row.spent.waiting,
        "sleeping" Integer row.spent.sleeping,
        "switches" Integer row.spent.switches,
    }
    "gap" in all.gaps => {
        "ts" Integer row.start_ns,
        "dur" Integer row.duration_ns,
        "cpu" Integer row.cpu,
        "lost" Integer row.lost,
    }
    "trace_bounds" in std::slice::from_ref(all) => {
        "start_ts" Integer row.start,
        "end_ts" Integer row.end,
    }
    "stats" in all.stats => {
        "name" Text &row.0,
        "value" Integer row.1,
    }
    "metadata" in all.metadata => {
        "name" Text row.0,
        "str_value" Text row.1.as_ref(),
        "int_value" Integer row.2,
    }
};

fn blocked_function<'a>(row: &StateRow, all: &'a Rows) -> Cell<'a> {
    field!(row.detail, Detail::Blocked { stack: Some(Tight(id)), .. } => all.blocked_functions.get(&id))
        .into()
}

fn syscall<'a>(row: &StateRow, all: &'a Rows) -> Cell<'a> {
    field!(row.detail, Detail::Blocked { syscall: Some(id), .. } => all.syscalls.get(&id)).into()
}

fn interrupted(row: &StateRow) -> Option<bool> {
    match row.waker()? {
        Waker::Unknown => None,
        waker => Some(!matches!(waker, Waker::Thread(_))),
    }
}

fn throttled(row: &StateRow, sees: Visibility) -> Option<bool> {
    match row.detail {
        Detail::Waiting { .. } => sees.throttling.then_some(false),
        Detail::Throttled { .. } => sees.throttling.then_some(true),
        _ => Some(false),
    }
}

macro_rules! cells {
    ($($from:ty => |$value:ident| $cell:expr;)*) => {$(
        impl<'a> From<$from> for Cell<'a> {
            #[inline]
            fn from($value: $from) -> Self {
                $cell
            }
        }
    )*};
}

cells! {
    i64 => |value| Self::Integer(value);
    u64 => |value| Self::Integer(value.try_into().unwrap_or(i64::MAX));
    usize => |value| Self::from(value as u64);
    u32 => |value| Self::Integer(value.into());
    u8 => |value| Self::Integer(value.into());
    i8 => |value| Self::Integer(value.into());
    bool => |value| Self::Integer(value.into());
    f64 => |value| Self::Real(value);
    Timestamp => |value| value.0.into();
    Nanos => |value| value.0.into();
    Cpu => |value| Self::Integer(value.0.into());
    Priority => |value| Self::Integer(value.0.into());
    State => |value| Self::Text(value.letters());
    &'a str => |value| Self::Text(value);
    &'a String => |value| Self::Text(value);
    &'a Box<str> => |value| Self::Text(value);
    &'a Arc<str> => |value| Self::Text(value);
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
