//! Reads notes: the userspace objects that carry events which the format has no record for.

use std::mem::take;

use anyhow::anyhow;

use super::*;
use crate::fxt::values::parse_visibility;
use crate::fxt::wire::{StrRef, UserspaceObject};
use crate::fxt::{FORMAT_VERSION, limits};

/// The items of lists, which come one note each before the note that owns them.
#[derive(Default)]
pub struct Parts {
    cpus: Vec<Cpu>,
    frames: Vec<Frame>,
    stats: Vec<(String, u64)>,
    notices: Vec<String>,
}

impl Decoder {
    pub(super) fn note(&mut self, note: &UserspaceObject<'_>) -> Result<Event, Skip> {
        let name = self.meanings.key(note.name).ok_or(UNKNOWN_EVENT)?;
        let fields = &mut Fields::new(&note.arguments, &self.meanings)?;
        if matches!(name, Key::Online | Key::Start) != (self.phase == Phase::BeforeStart) {
            return Err(Damage::Malformed.into());
        }
        let result = self.event(name, self.clamp(note.pointer), fields);
        if let Ok(_) | Err(Skip::Silent) = result {
            self.unknown_arguments += fields.left;
        }
        result
    }

    fn event(&mut self, name: Key, ts: Timestamp, fields: &mut Fields<'_>) -> Result<Event, Skip> {
        let thread = |fields: &mut Fields<'_>| self.threads.named_by(fields, Key::Thread);
        Ok(match name {
            Key::Enqueue => Event::Enqueue { ts, thread: thread(fields)?, cpu: fields.cpu()? },
            Key::Migrate => Event::Migrate { ts, thread: thread(fields)?, to: fields.cpu()? },
            Key::Throttle => {
                let by = fields.number(Key::Cgroup).map(CgroupId);
                Event::Throttle { ts, thread: thread(fields)?, by }
            }
            Key::Snapshot => {
                let state = fields.value(Key::State).and_then(|state| self.meanings.keyed(state));
                let syscall = fields.value(Key::Syscall).map(|name| self.meanings.syscall(name));
                Event::Snapshot(Snapshot {
                    ts,
                    thread: thread(fields)?,
                    state: state.unwrap_or(State::Unknown),
                    cpu: fields.cpu()?,
                    syscall: syscall.transpose()?,
                    stayed_put: fields.flag(Key::StayedPut),
                })
            }
            Key::Glimpse => {
                let state = fields.value(Key::State).and_then(|state| self.meanings.keyed(state));
                let syscall = fields.value(Key::Syscall).map(|name| self.meanings.syscall(name));
                Event::Glimpse(Glimpse {
                    ts,
                    thread: thread(fields)?,
                    state: state.ok_or(UNKNOWN_EVENT)?,
                    syscall: syscall.transpose()?,
                    function: fields.number(Key::Stack).map(StackId),
                })
            }
            Key::Usage => Event::Usage(Box::new(Usage {
                ts,
                thread: thread(fields)?,
                start: Timestamp(fields.required(Key::StartNs)?),
                end: Timestamp(fields.required(Key::EndNs)?),
                spent: Spent {
                    running: Nanos(fields.required(Key::RunningNs)?),
                    waiting: Nanos(fields.required(Key::WaitingNs)?),
                    sleeping: Nanos(fields.required(Key::SleepingNs)?),
                    switches: fields.required(Key::Switches)?,
                    preemptions: fields.required(Key::Preemptions)?,
                },
            })),
            Key::Signal => Event::Signal { ts, thread: thread(fields)? },
            Key::Retract => Event::Retract { ts, thread: thread(fields)? },
            Key::WaitStack => {
                let role = fields.value(Key::Role).and_then(|role| self.meanings.keyed(role));
                let (role, stack) = (role.ok_or(UNKNOWN_EVENT)?, fields.required(Key::Stack)?);
                Event::WaitStack { ts, thread: thread(fields)?, role, stack: StackId(stack) }
            }
            Key::Audit => Event::Audit(Box::new(Audit {
                ts,
                thread: thread(fields)?,
                switches: fields.required(Key::Switches)?,
                running: Nanos(fields.required(Key::RunningNs)?),
                waiting: fields.number(Key::WaitingNs).map(Nanos),
            })),
            Key::Exit => Event::Exit { ts, thread: self.threads.exit(fields.koid(Key::Thread))? },
            Key::ProcessExit => {
                Event::ProcessExit { ts, process: self.processes.exit(fields.koid(Key::Process))? }
            }
            Key::Gap => Event::Gap { ts, cpu: fields.optional_cpu()? },
            Key::GapEnd => {
                Event::GapEnd { ts, cpu: fields.optional_cpu()?, lost: fields.required(Key::Lost)? }
            }
            Key::Counter => Event::Counter(Box::new(self.counter(fields)?)),
            Key::Syscall => {
                let id = SyscallId(fields.required(Key::Id)?);
                let name = fields.text(Key::Name)?.into();
                self.meanings.set(fields.required(Key::String)?, Meaning::Syscall(id));
                Event::Syscall { id, name }
            }
            Key::Irq => Event::Irq {
                line: IrqLine(fields.required(Key::Line)?),
                name: fields.text(Key::Name)?.into(),
            },
            Key::Cgroup => {
                let runtime = fields.number(Key::RuntimeNs).map(Nanos);
                let period = fields.number(Key::PeriodNs).map(Nanos);
                Event::Cgroup(Box::new(CgroupInfo {
                    id: CgroupId(fields.required(Key::Id)?),
                    path: fields.name(Key::Path, Key::PathHex).ok_or(Damage::Malformed)?,
                    quota: runtime.zip(period).map(|(runtime, period)| Quota { runtime, period }),
                }))
            }
            Key::Stack => Event::Stack(Box::new(Stack {
                frames: take(&mut self.parts.frames),
                id: StackId(fields.required(Key::Id)?),
                cut_short: fields.flag(Key::CutShort),
            })),
            Key::Trigger => Event::Trigger(Box::new(self.trigger(ts, fields)?)),
            Key::Start => Event::Start(Box::new(self.start(ts, fields)?)),
            Key::End => {
                let reason = fields.text(Key::Reason)?.into();
                let Parts { stats, notices, .. } = take(&mut self.parts);
                self.phase = Phase::Ended;
                Event::End(Box::new(End { ts, reason, stats, notices }))
            }
            _ => {
                self.parts.add(name, fields)?;
                return Err(Skip::Silent);
            }
        })
    }

