//! Reading kernel memory.

use core::mem::{transmute, zeroed};
use core::ptr::read_volatile;

use aya_ebpf::helpers::generated::{
    bpf_get_current_task, bpf_ktime_get_ns, bpf_probe_read_kernel, bpf_task_pt_regs,
};
use schedtrace_common::*;

pub const MAX_CGROUP_DEPTH: u32 = 32;

#[unsafe(no_mangle)]
// SAFETY: it holds only integers. The loader replaces the value.
pub static SETTINGS: Settings = unsafe { zeroed() };

#[inline(always)]
pub fn read_setting<T: Copy>(member: &T) -> T {
    // SAFETY: it is a reference. The read is volatile so that the compiler does not assume zero.
    unsafe { read_volatile(member) }
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

/// Some kernel struct. Members are read as at most their own size, from the low end.
pub trait Object: Copy {
    fn read<T: Copy + Default>(self, offset: u32) -> T;
    fn follow(self, offset: u32) -> Self;

    #[inline(always)]
    fn flag(self, offset: u32) -> bool {
        offset != ABSENT && self.read::<u8>(offset) != 0
    }

    #[inline(always)]
    fn bit(self, byte: u32, mask: u32) -> bool {
        byte != ABSENT && u32::from(self.read::<u8>(byte)) & mask != 0
    }

    /// For a task.
    #[inline(always)]
    fn in_iowait(self) -> bool {
        self.bit(setting!(layout.task_in_iowait.byte), setting!(layout.task_in_iowait.mask))
    }

    /// For a task: whether a CPU quota keeps it from running.
    #[inline(always)]
    fn is_throttled(self) -> bool {
        if setting!(layout.task_throttled) != ABSENT {
            return self.flag(setting!(layout.task_throttled));
        }
        let count = setting!(layout.cfs_rq_throttle_count);
        // Real-time tasks point at a fair run queue too, but its quota is not theirs.
        count != ABSENT
            && self.read::<i32>(setting!(layout.task_prio)) >= 100
            && self.follow(setting!(layout.task_cfs_rq)).read::<u32>(count) != 0
    }

    /// For a task: the id of the cgroup whose run queues it uses, or 0.
    #[inline(always)]
    fn sched_group(self) -> u64 {
        if setting!(layout.cfs_rq_throttle_count) == ABSENT {
            return 0;
        }
        self.follow(setting!(layout.task_cfs_rq)).follow(setting!(layout.cfs_rq_tg)).task_group_id()
    }

    /// For a `task_group`.
    #[inline(always)]
    fn task_group_id(self) -> u64 {
        self.follow(setting!(layout.task_group_css) + setting!(layout.css_cgroup)).cgroup_id()
    }

    /// For a cgroup.
    #[inline(always)]
    fn cgroup_id(self) -> u64 {
        self.follow(setting!(layout.cgroup_kn)).read(setting!(layout.kernfs_node_id))
    }
}

/// A pointer whose type the verifier knows, so that a read is a single load.
#[derive(Clone, Copy)]
pub struct Typed(pub *const u8);

impl Object for Typed {
    #[inline(always)]
    fn read<T: Copy + Default>(self, offset: u32) -> T {
        // SAFETY: the verifier checks the load against BTF, and a fault yields zero.
        unsafe { read_volatile(self.0.wrapping_add(offset as usize).cast()) }
    }

    #[inline(always)]
    fn follow(self, offset: u32) -> Self {
        Self(self.read::<usize>(offset) as *const u8)
    }
}

impl Typed {
    /// For a task that is blocked in `state`: what it entered the kernel for.
    #[inline(always)]
    pub fn syscall(self, state: OffCpu) -> RawSyscall {
        self.syscall_by(state, |offset| self.registers().read(offset))
    }

    #[inline(always)]
    pub fn registers(self) -> Self {
        // SAFETY: the verifier checks that this is a task.
        Self(unsafe { bpf_task_pt_regs(self.0.cast_mut().cast()) } as *const u8)
    }

    /// `number` reads the saved register at an offset.
    #[inline(always)]
    pub fn syscall_by(self, state: OffCpu, number: impl FnOnce(u32) -> u32) -> RawSyscall {
        let offset = setting!(layout.regs_syscall);
        if offset == ABSENT
            || self.read::<u32>(setting!(layout.task_flags))
                & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER | PF_EXITING)
                != 0
            || self.bit(setting!(layout.task_compat.byte), setting!(layout.task_compat.mask))
        {
            return RawSyscall::UNKNOWN;
        }
        if self.is_frozen(state) {
            return RawSyscall::FROZEN;
        }
        match number(offset) {
            number if number < RawSyscall::FROZEN.0.into() => RawSyscall(number as u16),
            // Of the entries that are no system call, only a fault sleeps for a reason of its own.
            u32::MAX if state == OffCpu::Sleeping || state.is_uninterruptible() => {
                RawSyscall::PAGE_FAULT
            }
            _ => RawSyscall::UNKNOWN,
        }
    }

    /// For a task that is being woken: whether that is to take a signal, to stop or to freeze.
    #[inline(always)]
    pub fn is_signalled(self) -> bool {
        // The flags are at hand, and the rest would be cache misses.
        self.bit(
            setting!(layout.task_may_have_signal.byte),
            setting!(layout.task_may_have_signal.mask),
        ) && (self.read::<u64>(setting!(layout.task_pending))
            | self
                .follow(setting!(layout.task_signal))
                .read::<u64>(setting!(layout.signal_shared_pending))
            | u64::from(self.read::<u32>(setting!(layout.task_jobctl)) & JOBCTL_HALTS))
            != 0
    }

    /// For a task. A freezer stops it wherever an interrupt finds it. The flag is also set in a stop
    /// and in `vfork`, which a freezer need not interrupt.
    #[inline(always)]
    fn is_frozen(self, state: OffCpu) -> bool {
        (state == OffCpu::Sleeping
            && self.bit(setting!(layout.task_frozen.byte), setting!(layout.task_frozen.mask)))
            || self.read::<u32>(setting!(layout.task_state)) & TASK_FROZEN != 0
    }
}

