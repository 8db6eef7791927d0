//! Revises waits whose meaning shows only in what the thread does next.

use std::ops::Range;

use super::calls::Call;
use super::retries::Retries;
use super::signals::Series;
use super::*;

#[derive(Debug, Default)]
pub(super) struct Hindsight {
    /// Since its last sleep: how long it ran, and the last thread that it woke.
    pub ran: Nanos,
    pub woke: Option<Utid>,
    /// Its present sleep is being ended by a signal.
    pub is_signalled: bool,
    /// It has been stopped since its last sleep, which wakes its parent to no purpose of its own.
    pub was_stopped: bool,
    pub series: Option<Series>,
    pub retries: Option<Retries>,
    /// It was seen to poll in this call, so one timeout is enough.
    pub polls_in: Option<SyscallId>,
}

impl Keeper {
    /// Takes each interruptible sleep, once it is kept as `changes`.
    #[inline(always)]
    pub(super) fn slept(&mut self, sleep: &Interval, until: Until, changes: Range<usize>) {
        let (thread, call) = (sleep.thread, self.calls.get(sleep.syscall));
        let Some(Watch { hindsight, .. }) = self.threads.get(thread) else { return };
        let (was_signalled, has_series) = (hindsight.is_signalled, hindsight.series.is_some());
        let timed_out = sleep.waker == Some(Waker::Timer) && call != Call::Sleep && !was_signalled;
        if timed_out || hindsight.retries.is_some() {
            self.follow_retries(sleep, until, changes.clone(), timed_out);
        }
        if was_signalled || has_series || call == Call::Child {
            self.follow_series(sleep, until, changes, was_signalled);
        }
        if let Some(Watch { hindsight, .. }) = self.threads.get_mut(thread) {
            (hindsight.ran, hindsight.woke) = (Nanos::ZERO, None);
            (hindsight.is_signalled, hindsight.was_stopped) = (false, false);
        }
    }

    pub(super) fn exit(&mut self, thread: Utid) {
        // Any other thread was only told to finish.
        if self.history.info(thread).tid.map(|tid| Pid(tid.0)) == self.history.pid(thread) {
            self.settle_retries(thread, None);
        }
        self.settle_series(thread);
    }

    pub(super) fn revise(
        &mut self,
        thread: Utid,
        changes: Range<usize>,
        new: impl Fn(Wait) -> Option<Wait>,
    ) {
        let waits = &mut self.history.waits;
        let Some(watch) = self.threads.get_mut(thread) else { return };
        watch.track.revise(changes, |doing| match doing {
            Doing::Waiting(id) if let Some(wait) = new(waits[id.0 as usize]) => {
                Doing::Waiting(intern(&mut self.wait_ids, waits, wait))
            }
            _ => doing,
        });
    }
}
