//! Threads and processes: numbers them in order of declaration, and forgets them at their exit.

use std::cell::Cell;
use std::num::NonZeroU32;

use foldhash::HashMap;

use super::*;
use crate::fxt::limits;
use crate::fxt::wire::{KernelObject, ObjectType, StrRef};

const LEAST_SLOTS: usize = 1024;

/// A koid that fits 32 bits, as nearly all do, and its id plus one. It is small, to stay in a cache.
type Slot = Cell<(u32, Option<NonZeroU32>)>;

pub struct Living<Id> {
    ids: HashMap<Koid, Id>,
    /// In front of `ids`, by the low bits of the koid: a power of two, and twice as many or more.
    recent: Vec<Slot>,
    declared: usize,
}

impl<Id> Default for Living<Id> {
    fn default() -> Self {
        Self { ids: HashMap::default(), recent: vec![Slot::default(); LEAST_SLOTS], declared: 0 }
    }
}

impl<Id: DenseId> Living<Id> {
    #[inline(always)]
    pub fn get(&self, koid: Koid) -> Result<Id, Damage> {
        match self.slot(koid).get() {
            (known, Some(id)) if u64::from(known) == koid.0 => {
                Ok(Id::from_index(id.get() as usize - 1))
            }
            _ => self.look_up(koid),
        }
    }

    #[inline(always)]
    fn slot(&self, koid: Koid) -> &Slot {
        &self.recent[koid.0 as usize & (self.recent.len() - 1)]
    }

    #[inline(never)]
    fn look_up(&self, koid: Koid) -> Result<Id, Damage> {
        let id = *self.ids.get(&koid).ok_or(Damage::Undeclared)?;
        if let Ok(small) = koid.0.try_into() {
            self.slot(koid).set((small, NonZeroU32::new(id.index() as u32 + 1)));
        }
        Ok(id)
    }

    pub fn named_by(&self, fields: &mut Fields<'_>, key: Key) -> Result<Id, Damage> {
        self.get(fields.koid(key).ok_or(Damage::Malformed)?)
    }

    pub fn exit(&mut self, koid: Option<Koid>) -> Result<Id, Damage> {
        let koid = koid.ok_or(Damage::Undeclared)?;
        self.slot(koid).take();
        self.ids.remove(&koid).ok_or(Damage::Undeclared)
    }

    fn declare(&mut self, koid: Koid) -> Result<Id, Skip> {
        let id = *self.ids.entry(koid).or_insert_with(|| {
            self.declared += 1;
            Id::from_index(self.declared - 1)
        });
        limits::LIVING.check(self.ids.len()).map_err(Skip::Refused)?;
        limits::LIFETIMES.check(self.declared).map_err(Skip::Refused)?;
        if self.ids.len() * 2 > self.recent.len() {
            self.recent = vec![Slot::default(); self.recent.len() * 2];
        }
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
                recorder: fields.flag(Key::Recorder),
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
