//! Threads and processes: numbers them in order of declaration, and forgets them at their exit.

use foldhash::HashMap;

use super::*;
use crate::fxt::limits;
use crate::fxt::wire::{KernelObject, ObjectType, StrRef};

pub struct Living<Id> {
    ids: HashMap<Koid, Id>,
    declared: usize,
}

impl<Id> Default for Living<Id> {
    fn default() -> Self {
        Self { ids: HashMap::default(), declared: 0 }
    }
}

impl<Id: DenseId> Living<Id> {
    #[inline(always)]
    pub fn get(&self, koid: Koid) -> Result<Id, Damage> {
        self.ids.get(&koid).copied().ok_or(Damage::Undeclared)
    }

    pub fn named_by(&self, fields: &mut Fields<'_>, key: Key) -> Result<Id, Damage> {
        self.get(fields.koid(key).ok_or(Damage::Malformed)?)
    }

    pub fn exit(&mut self, koid: Option<Koid>) -> Result<Id, Damage> {
        koid.and_then(|koid| self.ids.remove(&koid)).ok_or(Damage::Undeclared)
    }

    fn declare(&mut self, koid: Koid) -> Result<Id, Skip> {
        let id = *self.ids.entry(koid).or_insert_with(|| {
            self.declared += 1;
            Id::from_index(self.declared - 1)
        });
        limits::LIVING.check(self.ids.len()).map_err(Skip::Refused)?;
        limits::LIFETIMES.check(self.declared).map_err(Skip::Refused)?;
        Ok(id)
    }
}

impl Decoder {
    pub(super) fn object(&mut self, object: &KernelObject<'_>) -> Result<(Event, u64), Skip> {
        if ![ObjectType::PROCESS, ObjectType::THREAD].contains(&object.object_type) {
            return Err(UNKNOWN_EVENT);
        }
        let fields = &mut Fields::new(&object.arguments, &self.meanings)?;
        let StrRef::Inline(name) = object.name else { return Err(Damage::Malformed.into()) };
        let name = fields.hex(Key::NameHex).unwrap_or_else(|| name.into());
        let ticks = fields.required(Key::Ts)?;
        let ts = self.clamp(ticks);
        let event = if object.object_type == ObjectType::PROCESS {
            let parent = fields.koid(Key::Parent).and_then(|koid| self.processes.get(koid).ok());
            let upid = self.processes.declare(object.koid)?;
            let pid = fields.number(Key::Pid).map(Pid);
            Event::Process(Box::new(ProcessInfo { ts, upid, pid, name, parent }))
        } else {
            let upid = self.processes.named_by(fields, Key::Process)?;
            Event::Thread(Box::new(ThreadInfo {
                ts,
                utid: self.threads.declare(object.koid)?,
                upid,
                tid: fields.number(Key::Tid).map(Tid),
                name,
                in_scope: fields.flag(Key::InScope),
                kernel_thread: fields.flag(Key::KernelThread),
                context: Context {
                    policy: fields.number(Key::Policy),
                    nice: fields.number(Key::Nice),
                    affinity: fields.optional_text(Key::Affinity).map(Into::into),
                    cgroup: fields.number(Key::Cgroup).map(CgroupId),
                },
            }))
        };
        self.unknown_arguments += fields.left;
        Ok((event, ticks))
    }
}
