//! Events that the format has no record for. Each becomes a note: a userspace object, which
//! viewers do not draw, with the timestamp in place of its pointer.

use super::*;
use crate::text::interrupts;

/// The thread table entry of the pseudo-process, to which notes belong.
pub const SYSTEM_INDEX: u8 = 1;

impl Encoder {
    pub(super) fn other(&mut self, event: &Event) {
        match *event {
            Event::Switch(ref switch) => self.switch(switch),
            Event::Wake(ref wake) => self.wake(wake),
            Event::Start(ref info) => self.start(info),
            Event::Process(ref info) => self.process(info),
            Event::Thread(ref info) => self.thread(info),
            Event::Counter(ref info) => self.counter(info),
            Event::Syscall { id, ref name } => self.syscall(id, name),
            Event::Sample(ref sample) => self.sample(sample),
            Event::Signal { ts, thread } => _ = self.thread_note(Key::Signal, ts, thread),
            Event::Enqueue { ts, thread, cpu } => {
                self.thread_note(Key::Enqueue, ts, thread).unsigned(Key::Cpu, cpu.0);
            }
            Event::Migrate { ts, thread, to } => self.migrate(ts, thread, to),
            Event::Throttle { ts, thread, by } => {
                let mut note = self.thread_note(Key::Throttle, ts, thread);
                note.optional(RecordWriter::unsigned, Key::Cgroup, by.map(|id| id.0));
            }
            Event::Snapshot(Snapshot { ts, thread, state, cpu, syscall, stayed_put }) => {
                let syscall = self.syscall_string(syscall);
                self.thread_note(Key::Snapshot, ts, thread)
                    .indexed(Key::State, state.key())
                    .unsigned(Key::Cpu, cpu.0)
                    .optional(RecordWriter::indexed, Key::Syscall, syscall)
                    .flag(Key::StayedPut, stayed_put);
                self.show_snapshot(thread, state, ts);
            }
            Event::Glimpse(Glimpse { ts, thread, state, syscall, function }) => {
                let syscall = self.syscall_string(syscall);
                self.thread_note(Key::Glimpse, ts, thread)
                    .indexed(Key::State, state.key())
                    .optional(RecordWriter::indexed, Key::Syscall, syscall)
                    .optional(RecordWriter::unsigned, Key::Stack, function.map(|id| id.0));
            }
            Event::Usage(ref usage) => {
                self.thread_note(Key::Usage, usage.ts, usage.thread)
                    .unsigned(Key::StartNs, usage.start.0)
                    .unsigned(Key::EndNs, usage.end.0)
                    .unsigned(Key::RunningNs, usage.spent.running.0)
                    .unsigned(Key::WaitingNs, usage.spent.waiting.0)
                    .unsigned(Key::SleepingNs, usage.spent.sleeping.0)
                    .unsigned(Key::Switches, usage.spent.switches)
                    .unsigned(Key::Preemptions, usage.spent.preemptions);
                self.show_usage(usage);
            }
            Event::Retract { ts, thread } => {
                self.thread_note(Key::Retract, ts, thread);
                self.show_run_retracted(thread);
            }
            Event::WaitStack { ts, thread, role, stack } => {
                self.thread_note(Key::WaitStack, ts, thread)
                    .indexed(Key::Role, role.key())
                    .unsigned(Key::Stack, stack.0);
            }
            Event::Exit { ts, thread } => {
                self.thread_note(Key::Exit, ts, thread);
                self.show_state(thread, State::Dead, ts);
                self.threads.remove(thread);
            }
            Event::ProcessExit { ts, process } => {
                if let Some(process) = self.processes.remove(process) {
                    self.note(Key::ProcessExit, ts).koid(Key::Process, process.koid);
                }
            }
            Event::Gap { ts, cpu } => {
                self.gap_note(Key::Gap, ts, cpu);
                self.open_gaps.entry(cpu).or_insert(ts);
            }
            Event::GapEnd { ts, cpu, lost } => {
                self.gap_note(Key::GapEnd, ts, cpu).unsigned(Key::Lost, lost);
                self.show_gap(cpu, ts, Some(lost));
            }
            Event::Irq { line, ref name } => {
                self.definition(Key::Irq).unsigned(Key::Line, line.0).text(Key::Name, name);
                let name = format!("<{}>", interrupts::irq(line, Some(name)));
                self.name_stand_in(koid::irq(line), &name);
            }
            Event::Cgroup(ref info) => {
                self.definition(Key::Cgroup)
                    .unsigned(Key::Id, info.id.0)
                    .name((Key::Path, Key::PathHex), &info.path)
                    .optional(
                        RecordWriter::unsigned,
                        Key::RuntimeNs,
                        info.quota.map(|q| q.runtime.0),
                    )
                    .optional(
                        RecordWriter::unsigned,
                        Key::PeriodNs,
                        info.quota.map(|q| q.period.0),
                    );
            }
            Event::Stack(ref stack) => self.stack(stack),
            Event::Audit(ref audit) => {
                self.thread_note(Key::Audit, audit.ts, audit.thread)
                    .unsigned(Key::Switches, audit.switches)
                    .unsigned(Key::RunningNs, audit.running.0)
                    .optional(RecordWriter::unsigned, Key::WaitingNs, audit.waiting.map(|ns| ns.0));
            }
            Event::Trigger(ref trigger) => self.trigger(trigger),
            Event::End(ref end) => self.end(end),
        }
    }

