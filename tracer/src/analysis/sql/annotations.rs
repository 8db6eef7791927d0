//! The slices, instants and counters that other programs write. They may come in any order.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::rows::*;
use super::tracks::Tracks;
use crate::fxt::wire::{self, EventKind, Koid, ObjectType, Provider, Record, Scanned, Value};
use crate::text::escape;
use crate::timeline::{Nanos, Timestamp};

const MAX_ITEMS: usize = 50_000_000;
/// Longer parts of a counter's name are cut, since each counter has a copy of its own.
const NAME_CHARS: usize = 256;
/// How far down a track's open slices an asynchronous end looks for its name.
const NAME_REACH: usize = 64;

#[derive(Default)]
pub(super) struct Annotations {
    marks: Vec<Mark>,
    args: Vec<ArgRow>,
    strings: HashMap<Box<[u8]>, Arc<str>>,
    thread_names: HashMap<Koid, Arc<str>>,
    process_names: HashMap<Koid, Arc<str>>,
}

struct Mark {
    ts: Timestamp,
    action: Action,
    /// The id of a counter, or the correlation id of an asynchronous event.
    id: Option<u64>,
    thread: wire::Thread,
    name: Option<Arc<str>>,
    category: Option<Arc<str>>,
    args: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Begin,
    End,
    Instant,
    Whole(Nanos),
    Count,
}

impl Annotations {
    pub fn record(&mut self, &Scanned { record, provider, .. }: &Scanned<'_>) -> Result<()> {
        match record {
            // The reader counts and reports the records that make no sense.
            Record::Event(event) => _ = self.mark(event, provider),
            Record::KernelObject(object) => {
                let name = self.string(object.name, provider);
                match object.object_type {
                    ObjectType::THREAD => self.thread_names.extend(Some(object.koid).zip(name)),
                    ObjectType::PROCESS => self.process_names.extend(Some(object.koid).zip(name)),
                    _ => {}
                }
            }
            _ => {}
        }
        ensure!(
            self.marks.len() + self.args.len() <= MAX_ITEMS,
            "it has more than {MAX_ITEMS} events and arguments from other programs, which is the limit"
        );
        Ok(())
    }

    fn mark(&mut self, event: &wire::EventRecord<'_>, provider: &Provider) -> Option<()> {
        let ts = Timestamp(provider.nanos(event.ticks)?);
        let thread = provider.thread(event.thread)?;
        let (action, id) = match event.kind {
            EventKind::Instant => (Action::Instant, None),
            EventKind::Counter { id } => (Action::Count, Some(id)),
            EventKind::DurationBegin => (Action::Begin, None),
            EventKind::DurationEnd => (Action::End, None),
            EventKind::DurationComplete { end_ticks } => {
                (Action::Whole(Nanos(provider.nanos(end_ticks)?.checked_sub(ts.0)?)), None)
            }
            EventKind::AsyncBegin { id } => (Action::Begin, Some(id)),
            EventKind::AsyncInstant { id } => (Action::Instant, Some(id)),
            EventKind::AsyncEnd { id } => (Action::End, Some(id)),
            _ => return None,
        };
        let first_arg = self.args.len();
        for argument in event.arguments.clone().flatten() {
            let integer = |kind, value: u64| (kind, ArgValue::Integer(value as i64));
            let (value_type, value) = match argument.value {
                Value::Int32(value) => ("int", ArgValue::Integer(value.into())),
                Value::Int64(value) => ("int", ArgValue::Integer(value)),
                Value::Uint32(value) => integer("int", value.into()),
                Value::Uint64(value) => integer("uint", value),
                Value::Koid(Koid(value)) => integer("int", value),
                Value::Pointer(value) => integer("pointer", value),
                Value::Bool(value) => integer("bool", value.into()),
                Value::Double(value) => ("real", ArgValue::Real(value)),
                Value::String(text) => {
                    ("string", ArgValue::Text(self.string(text, provider).unwrap_or_default()))
                }
                Value::Blob(bytes) => ("string", ArgValue::Text(hex::encode(bytes).into())),
                Value::Null | Value::Unknown => ("null", ArgValue::Null),
            };
            let key = self.string(argument.name, provider).unwrap_or_default();
            self.args.push(ArgRow { set: 0, key, value_type, value });
        }
        let [name, category] = [event.name, event.category].map(|it| self.string(it, provider));
        let args = first_arg..self.args.len();
        self.marks.push(Mark { ts, action, id, thread, name, category, args });
        Some(())
    }

    fn string(&mut self, reference: wire::StrRef<'_>, provider: &Provider) -> Option<Arc<str>> {
        let bytes = provider.string(reference).filter(|bytes| !bytes.is_empty())?;
        if !self.strings.contains_key(bytes) {
            self.strings.insert(bytes.into(), escape::text(&bytes.into()).into());
        }
        self.strings.get(bytes).cloned()
    }

