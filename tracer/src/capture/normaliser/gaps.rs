//! Losing sight of the scheduler, and regaining it.
//!
//! Loss on one CPU can hide any thread's wakeup. So a gap lasts until the rings have room and a
//! survey of all tasks has run with no further loss.

use schedtrace_common::TaskKey;

use super::{EventSink, Normaliser};
use crate::timeline::*;

/// The kernel's running totals of lost events.
#[derive(Clone, Default)]
pub struct LossCounts {
    pub by_cpu: Vec<u64>,
    pub shared: u64,
}

pub struct Surveyed {
    pub online: Vec<Cpu>,
    pub lost: LossCounts,
}

#[derive(Default)]
pub struct Gaps {
    open: Vec<Option<Cpu>>,
    reported: LossCounts,
    /// A resync has been asked for, and its survey has not come through.
    resyncing: bool,
    lost_since_resync: bool,
    pub resyncs: u64,
}

impl LossCounts {
    fn of(&self, cpu: Option<Cpu>) -> u64 {
        cpu.map_or(self.shared, |cpu| self.by_cpu.get(cpu.index()).copied().unwrap_or(0))
    }

    pub fn total(&self) -> u64 {
        self.shared + self.by_cpu.iter().sum::<u64>()
    }
}

impl<S: EventSink> Normaliser<S> {
    /// If this is true, the caller owes `Note::Resync`, a survey and `Note::Surveyed`.
    pub fn take_resync_request(&mut self) -> bool {
        !self.live && !std::mem::replace(&mut self.gaps.resyncing, true)
    }

    pub(super) fn lose(&mut self, ts: Timestamp, cpu: Option<Cpu>) {
        if std::mem::take(&mut self.live) {
            for task in self.tasks.values_mut() {
                task.detail.blocked_with = task.switches.filter(|_| task.state.is_blocked());
            }
            self.forget_states();
        }
        self.gaps.lost_since_resync = true;
        if !self.gaps.open.contains(&cpu) {
            self.gaps.open.push(cpu);
            if self.started {
                self.sink.emit(Event::Gap { ts, cpu });
            }
        }
        if let Some(cpu) = cpu {
            let view = &mut self.cpus[cpu.index()];
            view.blind = true;
            if let Some(task) = view.current.take().and_then(|key| self.tasks.get_mut(&key)) {
                task.set_state(State::Unknown, cpu, &mut self.cpus);
            }
            self.show_cpu(ts, cpu);
        }
    }

    /// Only a thread that is seen running keeps its state.
    fn forget_states(&mut self) {
        for task in self.tasks.values_mut() {
            (task.switches, task.detail.held_stack) = (None, None);
            task.take_early_waker();
            if task.state != State::Running {
                task.set_state(State::Unknown, task.cpu, &mut self.cpus);
            }
        }
        self.quotas.forget_holds();
    }

    pub(super) fn resync(&mut self) {
        self.gaps.resyncs += 1;
        self.gaps.lost_since_resync = false;
        self.forget_states();
        self.cpus.iter_mut().for_each(|view| view.blind = false);
    }

    pub(super) fn surveyed(&mut self, ts: Timestamp, surveyed: &Surveyed) {
        self.gaps.resyncing = false;
        let is_sound = !self.gaps.lost_since_resync;
        if self.started && !is_sound {
            return;
        }
        self.end_vanished_tasks(ts);
        self.follow_descendants();
        if !self.started {
            self.start(ts);
            if is_sound {
                self.gaps.open.clear();
                self.gaps.reported = surveyed.lost.clone();
            }
            for cpu in &self.gaps.open {
                self.sink.emit(Event::Gap { ts, cpu: *cpu });
            }
        }
        let mut keys: Vec<_> =
            self.tasks.iter().map(|(key, task)| (task.detail.record.start_time, key.0)).collect();
        // Parents come before their children.
        keys.sort_unstable();
        let keys = keys.into_iter().map(|(_, key)| TaskKey(key));
        keys.clone().for_each(|key| self.review_membership(ts, key));
        if !is_sound {
            return;
        }

        self.close_gaps(ts, &surveyed.lost);
        self.live = true;
        keys.for_each(|key| self.publish_state(ts, key));
        for cpu in self.all_cpus() {
            if !surveyed.online.contains(&cpu)
                && let Some(last) = self.cpus[cpu.index()].current.take()
            {
                // It went offline unseen.
                self.retract(ts, last);
            }
            // A CPU that neither switched nor was found in use ran its idle task throughout.
            if self.host.surveys_all_tasks && surveyed.online.contains(&cpu) {
                self.cpus[cpu.index()].current.get_or_insert(TaskKey::IDLE);
            }
            self.show_cpu(ts, cpu);
        }
    }

    fn end_vanished_tasks(&mut self, ts: Timestamp) {
        let vanished = self.tasks.iter().filter(|(_, task)| {
            let could_be_surveyed = self.host.surveys_all_tasks || task.detail.record.tid != 0;
            could_be_surveyed
                && task.detail.resync != self.gaps.resyncs
                && task.state == State::Unknown
        });
        for key in vanished.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.end_task(ts, key);
        }
    }

    /// Returns how many lost events no gap accounts for.
    pub fn close_gaps(&mut self, ts: Timestamp, lost: &LossCounts) -> u64 {
        let reported = &mut self.gaps.reported;
        reported.by_cpu.resize(lost.by_cpu.len(), 0);
        for cpu in std::mem::take(&mut self.gaps.open) {
            self.sink.emit(Event::GapEnd { ts, cpu, lost: lost.of(cpu) - reported.of(cpu) });
            *cpu.map_or(&mut reported.shared, |cpu| &mut reported.by_cpu[cpu.index()]) =
                lost.of(cpu);
        }
        lost.total() - reported.total()
    }

    /// Tells the trace the state of a thread that is off its CPU.
    pub(super) fn publish_state(&mut self, ts: Timestamp, key: TaskKey) {
        let Some(task) = self.tasks.get_mut(&key) else { return };
        let (held_stack, _) = (task.detail.held_stack.take(), task.detail.blocked_with.take());
        if task.state == State::Running {
            return;
        }
        let Some(thread) = task.traced().filter(|_| task.state != State::Unknown) else {
            return task.set_state(State::Unknown, task.cpu, &mut self.cpus);
        };
        let (state, cpu, stayed_put, throttled_by) =
            (task.state, task.cpu, task.stayed_put, task.throttled_by());
        let (raw_syscall, is_as_found) =
            (task.syscall, task.switches == Some(task.detail.record.switches));
        let syscall = if state.is_blocked() { self.syscall_id(raw_syscall) } else { None };
        self.sink.emit(Event::Snapshot(Snapshot { ts, thread, state, cpu, syscall, stayed_put }));
        if throttled_by.is_some() {
            self.publish_throttle(ts, thread, throttled_by);
        }
        if let Some(stack) = held_stack.filter(|_| is_as_found) {
            self.stack(ts, &stack);
        }
    }
}
