//! Who holds each CPU, and how much of that the trace shows.
//!
//! A scoped trace shows a CPU's occupant only while it is in scope, or while a thread in scope
//! waits for that CPU.

use schedtrace_common::{RawSwitch, RawSyscall, TaskKey};

use super::task::{Task, state_of};
use super::{EventSink, Normaliser};
use crate::timeline::*;

impl<S: EventSink> Normaliser<S> {
    #[inline(always)]
    pub(super) fn switch(&mut self, ts: Timestamp, cpu: Cpu, raw: RawSwitch) {
        if self.cpus[cpu.index()].current != Some(raw.prev) {
            self.correct_occupant(ts, cpu, raw.prev);
        }
        let mut prev_state = State::Unknown;
        let mut early_waker = None;
        if raw.prev != TaskKey::IDLE
            && let Some(prev) = self.tasks.current_mut(&raw.prev)
        {
            if prev.in_scope {
                prev_state = state_of(raw.prev_state);
                if !std::mem::replace(&mut prev.has_run, true) {
                    self.ran.push(raw.prev);
                }
            }
            // Until the trace starts, anyone may turn out to be in scope.
            let state = if self.started { prev_state } else { state_of(raw.prev_state) };
            prev.set_state(state, cpu, &mut self.cpus);
            prev.syscall = raw.syscall;
            prev.switches = prev.switches.map(|count| count + 1);
            early_waker = prev.take_early_waker().filter(|_| raw.being_woken && state.is_blocked());
        }
        let priority = Priority(raw.next_priority);
        let next = self.switch_in(ts, cpu, raw.next, priority);
        let next_priority = matches!(next, Occupant::Thread(_)).then_some(priority);
        let prev = std::mem::replace(&mut self.cpus[cpu.index()].shown, next);
        if prev != Occupant::Unknown || next != Occupant::Unknown {
            let syscall = if prev_state.is_blocked() { self.syscall_id(raw.syscall) } else { None };
            self.sink.switch(Switch {
                ts,
                cpu,
                prev,
                prev_state,
                syscall,
                next,
                next_priority,
                edge: false,
            });
        }
        if let Some(waker) = early_waker {
            // The waker came before the switch, so the sleep is over as it begins.
            self.wake_early(ts, raw.prev, cpu, waker);
        } else if raw.prev_state.has_exited() {
            self.account_at_exit(ts, raw.prev);
            self.end_task(ts, raw.prev);
        }
    }

    /// A short cut for most switches of a scoped trace: those that no target notices. Returns
    /// whether this was one.
    #[inline(always)]
    pub(super) fn pass_among_outsiders(&mut self, cpu: Cpu, raw: &RawSwitch) -> bool {
        let view = &mut self.cpus[cpu.index()];
        if !self.live
            || view.current != Some(raw.prev)
            || view.waiting > 0
            || view.shown != Occupant::Unknown
            || raw.prev_state.has_exited()
        {
            return false;
        }
        if raw.next != TaskKey::IDLE {
            let is_plain = |task: &&mut Task| !task.in_scope && task.state == State::Unknown;
            let Some(next) = self.tasks.next_mut(&raw.next).filter(is_plain) else { return false };
            (next.state, next.cpu, next.priority) =
                (State::Running, cpu, Priority(raw.next_priority));
        }
        if raw.prev != TaskKey::IDLE
            && let Some(prev) = self.tasks.current_mut(&raw.prev)
        {
            (prev.state, prev.switches) = (State::Unknown, None);
        }
        view.current = Some(raw.next);
        true
    }

    /// Gives the CPU to `key`, and returns what the trace may show of that.
    #[inline(always)]
    fn switch_in(&mut self, ts: Timestamp, cpu: Cpu, key: TaskKey, priority: Priority) -> Occupant {
        self.cpus[cpu.index()].current = Some(key);
        if key == TaskKey::IDLE {
            return self.visible_occupant(ts, cpu);
        }
        let Some(next) = self.tasks.next_mut(&key) else {
            self.anomalies.unnamed_switches += u64::from(self.live);
            return Occupant::Unknown;
        };
        next.priority = priority;
        let is_expected =
            next.state == State::Unknown || (next.state.waits_for_cpu() && next.cpu == cpu);
        if !is_expected {
            self.run_unexpectedly(ts, cpu, key);
            return self.visible_occupant(ts, cpu);
        }
        let was_throttled = next.throttled_by().is_some();
        next.set_state(State::Running, cpu, &mut self.cpus);
        match next.traced() {
            Some(thread) if !was_throttled => Occupant::Thread(thread),
            None if self.cpus[cpu.index()].waiting == 0 => Occupant::Unknown,
            _ => {
                if was_throttled {
                    self.ran_while_throttled(key, cpu);
                }
                self.visible_occupant(ts, cpu)
            }
        }
    }

