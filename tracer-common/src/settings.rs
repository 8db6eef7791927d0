//! What the recorder tells the programs before it loads them. The verifier sees these values as
//! constants, so it accepts direct loads at their offsets and removes what they switch off.

use bytemuck::{Pod, Zeroable};

/// The offset of a member that this kernel lacks.
pub const ABSENT: u32 = u32::MAX;

/// No helper has this number. The recorder turns calls to it into calls to `bpf_rdonly_cast`, since
/// the compiler cannot refer to a kernel function.
pub const CAST_PLACEHOLDER: u32 = 0x7ca5_7ca5;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Settings {
    /// Whether `CpuState::scope_cgroup` is used.
    pub has_scope_cgroup: u32,
    /// Where in `css_set` the hierarchy of that cgroup is.
    pub scope_hierarchy: Hierarchy,
    /// Where in `css_set` the hierarchy with the CPU controller is.
    pub cpu_hierarchy: Hierarchy,
    /// The inode of the recorder's pid namespace, or 0 for the initial one.
    pub pid_namespace: u32,
    /// A power of two.
    pub slots_per_cpu: u32,
    /// How much of `TaskRecord::affinity` is sent. A multiple of 8.
    pub affinity_bytes: u32,
    /// Whether the recorder mutes threads that are out of scope.
    pub scoped: u32,
    /// Whether to take the kernel stack of uninterruptible waits.
    pub blocked_functions: u32,
    /// Whether to take all four stacks of every long wait.
    pub stacks: u32,
    /// Whether interrupts are known by their tracepoints, for want of `preempt_count`.
    pub bracket_interrupts: u32,
    /// The BTF id of a struct that starts with a `u64`, or 0 if the kernel has no `bpf_rdonly_cast`.
    pub word_type: u32,
    pub layout: Layout,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Hierarchy {
    /// The offset of a pointer in `css_set`.
    pub offset: u32,
    /// Whether that points to a controller's state (version 1) and not to the cgroup itself.
    pub through_controller: u32,
}

/// One bit of a struct.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Bit {
    pub byte: u32,
    pub mask: u32,
}

impl Bit {
    pub const ABSENT: Self = Self { byte: ABSENT, mask: 0 };
}

/// Byte offsets in the running kernel's structs, each named `struct_member`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Layout {
    pub task_state: u32,
    pub task_exit_state: u32,
    pub task_flags: u32,
    pub task_stack: u32,
    pub task_pid: u32,
    pub task_tgid: u32,
    pub task_comm: u32,
    pub task_cpu: u32,
    pub task_on_cpu: u32,
    pub task_on_rq: u32,
    pub task_sched_delayed: u32,
    pub task_prio: u32,
    pub task_static_prio: u32,
    pub task_policy: u32,
    pub task_cpus_mask: u32,
    pub task_pi_lock: u32,
    pub task_start_time: u32,
    pub task_group_leader: u32,
    pub task_real_parent: u32,
    pub task_signal: u32,
    pub task_thread_pid: u32,
    pub task_cgroups: u32,
    pub task_nvcsw: u32,
    pub task_nivcsw: u32,
    pub task_min_flt: u32,
    pub task_maj_flt: u32,
    pub task_sum_exec_runtime: u32,
    pub task_run_delay: u32,
    pub task_cfs_rq: u32,
    pub task_throttled: u32,
    /// Where the count is part of the task, as on arm64.
    pub task_preempt_count: u32,
    /// Where PREEMPT_RT keeps the softirq part of that count.
    pub task_softirq_disable_cnt: u32,
    pub task_in_iowait: Bit,
    pub task_frozen: Bit,
    /// Flags of which one is `TIF_SIGPENDING`.
    pub task_may_have_signal: Bit,
    pub task_pending: u32,
    pub task_jobctl: u32,
    pub signal_shared_pending: u32,
    /// Set during a 32-bit system call, whose number is from another table.
    pub task_compat: Bit,
    /// Absent where the kernel has no `bpf_task_pt_regs`.
    pub regs_syscall: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub upid_size: u32,
    pub upid_ns: u32,
    pub pid_namespace_inum: u32,
    pub css_cgroup: u32,
    pub cgroup_parent_css: u32,
    pub cgroup_kn: u32,
    pub kernfs_node_id: u32,
    pub cfs_rq_rq: u32,
    pub cfs_rq_tg: u32,
    pub cfs_rq_throttle_count: u32,
    pub cfs_rq_nr_queued: u32,
    pub task_group_css: u32,
    pub task_group_parent: u32,
    pub task_group_quota: u32,
    pub task_group_throttled_list: u32,
    pub rq_cpu: u32,
    /// This and the next two are offsets in the per-CPU area.
    pub percpu_runqueues: u32,
    pub percpu_preempt_count: u32,
    /// `hrtimer_bases.clock_base[0].running`.
    pub percpu_running_timer: u32,
    pub hrtimer_clock_base_size: u32,
}
