//! Wakeups, their true wakers, and the run queue that each woken thread waits on.

use rustc_hash::FxHashSet;
use schedtrace_common::{RawWaking, TaskKey, WakeContext};

use super::task::{Role, Task};
use super::{EventSink, Normaliser};
use crate::timeline::*;

const TIMER: Softirq = Softirq(1);
const SCHED: Softirq = Softirq(7);
const HRTIMER: Softirq = Softirq(8);
const RCU: Softirq = Softirq(9);
/// A waker that holds a task's lock reaches its tracepoint well within this time.
const WAKER_DELAY: Nanos = Nanos::from_millis(1);

/// A waker that need not be in the trace yet.
#[derive(Clone, Copy, PartialEq)]
pub enum RawWaker {
    Task(TaskKey),
    Other(Waker),
}

#[derive(Default)]
pub struct Interrupts {
    /// This kernel counts hard interrupts in the high bits of `preempt_count`. The masks are not in
    /// BTF, but the first wakeup from an interrupt tells.
    counted_high: bool,
    named_lines: FxHashSet<IrqLine>,
}

impl Interrupts {
    /// `None` if the current task is the waker.
    pub(super) fn classify(&mut self, context: WakeContext) -> Option<Waker> {
        let has = |flag| context.flags & flag != 0;
        self.counted_high |= has(WakeContext::COUNT_HIGH);
        let vector = Softirq(context.softirq_vector.into());
        if has(WakeContext::COUNT_HIGH) || (has(WakeContext::COUNT_MIDDLE) && !self.counted_high) {
            // On some architectures the timer has a line, so it is asked for first.
            let line = context
                .irq_line
                .checked_sub(1)
                .map_or(Waker::Interrupt, |line| Waker::Irq(IrqLine(line)));
            Some(if has(WakeContext::TIMER) { Waker::Timer } else { line })
        } else if has(WakeContext::TIMER)
            || (has(WakeContext::SOFTIRQ) && [TIMER, HRTIMER].contains(&vector))
        {
            Some(Waker::Timer)
        } else {
            // Housekeeping is nobody's own work, whoever happened to raise it.
            let is_own = has(WakeContext::OWN_SOFTIRQ) && ![SCHED, RCU].contains(&vector);
            (has(WakeContext::SOFTIRQ) && !is_own).then_some(Waker::Softirq(vector))
        }
    }
}

fn woken_state(awaits_enqueue: bool) -> State {
    if awaits_enqueue { State::Waking } else { State::Runnable }
}

impl<S: EventSink> Normaliser<S> {
    #[inline(always)]
    pub(super) fn waking(&mut self, ts: Timestamp, cpu: Cpu, raw: RawWaking) {
        let interrupt =
            if raw.context.flags == 0 { None } else { self.interrupts.classify(raw.context) };
        let Some(task) = self.tasks.get_mut(&raw.task) else { return };
        if self.started && !task.in_scope {
            self.errands.mutes.push((raw.task, task.detail.record.mute_token));
            return;
        }
        let waker = match interrupt {
            Some(waker) => RawWaker::Other(waker),
            // Softirq threads are woken on the way out of an interrupt, once its count is gone.
            None if task.role == Role::SoftirqRunner
                || self.cpus[cpu.index()].current == Some(TaskKey::IDLE) =>
            {
                RawWaker::Other(Waker::Interrupt)
            }
            None => RawWaker::Task(raw.current),
        };
        if task.state.is_blocked() || (task.state == State::Unknown && !raw.on_cpu) {
            let (cpu, thread) = (Cpu(raw.cpu), task.traced());
            task.set_state(woken_state(self.options.enqueue), cpu, &mut self.cpus);
            self.announce_wake(ts, (raw.task, thread), cpu, waker, false);
        } else if matches!(task.state, State::Runnable | State::Waking)
            && task.detail.woken_early_at.is_some_and(|at| ts - at > WAKER_DELAY)
        {
            // Nobody wakes a runnable task, so what held its lock as it fell asleep was no waker.
            self.anomalies.unseen_wakeups += u64::from(self.live);
            self.retract(ts, raw.task);
            self.wake(ts, raw.task, Cpu(raw.cpu), waker, false);
        } else {
            // Either it cancels a sleep or it has overtaken one. The next switch tells which.
            task.note_early_waker(waker);
        }
    }

