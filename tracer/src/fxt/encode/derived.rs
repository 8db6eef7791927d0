//! Records that only help other viewers to draw the truth. Our reader skips them.

use super::text::bounded;
use super::*;
use crate::fxt::wire::{ObjectType, ThreadState};
use crate::text::interrupts;

/// Only a switch to idle changes the state of one thread and no other. Made on this CPU, which no
/// machine has, it says nothing false of a real one.
const NO_CPU: u16 = Cpu::LIMIT as u16 - 1;

impl Observer for Encoder {
    #[inline]
    fn interval(&mut self, interval: &Interval) {
        Encoder::interval(self, interval);
    }
}

impl Encoder {
    /// Draws what scheduling records cannot show. Call it before the event that ends the interval.
    #[inline]
    pub fn interval(&mut self, interval: &Interval) {
        let state = interval.state;
        if state == State::Unknown || state.is_uninterruptible() || interval.throttled_by.is_some()
        {
            // With a copy here, the original can stay in registers.
            self.show_interval(&{ *interval });
        }
    }

    fn show_interval(&mut self, interval: &Interval) {
        let Some(thread) = self.threads.get(interval.thread) else { return };
        if interval.start >= interval.end {
            return;
        }
        let (ids, in_scope) = (thread.ids, thread.in_scope);
        let name = match interval.state {
            _ if let Some(found) = interval.sampled => match found {
                State::Stopped | State::Traced => Key::SampledStopped,
                _ if found.is_uninterruptible() => Key::SampledUninterruptible,
                _ if found.is_blocked() => Key::SampledSleeping,
                _ => Key::SampledRunnable,
            },
            State::Unknown => {
                // Dated back, it ends the wait that would seem to go on.
                self.show_state(interval.thread, State::Unknown, interval.start);
                let met_gap =
                    !self.open_gaps.is_empty() || self.last_gap_end > Some(interval.start);
                if !(in_scope && met_gap) {
                    return;
                }
                Key::Unknown
            }
            state if state.is_uninterruptible() => state.key(),
            _ => Key::Throttled,
        };
        let syscall = self.syscall_string(interval.syscall);
        self.out
            .duration(interval.start.0, ids, Key::Derived.into(), name.into())
            .optional(RecordWriter::indexed, Key::Syscall, syscall)
            .optional(RecordWriter::unsigned, Key::Cgroup, interval.throttled_by.map(|id| id.0))
            .word(interval.end.0);
    }

    /// With no switches to draw, two tracks give the shares of running and of waiting for a CPU.
    pub(super) fn show_usage(&mut self, usage: &Usage) {
        let Usage { thread, start, spent, .. } = *usage;
        let Some(thread) = self.threads.get(thread).filter(|_| self.only_samples) else { return };
        let ids = thread.ids;
        for (name, part) in
            [(Key::SampledRunning, spent.running), (Key::SampledCpuWait, spent.waiting)]
        {
            self.out
                .counter(start.0, ids, Key::Derived.into(), name.into())
                .signed(Key::Percent, usage.percent(part))
                .word(ids.thread.0);
        }
    }

    /// Names the fixed stand-ins, and keeps CPUs from looking idle before their first switch.
    pub(super) fn show_start(&mut self, info: &TraceInfo) {
        self.out
            .kernel_object(ObjectType::PROCESS, koid::SYSTEM, "<system>")
            .flag(Key::Derived, true);
        self.name_stand_in(koid::SYSTEM, "<system>");
        self.name_stand_in(koid::TIMER, "<timer>");
        self.name_stand_in(koid::INTERRUPT, "<interrupt>");
        self.name_stand_in(koid::UNKNOWN_WAKER, "<unknown>");
        for &cpu in &info.cpus {
            let unknown = self.unknown_stand_in(cpu);
            self.show_unknown_after(unknown, cpu, info.ts);
        }
    }

    /// Draws the wait on a track where it can overlap nothing, and marks the moment on its thread.
    pub(super) fn show_trigger(&mut self, trigger: &Trigger, victim: Option<wire::Thread>) {
        self.name_stand_in(koid::TRIGGER, "<trigger>");
        let moment = (trigger.ts, trigger.ts);
        let wait = trigger.stall.map_or(moment, |it| (it.start.max(self.started), it.end));
        let marks = [(koid::in_system(koid::TRIGGER), wait)].into_iter();
        for (track, (start, end)) in marks.chain(victim.map(|ids| (ids, moment))) {
            self.out
                .duration(start.0, track, Key::Derived.into(), Key::Trigger.into())
                .indexed(Key::Kind, trigger.kind.key())
                .optional(RecordWriter::koid, Key::Thread, victim.map(|ids| ids.thread))
                .word(end.max(start).0);
        }
    }

