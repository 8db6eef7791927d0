//! The rare and large events. They travel through the kernel's ring buffers, and through the task
//! iterator's file. Each starts with its `RecordKind`.

use core::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use crate::{RawSyscall, TaskKey};

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct RecordKind(pub u32);

impl RecordKind {
    /// A new task has just become runnable.
    pub const CREATED: Self = Self(1);
    /// Its name, tid, cgroup or other context may have changed, or it is seen for the first time.
    pub const CHANGED: Self = Self(2);
    /// It has moved to another cgroup together with all threads of its process.
    pub const PROCESS_MOVED: Self = Self(3);
    /// Its last switch follows.
    pub const EXITED: Self = Self(4);
    /// The task iterator came by.
    pub const FOUND: Self = Self(5);
    pub const KERNEL_STACK: Self = Self(6);
    pub const USER_STACK: Self = Self(7);
    pub const WAKER_KERNEL_STACK: Self = Self(8);
    pub const WAKER_USER_STACK: Self = Self(9);

    pub fn is_stack(self) -> bool {
        self.0 >= Self::KERNEL_STACK.0
    }
}

/// Names a process for as long as it has a thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ProcessKey {
    /// The address of its `signal_struct`.
    pub signal: u64,
    /// Its pid in the initial namespace.
    pub tgid: u64,
}

pub const AFFINITY_BYTES: usize = 128;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TaskRecord {
    pub kind: RecordKind,
    /// The `PF_*` flags.
    pub flags: u32,
    /// Read before everything else, so that later events win.
    pub time: u64,
    pub task: TaskKey,
    /// The task that was running. For `CREATED`, the creator.
    pub current: TaskKey,
    pub process: ProcessKey,
    pub parent: ProcessKey,
    pub start_time: u64,
    pub mute_token: u64,
    /// A cgroup id, in `Settings::cpu_hierarchy`.
    pub cgroup: u64,
    /// The id of that cgroup, or of the ancestor whose run queues it uses.
    pub sched_group: u64,
    /// The nearest group from `sched_group` up that has a quota, or 0. For a task that is found
    /// throttled, the nearest whose quota is used up.
    pub limited_group: u64,
    /// Its switch count at `time`, or `UNSTEADY`.
    pub switches: u64,
    pub running_ns: u64,
    pub waiting_ns: u64,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
    pub minor_faults: u64,
    pub major_faults: u64,
    /// In the recorder's namespace. 0 if it has none there, or has been reaped.
    pub tid: u32,
    pub pid: u32,
    pub state: u32,
    pub cpu: u16,
    /// Only for `FOUND`.
    pub syscall: RawSyscall,
    pub priority: i16,
    pub nice: i8,
    pub policy: u8,
    /// The constants below.
    pub facts: u32,
    pub name: [u8; 16],
    pub process_name: [u8; 16],
    /// Cut to `Settings::affinity_bytes` on the way.
    pub affinity: [u8; AFFINITY_BYTES],
}

impl TaskRecord {
    pub const FIXED_BYTES: usize = offset_of!(Self, affinity);

    /// The task kept switching while it was read.
    pub const UNSTEADY: u64 = u64::MAX;

    pub const ON_CPU: u32 = 1;
    /// It is on a run queue, and not merely awaiting a delayed dequeue.
    pub const QUEUED: u32 = 2;
    pub const IN_IOWAIT: u32 = 4;
    pub const THROTTLED: u32 = 8;
    pub const LEADER: u32 = 16;
    pub const IN_SCOPE_CGROUP: u32 = 32;

    pub fn has(&self, fact: u32) -> bool {
        self.facts & fact != 0
    }
}

pub const MAX_FRAMES: usize = 64;
/// How many addresses the kernel names at a time. Their names must fit one page.
pub const NAMES_PER_CALL: usize = 16;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct StackRecord {
    pub kind: RecordKind,
    pub frame_count: u8,
    /// How many frames lead up to an interrupt's entry, or 0. The recorder fills this in.
    pub interrupt_frames: u8,
    /// For a waker's stack, this and the next are those of the wakeup's `WakeContext`.
    pub wake_flags: u8,
    pub softirq_vector: u8,
    pub time: u64,
    /// The task that waits.
    pub task: TaskKey,
    /// The task whose stack this is.
    pub owner: TaskKey,
    pub frames: [u64; MAX_FRAMES],
}
