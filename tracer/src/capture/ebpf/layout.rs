//! Finds the kernel's layouts in its BTF. No offset rests on a version, since vendors backport.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use memmap2::MmapOptions;
use object::{Object, ObjectSection};
use procfs::KernelVersion;
use schedtrace_common::{ABSENT, Bit, Hierarchy, Layout};

use super::btf::Types;

pub const RUNNING_KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

/// x86's `TS_COMPAT` and arm64's `TIF_32BIT`.
const COMPAT_FLAG: (&str, u32) = if cfg!(target_arch = "x86_64") {
    ("task_struct.thread_info.status", 1)
} else {
    ("task_struct.thread_info.flags", 22)
};

/// Reads raw BTF, or the `.BTF` section of a vmlinux file.
pub fn read_btf(path: &Path) -> Result<Bytes> {
    // Linux 6.16 and later can map their own, which saves a tenth of start-up.
    if path == RUNNING_KERNEL_BTF
        // SAFETY: the kernel's types never change.
        && let Ok(mapped) = unsafe { MmapOptions::new().map_copy_read_only(&File::open(path)?) }
    {
        return Ok(Bytes::from_owner(mapped));
    }
    let bytes = Bytes::from(std::fs::read(path)?);
    match object::File::parse(&*bytes) {
        Ok(elf) => {
            Ok(bytes
                .slice_ref(elf.section_by_name(".BTF").context("it has no .BTF section")?.data()?))
        }
        Err(_) => Ok(bytes),
    }
}

/// `TIF_SIGPENDING` is a macro, so BTF lacks it. It is bit 0 on arm64, bit 2 on x86, and bit 1 where
/// the generic flags are used, as on x86 since Linux 6.18. The programs confirm what it says, so a
/// bit too many costs only time. On older x86, bit 1 would do so at nearly every wakeup.
fn signal_flags() -> u32 {
    let is_old = KernelVersion::current().is_ok_and(|own| own < KernelVersion::new(6, 18, 0));
    match cfg!(target_arch = "x86_64") {
        true if is_old => 0b100,
        true => 0b110,
        false => 0b011,
    }
}

fn required(types: &Types, path: &str) -> Result<u32> {
    types.offset(path).with_context(|| format!("the kernel's BTF has no {path}"))
}