    /// Closes every open slice.
    pub(super) fn show_end(&mut self, ts: Timestamp) {
        for (number, (occupant, _)) in std::mem::take(&mut self.cpus).into_iter().enumerate() {
            if occupant != Occupant::Idle {
                let koid = self.occupant(occupant, Cpu(number as u16), State::Unknown);
                self.show_off_cpu(koid, ThreadState::UNDEFINED, ts);
            }
        }
        while let Some((&cpu, _)) = self.open_gaps.first_key_value() {
            self.show_gap(cpu, ts, None);
        }
    }

    pub(super) fn show_snapshot(&mut self, utid: Utid, state: State, ts: Timestamp) {
        if self.open_gaps.is_empty() && self.threads.get(utid).is_some_and(|thread| thread.in_scope)
        {
            self.show_state(utid, state, ts);
        }
    }

    pub(super) fn show_state(&mut self, utid: Utid, state: State, ts: Timestamp) {
        let Some(thread) = self.threads.get_mut(utid) else { return };
        if thread.shown != state && thread.shown != State::Running {
            thread.shown = state;
            let koid = thread.ids.thread;
            self.show_off_cpu(koid, thread_state(state), ts);
        }
    }

    /// If the thread is on a CPU, takes it off again at the moment when it got there.
    pub(super) fn show_run_retracted(&mut self, utid: Utid) {
        let thread = Occupant::Thread(utid);
        if let Some(number) = self.cpus.iter().position(|(occupant, _)| *occupant == thread) {
            let (cpu, since) = (Cpu(number as u16), self.cpus[number].1);
            let koid = self.occupant(thread, cpu, State::Unknown);
            self.show_unknown_after(koid, cpu, since);
        }
    }

    /// Closes a gap, and draws it on a track where it can overlap no other.
    pub(super) fn show_gap(&mut self, cpu: Option<Cpu>, end: Timestamp, lost: Option<u64>) {
        let Some(start) = self.open_gaps.remove(&cpu) else { return };
        self.last_gap_end = Some(end);
        let track = koid::in_system(cpu.map_or(koid::SYSTEM, |cpu| self.unknown_stand_in(cpu)));
        self.out
            .duration(start.0, track, Key::Derived.into(), Key::Gap.into())
            .optional(RecordWriter::unsigned, Key::Cpu, cpu.map(|cpu| cpu.0))
            .optional(RecordWriter::unsigned, Key::Lost, lost)
            .word(end.0);
    }

    fn show_unknown_after(&mut self, outgoing: Koid, cpu: Cpu, ts: Timestamp) {
        let unknown = self.unknown_stand_in(cpu);
        self.hand_over(cpu, Occupant::Unknown, ts);
        self.out
            .context_switch(ts.0, cpu.0, (outgoing, ThreadState::UNDEFINED), unknown)
            .flag(Key::Derived, true);
    }

    fn show_off_cpu(&mut self, thread: Koid, state: ThreadState, ts: Timestamp) {
        self.out
            .context_switch(ts.0, NO_CPU, (thread, state), koid::IDLE)
            .flag(Key::Derived, true)
            .signed(Key::IncomingWeight, IDLE_WEIGHT);
    }

    #[inline(never)]
    pub(super) fn unknown_stand_in(&mut self, cpu: Cpu) -> Koid {
        self.stand_in(koid::unknown_occupant(cpu), || "<unknown>".into())
    }

    #[inline(never)]
    pub(super) fn irq_stand_in(&mut self, line: IrqLine) -> Koid {
        self.stand_in(koid::irq(line), || format!("<{}>", interrupts::irq(line, None)))
    }

    #[inline(never)]
    pub(super) fn softirq_stand_in(&mut self, vector: Softirq) -> Koid {
        self.stand_in(koid::softirq(vector), || format!("<{}>", interrupts::softirq(vector)))
    }

    fn stand_in(&mut self, koid: Koid, name: impl FnOnce() -> String) -> Koid {
        if !self.named_stand_ins.contains(&koid) {
            self.name_stand_in(koid, &name());
        }
        koid
    }

    pub(super) fn name_stand_in(&mut self, koid: Koid, name: &str) {
        self.named_stand_ins.insert(koid);
        self.out
            .kernel_object(ObjectType::THREAD, koid, bounded(name))
            .flag(Key::Derived, true)
            .koid(Key::Process, koid::SYSTEM);
    }
}
