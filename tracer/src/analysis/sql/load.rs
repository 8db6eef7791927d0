//! Turns a stream into rows.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::annotations::Annotations;
use super::describe::describe;
use super::rows::*;
use super::slots::Slots;
use super::tracks::Tracks;
use crate::analysis::summary::Gap;
use crate::fxt::{self, Ahead, ReadOutcome, Taps};
use crate::prefetch::prefetch;
use crate::text::{escape, interrupts};
use crate::timeline::*;

/// At 32 bytes each. It keeps every row's id within 32 bits.
pub(super) const MAX_ROWS: usize = 400_000_000;

impl Rows {
    pub fn of_file(path: &Path) -> Result<Self> {
        let (mut tracker, mut loader) = (Tracker::default(), Loader::default());
        let mut annotations = Annotations::default();
        let taps = Taps { others: Some(&mut |scanned| annotations.record(scanned)), bytes: None };
        let outcome =
            fxt::read(path, taps, |event, ahead| loader.apply(&mut tracker, event, ahead))?;
        tracker.finish(&mut loader);
        ensure!(loader.has_started, "{} {}", fxt::input_name(path), fxt::ReadOutcome::UNSTARTED);
        ensure!(!loader.is_full(), "the trace has more than {MAX_ROWS} rows, which is the limit");
        Ok(loader.finish(tracker.now(), annotations, outcome))
    }
}

#[derive(Default)]
pub(super) struct Loader {
    pub rows: Rows,
    pub slots: Slots,
    pub catalog: Catalog,
    pub has_started: bool,
    tracks: Tracks,
    /// By thread, the slot that its present state will fill.
    open_rows: Vec<usize>,
    /// By CPU, the slot of its latest idle time.
    open_idle: Vec<usize>,
    open_gaps: BTreeMap<Option<Cpu>, Timestamp>,
    end: Option<Box<End>>,
}

impl Loader {
    #[inline]
    pub fn apply(&mut self, tracker: &mut Tracker, event: &Event, ahead: Ahead) {
        if self.is_full() {
            return;
        }
        if tracker.is_crowded() {
            self.expect(tracker, ahead);
        }
        tracker.apply(event, self);
        match event {
            Event::Switch(Switch { cpu, next: Occupant::Idle, .. }) => {
                *grow_to(&mut self.open_idle, cpu.0.into()) = self.slots.reserve();
            }
            Event::Switch(_) | Event::Wake(Wake { created: false, .. }) | Event::Migrate { .. } => {
            }
            _ => {
                self.has_started = true;
                self.rare_event(event);
            }
        }
    }

    /// A sleep's slot was reserved long ago, and has left the caches.
    #[inline(always)]
    fn expect(&self, tracker: &Tracker, ahead: Ahead) {
        let open_row = |thread: Utid| self.open_rows.get(thread.index());
        if let Some(thread) = ahead.woken_later() {
            tracker.expect(thread);
            open_row(thread).map(prefetch);
        }
        ahead.woken_soon().and_then(open_row).inspect(|&&slot| self.slots.expect(slot));
    }

    fn is_full(&self) -> bool {
        self.slots.len() + self.rows.samples.len() > MAX_ROWS
    }

    fn rare_event(&mut self, event: &Event) {
        let rows = &mut self.rows;
        match *event {
            Event::Process(ref info) => {
                let row = grow_to(&mut rows.processes, row_of(info.upid));
                (row.pid, row.name) = (info.pid.map(|pid| pid.0.into()), text(&info.name));
                row.parent = row.parent.or(info.parent.map(row_of));
            }
            Event::Thread(ref info) => {
                let row = grow_to(&mut rows.threads, row_of(info.utid));
                (row.tid, row.name) = (info.tid.map(|tid| tid.0.into()), text(&info.name));
                (row.process, row.context) = (row_of(info.upid), info.context.clone());
                row.kernel_thread = info.kernel_thread;
                row.in_scope |= info.in_scope;
                while self.open_rows.len() <= info.utid.index() {
                    self.open_rows.push(self.slots.reserve());
                }
            }
            Event::Wake(Wake { ts, thread, .. }) => {
                let thread = grow_to(&mut rows.threads, row_of(thread));
                let process = grow_to(&mut rows.processes, thread.process);
                thread.start = Some(ts);
                if thread.tid.is_some() && thread.tid == process.pid {
                    process.start = Some(ts);
                }
            }
            Event::Exit { ts, thread } => grow_to(&mut rows.threads, row_of(thread)).end = Some(ts),
            Event::ProcessExit { ts, process } => {
                grow_to(&mut rows.processes, row_of(process)).end = Some(ts);
            }
            Event::Sample(Sample { ts, counter, owner, value }) => {
                if let Some(info) = self.catalog.counters.get(counter) {
                    let track = self.tracks.of_counter(info, owner);
                    rows.samples.push(SampleRow { ts, track, value: value as f64 });
                }
            }
            Event::Usage(ref usage) => rows.usages.push(**usage),
            Event::Gap { ts, cpu } => _ = self.open_gaps.entry(cpu).or_insert(ts),
            Event::GapEnd { ts, cpu, lost } => self.close_gap(cpu, ts, Some(lost)),
            Event::End(ref end) => self.end = Some(end.clone()),
            _ => self.catalog.declare(event),
        }
    }

