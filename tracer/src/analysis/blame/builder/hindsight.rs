//! Revises waits whose meaning shows only in what the thread does next.

use std::ops::Range;

use super::calls::Call;
use super::retries::Retries;
use super::signals::{Interruption, Partners, Signaller};
use super::*;

#[derive(Debug, Default)]
pub(super) struct Hindsight {
    /// Since its last sleep: how long it ran, and the last thread that it woke.
    pub ran: Nanos,
    pub woke: Option<Utid>,
    pub last_sleep: Option<Sleep>,
    pub partners: Partners,
    pub signaller: Signaller,
    pub interruption: Option<Interruption>,
    pub retries: Option<Retries>,
    /// It was seen to poll in this call, so one timeout is enough.
    pub polls_in: Option<SyscallId>,
}

/// A sleep that a thread ended.
#[derive(Debug)]
pub(super) struct Sleep {
    /// In the thread's track. It is empty outside the window, and once the thread has slept again.
    pub changes: Range<usize>,
    pub length: Nanos,
    pub call: Call,
    pub waker: Utid,
    /// The last thread to wake it before.
    pub earlier_waker: Option<Utid>,
    /// Its system call, for as long as the wakeup can be taken for a signal that only interrupted it.
    pub resumable_in: Option<SyscallId>,
    /// The waker was of a child process, and then exited.
    pub was_parting: bool,
}

impl Keeper {
    /// Takes each interruptible sleep, once it is kept as `changes`.
    #[inline(always)]
    pub(super) fn slept(&mut self, sleep: &Interval, wait: &Wait, changes: Range<usize>) {
        let (thread, call) = (sleep.thread, self.calls.get(sleep.syscall));
        let Some(Watch { hindsight, .. }) = self.threads.get(thread) else { return };
        let timed_out = sleep.waker == Some(Waker::Timer) && call != Call::Sleep;
        let may_resume = hindsight.last_sleep.as_ref().is_some_and(|it| it.resumable_in.is_some());
        let may_resume = may_resume || hindsight.interruption.is_some();
        if timed_out || hindsight.retries.is_some() {
            self.follow_retries(sleep, wait.until, changes.clone(), timed_out);
        }
        if may_resume {
            self.follow_interruptions(sleep, wait.until);
        }
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(thread) else { return };
        (hindsight.ran, hindsight.woke) = (Nanos::ZERO, None);
        if let Until::WokenBy(waker) = wait.until {
            hindsight.last_sleep = Some(Sleep {
                changes,
                length: sleep.duration(),
                call,
                waker,
                earlier_waker: hindsight.last_sleep.as_ref().map(|sleep| sleep.waker),
                resumable_in: wait.stranger.and(sleep.syscall),
                was_parting: false,
            });
        } else if let Some(earlier) = &mut hindsight.last_sleep {
            (earlier.changes, earlier.resumable_in) = (0..0, None);
        }
    }

    pub(super) fn exit(&mut self, thread: Utid) {
        self.note_parting(thread);
        let is_main =
            self.history.info(thread).tid.map(|tid| Pid(tid.0)) == self.history.pid(thread);
        // Any other thread was only told to finish.
        if !self.settle_kill(thread) && is_main {
            self.settle_retries(thread);
        }
        self.settle_interruption(thread);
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
