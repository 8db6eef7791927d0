//! Tasks that appear, change and end, and CPUs that come and go.
//!
//! Creation and exit are taken inside the scheduler, where nothing preempts a program. Elsewhere a
//! preempted program holds up its ring buffer and makes the kernel skip its next run, so those
//! programs have a ring of their own and send nothing that a later record does not repeat.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{bpf_probe_read_kernel_str, bpf_seq_write};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{HashMap, RingBuf};
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::debug;
use schedtrace_common::*;

use crate::cpu::Cpu;
use crate::kernel::{Address, Object, Typed, now};
use crate::{stacks, task_record, throttling};

#[map]
static LIFETIMES: RingBuf = RingBuf::with_byte_size(4096, 0);
#[map]
static CHANGES: RingBuf = RingBuf::with_byte_size(4096, 0);
#[map]
static INTRODUCED: HashMap<TaskKey, u8> = HashMap::with_max_entries(1, 0);

/// `new_name` is the address of a name that the task does not have yet, or 0.
#[inline(never)]
fn send(ring: &RingBuf, kind: RecordKind, task: Address, time: u64, new_name: u64) {
    let Some(mut bytes) = ring.reserve_bytes(task_record::size() as usize, 0) else {
        if let Some(cpu) = Cpu::current() {
            cpu.state.tasks_lost += 1;
            if cpu.state.tasks_lost_since == 0 {
                cpu.state.tasks_lost_since = time;
            }
        }
        return;
    };
    // SAFETY: the reservation is aligned, and the verifier checks that it holds all that is written.
    let record = unsafe { &mut *bytes.as_mut_ptr().cast::<TaskRecord>() };
    task_record::fill(record, kind, task, time);
    if new_name != 0 {
        // SAFETY: the name has room for 16 bytes.
        unsafe {
            bpf_probe_read_kernel_str(record.name.as_mut_ptr().cast(), 16, new_name as *const _)
        };
    }
    bytes.submit(BPF_RB_NO_WAKEUP.into());
}

/// Describes a task once. The iterator does not reach those outside the recorder's pid namespace.
#[inline(always)]
pub fn introduce(task: Address, key: TaskKey, time: u64) {
    if key != TaskKey::IDLE
        && INTRODUCED.get_ptr(key).is_none()
        && INTRODUCED.insert(key, 0, BPF_NOEXIST.into()).is_ok()
    {
        send(&LIFETIMES, RecordKind::CHANGED, task, time, 0);
    }
}

#[inline(always)]
pub fn exited(task: Address, time: u64) {
    send(&LIFETIMES, RecordKind::EXITED, task, time, 0);
    if setting!(pid_namespace) != 0 {
        let _ = INTRODUCED.remove(task.key());
    }
}

/// Every kind of new task passes here, io_uring's workers too.
#[raw_tracepoint]
fn sched_wakeup_new(context: RawTracePointContext) -> i32 {
    send(&LIFETIMES, RecordKind::CREATED, Address(context.arg(0)), now(), 0);
    0
}

/// For `task_rename`, whose second argument is the new name, and `sched_process_exec`, where it is
/// a pid. Sharing a program saves verifying another at start-up.
#[raw_tracepoint]
fn task_changed(context: RawTracePointContext) -> i32 {
    let new_name = Some(context.arg::<u64>(1)).filter(|second| *second > u32::MAX.into());
    send(&CHANGES, RecordKind::CHANGED, Address(context.arg(0)), now(), new_name.unwrap_or(0));
    0
}

#[raw_tracepoint]
fn cgroup_attach_task(context: RawTracePointContext) -> i32 {
    let (cgroup, task) = (Address(context.arg(0)), Address(context.arg(2)));
    let kind =
        if context.arg::<u8>(3) != 0 { RecordKind::PROCESS_MOVED } else { RecordKind::CHANGED };
    send(&CHANGES, kind, task, now(), 0);
    let (tid, id) = (task.read::<u32>(setting!(layout.task_pid)), cgroup.cgroup_id());
    debug!(&context, "task {} moves to cgroup {}", tid, id);
    0
}

/// Tracepoints are silent on a CPU that is marked offline, although it still runs tasks.
#[raw_tracepoint]
fn cpuhp_step(context: RawTracePointContext) -> i32 {
    if let Some(cpu) = Cpu::numbered(context.arg(0))
        && cpu.state.hotplug_since == 0
    {
        cpu.state.hotplug_since = now();
        debug!(&context, "CPU {} is going offline or online", cpu.number);
    }
    0
}

/// The context is a `bpf_iter__task`: its meta data, which starts with the output, then the task.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
fn snapshot(context: *const u8) -> i32 {
    let (output, task) = (Typed(context).follow(0).follow(0), Typed(context).follow(8));
    if task.0.is_null() {
        return 0;
    }
    task_record::note_namespace_level();
    let write = |data: *const u8, size: u32| {
        // SAFETY: the verifier checks the output and the size.
        unsafe { bpf_seq_write(output.0.cast_mut().cast(), data.cast(), size) };
    };
    // Reading the pointer back as memory makes a number of it, with no scratch space to share.
    let mut address = 0u64;
    let argument = task.0;
    Address(&raw const argument as u64).copy_to(0, (&raw mut address).cast(), 8);

    let mut record = MaybeUninit::<TaskRecord>::uninit();
    // SAFETY: `fill` writes every byte that is read, which the verifier checks.
    let record = unsafe { &mut *record.as_mut_ptr() };
    let (time, switches) = dated_switch_count(task);
    task_record::fill(record, RecordKind::FOUND, Address(address), time);
    record.switches = switches;
    if record.has(TaskRecord::THROTTLED) {
        record.limited_group = throttling::exhausted_group(Address(address));
    }
    let state = OffCpu::decode(record.state, || false, || 0);
    let blocked = !state.is_runnable() && !state.has_exited() && !record.has(TaskRecord::ON_CPU);
    if blocked {
        record.syscall = task.syscall(state);
    }
    write((&raw const *record).cast(), task_record::size());
    if blocked && let Some(stack) = stacks::of_found_task(task, record.task, state, record.time) {
        write((&raw const *stack).cast(), size_of::<StackRecord>() as u32);
    }
    0
}

/// The iterator can be preempted at any point, so a count holds for a time only if it is the same
/// before and after.
#[inline(always)]
fn dated_switch_count(task: Typed) -> (u64, u64) {
    let count = || {
        task.read::<u64>(setting!(layout.task_nvcsw))
            + task.read::<u64>(setting!(layout.task_nivcsw))
    };
    for _ in 0..2 {
        let (before, time) = (count(), now());
        if before == count() {
            return (time, before);
        }
    }
    (now(), TaskRecord::UNSTEADY)
}
