//! Polling: a thread times out, does next to nothing and waits again, until a wakeup sets it to work.

use std::ops::Range;

use super::calls::Call;
use super::*;

/// A wait for Python's GIL times out once, after 5 ms, and then asks the holder to let go.
const GIL_TIMEOUT: Range<Nanos> = Nanos(4_900_000)..Nanos(5_500_000);

/// Sleeps in one system call that timed out, one after another.
#[derive(Debug)]
pub(super) struct Retries {
    changes: Range<usize>,
    syscall: SyscallId,
    count: u64,
    /// The longest.
    timeout: Nanos,
    /// Between them.
    ran: Nanos,
    /// The thread went from another wait straight into it, so it is no rest after a job.
    is_second_wait: bool,
    /// What ended the series.
    outcome: Option<Until>,
}

impl Hindsight {
    /// Whether its present run is more than those between the timeouts were.
    fn got_work(&self, retries: &Retries) -> bool {
        self.woke.is_some() || self.ran.0 / 2 > retries.ran.0 / retries.count
    }
}

impl Keeper {
    #[inline(never)]
    pub(super) fn follow_retries(
        &mut self,
        sleep: &Interval,
        until: Until,
        changes: Range<usize>,
        timed_out: bool,
    ) {
        let Some(Watch { hindsight, .. }) = self.threads.get(sleep.thread) else { return };
        // A condition's waker often holds the mutex a moment longer, and the work comes after that.
        let is_echo = |it: &Retries| it.outcome == Some(until) && !hindsight.got_work(it);
        if hindsight.retries.as_ref().is_some_and(is_echo) {
            return;
        }
        let was_served = hindsight.retries.as_ref().is_some_and(|it| it.outcome.is_some());
        let is_futex = self.calls.get(sleep.syscall) == Call::Futex;
        self.settle_retries(sleep.thread, sleep.syscall);
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(sleep.thread) else { return };
        let (ran, length) = (hindsight.ran, sleep.duration());
        let is_second_wait = is_futex
            && !was_served
            && hindsight.woke.is_none()
            && ran.0 <= length.0 / 20
            && GIL_TIMEOUT.contains(&length);
        let goes_on = |retries: &Retries| {
            let did_nothing = hindsight.woke.is_none() && ran.0 <= retries.timeout.0 / 4;
            // A timeout can grow as a thread backs off, but a far shorter one is for something else.
            let is_gil = is_second_wait && retries.timeout >= GIL_TIMEOUT.end;
            let is_alike = !timed_out || (length.0 >= retries.timeout.0 / 4 && !is_gil);
            did_nothing && is_alike && Some(retries.syscall) == sleep.syscall
        };
        let so_far = hindsight.retries.take().filter(goes_on);
        let so_far = so_far.map(|it| Retries { ran: it.ran + ran, ..it });
        hindsight.retries = match (so_far, until) {
            (Some(it), _) if timed_out => {
                let (changes, timeout) = (it.changes.start..changes.end, it.timeout.max(length));
                Some(Retries { changes, count: it.count + 1, timeout, ..it })
            }
            (None, _) if timed_out => sleep.syscall.map(|syscall| Retries {
                changes,
                syscall,
                count: 1,
                timeout: length,
                ran: Nanos::ZERO,
                is_second_wait,
                outcome: None,
            }),
            // A much longer wait did not have that timeout, and so was for something else.
            (Some(it), Until::WokenBy(_) | Until::End(ChainEnd::Irq(_)))
                if length <= it.timeout + it.timeout =>
            {
                Some(Retries { outcome: Some(until), ..it })
            }
            _ => None,
        };
    }

    /// Judges a series that has ended, by the run that followed and the call of the next sleep.
    pub(super) fn settle_retries(&mut self, thread: Utid, next: Option<SyscallId>) {
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(thread) else { return };
        let Some(retries) = hindsight.retries.take_if(|it| it.outcome.is_some()) else { return };
        let moved_on = retries.is_second_wait && next.is_some_and(|next| next != retries.syscall);
        let got_work = moved_on || hindsight.got_work(&retries);
        if let Retries { changes, syscall, count, is_second_wait, outcome: Some(until), .. } =
            retries
            && got_work
            && (count > 1 || is_second_wait || hindsight.polls_in == Some(syscall))
        {
            if count > 1 {
                hindsight.polls_in = Some(syscall);
            }
            self.revise(thread, changes, |wait| {
                let timed_out =
                    (wait.state, wait.until) == (State::Sleeping, Until::End(ChainEnd::Timer));
                timed_out.then_some(Wait { until, manner: Manner::Retried, ..wait })
            });
        }
    }
}