    #[inline(always)]
    pub fn migrate(&mut self, ts: Timestamp, thread: Utid, to: Cpu) {
        self.thread_note(Key::Migrate, ts, thread).unsigned(Key::Cpu, to.0);
    }

    /// A counter record. Its category is the kind of owner, and its id says which one.
    fn sample(&mut self, sample: &Sample) {
        let Some(&(name, unit)) = self.counters.get(sample.counter) else { return };
        let system = koid::in_system(koid::SYSTEM);
        let (kind, on, id) = match sample.owner {
            Owner::Thread(utid) => {
                let Some(thread) = self.threads.get(utid) else { return };
                (Key::Thread, thread.ids, thread.ids.thread.0)
            }
            Owner::Process(upid) => {
                let Some(&ProcessEntry { koid, .. }) = self.processes.get(upid) else { return };
                (Key::Process, wire::Thread { process: koid, thread: koid }, koid.0)
            }
            Owner::System => (Key::System, system, 0),
            Owner::Cpu(cpu) => (Key::Cpu, system, cpu.0.into()),
            Owner::Softirq(vector) => (Key::Softirq, system, vector.0.into()),
            Owner::Irq(line) => (Key::Irq, system, line.0.into()),
            Owner::Cgroup(cgroup) => (Key::Cgroup, system, cgroup.0.into()),
        };
        self.out.counter(sample.ts.0, on, kind.into(), name).signed(unit, sample.value).word(id);
    }

    fn stack(&mut self, stack: &Stack) {
        for frame in &stack.frames {
            self.definition(Key::Frame)
                .optional(
                    RecordWriter::name,
                    (Key::Function, Key::FunctionHex),
                    frame.function.as_ref(),
                )
                .optional(RecordWriter::name, (Key::Module, Key::ModuleHex), frame.module.as_ref())
                .optional(RecordWriter::text, Key::BuildId, frame.build_id.as_deref())
                .optional(RecordWriter::unsigned, Key::Offset, frame.offset);
        }
        self.definition(Key::Stack)
            .unsigned(Key::Id, stack.id.0)
            .flag(Key::CutShort, stack.cut_short);
    }

    fn trigger(&mut self, trigger: &Trigger) {
        let victim = trigger.stall.and_then(|stall| Some(self.threads.get(stall.thread?)?.ids));
        let mut note = self.note(Key::Trigger, trigger.ts);
        note.indexed(Key::Kind, trigger.kind.key());
        if let Some(stall) = trigger.stall {
            note.optional(RecordWriter::koid, Key::Thread, victim.map(|ids| ids.thread))
                .unsigned(Key::StartNs, stall.start.0)
                .unsigned(Key::EndNs, stall.end.0)
                .unsigned(Key::DurationNs, stall.length.0)
                .unsigned(Key::LimitNs, stall.limit.0)
                .flag(Key::Clipped, stall.clipped);
        }
        drop(note);
        self.show_trigger(trigger, victim);
    }

    fn end(&mut self, end: &End) {
        self.show_end(end.ts);
        for (name, value) in &end.stats {
            self.definition(Key::Stat).text(Key::Name, name).unsigned(Key::Value, *value);
        }
        for notice in &end.notices {
            self.definition(Key::Notice).text(Key::Text, notice);
        }
        self.note(Key::End, end.ts).text(Key::Reason, &end.reason);
    }

    #[inline(always)]
    pub(super) fn note(&mut self, name: Key, ts: Timestamp) -> RecordWriter<'_> {
        self.out.userspace_object(SYSTEM_INDEX, name.into(), ts.0)
    }

    /// A note with no time.
    pub(super) fn definition(&mut self, name: Key) -> RecordWriter<'_> {
        self.note(name, Timestamp(0))
    }

    #[inline(always)]
    fn thread_note(&mut self, name: Key, ts: Timestamp, thread: Utid) -> RecordWriter<'_> {
        let koid = self.koid(thread);
        let mut note = self.note(name, ts);
        note.koid(Key::Thread, koid);
        note
    }

    fn gap_note(&mut self, name: Key, ts: Timestamp, cpu: Option<Cpu>) -> RecordWriter<'_> {
        let mut note = self.note(name, ts);
        note.optional(RecordWriter::unsigned, Key::Cpu, cpu.map(|cpu| cpu.0));
        note
    }
}
