//! Switches and wakeups. They go to Perfetto as they were recorded, and it works out the states by
//! itself. Our tracker only says which time is unknown, since Perfetto has no notion of that.

use super::Writer;
use super::compact::DEFAULT_PRIORITY;
use super::ftrace::Waking;
use super::tasks::ShownThread;
use crate::timeline::*;

impl Writer<'_> {
    #[inline]
    pub(super) fn switch(&mut self, switch: &Switch, ts: Timestamp) {
        let Some(shown) = self.cpu(switch.cpu) else { return };
        let mut state = match switch.prev_state {
            _ if switch.edge => State::Unknown,
            State::Running => State::Preempted,
            state => state,
        };
        if shown.occupant != switch.prev && !switch.edge {
            // The CPU changed hands unseen. An empty run carries the switch.
            self.hand_over(switch.cpu, ts, State::Unknown, switch.prev, None);
        }
        if !self.open_gaps.is_empty() {
            state = State::Unknown;
        }
        self.hand_over(switch.cpu, ts, state, switch.next, switch.next_priority);
    }

    #[inline]
    pub(super) fn wake(&mut self, wake: &Wake, ts: Timestamp) {
        self.lose_if_marked(wake.thread, ts);
        let Some(thread) = self.threads.get_mut(wake.thread) else { return };
        let can_wake = thread.state.is_blocked() || thread.state == State::Unknown;
        if !can_wake || !thread.in_scope || !self.open_gaps.is_empty() {
            return;
        }
        let ts = thread.date(ts, None);
        thread.enter(State::Runnable, ts, None);
        let waking = Waking { ts, task: thread.task.clone(), target: wake.cpu };
        let Waker::Thread(waker) = wake.waker else {
            return self.wake_from_outside(wake.waker, waking);
        };
        let Some(waker) = self.threads.get(waker) else {
            return self.wake_from_outside(Waker::Unknown, waking);
        };
        match waker.running_on().and_then(|cpu| self.cpus.get_mut(cpu.index())?.as_mut()) {
            Some(cpu) => cpu.hold(waker.task.tid, waking, &mut self.out),
            None => self.any_cpu.waking_by(waker.task.tid, &waking, &mut self.out),
        }
    }

    pub(super) fn found(&mut self, found: &Snapshot, ts: Timestamp) {
        self.lose_if_marked(found.thread, ts);
        let Some(thread) = self.threads.get(found.thread) else { return };
        let shown = thread.state;
        let is_known = shown == found.state
            || (shown.waits_for_cpu() && found.state.waits_for_cpu())
            || (shown.is_blocked() && found.stayed_put);
        if thread.in_scope
            && self.open_gaps.is_empty()
            && found.state != State::Running
            && !is_known
        {
            if shown == State::Running {
                self.lose(found.thread, ts);
            }
            self.show_state(found.thread, found.state, ts);
        }
    }

    #[cold]
    pub(super) fn mark_lost(&mut self, utid: Utid) {
        if let Some(thread) = self.threads.get_mut(utid) {
            thread.is_lost = true;
        }
    }

    /// Unknown time of no length, as in an empty gap, still parts two states.
    #[inline]
    fn lose_if_marked(&mut self, utid: Utid, ts: Timestamp) {
        let is_back = |it: &ShownThread| it.is_lost && it.in_scope && self.open_gaps.is_empty();
        if self.threads.get(utid).is_some_and(is_back) {
            self.lose(utid, ts);
        }
    }

    /// The thread is unknown from `ts`, which may lie back as far as the start of its shown state.
    pub(super) fn lose(&mut self, utid: Utid, ts: Timestamp) {
        let Some(thread) = self.threads.get(utid) else { return };
        if let Some(cpu) = thread.running_on() {
            self.lose_cpu(cpu, ts);
        } else if thread.state != State::Unknown {
            self.show_state(utid, State::Unknown, ts);
        }
    }

    #[inline(never)]
    pub(super) fn lose_cpu(&mut self, cpu: Cpu, ts: Timestamp) {
        let shown = self.cpus.get(cpu.index()).and_then(Option::as_ref);
        if shown.is_some_and(|shown| shown.occupant != Occupant::Unknown) {
            self.hand_over(cpu, ts, State::Unknown, Occupant::Unknown, None);
        }
    }

    /// Closes every state. Perfetto gives no length to one that stays open.
    pub(super) fn end_states(&mut self, ts: Timestamp) {
        for number in 0..self.cpus.len() {
            self.hand_over(Cpu(number as u16), ts, State::Unknown, Occupant::Idle, None);
        }
        self.has_ended = true;
        let living = self.threads.iter().filter(|(_, thread)| !thread.state.has_exited());
        for utid in living.map(|(utid, _)| utid).collect::<Vec<_>>() {
            self.lose(utid, ts);
        }
    }

    #[inline]
    fn hand_over(
        &mut self,
        cpu: Cpu,
        mut ts: Timestamp,
        prev_state: State,
        mut next: Occupant,
        priority: Option<Priority>,
    ) {
        if let Occupant::Thread(utid) = next {
            let elsewhere = self.threads.get(utid).and_then(|thread| thread.running_on());
            if let Some(other) = elsewhere.filter(|&other| other != cpu) {
                self.lose_cpu(other, ts);
            }
            match self.threads.get(utid) {
                Some(thread) => ts = thread.date(ts, Some(cpu)),
                None => next = Occupant::Unknown,
            }
        }
        let Some(Some(shown)) = self.cpus.get_mut(cpu.index()) else { return };
        ts = ts.max(shown.since);
        shown.release_wakings(ts, &mut self.out);
        let prev_state = match shown.occupant {
            Occupant::Thread(utid) if let Some(thread) = self.threads.get_mut(utid) => {
                let state = if thread.in_scope { prev_state } else { State::Unknown };
                thread.enter(state, ts, Some(cpu));
                state
            }
            Occupant::Idle => State::Runnable,
            _ => State::Sleeping,
        };
        let task = match next {
            Occupant::Thread(utid) if let Some(thread) = self.threads.get_mut(utid) => {
                thread.enter(State::Running, ts, Some(cpu));
                &thread.task
            }
            Occupant::Idle => &self.idle,
            _ => &shown.unknown,
        };
        let priority = priority.unwrap_or(DEFAULT_PRIORITY);
        shown.ftrace.switch(ts, prev_state, task, priority, &mut self.out);
        (shown.occupant, shown.since) = (next, ts);
    }
}