    pub fn add_to(mut self, rows: &mut Rows, tracks: &mut Tracks) {
        if self.marks.is_empty() {
            return;
        }
        // A whole slice is written as it ends, so after the children that start with it.
        self.marks.sort_by_key(|mark| match mark.action {
            Action::Whole(length) => (mark.ts, Some(Reverse(length))),
            _ => (mark.ts, None),
        });
        let mut owners = Owners::of(rows);
        let mut stacks = HashMap::<u32, Nesting>::default();
        let mut unmatched_ends = 0;
        for mark in &self.marks {
            let (thread, process) = owners.find(mark, &self, rows);
            let args = &self.args[mark.args.clone()];
            let length = if let Action::Whole(length) = mark.action { length } else { Nanos::ZERO };
            (rows.start, rows.end) = (rows.start.min(mark.ts), rows.end.max(mark.ts + length));
            let track = match (mark.action, mark.id) {
                (Action::Count, _) => {
                    count(mark, args, process, rows, tracks);
                    continue;
                }
                (_, Some(id)) => tracks.of_async(process, id, &mark.name),
                (_, None) => tracks.of_thread(thread),
            };
            let nesting = stacks.entry(track).or_default();
            let slice = match mark.action {
                Action::End => nesting.close(mark, &mut rows.slices),
                Action::Begin => Some(nesting.open(mark, track, None, &mut rows.slices)),
                _ => Some(nesting.open(mark, track, Some(length), &mut rows.slices)),
            };
            let Some(set) = slice else {
                unmatched_ends += 1;
                continue;
            };
            rows.slices[set as usize].has_args |= !args.is_empty();
            let copy =
                |it: &ArgRow| ArgRow { set, key: it.key.clone(), value: it.value.clone(), ..*it };
            rows.args.extend(args.iter().map(copy));
        }
        rows.args.sort_by_key(|arg| arg.set);
        rows.samples.sort_by_key(|sample| sample.ts);
        rows.stats.push(("misplaced_end_event".into(), unmatched_ends));
    }
}

/// Each numeric argument is a counter, named as Perfetto names it.
fn count(mark: &Mark, args: &[ArgRow], process: u32, rows: &mut Rows, tracks: &mut Tracks) {
    for arg in args {
        let value = match (arg.value_type, &arg.value) {
            ("int", &ArgValue::Integer(value)) => value as f64,
            ("uint", &ArgValue::Integer(value)) => value as u64 as f64,
            (_, &ArgValue::Real(value)) => value,
            _ => continue,
        };
        let (name, id) = (mark.name.as_deref().unwrap_or_default(), mark.id.unwrap_or_default());
        let name = format!("{name:.NAME_CHARS$}:{:.NAME_CHARS$}:{id}", arg.key);
        let track = tracks.of_named_counter(process, name.into());
        rows.samples.push(SampleRow { ts: mark.ts, track, value });
    }
}

/// The slices of one track that may yet get a child.
#[derive(Default)]
struct Nesting {
    enclosing: Vec<u32>,
    unended: Vec<u32>,
}

impl Nesting {
    fn open(
        &mut self,
        mark: &Mark,
        track: u32,
        dur: Option<Nanos>,
        all: &mut Vec<SliceRow>,
    ) -> u32 {
        let is_over = |id: &mut u32| {
            let slice = &all[*id as usize];
            slice.dur.is_some_and(|dur| slice.ts + dur <= mark.ts)
        };
        while self.enclosing.pop_if(is_over).is_some() {}
        let (id, depth) = (all.len() as u32, self.enclosing.len() as u32);
        let (name, category) = (mark.name.clone(), mark.category.clone());
        let parent = self.enclosing.last().copied();
        all.push(SliceRow {
            ts: mark.ts,
            dur,
            track,
            name,
            category,
            depth,
            parent,
            has_args: false,
        });
        self.enclosing.push(id);
        self.unended.extend(dur.is_none().then_some(id));
        id
    }

    fn close(&mut self, mark: &Mark, all: &mut [SliceRow]) -> Option<u32> {
        let reach = if mark.id.is_some() { NAME_REACH } else { 0 };
        let mut innermost = self.unended.iter().rev().take(reach);
        let below_top = innermost.position(|&id| all[id as usize].name == mark.name).unwrap_or(0);
        let id = self.unended.remove(self.unended.len().checked_sub(1)? - below_top);
        let slice = &mut all[id as usize];
        slice.dur = Some(mark.ts - slice.ts);
        Some(id)
    }
}

/// The rows of each kernel id, earliest lifetime first. Other programs know no other ids.
struct Owners {
    threads: HashMap<Koid, Vec<u32>>,
    processes: HashMap<Koid, u32>,
}

impl Owners {
    fn of(rows: &Rows) -> Self {
        let mut threads = HashMap::<Koid, Vec<u32>>::default();
        for (tid, row) in rows.threads.iter().zip(0..).filter_map(|(it, row)| Some((it.tid?, row)))
        {
            threads.entry(Koid(tid)).or_default().push(row);
        }
        let processes = rows.processes.iter().zip(0..);
        let processes = processes.filter_map(|(it, row)| Some((Koid(it.pid?), row))).collect();
        Self { threads, processes }
    }

    /// The rows of the mark's thread and process, which are added if no scheduling record had them.
    fn find(&mut self, mark: &Mark, names: &Annotations, rows: &mut Rows) -> (u32, u32) {
        let wire::Thread { thread: tid, process: pid } = mark.thread;
        let process = *self.processes.entry(pid).or_insert_with(|| {
            let name = names.process_names.get(&pid).map(|name| name.to_string());
            rows.processes.push(ProcessRow { pid: Some(pid.0), name, ..ProcessRow::default() });
            rows.processes.len() as u32 - 1
        });
        let lifetimes = self.threads.entry(tid).or_insert_with(|| {
            let (tid, name) = (Some(tid.0), names.thread_names.get(&tid).map(|it| it.to_string()));
            rows.threads.push(ThreadRow {
                tid,
                name,
                process,
                in_scope: true,
                ..Default::default()
            });
            vec![rows.threads.len() as u32 - 1]
        });
        let has_ended =
            |&row: &u32| rows.threads[row as usize].end.is_some_and(|end| end < mark.ts);
        let thread = lifetimes[lifetimes.partition_point(has_ended).min(lifetimes.len() - 1)];
        let own = rows.threads[thread as usize].process;
        (thread, if rows.processes[own as usize].pid == Some(pid.0) { own } else { process })
    }
}
