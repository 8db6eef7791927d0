//! Identifiers. The kernel recycles its own, so a trace numbers what it holds afresh.

use std::fmt;

use serde::Serialize;

/// An id that a trace hands out from 0 upwards, in order of declaration, and never reuses.
pub trait DenseId: Copy {
    fn index(self) -> usize;
    fn from_index(index: usize) -> Self;
}

/// A lifetime's number in JSON and SQL. It counts from 1, since 0 is Perfetto's idle thread.
#[derive(Serialize)]
pub struct ShownId(pub u32);

impl<T: DenseId> From<T> for ShownId {
    fn from(id: T) -> Self {
        Self(id.index() as u32 + 1)
    }
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($raw:ty) $($dense:ident)?;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        $(#[$doc])*
        pub struct $name(pub $raw);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        $(impl $dense for $name {
            fn index(self) -> usize {
                self.0 as usize
            }

            fn from_index(index: usize) -> Self {
                Self(index as $raw)
            }
        })?
    )*};
}

ids! {
    /// One thread's lifetime.
    #[serde(into = "ShownId")]
    Utid(u32) DenseId;
    /// One process's lifetime.
    #[serde(into = "ShownId")]
    Upid(u32) DenseId;
    CounterId(u16) DenseId;
    /// Chosen by the source, and may be used before its `Event::Cgroup`.
    CgroupId(u32);
    /// Chosen by the source, and may be used before its `Event::Stack`.
    StackId(u32);
    /// Chosen by the source. Its `Event::Syscall` comes before its first use.
    SyscallId(u16);
    /// A thread id in the recorder's pid namespace.
    Tid(u32);
    /// A process id in the recorder's pid namespace.
    Pid(u32);
    /// Below `Cpu::LIMIT`.
    Cpu(u16);
    IrqLine(u32);
    /// A softirq vector. As wide as the other wakers, so that a `Waker` stays in registers.
    Softirq(u32);
}

impl SyscallId {
    /// The name of what a frozen thread waits in.
    pub const FREEZER: &str = "cgroup freezer";
}

impl Cpu {
    /// Perfetto refuses a trace with a higher CPU number.
    pub const LIMIT: usize = 4096;

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl Softirq {
    /// In the order of the kernel's vectors, as `/proc/softirqs` names them.
    pub const NAMES: [&str; 10] = [
        "HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER",
        "RCU",
    ];

    pub fn name(self) -> Option<&'static str> {
        Self::NAMES.get(self.0 as usize).copied()
    }
}