/// A plain address. A read is a helper call, and yields zero if it faults.
#[derive(Clone, Copy)]
pub struct Address(pub u64);

impl Address {
    #[inline(always)]
    pub fn current_task() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { bpf_get_current_task() })
    }

    #[inline(always)]
    pub fn key(self) -> TaskKey {
        TaskKey::from_address(self.0)
    }

    /// Like `read`, but where the kernel can give the address a type it takes no call.
    #[inline(always)]
    pub fn load<T: Copy + Default>(self, offset: u32) -> T {
        let word_type = setting!(word_type);
        if word_type == 0 {
            return self.read(offset);
        }
        // SAFETY: the recorder makes this a call to a function with this signature.
        let cast: extern "C" fn(u64, u64) -> *const u8 =
            unsafe { transmute(CAST_PLACEHOLDER as usize) };
        Typed(cast(self.0.wrapping_add(offset.into()), word_type.into())).read(0)
    }

    #[inline(always)]
    pub fn copy_to(self, offset: u32, destination: *mut u8, length: u32) {
        let source = self.0.wrapping_add(offset.into());
        // SAFETY: the verifier checks that the destination has room.
        unsafe { bpf_probe_read_kernel(destination.cast(), length, source as *const _) };
    }
}

impl Object for Address {
    #[inline(always)]
    fn read<T: Copy + Default>(self, offset: u32) -> T {
        let mut value = T::default();
        self.copy_to(offset, (&raw mut value).cast(), size_of::<T>() as u32);
        value
    }

    #[inline(always)]
    fn follow(self, offset: u32) -> Self {
        Self(self.read(offset))
    }
}
