//! What a thread can be doing, and who can wake it.

use super::{IrqLine, Softirq, Utid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Running,
    /// Woken, and waiting for a CPU.
    Runnable,
    /// Taken off its CPU while it still wanted it.
    Preempted,
    /// Woken but not yet on a run queue. Only traces with `Visibility::enqueue` have it.
    Waking,
    Sleeping,
    /// Uninterruptible, with the kernel's `in_iowait` clear.
    Uninterruptible,
    /// Uninterruptible, with the kernel's `in_iowait` set.
    UninterruptibleIo,
    Stopped,
    Traced,
    Dead,
    Zombie,
    /// A kernel thread with no work.
    Idle,
    Parked,
    /// Not observed.
    Unknown,
}

impl State {
    /// The state as Perfetto stores it.
    pub fn letters(self) -> &'static str {
        match self {
            Self::Running => "Running",
            Self::Runnable => "R",
            Self::Preempted => "R+",
            Self::Waking => "W",
            Self::Sleeping => "S",
            Self::Uninterruptible | Self::UninterruptibleIo => "D",
            Self::Stopped => "T",
            Self::Traced => "t",
            Self::Dead => "X",
            Self::Zombie => "Z",
            Self::Idle => "I",
            Self::Parked => "P",
            Self::Unknown => "?",
        }
    }

    #[inline]
    pub fn waits_for_cpu(self) -> bool {
        matches!(self, Self::Runnable | Self::Preempted | Self::Waking)
    }

    #[inline]
    pub fn is_uninterruptible(self) -> bool {
        matches!(self, Self::Uninterruptible | Self::UninterruptibleIo)
    }

    /// Only a wakeup ends such a state.
    #[inline]
    pub fn is_blocked(self) -> bool {
        self.is_uninterruptible()
            || matches!(
                self,
                Self::Sleeping | Self::Stopped | Self::Traced | Self::Idle | Self::Parked
            )
    }

    #[inline]
    pub fn has_exited(self) -> bool {
        matches!(self, Self::Dead | Self::Zombie)
    }
}

/// Who holds a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Occupant {
    Thread(Utid),
    Idle,
    /// Not observed: during a gap, or while no thread in scope wants the CPU.
    Unknown,
}

/// What ended a sleep. An interrupt is never credited to the thread that it landed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Waker {
    Thread(Utid),
    Timer,
    Irq(IrqLine),
    Softirq(Softirq),
    /// An interrupt with no line of its own, such as one from another CPU.
    Interrupt,
    Unknown,
}

/// The kernel's effective priority: 0 to 99 is real-time, 100 to 139 is nice -20 to 19, and -1 is
/// deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(pub i16);
