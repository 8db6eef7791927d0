//! Records that introduce the trace, and its threads, processes, counters and system calls.

use super::notes::SYSTEM_INDEX;
use super::text::bounded;
use super::*;
use crate::fxt::values::visibility_text;
use crate::fxt::wire::{LAST_STRING_INDEX, ObjectType};
use crate::fxt::{FORMAT_VERSION, PROVIDER_ID, PROVIDER_NAME};
use crate::text::escape;

impl Encoder {
    pub(super) fn start(&mut self, info: &TraceInfo) {
        (self.only_samples, self.started) = (info.sees.only_samples, info.ts);
        self.out.magic();
        self.out.provider(PROVIDER_ID, PROVIDER_NAME, 1_000_000_000);
        for (key, text) in Key::all() {
            self.out.string(key.into(), text);
        }
        self.out.thread(SYSTEM_INDEX, koid::in_system(koid::SYSTEM));
        for cpu in &info.cpus {
            self.definition(Key::Online).unsigned(Key::Cpu, cpu.0);
        }
        self.note(Key::Start, info.ts)
            .unsigned(Key::Version, FORMAT_VERSION)
            .indexed(Key::Source, info.source.key())
            .text(Key::Sees, &visibility_text(info.sees))
            .text(Key::Scope, &info.scope)
            .flag(Key::Scoped, info.scoped)
            .optional(RecordWriter::text, Key::Host, info.host.as_deref())
            .optional(RecordWriter::text, Key::Kernel, info.kernel.as_deref())
            .optional(RecordWriter::signed, Key::BootOffsetNs, info.boot_offset_ns)
            .optional(RecordWriter::signed, Key::WallOffsetNs, info.wall_offset_ns);
        self.show_start(info);
    }

    pub(super) fn process(&mut self, info: &ProcessInfo) {
        let entry = self.processes.get_or_insert_with(info.upid, || {
            match info.pid.and_then(|pid| self.generations.next(pid.0)) {
                Some(koid) => ProcessEntry { koid, unclaimed: info.pid },
                None => ProcessEntry { koid: koid::unnumbered_process(info.upid), unclaimed: None },
            }
        });
        let koid = entry.koid;
        let parent = info.parent.and_then(|parent| Some(self.processes.get(parent)?.koid));
        self.object(ObjectType::PROCESS, koid, &info.name, info.ts)
            .optional(RecordWriter::unsigned, Key::Pid, info.pid.map(|pid| pid.0))
            .optional(RecordWriter::koid, Key::Parent, parent);
    }

    /// A thread keeps its koid when `exec` changes its tid.
    pub(super) fn thread(&mut self, info: &ThreadInfo) {
        let Some(process) = self.processes.get_mut(info.upid) else { return };
        let entry = self.threads.get_or_insert_with(info.utid, || {
            let thread =
                info.tid.and_then(|tid| match process.unclaimed.take_if(|pid| pid.0 == tid.0) {
                    Some(_) => Some(process.koid),
                    None => self.generations.next(tid.0),
                });
            let thread = thread.unwrap_or(koid::unnumbered_thread(info.utid));
            let ids = wire::Thread { process: process.koid, thread };
            ThreadEntry { ids, in_scope: info.in_scope, shown: State::Unknown }
        });
        entry.ids.process = process.koid;
        entry.in_scope = info.in_scope;
        let (ids, context) = (entry.ids, &info.context);
        self.object(ObjectType::THREAD, ids.thread, &info.name, info.ts)
            .koid(Key::Process, ids.process)
            .optional(RecordWriter::unsigned, Key::Tid, info.tid.map(|tid| tid.0))
            .flag(Key::InScope, info.in_scope)
            .flag(Key::KernelThread, info.kernel_thread)
            .flag(Key::Recorder, info.recorder)
            .optional(RecordWriter::unsigned, Key::Policy, context.policy)
            .optional(RecordWriter::signed, Key::Nice, context.nice)
            .optional(RecordWriter::text, Key::Affinity, context.affinity.as_deref())
            .optional(RecordWriter::unsigned, Key::Cgroup, context.cgroup.map(|id| id.0));
    }

    pub(super) fn counter(&mut self, info: &CounterInfo) {
        let known = self.counters.get(info.id).copied();
        let Some((name, unit)) = known.or_else(|| self.new_string().zip(self.new_string())) else {
            return;
        };
        self.counters.insert(info.id, (name, unit));
        self.out.string(name, bounded(&info.name));
        self.out.string(unit, if info.unit.is_empty() { "value" } else { bounded(&info.unit) });
        self.definition(Key::Counter)
            .unsigned(Key::String, name)
            .text(Key::Name, &info.name)
            .text(Key::Unit, &info.unit)
            .flag(Key::Cumulative, info.cumulative)
            .text(Key::Description, &info.description);
    }

    pub(super) fn syscall(&mut self, id: SyscallId, name: &str) {
        let Some(index) = self.syscall_string(Some(id)).or_else(|| self.new_string()) else {
            return;
        };
        let slot = usize::from(id.0);
        self.syscalls.resize(self.syscalls.len().max(slot + 1), None);
        self.syscalls[slot] = Some(index);
        self.out.string(index, bounded(name));
        self.definition(Key::Syscall)
            .unsigned(Key::String, index)
            .unsigned(Key::Id, id.0)
            .text(Key::Name, name);
    }

    /// `None` once the string table is full.
    fn new_string(&mut self) -> Option<u16> {
        (Key::COUNT + self.strings < LAST_STRING_INDEX).then(|| {
            self.strings += 1;
            Key::COUNT + self.strings
        })
    }

    fn object(
        &mut self,
        kind: ObjectType,
        koid: Koid,
        name: &Name,
        ts: Timestamp,
    ) -> RecordWriter<'_> {
        let text = escape::text(name);
        let mut record = self.out.kernel_object(kind, koid, bounded(&text));
        record.unsigned(Key::Ts, ts.0);
        if str::from_utf8(&name.0).is_err() {
            record.hex(Key::NameHex, name);
        }
        record
    }
}
