//! Turns the records of our own files back into events, and holds them to the stream's rules.

mod fields;
mod notes;
mod objects;

use anyhow::Result;

use self::fields::{Fields, Meaning, Meanings};
use self::notes::Parts;
use self::objects::Living;
use super::ahead::Queue;
use super::key::Key;
use super::koid;
use super::outcome::{Damage, ReadOutcome};
use super::values::plain_state;
use super::wire::{self, IDLE_WEIGHT, Koid, Record, Scanned, Value};
use crate::timeline::*;

#[derive(Default)]
pub struct Decoder {
    meanings: Meanings,
    threads: Living<Utid>,
    processes: Living<Upid>,
    counters: usize,
    parts: Parts,
    now: Timestamp,
    pub phase: Phase,
    /// Arguments that a later version added.
    pub unknown_arguments: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    BeforeStart,
    Started,
    Ended,
}

/// Why a record gives no event.
enum Skip {
    /// It is derived, or part of an event to come.
    Silent,
    Counted(&'static str),
    Damaged(Damage),
    Refused(anyhow::Error),
}

impl<T: Into<Damage>> From<T> for Skip {
    fn from(damage: T) -> Self {
        Self::Damaged(damage.into())
    }
}

impl Decoder {
    #[inline(always)]
    pub fn record(
        &mut self,
        scanned: &Scanned<'_>,
        outcome: &mut ReadOutcome,
        queue: &mut Queue,
    ) -> Result<()> {
        let (before, started) = (self.now, self.phase == Phase::Started);
        let result = match scanned.record {
            Record::ContextSwitch(record) if started => self.switch(record).map(
                #[inline(always)]
                |switch| {
                    queue.switch(switch);
                    record.ticks
                },
            ),
            Record::ThreadWakeup(record) if started => self.wake(record).map(
                #[inline(always)]
                |wake| {
                    queue.wake(wake);
                    record.ticks
                },
            ),
            record => self.other(record).map(|(event, ticks)| {
                let ticks = if event.ts().is_some() { ticks } else { before.0 };
                queue.push(event);
                ticks
            }),
        };
        match result {
            Ok(ticks) if ticks < before.0 => outcome.damage(scanned.offset, Damage::TimeWentBack),
            Ok(_) | Err(Skip::Silent) => {}
            Err(Skip::Counted(reason)) => outcome.count(reason, 1),
            Err(Skip::Damaged(damage)) => outcome.damage(scanned.offset, damage),
            Err(Skip::Refused(error)) => return Err(error),
        }
        Ok(())
    }

    #[inline(always)]
    fn switch(&mut self, record: &wire::ContextSwitch<'_>) -> Result<Switch, Skip> {
        let mut prev_state = plain_state(record.outgoing_state);
        let (mut syscall, mut next_priority, mut edge) = (None, None, false);
        for argument in record.arguments.clone() {
            let argument = argument?;
            match (self.meanings.key(argument.name), argument.value) {
                (Some(Key::IncomingWeight | Key::OutgoingWeight), Value::Int32(IDLE_WEIGHT)) => {}
                (Some(Key::IncomingWeight), Value::Int32(weight)) => {
                    next_priority = weight.try_into().ok().map(Priority);
                }
                (Some(Key::Syscall), value) => syscall = Some(self.meanings.syscall(value)?),
                (Some(Key::State), value) => {
                    prev_state = self.meanings.keyed(value).unwrap_or(State::Unknown);
                }
                (Some(Key::Edge), Value::Bool(is_set)) => edge = is_set,
                (Some(Key::Derived), _) => return Err(Skip::Silent),
                _ => self.unknown_arguments += 1,
            }
        }
        let (prev, next) = (self.occupant(record.outgoing)?, self.occupant(record.incoming)?);
        let cpu = cpu(record.cpu)?;
        let ts = self.advance(record.ticks);
        Ok(Switch { ts, cpu, prev, prev_state, syscall, next, next_priority, edge })
    }