    fn start(&mut self, ts: Timestamp, fields: &mut Fields<'_>) -> Result<TraceInfo, Skip> {
        let version: u32 = fields.required(Key::Version)?;
        if version > FORMAT_VERSION {
            return Err(Skip::Refused(anyhow!(
                "it has format version {version} and this schedtrace reads up to {FORMAT_VERSION}: \
                 use a newer schedtrace"
            )));
        }
        let source = fields.value(Key::Source).and_then(|source| self.meanings.keyed(source));
        let info = TraceInfo {
            ts,
            source: source.unwrap_or(Source::Foreign),
            sees: parse_visibility(fields.text(Key::Sees)?),
            scope: fields.text(Key::Scope)?.into(),
            scoped: fields.flag(Key::Scoped),
            cpus: take(&mut self.parts.cpus),
            host: fields.optional_text(Key::Host).map(Into::into),
            kernel: fields.optional_text(Key::Kernel).map(Into::into),
            boot_offset_ns: fields.number(Key::BootOffsetNs),
            wall_offset_ns: fields.number(Key::WallOffsetNs),
        };
        self.phase = Phase::Started;
        Ok(info)
    }

    fn trigger(&self, ts: Timestamp, fields: &mut Fields<'_>) -> Result<Trigger, Skip> {
        let kind = fields.value(Key::Kind).and_then(|kind| self.meanings.keyed(kind));
        let mut trigger = Trigger { ts, kind: kind.ok_or(UNKNOWN_EVENT)?, stall: None };
        if trigger.kind != TriggerKind::Signal {
            trigger.stall = Some(Stall {
                thread: fields.koid(Key::Thread).map(|koid| self.threads.get(koid)).transpose()?,
                start: Timestamp(fields.required(Key::StartNs)?),
                end: Timestamp(fields.required(Key::EndNs)?),
                length: Nanos(fields.required(Key::DurationNs)?),
                limit: Nanos(fields.required(Key::LimitNs)?),
                clipped: fields.flag(Key::Clipped),
            });
        }
        Ok(trigger)
    }

    fn counter(&mut self, fields: &mut Fields<'_>) -> Result<CounterInfo, Skip> {
        let index = fields.required(Key::String)?;
        let mut info = CounterInfo {
            id: CounterId::from_index(self.counters),
            name: fields.text(Key::Name)?.into(),
            unit: fields.text(Key::Unit)?.into(),
            cumulative: fields.flag(Key::Cumulative),
            description: fields.text(Key::Description)?.into(),
        };
        if let Meaning::Counter(id) = self.meanings.get(StrRef::Indexed(index)) {
            info.id = id;
        } else {
            self.counters += 1;
            limits::COUNTERS.check(self.counters).map_err(Skip::Refused)?;
            self.meanings.set(index, Meaning::Counter(info.id));
        }
        Ok(info)
    }
}

impl Parts {
    fn add(&mut self, name: Key, fields: &mut Fields<'_>) -> Result<(), Skip> {
        match name {
            Key::Online => push(&mut self.cpus, fields.cpu()?),
            Key::Frame => {
                let frame = Frame {
                    function: fields.name(Key::Function, Key::FunctionHex),
                    module: fields.name(Key::Module, Key::ModuleHex),
                    build_id: fields.optional_text(Key::BuildId).map(Into::into),
                    offset: fields.number(Key::Offset),
                };
                push(&mut self.frames, frame)
            }
            Key::Stat => push(
                &mut self.stats,
                (fields.text(Key::Name)?.into(), fields.required(Key::Value)?),
            ),
            Key::Notice => push(&mut self.notices, fields.text(Key::Text)?.into()),
            _ => Err(UNKNOWN_EVENT),
        }
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> Result<(), Skip> {
    list.push(item);
    limits::PARTS.check(list.len()).map_err(Skip::Refused)
}
