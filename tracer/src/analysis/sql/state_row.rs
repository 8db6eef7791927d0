//! A row of `thread_state`, packed tightly, since most of a query's memory is in these.

use crate::timeline::*;

#[derive(Clone, Copy)]
pub(super) struct StateRow {
    pub ts: Timestamp,
    pub dur: Nanos,
    pub thread: Utid,
    pub state: State,
    pub clipped: bool,
    pub detail: Detail,
}

const _: () = assert!(size_of::<StateRow>() == 32);

#[derive(Clone, Copy)]
pub(super) enum Detail {
    Running {
        cpu: Option<Cpu>,
        priority: Option<Priority>,
        end_state: Option<State>,
    },
    Waiting {
        cpu: Option<Cpu>,
        waker: Option<TightWaker>,
    },
    Throttled {
        cpu: Option<Cpu>,
        waker: Option<TightWaker>,
    },
    Blocked {
        syscall: Option<SyscallId>,
        stack: Option<Tight<StackId>>,
    },
    /// Not a thread's state, but the slot of an `IdleRow`.
    Idle(Cpu),
}

/// A value that needs no padding around it.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
pub(super) struct Tight<T>(pub T);

#[derive(Clone, Copy)]
pub(super) enum TightWaker {
    Thread(Tight<Utid>),
    Timer,
    Irq(Tight<IrqLine>),
    Softirq(Tight<Softirq>),
    Interrupt,
    Unknown,
}

impl From<Waker> for TightWaker {
    #[inline]
    fn from(waker: Waker) -> Self {
        match waker {
            Waker::Thread(thread) => Self::Thread(Tight(thread)),
            Waker::Timer => Self::Timer,
            Waker::Irq(line) => Self::Irq(Tight(line)),
            Waker::Softirq(vector) => Self::Softirq(Tight(vector)),
            Waker::Interrupt => Self::Interrupt,
            Waker::Unknown => Self::Unknown,
        }
    }
}

impl StateRow {
    pub fn waker(&self) -> Option<Waker> {
        let (Detail::Waiting { waker, .. } | Detail::Throttled { waker, .. }) = self.detail else {
            return None;
        };
        Some(match waker? {
            TightWaker::Thread(Tight(thread)) => Waker::Thread(thread),
            TightWaker::Timer => Waker::Timer,
            TightWaker::Irq(Tight(line)) => Waker::Irq(line),
            TightWaker::Softirq(Tight(vector)) => Waker::Softirq(vector),
            TightWaker::Interrupt => Waker::Interrupt,
            TightWaker::Unknown => Waker::Unknown,
        })
    }

    pub fn waking_thread(&self) -> Option<Utid> {
        match self.waker()? {
            Waker::Thread(thread) => Some(thread),
            _ => None,
        }
    }
}