    #[inline(always)]
    fn wake(&mut self, record: &wire::ThreadWakeup<'_>) -> Result<Wake, Skip> {
        let (mut waker, mut created) = (Waker::Unknown, false);
        for argument in record.arguments.clone() {
            let argument = argument?;
            match (self.meanings.key(argument.name), argument.value) {
                (Some(Key::Waker), Value::Koid(koid)) => {
                    waker = match koid::stand_in_waker(koid) {
                        Some(waker) => waker,
                        None => Waker::Thread(self.threads.get(koid)?),
                    };
                }
                (Some(Key::Created), Value::Bool(is_set)) => created = is_set,
                (Some(Key::Weight), _) => {}
                (Some(Key::Derived), _) => return Err(Skip::Silent),
                _ => self.unknown_arguments += 1,
            }
        }
        let (thread, cpu) = (self.threads.get(record.thread)?, cpu(record.cpu)?);
        Ok(Wake { ts: self.advance(record.ticks), thread, cpu, waker, created })
    }

    /// The event, and its timestamp as the file has it.
    #[inline(never)]
    fn other(&mut self, record: &Record<'_>) -> Result<(Event, u64), Skip> {
        let (event, ticks) = match (record, self.phase) {
            (_, Phase::Ended) => return Err(Skip::Counted("records_after_end")),
            (Record::String { index, value }, _) => {
                self.meanings.define(*index, value);
                return Err(Skip::Silent);
            }
            (
                Record::Magic
                | Record::ProviderInfo { .. }
                | Record::ProviderSection { .. }
                | Record::Initialization { .. }
                | Record::Thread { .. },
                _,
            ) => return Err(Skip::Silent),
            (Record::UserspaceObject(note), _) => (self.note(note)?, note.pointer),
            (_, Phase::BeforeStart) => return Err(Damage::Undeclared.into()),
            (Record::KernelObject(object), _) => self.object(object)?,
            (Record::Event(event), _) => (Event::Sample(self.sample(event)?), event.ticks),
            _ => return Err(UNKNOWN_EVENT),
        };
        self.now = event.ts().unwrap_or(self.now);
        Ok((event, ticks))
    }

    fn sample(&mut self, record: &wire::EventRecord<'_>) -> Result<Sample, Skip> {
        let category = self.meanings.key(record.category);
        let id = match record.kind {
            _ if category == Some(Key::Derived) => return Err(Skip::Silent),
            wire::EventKind::Counter { id } => id,
            _ => return Err(UNKNOWN_EVENT),
        };
        let owner = match category {
            Some(Key::Thread) => Owner::Thread(self.threads.get(Koid(id))?),
            Some(Key::Process) => Owner::Process(self.processes.get(Koid(id))?),
            Some(Key::System) => Owner::System,
            Some(Key::Cpu) => Owner::Cpu(cpu(narrow(id)?)?),
            Some(Key::Softirq) => Owner::Softirq(Softirq(narrow(id)?)),
            Some(Key::Irq) => Owner::Irq(IrqLine(narrow(id)?)),
            Some(Key::Cgroup) => Owner::Cgroup(CgroupId(narrow(id)?)),
            _ => return Err(UNKNOWN_EVENT),
        };
        let Meaning::Counter(counter) = self.meanings.get(record.name) else {
            return Err(Damage::Undeclared.into());
        };
        let value = record.arguments.clone().next().and_then(|first| first.ok()?.value.integer());
        let ts = self.clamp(record.ticks);
        Ok(Sample { ts, counter, owner, value: value.ok_or(Damage::Malformed)? })
    }

    #[inline(always)]
    fn occupant(&self, koid: Koid) -> Result<Occupant, Damage> {
        match koid {
            koid::IDLE => Ok(Occupant::Idle),
            _ if koid::is_unknown_occupant(koid) => Ok(Occupant::Unknown),
            _ => self.threads.get(koid).map(Occupant::Thread),
        }
    }

    /// Our own files count nanoseconds.
    #[inline(always)]
    fn clamp(&self, ticks: u64) -> Timestamp {
        self.now.max(Timestamp(ticks))
    }

    #[inline(always)]
    fn advance(&mut self, ticks: u64) -> Timestamp {
        self.now = self.clamp(ticks);
        self.now
    }
}

const UNKNOWN_EVENT: Skip = Skip::Counted("unknown_events");

#[inline(always)]
fn cpu(number: u16) -> Result<Cpu, Damage> {
    if usize::from(number) < Cpu::LIMIT { Ok(Cpu(number)) } else { Err(Damage::Malformed) }
}

fn narrow<T: TryFrom<u64>>(number: u64) -> Result<T, Damage> {
    number.try_into().map_err(|_| Damage::Malformed)
}
