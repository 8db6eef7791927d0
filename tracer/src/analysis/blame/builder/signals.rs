//! Signals. A trace shows one as a wakeup like any other, yet nobody waited for its sender.
//!
//! Only what surrounds it tells: the sender is a stranger, and the thread then dies, stops, or does
//! next to nothing and takes up the same wait again.

use std::ops::Range;

use super::calls::Call;
use super::hindsight::Sleep;
use super::*;

/// Programs whose job is to send a signal.
const KILLERS: [&[u8]; 4] = [b"kill", b"pkill", b"killall", b"timeout"];
/// A signal's handler runs for no longer than this, or than a tenth of the sleep.
const HANDLING: Nanos = Nanos(500_000);

/// The processes that a thread has woken, or that have set it to work. Processes share bits, so a
/// stranger can pass for a partner, and never the reverse.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Partners(u64);

/// Sleeps that strangers cut short, and that the thread took up again.
#[derive(Debug)]
pub(super) struct Interruption {
    changes: Range<usize>,
    /// That of the last.
    sender: Utid,
    /// Each sender was an exiting child or a program like `kill`, which leaves little doubt.
    was_parting: bool,
    /// What ended the sleep that followed.
    outcome: Until,
}

/// The one process whose fruitless wakeups pass for signals. What many send is more likely small
/// messages, or a lock that they share.
#[derive(Debug, Default)]
pub(super) struct Signaller {
    process: Option<Upid>,
    /// All the sleeps that such wakeups have ended, whoever sent them.
    slept: Nanos,
}

impl Signaller {
    fn admits(&mut self, process: Upid, length: Nanos) -> bool {
        if length >= self.slept + self.slept {
            self.process = Some(process);
        }
        self.slept += length;
        self.process == Some(process)
    }
}

impl Partners {
    #[inline]
    pub fn add(&mut self, process: Upid) {
        self.0 |= Self::bit(process);
    }

    #[inline]
    fn has(self, process: Upid) -> bool {
        self.0 & Self::bit(process) != 0
    }

    #[inline]
    fn bit(process: Upid) -> u64 {
        1 << (process.0 % u64::BITS)
    }
}

impl Keeper {
    /// Whether nothing so far shows that `waker`'s wakeup is more than a signal.
    #[inline(always)]
    pub(super) fn is_stranger(&self, blocked: &Interval, waker: Utid) -> bool {
        let [Some(own), Some(other)] = [self.threads.get(blocked.thread), self.threads.get(waker)]
        else {
            return false;
        };
        let is_interruptible = blocked.state == State::Sleeping && blocked.syscall.is_some();
        let is_expected = || match self.calls.get(blocked.syscall) {
            Call::Signal => true,
            Call::Futex => own.process == other.process,
            Call::Child => self.parent(other.process).is_none_or(|parent| parent == own.process),
            _ => false,
        };
        !own.hindsight.partners.has(other.process)
            && (is_interruptible && !other.kernel_thread && !own.kernel_thread)
            && !is_expected()
    }

    /// Judges the wakeup before `sleep`, by the run between the two.
    #[inline(never)]
    pub(super) fn follow_interruptions(&mut self, sleep: &Interval, until: Until) {
        let Some(Watch { hindsight, .. }) = self.threads.get(sleep.thread) else { return };
        let Some(last) = hindsight.last_sleep.as_ref().filter(|it| it.resumable_in.is_some())
        else {
            return self.settle_interruption(sleep.thread);
        };
        let is_resumed =
            last.resumable_in == sleep.syscall || self.calls.get(sleep.syscall) == Call::Restart;
        let did_nothing =
            hindsight.woke.is_none() && hindsight.ran <= HANDLING.min(Nanos(last.length.0 / 10));
        let (changes, sender, length) = (last.changes.clone(), last.waker, last.length);
        let earlier = hindsight.interruption.as_ref().filter(|it| it.was_parting);
        if !(is_resumed && did_nothing) {
            self.befriend(sleep.thread, sender);
            return self.settle_interruption(sleep.thread);
        }
        let was_parting = last.was_parting || self.is_killer(sender);
        // Of two other strangers in a row, either may have brought what the thread waited for.
        let start = match earlier.map(|it| it.changes.start) {
            Some(start) if was_parting => start,
            Some(_) => {
                self.settle_interruption(sleep.thread);
                changes.start
            }
            None => changes.start,
        };
        let process = self.history.info(sender).upid;
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(sleep.thread) else { return };
        let is_signal = was_parting || hindsight.signaller.admits(process, length);
        let changes = start..changes.end;
        hindsight.interruption =
            is_signal.then_some(Interruption { changes, sender, was_parting, outcome: until });
    }