    #[cold]
    fn run_unexpectedly(&mut self, ts: Timestamp, cpu: Cpu, key: TaskKey) {
        let Some(task) = self.tasks.get(&key) else { return };
        let (state, old_cpu) = (task.state, task.cpu);
        // A waiting thread can change CPUs without a migration event.
        if !state.waits_for_cpu() {
            self.anomalies.unseen_wakeups += u64::from(self.live && state.is_blocked());
            self.anomalies.unseen_switches += u64::from(self.live && state == State::Running);
            log::debug!("{ts:?}: {:?} runs on CPU {cpu}, yet was {state:?}", self.tid(key));
            self.retract(ts, key);
        }
        if let Some(task) = self.tasks.get_mut(&key) {
            task.set_state(State::Running, cpu, &mut self.cpus);
        }
        if old_cpu != cpu {
            self.show_cpu(ts, old_cpu);
        }
    }

    /// A switch shows that `actual` held the CPU, and we did not know.
    #[cold]
    fn correct_occupant(&mut self, ts: Timestamp, cpu: Cpu, actual: TaskKey) {
        if let Some(believed) = self.cpus[cpu.index()].current {
            self.anomalies.unseen_switches += u64::from(self.live);
            log::debug!(
                "{ts:?}: CPU {cpu} passed unseen from {:?} to {:?}",
                self.tid(believed),
                self.tid(actual)
            );
            self.retract(ts, believed);
        }
        self.retract(ts, actual);
        self.find_on_cpu(ts, cpu, actual);
    }

    fn tid(&self, key: TaskKey) -> Option<u32> {
        (key == TaskKey::IDLE)
            .then_some(0)
            .or(self.tasks.get(&key).map(|task| task.detail.record.tid))
    }

    pub(super) fn find_on_cpu(&mut self, ts: Timestamp, cpu: Cpu, key: TaskKey) {
        self.cpus[cpu.index()].current = Some(key);
        if let Some(task) = self.tasks.get_mut(&key) {
            task.set_state(State::Running, cpu, &mut self.cpus);
        }
        self.show_cpu(ts, cpu);
    }

    /// The task is not in the state that we believed, and we do not know since when.
    pub(super) fn retract(&mut self, ts: Timestamp, key: TaskKey) {
        let Some(task) = self.tasks.get_mut(&key) else { return };
        let (state, cpu) = (task.state, task.cpu);
        task.set_state(State::Unknown, cpu, &mut self.cpus);
        if state == State::Unknown || state.has_exited() {
            return;
        }
        task.switches = None;
        let view = &mut self.cpus[cpu.index()];
        let is_shown = task.utid.is_some_and(|thread| view.shown == Occupant::Thread(thread));
        if let Some(thread) = task.utid.filter(|_| is_shown || (self.live && task.in_scope)) {
            self.sink.emit(Event::Retract { ts, thread });
        }
        if is_shown {
            view.shown = Occupant::Unknown;
        }
        if state == State::Running {
            view.current = view.current.filter(|current| *current != key);
        }
    }

    #[inline]
    fn visible_occupant(&mut self, ts: Timestamp, cpu: Cpu) -> Occupant {
        let view = &self.cpus[cpu.index()];
        let is_wanted = !self.host.info.scoped || view.waiting > 0;
        match view.current.filter(|_| self.started) {
            Some(TaskKey::IDLE) if is_wanted => Occupant::Idle,
            Some(key)
                if key != TaskKey::IDLE
                    && self.tasks.get(&key).is_some_and(|task| is_wanted || task.in_scope) =>
            {
                self.utid(ts, key).map_or(Occupant::Unknown, Occupant::Thread)
            }
            _ => Occupant::Unknown,
        }
    }

    /// Makes the trace show what it should of the CPU, where no switch does.
    pub(super) fn show_cpu(&mut self, ts: Timestamp, cpu: Cpu) {
        let next = self.visible_occupant(ts, cpu);
        let prev = std::mem::replace(&mut self.cpus[cpu.index()].shown, next);
        if prev != next {
            let shown =
                self.cpus[cpu.index()].current.filter(|_| matches!(next, Occupant::Thread(_)));
            let next_priority = shown.and_then(|key| Some(self.tasks.get(&key)?.priority));
            self.sink.emit(Event::Switch(Switch::edge(ts, cpu, prev, next, next_priority)));
        }
    }

    #[inline]
    pub(super) fn syscall_id(&mut self, raw: RawSyscall) -> Option<SyscallId> {
        if raw == RawSyscall::UNKNOWN {
            return None;
        }
        if self.declared_syscalls.get(usize::from(raw.0)) != Some(&true) {
            self.declare_syscall(raw);
        }
        Some(SyscallId(raw.0))
    }

    #[cold]
    fn declare_syscall(&mut self, raw: RawSyscall) {
        self.declared_syscalls.resize(RawSyscall::UNKNOWN.0.into(), false);
        self.declared_syscalls[usize::from(raw.0)] = true;
        let name = match raw {
            RawSyscall::PAGE_FAULT => "page fault".into(),
            RawSyscall::FROZEN => SyscallId::FREEZER.into(),
            _ => crate::capture::names::syscall_name(SyscallId(raw.0)),
        };
        self.sink.emit(Event::Syscall { id: SyscallId(raw.0), name });
    }
}
