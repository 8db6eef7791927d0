//! One thread's open interval, and the ways in which it can end.

use crate::timeline::*;

/// Every event touches one or two of these, so it is small, and builds an `Interval` only to show it.
#[derive(Clone, Debug)]
pub(super) struct ThreadTrack {
    thread: Utid,
    start: Timestamp,
    pub state: State,
    pub cpu: Option<Cpu>,
    pub priority: Option<Priority>,
    pub syscall: Option<SyscallId>,
    /// Stays through all intervals of a wait for a CPU.
    pub waker: Option<Waker>,
    pub clipped: bool,
    pub in_scope: bool,
    /// The CPU that it last ran on or waited for.
    pub last_cpu: Cpu,
    earlier: Option<EarlierWait>,
    rare: Option<Box<Rare>>,
}

/// The closed intervals of the present wait for a CPU.
#[derive(Clone, Copy, Debug)]
struct EarlierWait {
    start: Timestamp,
    cpu: Option<Cpu>,
    clipped: bool,
}

/// What most intervals lack.
#[derive(Clone, Debug)]
pub(super) struct Rare {
    pub throttled_by: Option<CgroupId>,
    pub stacks: [Option<StackId>; 4],
    pub sampled: Option<State>,
    /// The start of a gap through which a blocked interval is held open, in the hope of proof that
    /// the thread stayed put.
    pub held_since: Option<Timestamp>,
    throttled_earlier: Nanos,
}

const PLAIN: Rare = Rare {
    throttled_by: None,
    stacks: [None; 4],
    sampled: None,
    held_since: None,
    throttled_earlier: Nanos::ZERO,
};

/// What can change during a wait for a CPU.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Terms {
    pub state: State,
    pub cpu: Option<Cpu>,
    pub throttled_by: Option<CgroupId>,
}

impl ThreadTrack {
    pub fn new(thread: Utid, ts: Timestamp) -> Self {
        Self {
            thread,
            start: ts,
            state: State::Unknown,
            cpu: None,
            priority: None,
            syscall: None,
            waker: None,
            clipped: false,
            in_scope: true,
            last_cpu: Cpu(0),
            earlier: None,
            rare: None,
        }
    }

    #[inline]
    pub fn rare(&self) -> &Rare {
        self.rare.as_deref().unwrap_or(&PLAIN)
    }

