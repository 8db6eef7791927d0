//! Wakeups that a thread may not have waited for: a signal, or the exit of any one of its children.
//! If it then only takes up the same wait again, all of that was for what ends it.

use std::ops::Range;

use super::calls::Call;
use super::*;

/// A handler runs for no longer than this, or than a quarter of the sleep.
const HANDLING: Nanos = Nanos::from_millis(1);

/// The latest of a series of sleeps in one system call.
#[derive(Debug)]
pub(super) struct Series {
    /// The sleeps before it, in the thread's track.
    earlier: Range<usize>,
    syscall: Option<SyscallId>,
    length: Nanos,
    until: Until,
    /// The kernel took it up again, with the timeout that was left.
    is_restart: bool,
}

impl Keeper {
    /// What a sleep was for, if `sender`'s signal ended it and it does not go on.
    #[cold]
    pub(super) fn signalled_until(&self, sleep: &Interval, sender: Utid) -> Until {
        match self.calls.get(sleep.syscall) == Call::Signal || self.is_child(sender, sleep.thread) {
            true => Until::WokenBy(sender),
            false => Until::End(ChainEnd::Signalled { by: sender }),
        }
    }

    #[inline(never)]
    pub(super) fn follow_series(
        &mut self,
        sleep: &Interval,
        until: Until,
        changes: Range<usize>,
        was_signalled: bool,
    ) {
        let (thread, call) = (sleep.thread, self.calls.get(sleep.syscall));
        let by_child = matches!(until, Until::WokenBy(waker) if self.is_child(waker, thread));
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(thread) else { return };
        let (ran, is_restart) = (hindsight.ran, call == Call::Restart);
        let woke_nobody = hindsight.woke.is_none() || hindsight.was_stopped;
        let goes_on = |last: &mut Series| {
            let did_nothing = woke_nobody && ran <= HANDLING.max(Nanos(last.length.0 / 4));
            // A signal that it waits for next has nothing to do with a child that has exited.
            let is_new_signal =
                call == Call::Signal && !by_child && matches!(until, Until::WokenBy(_));
            did_nothing && (is_restart || last.syscall == sleep.syscall) && !is_new_signal
        };
        let last = hindsight.series.take_if(goes_on);
        self.settle_series(thread);
        let (start, syscall) =
            last.map_or((changes.start, sleep.syscall), |it| (it.earlier.start, it.syscall));
        let (earlier, length) = (start..changes.start, sleep.duration());
        if let Some(watch) = self.threads.get_mut(thread) {
            watch.hindsight.series = Some(Series { earlier, syscall, length, until, is_restart });
        }
        let may_go_on = match call {
            Call::Sleep => false,
            Call::Signal | Call::Child if by_child => true,
            _ => was_signalled && call != Call::Signal,
        };
        if !may_go_on {
            self.settle_series(thread);
        }
    }

    /// Counts a series' earlier sleeps as the start of its last.
    pub(super) fn settle_series(&mut self, thread: Utid) {
        let series = self.threads.get_mut(thread).and_then(|it| it.hindsight.series.take());
        let Some(Series { earlier, until, is_restart, .. }) = series else { return };
        let timed_out_alone = until == Until::End(ChainEnd::Timer) && !is_restart;
        self.revise(thread, earlier, |wait| match wait.until {
            _ if wait.state != State::Sleeping => None,
            Until::End(ChainEnd::Stopped { .. }) => None,
            // Nothing came, and only the last sleep timed out.
            Until::WokenBy(by) if timed_out_alone => {
                Some(Wait { until: Until::End(ChainEnd::Signalled { by }), ..wait })
            }
            _ if timed_out_alone => None,
            _ => Some(Wait { until, ..wait }),
        });
    }

    fn is_child(&self, thread: Utid, of: Utid) -> bool {
        let process = self.history.catalog.processes.get(self.history.info(thread).upid);
        process.is_some_and(|process| process.parent == Some(self.history.info(of).upid))
    }
}