pub fn layout(types: &Types) -> Result<Layout> {
    let task = |member: &str| required(types, &format!("task_struct.{member}"));
    let optional = |path: &str| types.offset(path).unwrap_or(ABSENT);
    let bit = |offset: Option<u32>| {
        offset.map_or(Bit::ABSENT, |at| Bit { byte: at / 8, mask: 1 << (at % 8) })
    };
    let in_percpu =
        |variable: &str, path: &str| Some(types.percpu(variable)? + types.offset(path)?);
    let syscall = types.offset("pt_regs.orig_ax").or(types.offset("pt_regs.syscallno"));
    let preempt_count =
        types.percpu("__preempt_count").or_else(|| in_percpu("pcpu_hot", "pcpu_hot.preempt_count"));
    Ok(Layout {
        task_state: task("__state").or_else(|_| task("state"))?,
        task_exit_state: task("exit_state")?,
        task_flags: task("flags")?,
        task_stack: task("stack")?,
        task_pid: task("pid")?,
        task_tgid: task("tgid")?,
        task_comm: task("comm")?,
        task_cpu: task("cpu").or_else(|_| task("thread_info.cpu"))?,
        task_on_cpu: task("on_cpu")?,
        task_on_rq: task("on_rq")?,
        task_sched_delayed: optional("task_struct.se.sched_delayed"),
        task_prio: task("prio")?,
        task_static_prio: task("static_prio")?,
        task_policy: task("policy")?,
        task_cpus_mask: task("cpus_mask")?,
        task_pi_lock: optional("task_struct.pi_lock.raw_lock.val"),
        task_start_time: task("start_time")?,
        task_group_leader: task("group_leader")?,
        task_real_parent: task("real_parent")?,
        task_signal: task("signal")?,
        task_thread_pid: task("thread_pid")?,
        task_cgroups: task("cgroups")?,
        task_nvcsw: task("nvcsw")?,
        task_nivcsw: task("nivcsw")?,
        task_min_flt: task("min_flt")?,
        task_maj_flt: task("maj_flt")?,
        task_sum_exec_runtime: task("se.sum_exec_runtime")?,
        task_run_delay: optional("task_struct.sched_info.run_delay"),
        task_cfs_rq: optional("task_struct.se.cfs_rq"),
        task_throttled: optional("task_struct.throttled"),
        task_preempt_count: optional("task_struct.thread_info.preempt.count"),
        task_softirq_disable_cnt: optional("task_struct.softirq_disable_cnt"),
        task_in_iowait: bit(types.bit_offset("task_struct.in_iowait")),
        task_frozen: bit(types.bit_offset("task_struct.frozen")),
        task_may_have_signal: Bit { byte: task("thread_info.flags")?, mask: signal_flags() },
        task_pending: task("pending.signal")?,
        task_jobctl: task("jobctl")?,
        signal_shared_pending: required(types, "signal_struct.shared_pending.signal")?,
        task_compat: bit(types.bit_offset(COMPAT_FLAG.0).map(|flags| flags + COMPAT_FLAG.1)),
        regs_syscall: syscall.filter(|_| types.has_function("bpf_task_pt_regs")).unwrap_or(ABSENT),
        pid_level: required(types, "pid.level")?,
        pid_numbers: required(types, "pid.numbers")?,
        upid_size: types.size_of("upid").context("the kernel's BTF has no upid")?,
        upid_ns: required(types, "upid.ns")?,
        pid_namespace_inum: required(types, "pid_namespace.ns.inum")?,
        css_cgroup: required(types, "cgroup_subsys_state.cgroup")?,
        cgroup_parent_css: required(types, "cgroup.self.parent")?,
        cgroup_kn: required(types, "cgroup.kn")?,
        kernfs_node_id: required(types, "kernfs_node.id")?,
        cfs_rq_rq: optional("cfs_rq.rq"),
        cfs_rq_tg: optional("cfs_rq.tg"),
        cfs_rq_throttle_count: optional("cfs_rq.throttle_count"),
        cfs_rq_nr_queued: types.offset("cfs_rq.nr_queued").unwrap_or(optional("cfs_rq.nr_running")),
        task_group_css: optional("task_group.css"),
        task_group_parent: optional("task_group.parent"),
        task_group_quota: optional("task_group.cfs_bandwidth.quota"),
        task_group_throttled_list: optional("task_group.cfs_bandwidth.throttled_cfs_rq"),
        rq_cpu: optional("rq.cpu"),
        percpu_runqueues: types.percpu("runqueues").unwrap_or(ABSENT),
        percpu_preempt_count: preempt_count.unwrap_or(ABSENT),
        percpu_running_timer: in_percpu("hrtimer_bases", "hrtimer_cpu_base.clock_base.running")
            .unwrap_or(ABSENT),
        hrtimer_clock_base_size: types.size_of("hrtimer_clock_base").unwrap_or(ABSENT),
    })
}

/// Whether the programs can read `preempt_count` and the running timer.
pub fn shows_interrupts(layout: &Layout) -> bool {
    ![layout.cfs_rq_rq, layout.percpu_runqueues, layout.percpu_running_timer].contains(&ABSENT)
        && [layout.task_preempt_count, layout.percpu_preempt_count] != [ABSENT; 2]
}

/// `controllers` are those of a version 1 hierarchy. `None` is the unified one.
pub fn hierarchy(types: &Types, controllers: Option<&[String]>) -> Result<Hierarchy> {
    let Some(controllers) = controllers else {
        return Ok(Hierarchy {
            offset: required(types, "css_set.dfl_cgrp")?,
            through_controller: 0,
        });
    };
    let index = controllers
        .iter()
        .map(|name| if name == "blkio" { "io" } else { name })
        .find_map(|name| types.enumerator("cgroup_subsys_id", &format!("{name}_cgrp_id")))
        .context("that cgroup's hierarchy has no controller; name one in the cpu or the unified hierarchy")?;
    Ok(Hierarchy { offset: required(types, "css_set.subsys")? + index * 8, through_controller: 1 })
}