    pub fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_with(|| PLAIN.into())
    }

    /// Closes the open interval, which was seen to end in `end_state`, and opens one in `state`.
    #[inline(always)]
    pub fn pass(
        &mut self,
        ts: Timestamp,
        end_state: Option<State>,
        state: State,
        observer: &mut impl Observer,
    ) {
        match self.rare {
            None => self.close(ts, end_state, &PLAIN, observer),
            Some(_) => self.close_rare(ts, end_state, observer),
        }
        self.restart(ts, state);
    }

    /// Like `pass`, where nobody saw the open interval end.
    #[inline(never)]
    pub fn enter(&mut self, ts: Timestamp, state: State, observer: &mut impl Observer) {
        self.close_rare(ts, None, observer);
        self.restart(ts, state);
    }

    /// The thread goes out of sight.
    pub fn lose(&mut self, ts: Timestamp, observer: &mut impl Observer) {
        self.release(observer);
        if self.state != State::Unknown {
            self.clipped = true;
            self.enter(ts, State::Unknown, observer);
        }
    }

    /// Gives up on a held interval: it ends where the gap began.
    #[inline(always)]
    pub fn release(&mut self, observer: &mut impl Observer) {
        if self.rare.is_some() {
            self.cut_at_gap(observer);
        }
    }

    /// Returns the start of the gap through which it was held, if it was.
    pub fn stop_holding(&mut self) -> Option<Timestamp> {
        self.rare.as_mut()?.held_since.take()
    }

    #[cold]
    fn cut_at_gap(&mut self, observer: &mut impl Observer) {
        if let Some(gap_start) = self.stop_holding() {
            self.lose(gap_start, observer);
        }
    }

    /// Makes the whole of the open interval unknown.
    pub fn retract(&mut self, observer: &mut impl Observer) {
        self.release(observer);
        if let Some(EarlierWait { cpu, .. }) = self.earlier {
            let wait = self.wait_until(self.start, self.rare());
            observer.cpu_wait(&CpuWait { cpu, clipped: true, ..wait });
        }
        self.rare = None;
        self.restart(self.start, State::Unknown);
    }

    /// Goes on with a wait for a CPU on other terms. Does nothing to a thread that is not waiting.
    #[inline(always)]
    pub fn change_wait(
        &mut self,
        ts: Timestamp,
        observer: &mut impl Observer,
        change: impl FnOnce(&mut Terms),
    ) {
        let old =
            Terms { state: self.state, cpu: self.cpu, throttled_by: self.rare().throttled_by };
        let mut new = old;
        change(&mut new);
        if !old.state.waits_for_cpu() || new == old {
            return;
        }
        if ts > self.start {
            observer.interval(&self.interval_until(ts, Some(new.state), self.rare()));
            let CpuWait { start, cpu, clipped, throttled, .. } = self.wait_until(ts, self.rare());
            if old.throttled_by.is_some() {
                self.rare_mut().throttled_earlier = throttled;
            }
            self.earlier = Some(EarlierWait { start, cpu, clipped });
            (self.start, self.clipped) = (ts, false);
        }
        (self.state, self.cpu) = (new.state, new.cpu);
        if new.throttled_by != old.throttled_by {
            self.rare_mut().throttled_by = new.throttled_by;
        }
    }

    #[inline(always)]
    fn close(
        &self,
        ts: Timestamp,
        end_state: Option<State>,
        rare: &Rare,
        observer: &mut impl Observer,
    ) {
        let says_nothing = self.state == State::Unknown || self.state.has_exited();
        if ts > self.start || !says_nothing {
            observer.interval(&self.interval_until(ts, end_state, rare));
        }
        if self.state.waits_for_cpu() {
            observer.cpu_wait(&self.wait_until(ts, rare));
        }
    }

    #[cold]
    #[inline(never)]
    fn close_rare(
        &mut self,
        ts: Timestamp,
        end_state: Option<State>,
        observer: &mut impl Observer,
    ) {
        self.close(ts, end_state, self.rare(), observer);
        self.rare = None;
    }

    #[inline(always)]
    fn restart(&mut self, ts: Timestamp, state: State) {
        (self.start, self.state, self.clipped, self.earlier) = (ts, state, false, None);
        (self.cpu, self.priority, self.syscall, self.waker) = (None, None, None, None);
    }

    #[inline(always)]
    fn interval_until(&self, end: Timestamp, end_state: Option<State>, rare: &Rare) -> Interval {
        Interval {
            thread: self.thread,
            start: self.start,
            end,
            state: self.state,
            cpu: self.cpu,
            priority: self.priority,
            syscall: self.syscall,
            throttled_by: rare.throttled_by,
            waker: self.waker.filter(|_| self.earlier.is_none()),
            stacks: rare.stacks,
            end_state,
            clipped: self.clipped,
            sampled: rare.sampled,
        }
    }

    #[inline(always)]
    fn wait_until(&self, end: Timestamp, rare: &Rare) -> CpuWait {
        let throttled = if rare.throttled_by.is_some() { end - self.start } else { Nanos::ZERO };
        CpuWait {
            thread: self.thread,
            start: self.earlier.map_or(self.start, |earlier| earlier.start),
            end,
            throttled: rare.throttled_earlier + throttled,
            cpu: self.cpu,
            waker: self.waker,
            clipped: self.clipped || self.earlier.is_some_and(|earlier| earlier.clipped),
        }
    }
}
