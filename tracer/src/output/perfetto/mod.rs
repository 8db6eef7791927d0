//! Writes a trace as Perfetto's protobuf, in one pass. `docs/perfetto.md` says what it shows.

mod compact;
mod cpus;
mod ftrace;
mod packets;
mod proto;
mod recording;
mod sched;
mod tasks;
#[cfg(test)]
mod tests;
mod tracks;
mod waits;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use foldhash::HashMap;

use self::cpus::{Interrupt, MAX_CPUS, ShownCpu};
use self::ftrace::{Ftrace, Task};
use self::packets::Packets;
use self::tasks::{Numbers, ShownProcess, ShownThread};
use crate::fxt::{self, Ahead};
use crate::prefetch::prefetch;
use crate::text::{escape, interrupts};
use crate::timeline::*;

/// Returns what the user should know of the result, one sentence each. An error in writing is an
/// `io::Error`.
pub fn export(trace: &Path, out: &mut dyn Write) -> Result<Vec<String>> {
    let (mut tracker, mut writer) = (Tracker::default(), Writer::new(out));
    let (mut has_started, mut has_gap) = (false, false);
    let outcome = fxt::read(trace, Default::default(), |event, ahead| {
        if tracker.is_crowded() {
            writer.expect(&tracker, ahead);
        }
        has_started = true;
        has_gap |= matches!(event, Event::Gap { .. });
        writer.apply(&mut tracker, event);
    })?;
    let (left_out, fault) = (outcome.left_to_others(), outcome.fault.map(|it| it.to_string()));
    if writer.cpus.is_empty() && (!has_started || writer.names.0.trace.source == Source::Foreign) {
        match fault {
            Some(fault) if left_out == 0 => bail!("{fault}, before any scheduling record"),
            _ => bail!("the trace has no scheduling records; Perfetto opens the FXT file as it is"),
        }
    }
    writer.finish(tracker, fault.as_deref())?;
    let others = (left_out > 0).then(|| {
        format!(
            "{left_out} records of another program, such as slices and counters, are left out; \
             Perfetto shows them from the FXT file itself"
        )
    });
    let loss = has_gap.then(|| "events were lost; the track `Lost events` shows when".into());
    Ok(fault.into_iter().chain(loss).chain(others).collect())
}

struct Writer<'a> {
    out: Packets<'a>,
    names: Names,
    start: Timestamp,
    has_ended: bool,
    open_gaps: BTreeMap<Option<Cpu>, Timestamp>,

    threads: IdMap<Utid, ShownThread>,
    processes: IdMap<Upid, ShownProcess>,
    numbers: Numbers,
    idle: Task,
    /// By their names, the processes that hold stand-ins.
    stand_in_pids: BTreeMap<&'static str, u32>,

    cpus: Vec<Option<ShownCpu>>,
    any_cpu: Ftrace,
    spare_cpu: Option<Ftrace>,
    interrupts: HashMap<Waker, Interrupt>,
    cpu_past_limit: Option<Cpu>,

    tracks: tracks::Tracks,
    waits: waits::Waits,
}

/// The trace's definitions, without its threads and processes.
#[derive(Default)]
struct Names(Catalog);

