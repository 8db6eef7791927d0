//! Revises waits whose meaning shows only in what the thread does next.
//!
//! A thread that times out, does next to nothing and waits again is polling, if the wakeup that
//! ends the series sets it to work. A wakeup after which a thread only dies or stops was a signal.

use std::ops::Range;

use super::calls::Call;
use super::*;

/// Programs whose job is to send a signal.
const KILLERS: [&[u8]; 4] = [b"kill", b"pkill", b"killall", b"timeout"];

#[derive(Debug, Default)]
pub(super) struct Hindsight {
    /// Both are since its last sleep.
    pub ran: Nanos,
    pub has_woken_another: bool,
    last_sleep: Option<Sleep>,
    retries: Option<Retries>,
    /// It was seen to poll in this call, so one timeout is enough.
    polls_in: Option<SyscallId>,
}

/// A sleep that a thread ended.
#[derive(Debug)]
struct Sleep {
    /// In the thread's track. It is empty outside the window.
    changes: Range<usize>,
    length: Nanos,
    call: Call,
    waker: Utid,
    /// The last thread to wake it before.
    earlier_waker: Option<Utid>,
}

/// Sleeps in one system call that timed out, one after another.
#[derive(Debug)]
struct Retries {
    changes: Range<usize>,
    syscall: SyscallId,
    count: u64,
    /// The longest.
    timeout: Nanos,
    /// Between them.
    ran: Nanos,
    /// What ended the series.
    outcome: Option<Until>,
}

impl Hindsight {
    /// Whether its present run is more than those between the timeouts were.
    fn got_work(&self, retries: &Retries) -> bool {
        self.has_woken_another || self.ran.0 / 2 > retries.ran.0 / retries.count
    }
}

impl Keeper {
    /// Takes each interruptible sleep, once it is kept as `changes`.
    #[inline(always)]
    pub(super) fn slept(&mut self, sleep: &Interval, until: Until, changes: Range<usize>) {
        let (call, length) = (self.calls.get(sleep.syscall), sleep.duration());
        let Some(watch) = self.threads.get(sleep.thread) else { return };
        let timed_out = sleep.waker == Some(Waker::Timer) && call != Call::Sleep;
        if timed_out || watch.hindsight.retries.is_some() {
            self.follow_retries(sleep, until, changes.clone(), timed_out);
        }
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(sleep.thread) else { return };
        (hindsight.ran, hindsight.has_woken_another) = (Nanos::ZERO, false);
        if let Until::WokenBy(waker) = until {
            let earlier_waker = hindsight.last_sleep.as_ref().map(|sleep| sleep.waker);
            hindsight.last_sleep = Some(Sleep { changes, length, call, waker, earlier_waker });
        } else if let Some(earlier) = &mut hindsight.last_sleep {
            earlier.changes = 0..0;
        }
    }

    #[inline(never)]
    fn follow_retries(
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
        self.settle_retries(sleep.thread);
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(sleep.thread) else { return };
        let (ran, length) = (hindsight.ran, sleep.duration());
        let goes_on = |retries: &Retries| {
            let did_nothing = !hindsight.has_woken_another && ran.0 <= retries.timeout.0 / 4;
            did_nothing && Some(retries.syscall) == sleep.syscall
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

    /// Judges a series that has ended, by the run that followed.
    pub(super) fn settle_retries(&mut self, thread: Utid) {
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(thread) else { return };
        let Some(retries) = hindsight.retries.take_if(|it| it.outcome.is_some()) else { return };
        let got_work = hindsight.got_work(&retries);
        if let Retries { changes, syscall, count, outcome: Some(until), .. } = retries
            && got_work
            && (count > 1 || hindsight.polls_in == Some(syscall))
        {
            hindsight.polls_in = Some(syscall);
            self.revise(thread, changes, |wait| {
                let timed_out =
                    (wait.state, wait.until) == (State::Sleeping, Until::End(ChainEnd::Timer));
                timed_out.then_some(Wait { until, manner: Manner::Retried, ..wait })
            });
        }
    }

    /// The thread that resumes a stopped one also stopped it, and so cut its last sleep short.
    pub(super) fn resumed(&mut self, thread: Utid, by: Utid) {
        let last = self.threads.get_mut(thread).map(|watch| &mut watch.hindsight);
        if let Some(hindsight) = last.filter(|it| !it.has_woken_another)
            && let Some(sleep) = hindsight.last_sleep.take_if(|sleep| sleep.waker == by)
        {
            hindsight.retries = None;
            self.signalled(thread, sleep);
        }
    }

    pub(super) fn exit(&mut self, thread: Utid) {
        let Some(watch) = self.threads.get_mut(thread) else { return };
        let (ran, last_sleep) = (watch.hindsight.ran, watch.hindsight.last_sleep.take());
        let is_main =
            self.history.info(thread).tid.map(|tid| Pid(tid.0)) == self.history.pid(thread);
        match last_sleep.filter(|sleep| ran.0 <= sleep.length.0 / 4 && self.was_kill(thread, sleep))
        {
            Some(sleep) => self.signalled(thread, sleep),
            // Any other thread was only told to finish.
            None if is_main => self.settle_retries(thread),
            None => {}
        }
        if let Some(watch) = self.threads.get_mut(thread) {
            watch.hindsight = Hindsight::default();
        }
    }

    /// Whether a thread's last wakeup came from a process that had no other business with it.
    fn was_kill(&self, thread: Utid, sleep: &Sleep) -> bool {
        let history = &self.history;
        let [own, wakers] = [thread, sleep.waker].map(|it| history.info(it).upid);
        let parent = |process| history.catalog.processes.get(process).and_then(|it| it.parent);
        let is_partner = own == wakers
            || parent(wakers) == Some(own)
            || sleep.earlier_waker.is_some_and(|it| history.info(it).upid == wakers);
        let is_suspect = sleep.call == Call::Futex
            || parent(own) == Some(wakers)
            || KILLERS.contains(&&*history.info(sleep.waker).name.0);
        is_suspect && !is_partner
    }

    fn signalled(&mut self, thread: Utid, Sleep { changes, waker, .. }: Sleep) {
        let until = Until::End(ChainEnd::Signalled { by: waker });
        self.revise(thread, changes, |wait| Some(Wait { until, ..wait }));
    }

    fn revise(&mut self, thread: Utid, changes: Range<usize>, new: impl Fn(Wait) -> Option<Wait>) {
        let History { lives, waits, .. } = &mut self.history;
        let Some(life) = lives.get_mut(thread) else { return };
        life.track.revise(changes, |doing| match doing {
            Doing::Waiting(id) if let Some(wait) = new(waits[id.0 as usize]) => {
                intern(&mut self.wait_ids, waits, wait)
            }
            _ => doing,
        });
    }
}
