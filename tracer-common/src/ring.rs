//! The per-CPU rings, which live in arrays that both sides map.
//!
//! **One producer.** Only programs that run with interrupts off write slots, so none can interrupt
//! another on its CPU.
//!
//! **Kernel to recorder.** BPF has no store-release, so no word's order is relied on. Each word of
//! a slot carries the parity of the lap that wrote it, and every lap writes every word. An aligned
//! 64-bit store is seen whole or not at all, so a slot whose three words show the expected parity
//! is complete.
//!
//! **Recorder to kernel.** The recorder stores `tail` with release, after reading. The producer's
//! stores depend on a branch on `tail`, and no CPU makes a store visible before such a branch.
//!
//! **Loss.** The last free slot is spent on `SlotKind::Overflow`, so each run of lost events
//! directly follows a slot that dates it.

use bytemuck::{Pod, Zeroable};

pub const LAP_BIT: u64 = 1 << 63;

/// The `LAP_BIT` of the slot at `position`. It is set in the first lap, as the ring starts zeroed.
#[inline(always)]
pub fn lap_mark(position: u64, slots_per_cpu: u64) -> u64 {
    if position & slots_per_cpu == 0 { LAP_BIT } else { 0 }
}

/// All that the programs keep for one CPU.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CpuState {
    /// How many slots were ever written.
    pub head: u64,
    /// The verifier takes a pointer that has passed through here for a plain number.
    pub scratch: u64,
    /// The address of this CPU's per-CPU area, once known.
    pub percpu_base: u64,
    /// From the start of a kernel stack to the system call's number, once known.
    pub syscall_offset: u64,
    /// The task that raised the softirq that last began, if no interrupt did.
    pub softirq_raiser: u64,
    /// The line whose handler is running, plus one.
    pub irq_line: u32,
    pub softirq_vector: u32,
    /// `WakeContext` flags, kept up by tracepoints when `Settings::bracket_interrupts` is set.
    pub brackets: u64,
    pub lost: u64,

    /// How many slots the recorder has read. Only the recorder writes to this cache line.
    pub tail: u64,
    /// For the first CPU only: the cgroup whose members, and whose descendants' members, are in scope.
    pub scope_cgroup: u64,
    pub tail_padding: [u64; 6],

    /// When this CPU first failed to send a task record. The recorder resets it.
    pub tasks_lost_since: u64,
    pub tasks_lost: u64,
    /// When this CPU began to go offline or online. The recorder resets it.
    pub hotplug_since: u64,
    /// The time until which the budget for stacks is spent.
    pub stacks_paid_until: u64,
    pub unwinds_paid_until: u64,
    pub stacks_skipped: u64,
    /// How often there was no room to watch a run queue for throttling.
    pub queues_unwatched: u64,
    /// For the first CPU only: how deep the recorder's pid namespace is.
    pub pid_level: u64,

    /// By vector: the task that raised it, or `RAISED_BY_INTERRUPT`, or 0 while it is not pending.
    pub raised_by: [u64; 16],
}

pub const RAISED_BY_INTERRUPT: u64 = 1;

/// The size of the tables that are indexed by `TaskKey::bucket`.
pub const BUCKETS: u32 = 1 << 14;

/// Names a task from its creation to its last switch, even across `exec`. It is part of the task's
/// address, so it never leaves the recorder.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct TaskKey(pub u64);

impl TaskKey {
    pub const BITS: u32 = 42;
    /// Every CPU's idle task.
    pub const IDLE: Self = Self(0);

    #[inline(always)]
    pub fn from_address(address: u64) -> Self {
        Self((address >> 6) & ((1 << Self::BITS) - 1))
    }

    #[inline(always)]
    pub fn bucket(self) -> u32 {
        (self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKETS.ilog2())) as u32
    }

    /// The recorder mutes a task by storing this in its bucket. It stops matching when the address
    /// is reused or the task changes cgroup, so a late store cannot mute a task in scope.
    #[inline(always)]
    pub fn mute_token(self, start_time: u64, css_set: u64) -> u64 {
        start_time ^ css_set ^ (self.0 << 22)
    }
}
