//! Decides what a blocked thread waited for.

use super::calls::Call;
use super::*;
use crate::analysis::context::REAL_TIME_POLICIES;

const BLOCK_SOFTIRQ: Softirq = Softirq(4);

impl Keeper {
    /// Why something was not seen at or after `since`.
    pub(super) fn blindness(&self, was_outside: bool, since: Timestamp) -> Reason {
        if was_outside {
            Reason::OutOfScope
        } else if self.open_gaps > 0 || self.last_gap_end >= Some(since) {
            Reason::Gap
        } else {
            Reason::Source
        }
    }

    #[inline(always)]
    fn until(&self, blocked: &Interval, was_outside: bool) -> Until {
        let waking_thread = match blocked.waker {
            Some(Waker::Thread(thread)) => self.threads.get(thread).map(|_| thread),
            _ => None,
        };
        let call = self.calls.get(blocked.syscall);
        let is_signal = || {
            blocked.state == State::Sleeping
                && self.threads.get(blocked.thread).is_some_and(|it| it.hindsight.is_signalled)
        };
        Until::End(match (blocked.state, blocked.waker, waking_thread) {
            (State::Stopped | State::Traced | State::Parked, _, resumed_by) => {
                ChainEnd::Stopped { resumed_by }
            }
            (.., resumed_by) if call == Call::Freezer => ChainEnd::Stopped { resumed_by },
            // Whoever completes a request did not make it slow.
            _ if self.is_io(blocked, blocked.waker) => ChainEnd::Io,
            (_, Some(Waker::Timer), _) => ChainEnd::Timer,
            // A signal cut the sleep short. The thread never waited for its sender.
            (State::Sleeping, Some(_), _) if call == Call::Sleep => ChainEnd::Timer,
            (.., Some(sender)) if is_signal() => return self.signalled_until(blocked, sender),
            (.., Some(thread)) => return Until::WokenBy(thread),
            (_, Some(Waker::Thread(_) | Waker::Unknown), _) => ChainEnd::Unknown(Reason::Source),
            (_, Some(interrupt), _) => ChainEnd::Irq(interrupt),
            (_, None, _) if self.end == Some(blocked.end) => ChainEnd::Unwoken,
            (_, None, _) => ChainEnd::Unknown(self.blindness(was_outside, blocked.end)),
        })
    }

    /// Whether a wait was for a disk, given what ended it.
    #[inline(always)]
    fn is_io(&self, blocked: &Interval, waker: Option<Waker>) -> bool {
        let call = || self.calls.get(blocked.syscall);
        match (blocked.state, waker) {
            (State::UninterruptibleIo, _) | (_, Some(Waker::Softirq(BLOCK_SOFTIRQ))) => true,
            (State::Uninterruptible, Some(Waker::Irq(_))) => call() == Call::File,
            (State::Sleeping, Some(Waker::Irq(_))) => call() == Call::AsyncIo,
            _ => false,
        }
    }

    /// The kernel thread that completed a wait's I/O, and when the device was done and woke it.
    #[inline(always)]
    fn completion(&self, blocked: &Interval) -> Option<(Utid, Timestamp)> {
        let Some(Waker::Thread(waker)) = blocked.waker else { return None };
        self.threads.get(waker).filter(|watch| watch.kernel_thread)?;
        let woken = self.woken.get(waker)?;
        let is_io = self.is_io(blocked, Some(woken.by).filter(|_| woken.was_idle));
        (is_io && blocked.start < woken.ts).then_some((waker, woken.ts))
    }

    /// The late kernel thread that delivered a wait's timer or interrupt, and since when it was late.
    #[cold]
    fn delivery(&self, blocked: &Interval) -> Option<(Utid, Timestamp)> {
        let info = self.history.info(blocked.thread);
        let is_on_wheel = info.kernel_thread
            || blocked.state != State::Sleeping
            || self.calls.get(blocked.syscall) == Call::Socket;
        let is_real_time = info.context.policy.is_some_and(|it| REAL_TIME_POLICIES.contains(&it));
        // Any other timer expires in a hard interrupt, whichever thread that lands on.
        let is_soft_timer = is_on_wheel || (self.history.is_real_time && !is_real_time);
        let waker = blocked.waker.filter(|&waker| waker != Waker::Timer || is_soft_timer)?;
        self.carriers.of(waker, blocked.end, self.woken_on)
    }

    #[inline(never)]
    pub(super) fn keep_blocked(&mut self, blocked: &Interval, was_outside: bool) {
        let Interval { thread, start, end, state, .. } = *blocked;
        // A stop is the same, whichever call it interrupts.
        let syscall = blocked.syscall.filter(|_| state != State::Stopped);
        let (stack, manner) = (blocked.stack(StackRole::Kernel), Manner::Plain);
        let until = self.until(blocked, was_outside);
        let is_for_any_event = state == State::Sleeping && self.calls.get(syscall) == Call::Events;
        let wait = Wait { state, syscall, stack, until, manner, is_for_any_event };
        let delivery = if self.carriers.are_punctual() { None } else { self.delivery(blocked) };
        let first_change = self.changes(thread);
        if let Some((completer, done)) = self.completion(blocked) {
            let io = Wait { until: Until::End(ChainEnd::Io), ..wait };
            self.keep_wait(thread, start..done, io);
            self.keep_wait(thread, done..end, Wait { until: Until::WokenBy(completer), ..wait });
        } else if let Some((carrier, since)) = delivery {
            let late = Wait { until: Until::WokenBy(carrier), manner: Manner::Late, ..wait };
            self.keep_wait(thread, start..since, wait);
            self.keep_wait(thread, start.max(since)..end, late);
        } else {
            self.keep_wait(thread, start..end, wait);
        }
        if self.threads.get(thread).is_some_and(|watch| watch.kernel_thread) {
            let ts = delivery.map_or(end, |(_, since)| since.max(start));
            match blocked.waker {
                Some(by) => {
                    self.woken.insert(thread, Woken { ts, by, was_idle: state == State::Idle })
                }
                None => self.woken.remove(thread),
            };
        }
        if state == State::Sleeping && !matches!(until, Until::End(ChainEnd::Stopped { .. })) {
            self.slept(blocked, until, first_change..self.changes(thread));
        } else if let Some(watch) = self.threads.get_mut(thread) {
            watch.hindsight.is_signalled = false;
            watch.hindsight.was_stopped |= state == State::Stopped;
        }
    }

    #[inline(always)]
    fn changes(&self, thread: Utid) -> usize {
        self.threads.get(thread).map_or(0, |watch| watch.track.len())
    }

    #[inline(always)]
    fn keep_wait(&mut self, thread: Utid, stretch: Stretch, wait: Wait) {
        if stretch.end <= self.window.from || stretch.start >= self.window.to {
            return;
        }
        // The waker has just run, so its data is at hand, unlike the table of all waits.
        let waker = wait.awaited().filter(|_| wait.stack.is_none() && wait.manner == Manner::Plain);
        let last = waker.and_then(|waker| self.threads.get_mut(waker));
        let id = match last.map(|it| &mut it.last_ended) {
            Some(&mut Some((state, call, id))) if (state, call) == (wait.state, wait.syscall) => id,
            last => {
                let id = intern(&mut self.wait_ids, &mut self.history.waits, wait);
                last.into_iter().for_each(|last| *last = Some((wait.state, wait.syscall, id)));
                id
            }
        };
        self.keep(thread, stretch, Doing::Waiting(id));
    }
}
