//! One thread's open interval, and the ways in which it can end.

use crate::timeline::*;

#[derive(Clone, Debug)]
pub(super) struct ThreadTrack {
    pub open: Interval,
    pub in_scope: bool,
    /// The CPU that it last ran on or waited for.
    pub last_cpu: Cpu,
    /// The start of a gap through which a blocked interval is held open, in the hope of proof that
    /// the thread stayed put.
    pub held_since: Option<Timestamp>,
    /// The closed intervals of the present wait for a CPU.
    wait_so_far: Option<CpuWait>,
}

impl ThreadTrack {
    pub fn new(thread: Utid, ts: Timestamp) -> Self {
        Self {
            open: Interval::starting(thread, ts, State::Unknown),
            in_scope: true,
            last_cpu: Cpu(0),
            held_since: None,
            wait_so_far: None,
        }
    }

    /// Closes the open interval as it stands, and opens one in `state`.
    #[inline(always)]
    pub fn enter(&mut self, ts: Timestamp, state: State, observer: &mut impl Observer) {
        let open = &mut self.open;
        open.end = ts;
        let says_nothing = open.state == State::Unknown || open.state.has_exited();
        if ts > open.start || !says_nothing {
            observer.interval(open);
        }
        if open.state.waits_for_cpu() {
            observer.cpu_wait(&self.take_wait());
        }
        self.open.restart(ts, state);
    }

    /// The thread goes out of sight.
    pub fn lose(&mut self, ts: Timestamp, observer: &mut impl Observer) {
        self.release(observer);
        if self.open.state != State::Unknown {
            self.open.clipped = true;
            self.enter(ts, State::Unknown, observer);
        }
    }

    /// Gives up on a held interval: it ends where the gap began.
    #[inline]
    pub fn release(&mut self, observer: &mut impl Observer) {
        if self.held_since.is_some() {
            self.cut_at_gap(observer);
        }
    }

    #[cold]
    fn cut_at_gap(&mut self, observer: &mut impl Observer) {
        if let Some(gap_start) = self.held_since.take() {
            self.lose(gap_start, observer);
        }
    }

    /// Makes the whole of the open interval unknown.
    pub fn retract(&mut self, observer: &mut impl Observer) {
        self.release(observer);
        if let Some(wait) = self.wait_so_far.take() {
            observer.cpu_wait(&CpuWait { clipped: true, ..wait });
        }
        self.open = Interval::starting(self.open.thread, self.open.start, State::Unknown);
    }

    /// Goes on with a wait for a CPU on other terms. Does nothing to a thread that is not waiting.
    pub fn change_wait(
        &mut self,
        ts: Timestamp,
        observer: &mut impl Observer,
        change: impl FnOnce(&mut Interval),
    ) {
        let mut next = self.open;
        change(&mut next);
        if !self.open.state.waits_for_cpu() || next == self.open {
            return;
        }
        if ts > self.open.start {
            self.open.end = ts;
            self.open.end_state = Some(next.state);
            observer.interval(&self.open);
            self.wait_so_far = Some(self.take_wait());
            next = Interval { start: ts, end: ts, waker: None, clipped: false, ..next };
        }
        self.open = next;
    }

    /// The wait up to the end of the open interval.
    #[inline]
    fn take_wait(&mut self) -> CpuWait {
        let Interval { thread, start, end, cpu, waker, clipped, throttled_by, .. } = self.open;
        let throttled = if throttled_by.is_some() { end - start } else { Nanos::ZERO };
        let mut wait = CpuWait { thread, start, end, throttled, cpu, waker, clipped };
        if let Some(earlier) = &self.wait_so_far {
            (wait.start, wait.waker) = (earlier.start, earlier.waker);
            wait.throttled += earlier.throttled;
            wait.clipped |= earlier.clipped;
            self.wait_so_far = None;
        }
        wait
    }
}