impl<'a> Writer<'a> {
    fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out: Packets::new(out),
            names: Names::default(),
            start: Timestamp::default(),
            has_ended: false,
            open_gaps: BTreeMap::new(),
            threads: IdMap::default(),
            processes: IdMap::default(),
            numbers: Numbers::default(),
            idle: cpus::idle_task(),
            stand_in_pids: BTreeMap::new(),
            cpus: Vec::new(),
            any_cpu: Ftrace::new(Cpu(0)),
            spare_cpu: None,
            interrupts: HashMap::default(),
            cpu_past_limit: None,
            tracks: tracks::Tracks::default(),
            waits: waits::Waits::default(),
        }
    }

    #[inline(always)]
    fn expect(&self, tracker: &Tracker, ahead: Ahead) {
        if let Some(thread) = ahead.woken_later() {
            tracker.expect(thread);
            self.threads.expect(thread);
        }
        if let Some(thread) = ahead.woken_soon().and_then(|thread| self.threads.get(thread)) {
            prefetch(&*thread.task.comm);
        }
    }

    #[inline]
    fn apply(&mut self, tracker: &mut Tracker, event: &Event) {
        if self.out.has_failed() {
            return;
        }
        tracker.apply(event, self);
        match event {
            Event::Switch(switch) => self.switch(switch, tracker.now()),
            Event::Wake(wake) => self.wake(wake, tracker.now()),
            _ => self.apply_rare(event, tracker.now()),
        }
    }

    #[inline(never)]
    fn apply_rare(&mut self, event: &Event, now: Timestamp) {
        match *event {
            Event::Start(ref trace) => {
                self.names.0.declare(event);
                self.begin(trace);
            }
            Event::Process(ref info) => self.declare_process(info),
            Event::Thread(ref info) => self.declare_thread(info),
            Event::Exit { thread, .. } => self.exit(thread, now),
            Event::ProcessExit { process, .. } => self.process_exit(process, now),
            Event::Snapshot(ref found) => self.found(found, now),
            Event::Retract { thread, .. } => self.mark_lost(thread),
            Event::Gap { cpu, .. } => _ = self.open_gaps.entry(cpu).or_insert(now),
            Event::GapEnd { cpu, lost, .. } => self.close_gap(cpu, now, Some(lost)),
            Event::Sample(ref sample) => self.sample(sample),
            Event::Usage(ref usage) if self.names.0.trace.sees.only_samples => self.usage(usage),
            Event::Trigger(ref trigger) => self.trigger(trigger),
            Event::End(ref end) => self.end(end),
            Event::Stack(_) | Event::Cgroup(_) => {
                self.names.0.declare(event);
                self.write_named_waits(waits::MAX_WAITING);
            }
            _ => self.names.0.declare(event),
        }
    }

    fn finish(mut self, mut tracker: Tracker, fault: Option<&str>) -> Result<()> {
        if let Some(cpu) = self.cpu_past_limit {
            bail!("the trace has CPU {cpu}, and the export takes only CPUs below {MAX_CPUS}");
        }
        tracker.finish(&mut self);
        let now = tracker.now();
        if let Some(fault) = fault {
            self.instant(
                tracks::RECORDING,
                now,
                "damaged",
                [("fault", proto::Value::Text(fault.into()))],
            );
        }
        while let Some((&cpu, _)) = self.open_gaps.first_key_value() {
            self.close_gap(cpu, now, None);
        }
        self.end_states(now);
        self.write_named_waits(0);
        self.name_groups();
        self.flush_cpus();
        Ok(self.out.finish()?)
    }
}

impl Observer for Writer<'_> {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        let Interval { state, throttled_by, stacks, .. } = *interval;
        let has_stack = state.is_blocked() && stacks.iter().any(Option::is_some);
        if state == State::Unknown
            || state.is_uninterruptible()
            || throttled_by.is_some()
            || has_stack
        {
            self.explain(interval);
        }
        if interval.end_state.is_none() && state != State::Unknown {
            self.mark_lost(interval.thread);
        }
    }

    #[inline(always)]
    fn cpu_slice(&mut self, slice: &CpuSlice) {
        if slice.occupant == Occupant::Unknown {
            self.lose_cpu(slice.cpu, slice.start);
        }
    }
}

impl Names {
    fn waker(&self, waker: Waker) -> String {
        match waker {
            Waker::Timer => "timer".into(),
            Waker::Irq(line) => interrupts::irq(line, self.0.irqs.get(&line).map(|it| &**it)),
            Waker::Softirq(vector) => interrupts::softirq(vector),
            Waker::Interrupt => "interrupt".into(),
            Waker::Thread(_) | Waker::Unknown => "unknown".into(),
        }
    }

    fn function(&self, stack: StackId) -> Option<String> {
        self.0.stacks.get(&stack)?.innermost_function().map(escape::text)
    }
}
