//! The kernel's task state bits, and what they mean at a switch.

pub const TASK_INTERRUPTIBLE: u32 = 0x1;
pub const TASK_UNINTERRUPTIBLE: u32 = 0x2;
pub const TASK_STOPPED: u32 = 0x4;
pub const TASK_TRACED: u32 = 0x8;
pub const EXIT_ZOMBIE: u32 = 0x20;
pub const TASK_PARKED: u32 = 0x40;
pub const TASK_DEAD: u32 = 0x80;
pub const TASK_WAKING: u32 = 0x200;
pub const TASK_IDLE: u32 = 0x402;
pub const TASK_NEW: u32 = 0x800;
pub const TASK_RTLOCK_WAIT: u32 = 0x1000;
pub const TASK_FROZEN: u32 = 0x8000;

/// `JOBCTL_STOP_PENDING`, `JOBCTL_TRAP_STOP`, `JOBCTL_TRAP_NOTIFY` and `JOBCTL_TRAP_FREEZE`.
pub const JOBCTL_HALTS: u32 = 1 << 17 | 1 << 19 | 1 << 20 | 1 << 23;

pub const PF_EXITING: u32 = 0x4;
pub const PF_IO_WORKER: u32 = 0x10;
pub const PF_USER_WORKER: u32 = 0x4000;
pub const PF_KTHREAD: u32 = 0x20_0000;

/// Why a task is off its CPU.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffCpu {
    Runnable,
    Preempted,
    Sleeping,
    Uninterruptible,
    UninterruptibleIo,
    Stopped,
    Traced,
    Idle,
    Parked,
    Zombie,
    Dead,
}

impl OffCpu {
    const ALL: [Self; 11] = [
        Self::Runnable,
        Self::Preempted,
        Self::Sleeping,
        Self::Uninterruptible,
        Self::UninterruptibleIo,
        Self::Stopped,
        Self::Traced,
        Self::Idle,
        Self::Parked,
        Self::Zombie,
        Self::Dead,
    ];

    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    /// For a task that was not preempted. `state` must be the live value, since a pending signal
    /// can cancel a sleep after the scheduler has noted the old one. The other members are read
    /// only if they matter.
    #[inline(always)]
    pub fn decode(state: u32, in_iowait: impl Fn() -> bool, exit_state: impl Fn() -> u32) -> Self {
        if state == 0 {
            Self::Runnable
        } else if state & (TASK_INTERRUPTIBLE | TASK_WAKING) != 0 {
            // A racing waker has overwritten the state of a sleep that is over already.
            Self::Sleeping
        } else if state & TASK_DEAD != 0 {
            if exit_state() & EXIT_ZOMBIE != 0 { Self::Zombie } else { Self::Dead }
        } else if state & TASK_IDLE == TASK_IDLE {
            Self::Idle
        } else if state & TASK_TRACED != 0 {
            Self::Traced
        } else if state & TASK_STOPPED != 0 {
            Self::Stopped
        } else if state & TASK_PARKED != 0 {
            Self::Parked
        } else if in_iowait() {
            Self::UninterruptibleIo
        } else {
            // Also a frozen task, and one that waits for a PREEMPT_RT spinlock.
            Self::Uninterruptible
        }
    }

    #[inline(always)]
    pub fn is_runnable(self) -> bool {
        matches!(self, Self::Runnable | Self::Preempted)
    }

    #[inline(always)]
    pub fn is_uninterruptible(self) -> bool {
        matches!(self, Self::Uninterruptible | Self::UninterruptibleIo)
    }

    #[inline(always)]
    pub fn has_exited(self) -> bool {
        matches!(self, Self::Zombie | Self::Dead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Modifier bits change no state, and an idle kernel thread is not uninterruptible.
    #[test]
    fn raw_states_decode_as_the_kernel_reports_them() {
        let (freezable, wakekill) = (0x2000, 0x100);
        for (state, expected) in [
            (0, OffCpu::Runnable),
            (TASK_INTERRUPTIBLE | freezable, OffCpu::Sleeping),
            (TASK_WAKING, OffCpu::Sleeping),
            (TASK_UNINTERRUPTIBLE | wakekill, OffCpu::Uninterruptible),
            (TASK_IDLE | freezable, OffCpu::Idle),
            (TASK_STOPPED | wakekill, OffCpu::Stopped),
            (TASK_TRACED | wakekill, OffCpu::Traced),
            (TASK_PARKED, OffCpu::Parked),
            (TASK_RTLOCK_WAIT, OffCpu::Uninterruptible),
            (TASK_FROZEN, OffCpu::Uninterruptible),
            (TASK_DEAD, OffCpu::Dead),
        ] {
            assert_eq!(OffCpu::decode(state, || false, || 0), expected, "{state:#x}");
            assert_eq!(OffCpu::from_code(expected as u8), Some(expected));
        }
        assert_eq!(OffCpu::decode(TASK_UNINTERRUPTIBLE, || true, || 0), OffCpu::UninterruptibleIo);
        assert_eq!(OffCpu::decode(TASK_DEAD, || false, || EXIT_ZOMBIE), OffCpu::Zombie);
    }
}