    fn close_gap(&mut self, cpu: Option<Cpu>, ts: Timestamp, lost: Option<u64>) {
        if let Some(start_ns) = self.open_gaps.remove(&cpu) {
            self.rows.gaps.push(Gap { start_ns, duration_ns: ts - start_ns, cpu, lost });
        }
    }

    pub fn finish(mut self, now: Timestamp, others: Annotations, outcome: ReadOutcome) -> Rows {
        while let Some((&cpu, _)) = self.open_gaps.first_key_value() {
            self.close_gap(cpu, now, None);
        }
        describe(&mut self.rows, &self.catalog, self.end.as_deref(), outcome);
        self.name_ids();
        let Self { mut rows, mut tracks, slots, catalog, .. } = self;
        (rows.start, rows.end, rows.sees) = (catalog.trace.ts, now, catalog.trace.sees);
        rows.states = slots.into_rest();
        rows.settle_slots();
        rows.glimpses.sort_by_key(|row| row.ts);
        rows.gaps.sort_by_key(|gap| gap.start_ns);
        rows.cpus = catalog.trace.cpus.clone();
        let swapper = Some("swapper".to_owned());
        *grow_to(&mut rows.threads, 0) =
            ThreadRow { tid: Some(0), name: swapper, kernel_thread: true, ..ThreadRow::default() };
        grow_to(&mut rows.processes, 0).pid = Some(0);
        others.add_to(&mut rows, &mut tracks);
        rows.tracks = tracks.finish(&rows, &catalog);
        rows
    }

    /// A definition can follow its use, so names wait for the stream's end.
    fn name_ids(&mut self) {
        let (rows, catalog) = (&mut self.rows, &self.catalog);
        rows.syscalls = catalog.syscalls.clone();
        let function = |stack: &Stack| text(stack.innermost_function()?);
        rows.blocked_functions =
            catalog.stacks.iter().filter_map(|(&id, it)| Some((id, function(it)?))).collect();
        let paths: BTreeMap<_, Arc<str>> =
            catalog.cgroups.iter().map(|(id, it)| (id, escape::text(&it.path).into())).collect();
        for thread in &mut rows.threads {
            thread.cgroup = thread.context.cgroup.and_then(|id| paths.get(&id).cloned());
        }
        let irqs = (catalog.irqs.iter())
            .map(|(&line, name)| (Waker::Irq(line), interrupts::irq(line, Some(name))));
        let softirqs = (0..Softirq::NAMES.len() as u32)
            .map(Softirq)
            .map(|vector| (Waker::Softirq(vector), interrupts::softirq(vector)));
        rows.interrupts = irqs.chain(softirqs).chain([(Waker::Timer, "timer".into())]).collect();
    }
}

impl Observer for Loader {
    #[inline]
    fn interval(&mut self, interval: &Interval) {
        let Interval { thread, start, end, state, cpu, priority, end_state, clipped, .. } =
            *interval;
        let Some(open) = self.open_rows.get_mut(thread.index()) else { return };
        let detail = if state == State::Running {
            Detail::Running { cpu, priority, end_state }
        } else if state.waits_for_cpu() {
            let waker = interval.waker.map(Into::into);
            match interval.throttled_by {
                Some(_) => Detail::Throttled { cpu, waker },
                None => Detail::Waiting { cpu, waker },
            }
        } else {
            Detail::Blocked {
                syscall: interval.syscall,
                stack: interval.stack(StackRole::Kernel).map(Tight),
            }
        };
        let row = StateRow { ts: start, dur: end - start, thread, state, clipped, detail };
        if let Some(state) = interval.sampled {
            self.rows.glimpses.push(StateRow { state, ..row });
        }
        self.slots.fill(*open, row);
        *open = self.slots.reserve();
    }

    #[inline]
    fn cpu_slice(&mut self, slice: &CpuSlice) {
        if slice.occupant == Occupant::Idle {
            self.slots.fill_idle(self.open_idle[slice.cpu.index()], slice);
        }
    }
}

#[inline]
fn grow_to<T: Default>(rows: &mut Vec<T>, row: u32) -> &mut T {
    if rows.len() <= row as usize {
        rows.resize_with(row as usize + 1, T::default);
    }
    &mut rows[row as usize]
}

fn text(name: &Name) -> Option<String> {
    (!name.0.is_empty()).then(|| escape::text(name))
}