    /// Counts interrupted sleeps as the start of the one that followed them.
    pub(super) fn settle_interruption(&mut self, thread: Utid) {
        let watch = self.threads.get_mut(thread);
        let Some(pending) = watch.and_then(|it| it.hindsight.interruption.take()) else { return };
        let Interruption { changes, sender, was_parting, outcome: until } = pending;
        let process = |thread| self.history.info(thread).upid;
        let is_other_wait = match until {
            Until::WokenBy(waker) if process(sender) == process(thread) => waker != sender,
            Until::WokenBy(waker) => process(waker) != process(sender),
            Until::End(ChainEnd::Timer) => true,
            // The network may answer what a short run has just asked.
            _ => was_parting,
        };
        if is_other_wait {
            self.revise(thread, changes, |wait| wait.stranger.map(|_| Wait { until, ..wait }));
        }
    }

    #[inline(always)]
    pub(super) fn befriend(&mut self, thread: Utid, other: Utid) {
        if let Some(process) = self.threads.get(other).map(|watch| watch.process)
            && let Some(watch) = self.threads.get_mut(thread)
        {
            watch.hindsight.partners.add(process);
        }
    }

    /// A child's last wakeup is its SIGCHLD.
    pub(super) fn note_parting(&mut self, exiting: Utid) {
        let Some(own) = self.threads.get(exiting) else { return };
        let parent = self.parent(own.process);
        if let Some(target) = own.hindsight.woke.and_then(|it| self.threads.get_mut(it))
            && let Some(sleep) = &mut target.hindsight.last_sleep
        {
            sleep.was_parting |= sleep.waker == exiting && parent == Some(target.process);
        }
    }

    /// The thread that resumes a stopped one also stopped it, and so cut its last sleep short.
    pub(super) fn resumed(&mut self, thread: Utid, by: Utid) {
        let last = self.threads.get_mut(thread).map(|watch| &mut watch.hindsight);
        if let Some(hindsight) = last.filter(|it| it.woke.is_none())
            && let Some(sleep) = hindsight.last_sleep.take_if(|sleep| sleep.waker == by)
        {
            hindsight.retries = None;
            self.signalled(thread, sleep);
        }
    }

    /// Returns whether an exiting thread seems to have been killed in its last sleep.
    pub(super) fn settle_kill(&mut self, thread: Utid) -> bool {
        let Some(Watch { hindsight, .. }) = self.threads.get_mut(thread) else { return false };
        let (ran, last) = (hindsight.ran, hindsight.last_sleep.take());
        let last = last.filter(|sleep| ran.0 <= sleep.length.0 / 4 && self.was_kill(thread, sleep));
        last.map(|sleep| self.signalled(thread, sleep)).is_some()
    }

    /// Whether a thread's last wakeup came from a process that had no other business with it.
    fn was_kill(&self, thread: Utid, sleep: &Sleep) -> bool {
        let process = |thread| self.history.info(thread).upid;
        let (own, wakers) = (process(thread), process(sleep.waker));
        let is_partner = own == wakers
            || self.parent(wakers) == Some(own)
            || sleep.earlier_waker.map(process) == Some(wakers);
        let is_suspect = sleep.call == Call::Futex
            || self.parent(own) == Some(wakers)
            || self.is_killer(sleep.waker);
        is_suspect && !is_partner
    }

    fn signalled(&mut self, thread: Utid, Sleep { changes, waker, .. }: Sleep) {
        let until = Until::End(ChainEnd::Signalled { by: waker });
        self.revise(thread, changes, |wait| Some(Wait { until, stranger: None, ..wait }));
        let earlier =
            self.threads.get_mut(thread).and_then(|it| it.hindsight.interruption.as_mut());
        if let Some(earlier) = earlier.filter(|it| it.outcome == Until::WokenBy(waker)) {
            earlier.outcome = until;
        }
    }

    fn is_killer(&self, thread: Utid) -> bool {
        KILLERS.contains(&&*self.history.info(thread).name.0)
    }

    fn parent(&self, process: Upid) -> Option<Upid> {
        self.history.catalog.processes.get(process)?.parent
    }
}
