//! What the tracker makes of events.

use super::*;

/// A stretch of one thread's time in one state. A thread's intervals tile its observed time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub thread: Utid,
    pub start: Timestamp,
    pub end: Timestamp,
    pub state: State,
    /// The CPU that it ran on, or whose run queue it waited on. A migration or a change in
    /// throttling splits a wait into several intervals.
    pub cpu: Option<Cpu>,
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
}

impl Interval {
    #[inline]
    pub fn duration(&self) -> Nanos {
        self.end - self.start
    }
}
