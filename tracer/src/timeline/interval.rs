//! What the tracker makes of events.

use super::*;

/// A stretch of one thread's time in one state. A thread's intervals tile its observed time.
/// One may be empty: a run or a sleep that ended in the nanosecond in which it began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub thread: Utid,
    pub start: Timestamp,
    pub end: Timestamp,
    pub state: State,
    /// The CPU that it ran on, or whose run queue it waited on. A migration or a change in
    /// throttling splits a wait into several intervals.
    pub cpu: Option<Cpu>,
    /// What a running thread had as it got the CPU.
    pub priority: Option<Priority>,
    /// What a blocked thread waited in.
    pub syscall: Option<SyscallId>,
    /// The cgroup whose quota held back a thread that waited for a CPU.
    pub throttled_by: Option<CgroupId>,
    /// For a blocked interval, what ended it. For the first interval of a wait for a CPU, what
    /// began it.
    pub waker: Option<Waker>,
    /// By `StackRole`.
    pub stacks: [Option<StackId>; 4],
    /// The state that followed, if the interval was seen to end.
    pub end_state: Option<State>,
    /// The edge of the trace, of the scope or of a gap cuts its start or its end.
    pub clipped: bool,
    /// For `State::Unknown`: what a sample found at its start. `syscall` and `stacks` are then
    /// that sample's too.
    pub sampled: Option<State>,
}

/// A stretch of one CPU's time with one occupant. A CPU's slices tile the trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuSlice {
    pub cpu: Cpu,
    pub start: Timestamp,
    pub end: Timestamp,
    pub occupant: Occupant,
}

/// A whole wait for a CPU, from a wakeup or preemption to the switch that ends it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuWait {
    pub thread: Utid,
    pub start: Timestamp,
    pub end: Timestamp,
    /// The part in which a quota held the thread back.
    pub throttled: Nanos,
    /// The CPU that it got, or last waited for.
    pub cpu: Option<Cpu>,
    /// `None` if no wakeup began it.
    pub waker: Option<Waker>,
    /// Its start or its end was not seen, so it lasted at least this long.
    pub clipped: bool,
}

/// Hears of each stretch of time once it has ended. Those of one thread, or of one CPU, come in
/// order of time.
pub trait Observer {
    fn interval(&mut self, interval: &Interval);

    fn cpu_slice(&mut self, _slice: &CpuSlice) {}

    /// Comes after the last of the wait's intervals.
    fn cpu_wait(&mut self, _wait: &CpuWait) {}
}

/// For a tracker that is kept only for its snapshots.
impl Observer for () {
    fn interval(&mut self, _interval: &Interval) {}
}

impl<A: Observer, B: Observer> Observer for (&mut A, &mut B) {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        self.0.interval(interval);
        self.1.interval(interval);
    }

    #[inline(always)]
    fn cpu_slice(&mut self, slice: &CpuSlice) {
        self.0.cpu_slice(slice);
        self.1.cpu_slice(slice);
    }

    #[inline(always)]
    fn cpu_wait(&mut self, wait: &CpuWait) {
        self.0.cpu_wait(wait);
        self.1.cpu_wait(wait);
    }
}

impl Interval {
    #[inline]
    pub fn duration(&self) -> Nanos {
        self.end - self.start
    }

    #[inline]
    pub fn stack(&self, role: StackRole) -> Option<StackId> {
        self.stacks[role as usize]
    }
}

impl StackRole {
    /// In the order of `Interval::stacks`.
    pub const ALL: [Self; 4] = [Self::Kernel, Self::User, Self::WakerKernel, Self::WakerUser];
}
