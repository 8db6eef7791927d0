//! Reads another program's file. Its records may come in any order, so all are gathered first.

mod replay;

use anyhow::Result;
use foldhash::HashMap;

use super::limits;
use super::outcome::{Damage, ReadOutcome};
use super::wire::{
    self, IDLE_WEIGHT, Koid, ObjectType, Provider, Record, Scanned, ThreadState, Value,
};
use crate::timeline::{Cpu, Name, Timestamp};

/// No thread has this koid. It stands for the idle thread, and for no waker.
const NOBODY: Koid = Koid(0);

#[derive(Default)]
pub struct Foreign {
    steps: Vec<Step>,
    threads: HashMap<Koid, Described>,
    processes: HashMap<Koid, Name>,
    /// Of the records that are not about scheduling.
    earliest_other: Option<Timestamp>,
    records: u64,
}

#[derive(Default)]
struct Described {
    name: Name,
    process: Koid,
    is_idle: bool,
}

#[derive(Clone, Copy)]
struct Step {
    ts: Timestamp,
    cpu: Cpu,
    /// The outgoing thread, or the waker.
    from: Koid,
    /// The incoming or the woken thread.
    to: Koid,
    /// The outgoing thread's state. `None` for a wakeup.
    switch: Option<ThreadState>,
    sequel: Sequel,
}

/// What the CPU's next switch says of the occupant that this one brings.
#[derive(Clone, Copy, PartialEq)]
enum Sequel {
    Agrees,
    Contradicts,
    /// There is none, and the file has lost records.
    Lost,
}

impl Foreign {
    pub fn records(&self) -> u64 {
        self.records
    }

    #[inline(never)]
    pub fn record(&mut self, scanned: &Scanned<'_>, outcome: &mut ReadOutcome) -> Result<()> {
        self.records += u64::from(!matches!(scanned.record, Record::Magic));
        if let Err(damage) = self.gather(scanned.record, scanned.provider, outcome) {
            outcome.damage(scanned.offset, damage);
        }
        limits::FOREIGN_OBJECTS.check(self.threads.len().max(self.processes.len()))?;
        limits::FOREIGN_RECORDS.check(self.steps.len())
    }

    fn gather(
        &mut self,
        record: &Record<'_>,
        provider: &Provider,
        outcome: &mut ReadOutcome,
    ) -> Result<(), Damage> {
        let time = |ticks| provider.nanos(ticks).map(Timestamp).ok_or(Damage::Malformed);
        let is_idle = |arguments, name| -> Result<bool, Damage> {
            Ok(find(arguments, name, provider)? == Some(Value::Int32(IDLE_WEIGHT)))
        };
        match record {
            Record::ContextSwitch(switch) => {
                let from =
                    self.mention(switch.outgoing, is_idle(&switch.arguments, "outgoing_weight")?);
                let to =
                    self.mention(switch.incoming, is_idle(&switch.arguments, "incoming_weight")?);
                self.step(
                    time(switch.ticks)?,
                    switch.cpu,
                    (from, to),
                    Some(switch.outgoing_state),
                )?;
            }
            Record::LegacyContextSwitch(switch) => {
                let mut side = |reference, priority| -> Result<Koid, Damage> {
                    let ids = provider.thread(reference).ok_or(Damage::Undeclared)?;
                    self.place(ids);
                    Ok(self.mention(ids.thread, ids.process == NOBODY && priority == 0))
                };
                let from = side(switch.outgoing, switch.outgoing_priority)?;
                let to = side(switch.incoming, switch.incoming_priority)?;
                self.step(
                    time(switch.ticks)?,
                    switch.cpu,
                    (from, to),
                    Some(switch.outgoing_state),
                )?;
            }
            Record::ThreadWakeup(wakeup) => {
                let from = self.mention(find_koid(&wakeup.arguments, "waker", provider)?, false);
                // Writers also give this weight to a real thread, to have its wakeup ignored.
                if !is_idle(&wakeup.arguments, "weight")? {
                    let to = self.mention(wakeup.thread, false);
                    self.step(time(wakeup.ticks)?, wakeup.cpu, (from, to), None)?;
                }
            }
            Record::KernelObject(object) => {
                let name = provider.string(object.name).ok_or(Damage::Undeclared)?;
                let name = name[..name.len().min(limits::FOREIGN_NAME_BYTES)].into();
                if object.object_type == ObjectType::PROCESS {
                    self.processes.insert(object.koid, name);
                } else if object.object_type == ObjectType::THREAD {
                    let process = find_koid(&object.arguments, "process", provider)?;
                    self.place(wire::Thread { process, thread: object.koid }).name = name;
                }
            }
            Record::Event(wire::EventRecord { ticks, thread, .. })
            | Record::Log { ticks, thread, .. } => {
                let ts = time(*ticks)?;
                self.place(provider.thread(*thread).ok_or(Damage::Undeclared)?);
                self.earliest_other = Some(self.earliest_other.map_or(ts, |other| other.min(ts)));
                outcome.count(NOT_SCHEDULING, 1);
            }
            Record::Blob { .. }
            | Record::LargeBlob(_)
            | Record::UserspaceObject(_)
            | Record::Profiler { .. } => outcome.count(NOT_SCHEDULING, 1),
            Record::ProviderEvent { event: 0, .. } => outcome.count(BUFFERS_FILLED_UP, 1),
            Record::Thread { thread, .. } => _ = self.place(*thread),
            _ => {}
        }
        Ok(())
    }

    fn step(
        &mut self,
        ts: Timestamp,
        cpu: u16,
        (from, to): (Koid, Koid),
        switch: Option<ThreadState>,
    ) -> Result<(), Damage> {
        if usize::from(cpu) >= Cpu::LIMIT {
            return Err(Damage::Malformed);
        }
        self.steps.push(Step { ts, cpu: Cpu(cpu), from, to, switch, sequel: Sequel::Agrees });
        Ok(())
    }

    fn mention(&mut self, koid: Koid, is_idle: bool) -> Koid {
        self.threads.entry(koid).or_default().is_idle |= is_idle;
        if is_idle { NOBODY } else { koid }
    }

    fn place(&mut self, ids: wire::Thread) -> &mut Described {
        let thread = self.threads.entry(ids.thread).or_default();
        if ids.process != NOBODY {
            thread.process = ids.process;
        }
        thread
    }
}

const BUFFERS_FILLED_UP: &str = "buffers_filled_up";
pub(super) const NOT_SCHEDULING: &str = "non_scheduling_records";

fn find<'a>(
    arguments: &wire::Arguments<'a>,
    name: &str,
    provider: &Provider,
) -> Result<Option<Value<'a>>, Damage> {
    for argument in arguments.clone() {
        let argument = argument?;
        if provider.string(argument.name) == Some(name.as_bytes()) {
            return Ok(Some(argument.value));
        }
    }
    Ok(None)
}

fn find_koid(
    arguments: &wire::Arguments<'_>,
    name: &str,
    provider: &Provider,
) -> Result<Koid, Damage> {
    Ok(match find(arguments, name, provider)? {
        Some(Value::Koid(koid)) => koid,
        _ => NOBODY,
    })
}
