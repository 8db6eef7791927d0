//! Decides what a blocked thread waited for.

use super::*;

const BLOCK_SOFTIRQ: Softirq = Softirq(4);
/// Parts of the names of system calls. Some file systems do not mark their waits in these as I/O.
const FILE_SYSCALLS: [&str; 3] = ["sync", "read", "write"];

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

    fn until(&self, blocked: &Interval, was_outside: bool) -> Until {
        let waking_thread = match blocked.waker {
            Some(Waker::Thread(thread)) => self.history.lives.get(thread).map(|_| thread),
            _ => None,
        };
        let is_plain_sleep =
            || self.history.syscall(blocked.syscall).is_some_and(|name| name.contains("nanosleep"));
        Until::End(match (blocked.state, blocked.waker, waking_thread) {
            (State::Stopped | State::Traced | State::Parked, _, resumed_by) => {
                ChainEnd::Stopped { resumed_by }
            }
            // Whoever completes a request did not make it slow.
            _ if self.is_io(blocked, blocked.waker) => ChainEnd::Io,
            (_, Some(Waker::Timer), _) => ChainEnd::Timer,
            // A signal cut the sleep short. The thread never waited for its sender.
            (State::Sleeping, Some(_), _) if is_plain_sleep() => ChainEnd::Timer,
            (.., Some(thread)) => return Until::WokenBy(thread),
            (_, Some(Waker::Thread(_) | Waker::Unknown), _) => ChainEnd::Unknown(Reason::Source),
            (_, Some(interrupt), _) => ChainEnd::Irq(interrupt),
            (_, None, _) if self.end == Some(blocked.end) => ChainEnd::Unwoken,
            (_, None, _) => ChainEnd::Unknown(self.blindness(was_outside, blocked.end)),
        })
    }

    /// Whether a wait was for a disk, given what ended it.
    fn is_io(&self, blocked: &Interval, waker: Option<Waker>) -> bool {
        let syscall = || self.history.syscall(blocked.syscall).unwrap_or_default();
        match (blocked.state, waker) {
            (State::UninterruptibleIo, _) | (_, Some(Waker::Softirq(BLOCK_SOFTIRQ))) => true,
            (State::Uninterruptible, Some(Waker::Irq(_))) => {
                FILE_SYSCALLS.iter().any(|word| syscall().contains(word))
            }
            (State::Sleeping, Some(Waker::Irq(_))) => syscall().ends_with("getevents"),
            _ => false,
        }
    }

    /// The kernel thread that completed a wait's I/O, and when the device was done and woke it.
    fn completion(&self, blocked: &Interval) -> Option<(Utid, Timestamp)> {
        let Some(Waker::Thread(waker)) = blocked.waker else { return None };
        let woken = self.threads.get(waker).filter(|watch| watch.kernel_thread)?.woken?;
        let is_io = self.is_io(blocked, Some(woken.by).filter(|_| woken.was_idle));
        (is_io && blocked.start < woken.ts).then_some((waker, woken.ts))
    }

    pub(super) fn keep_blocked(&mut self, blocked: &Interval, was_outside: bool) {
        let Interval { thread, start, end, state, syscall, .. } = *blocked;
        let stack = blocked.stack(StackRole::Kernel);
        let wait = |until| Wait { state, syscall, stack, until };
        let (start, until) = match self.completion(blocked) {
            Some((completer, done)) => {
                let io = self.intern(wait(Until::End(ChainEnd::Io)));
                self.keep(thread, start..done, io);
                (done, Until::WokenBy(completer))
            }
            None => (start, self.until(blocked, was_outside)),
        };
        let doing = self.intern(wait(until));
        self.keep(thread, start..end, doing);
    }
}
