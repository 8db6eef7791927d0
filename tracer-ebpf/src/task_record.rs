//! Describing a task: who it is, its context and its counters. This is off the hot path.

use schedtrace_common::*;

use crate::cpu::Cpu;
use crate::kernel::{Address, MAX_CGROUP_DEPTH, Object};
use crate::throttling;

const NICE_0_PRIORITY: i32 = 120;

/// How much of a `TaskRecord` is filled and sent.
#[inline(always)]
pub fn size() -> u32 {
    TaskRecord::FIXED_BYTES as u32 + setting!(affinity_bytes)
}

#[inline(never)]
pub fn fill(record: &mut TaskRecord, kind: RecordKind, task: Address, time: u64) {
    let leader = task.follow(setting!(layout.task_group_leader));
    let css_set = task.follow(setting!(layout.task_cgroups));
    record.kind = kind;
    record.time = time;
    record.task = task.key();
    record.current = Address::current_task().key();
    record.facts = facts(task, css_set) | if leader.0 == task.0 { TaskRecord::LEADER } else { 0 };
    record.state = task.read(setting!(layout.task_state));
    record.flags = task.read(setting!(layout.task_flags));
    record.cpu = task.read(setting!(layout.task_cpu));
    record.syscall = RawSyscall::UNKNOWN;

    record.process = process_key(task);
    record.parent = process_key(task.follow(setting!(layout.task_real_parent)));
    record.start_time = task.read(setting!(layout.task_start_time));
    record.mute_token = record.task.mute_token(record.start_time, css_set.0);
    (record.tid, record.pid) = match setting!(pid_namespace) {
        0 => (task.read(setting!(layout.task_pid)), record.process.tgid as u32),
        _ => (namespaced_id(task), namespaced_id(leader)),
    };
    task.copy_to(setting!(layout.task_comm), record.name.as_mut_ptr(), 16);
    leader.copy_to(setting!(layout.task_comm), record.process_name.as_mut_ptr(), 16);

    record.priority = task.read(setting!(layout.task_prio));
    record.nice = (task.read::<i32>(setting!(layout.task_static_prio)) - NICE_0_PRIORITY) as i8;
    record.policy = task.read(setting!(layout.task_policy));
    task.copy_to(
        setting!(layout.task_cpus_mask),
        record.affinity.as_mut_ptr(),
        setting!(affinity_bytes),
    );
    record.cgroup =
        cgroup(css_set, setting!(cpu_hierarchy.offset), setting!(cpu_hierarchy.through_controller))
            .cgroup_id();
    record.sched_group = task.sched_group();
    record.limited_group = throttling::group_with_quota(task);

    record.voluntary_switches = task.read(setting!(layout.task_nvcsw));
    record.involuntary_switches = task.read(setting!(layout.task_nivcsw));
    record.switches = record.voluntary_switches + record.involuntary_switches;
    record.running_ns = task.read(setting!(layout.task_sum_exec_runtime));
    record.waiting_ns = match setting!(layout.task_run_delay) {
        ABSENT => 0,
        offset => task.read(offset),
    };
    record.minor_faults = task.read(setting!(layout.task_min_flt));
    record.major_faults = task.read(setting!(layout.task_maj_flt));
}

#[inline(always)]
fn facts(task: Address, css_set: Address) -> u32 {
    let queued =
        task.flag(setting!(layout.task_on_rq)) && !task.flag(setting!(layout.task_sched_delayed));
    (u32::from(queued) * TaskRecord::QUEUED)
        | (u32::from(task.flag(setting!(layout.task_on_cpu))) * TaskRecord::ON_CPU)
        | (u32::from(task.in_iowait()) * TaskRecord::IN_IOWAIT)
        | (u32::from(task.is_throttled()) * TaskRecord::THROTTLED)
        | (u32::from(setting!(has_scope_cgroup) != 0 && is_in_scope_cgroup(css_set))
            * TaskRecord::IN_SCOPE_CGROUP)
}

#[inline(always)]
fn process_key(task: Address) -> ProcessKey {
    ProcessKey {
        signal: task.read(setting!(layout.task_signal)),
        tgid: task.read::<u32>(setting!(layout.task_tgid)).into(),
    }
}

/// The recorder cannot find out how deep its pid namespace is, so the task iterator notes that
/// before any other program is attached.
#[inline(always)]
pub fn note_namespace_level() {
    if setting!(pid_namespace) != 0
        && let Some(first) = Cpu::numbered(0)
    {
        let pid = Address::current_task().follow(setting!(layout.task_thread_pid));
        first.state.pid_level = pid.read::<u32>(setting!(layout.pid_level)).into();
    }
}

#[inline(always)]
fn namespaced_id(task: Address) -> u32 {
    let pid = task.follow(setting!(layout.task_thread_pid));
    let level = Cpu::numbered(0).map_or(0, |first| first.state.pid_level as u32);
    let number = setting!(layout.pid_numbers) + level * setting!(layout.upid_size);
    let namespace = pid.follow(number + setting!(layout.upid_ns));
    let is_inside = pid.read::<u32>(setting!(layout.pid_level)) >= level
        && namespace.read::<u32>(setting!(layout.pid_namespace_inum)) == setting!(pid_namespace);
    if is_inside { pid.read(number) } else { 0 }
}

#[inline(always)]
fn cgroup(css_set: Address, offset: u32, through_controller: u32) -> Address {
    let pointer = css_set.follow(offset);
    if through_controller != 0 { pointer.follow(setting!(layout.css_cgroup)) } else { pointer }
}

#[inline(always)]
fn is_in_scope_cgroup(css_set: Address) -> bool {
    let scope = Cpu::numbered(0).map_or(0, |first| first.state.scope_cgroup);
    let mut ancestor = cgroup(
        css_set,
        setting!(scope_hierarchy.offset),
        setting!(scope_hierarchy.through_controller),
    );
    for _ in 0..MAX_CGROUP_DEPTH {
        match ancestor.cgroup_id() {
            0 => break,
            id if id == scope => return true,
            _ => {}
        }
        ancestor =
            ancestor.follow(setting!(layout.cgroup_parent_css)).follow(setting!(layout.css_cgroup));
    }
    false
}