    /// A signal can be pending through an uninterruptible wait, which something else then ends.
    pub(super) fn signal(&mut self, ts: Timestamp, key: TaskKey) {
        let task = self.tasks.get(&key).filter(|task| self.live && task.state == State::Sleeping);
        if let Some(thread) = task.and_then(Task::traced) {
            self.sink.emit(Event::Signal { ts, thread });
        }
    }

    /// For a task that goes to sleep after a wakeup, while its lock is held.
    pub(super) fn wake_early(&mut self, ts: Timestamp, key: TaskKey, cpu: Cpu, waker: RawWaker) {
        if let Some(task) = self.tasks.get_mut(&key) {
            task.detail.woken_early_at = Some(ts);
        }
        self.wake(ts, key, cpu, waker, false);
    }

    pub(super) fn wake(
        &mut self,
        ts: Timestamp,
        key: TaskKey,
        cpu: Cpu,
        waker: RawWaker,
        created: bool,
    ) {
        let Some(task) = self.tasks.get_mut(&key).filter(|task| task.in_scope || !self.started)
        else {
            return;
        };
        let thread = task.traced();
        task.set_state(woken_state(self.options.enqueue && !created), cpu, &mut self.cpus);
        self.announce_wake(ts, (key, thread), cpu, waker, created);
    }

    #[inline(always)]
    fn announce_wake(
        &mut self,
        ts: Timestamp,
        (key, thread): (TaskKey, Option<Utid>),
        cpu: Cpu,
        waker: RawWaker,
        created: bool,
    ) {
        if let Some(thread) = thread.filter(|_| self.live) {
            let waker = self.resolve(ts, waker);
            self.sink.wake(Wake { ts, thread, cpu, waker, created });
        }
        self.reached_queue(ts, key, cpu);
    }

    #[inline]
    fn reached_queue(&mut self, ts: Timestamp, key: TaskKey, cpu: Cpu) {
        if self.host.info.scoped {
            self.show_cpu(ts, cpu);
        }
        if self.quotas.any_in_force() {
            self.review_throttle(ts, key);
        }
    }

    #[inline(always)]
    fn resolve(&mut self, ts: Timestamp, waker: RawWaker) -> Waker {
        let waker = match waker {
            RawWaker::Other(waker) => waker,
            RawWaker::Task(key) => {
                match self.tasks.current_mut(&key).map(|task| (task.role, task.utid)) {
                    Some((Role::IrqHandler(line), _)) => Waker::Irq(line),
                    Some((_, Some(thread))) => return Waker::Thread(thread),
                    _ => self.describe(ts, key).map_or(Waker::Unknown, Waker::Thread),
                }
            }
        };
        if let Waker::Irq(line) = waker
            && self.interrupts.named_lines.insert(line)
            && let Some(name) = (self.host.irq_name)(line)
        {
            self.sink.emit(Event::Irq { line, name });
        }
        waker
    }

    pub(super) fn enqueue(&mut self, ts: Timestamp, key: TaskKey, cpu: Cpu) {
        let Some(task) = self.tasks.get_mut(&key) else { return };
        if task.state == State::Waking {
            task.set_state(State::Runnable, task.cpu, &mut self.cpus);
            if let Some(thread) = task.traced().filter(|_| self.live) {
                self.sink.emit(Event::Enqueue { ts, thread, cpu });
            }
        } else {
            // The wakeup is complete, and cancelled a sleep.
            task.take_early_waker();
        }
    }

    pub(super) fn migrate(&mut self, ts: Timestamp, key: TaskKey, to: Cpu) {
        let Some(task) = self.tasks.get_mut(&key).filter(|task| task.state != State::Running)
        else {
            return;
        };
        let (from, stayed_put) = (task.cpu, task.stayed_put);
        task.set_state(task.state, to, &mut self.cpus);
        task.stayed_put = stayed_put;
        if let Some(thread) = task.traced().filter(|_| self.live) {
            self.sink.migrate(ts, thread, to);
        }
        self.reached_queue(ts, key, to);
        if self.host.info.scoped {
            self.show_cpu(ts, from);
        }
    }
}
