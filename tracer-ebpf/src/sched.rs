//! The hot path: switches, wakeups and migrations. The scheduler fires these with interrupts off.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::BtfTracePointContext;
use schedtrace_common::*;

use crate::cpu::Cpu;
use crate::kernel::{Address, Object, Typed, now};
use crate::{interrupts, lifecycle, stacks, throttling};

#[map]
static MUTED: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// Whether the recorder has declared the task out of scope. Its switches matter all the same.
#[inline(always)]
pub fn is_muted(task: Typed, key: TaskKey) -> bool {
    setting!(scoped) != 0
        && MUTED.get(key.bucket()).is_some_and(|token| {
            let start_time = task.read(setting!(layout.task_start_time));
            // A pointer would do for the token, but the verifier wants a number.
            let css_set = task.follow(setting!(layout.task_cgroups));
            Cpu::current().is_some_and(|mut cpu| {
                *token == key.mute_token(start_time, cpu.address_of(css_set).0)
            })
        })
}

#[inline(always)]
fn key_of(cpu: &mut Cpu, task: Typed) -> TaskKey {
    if task.read::<u32>(setting!(layout.task_pid)) == 0 {
        TaskKey::IDLE
    } else {
        cpu.address_of(task).key()
    }
}

/// The saved registers are at the same place in every kernel stack, so the helper is asked once.
#[inline(always)]
fn syscall(cpu: &mut Cpu, task: Typed, state: OffCpu) -> RawSyscall {
    if setting!(word_type) == 0 {
        return task.syscall(state);
    }
    task.syscall_by(state, |offset| {
        let stack = cpu.address_of(task.follow(setting!(layout.task_stack)));
        if cpu.state.syscall_offset == 0 {
            cpu.state.syscall_offset =
                cpu.address_of(task.registers()).0 + u64::from(offset) - stack.0;
        }
        stack.load(cpu.state.syscall_offset as u32)
    })
}

#[btf_tracepoint(function = "sched_switch")]
fn sched_switch(context: BtfTracePointContext) -> i32 {
    let Some(mut cpu) = Cpu::current() else { return 0 };
    let preempted = context.arg::<u64>(0) as u8 != 0;
    let (prev, next) = (Typed(context.arg(1)), Typed(context.arg(2)));
    let time = now();

    // A waker holds this lock from before `sched_waking` until it has set TASK_WAKING.
    let pi_lock = setting!(layout.task_pi_lock);
    let locked = pi_lock != ABSENT && prev.read::<u32>(pi_lock) != 0;
    let state: u32 = prev.read(setting!(layout.task_state));
    let prev_state = if preempted {
        OffCpu::Preempted
    } else {
        OffCpu::decode(state, || prev.in_iowait(), || prev.read(setting!(layout.task_exit_state)))
    };
    let blocked = !prev_state.is_runnable() && !prev_state.has_exited();
    let switch = RawSwitch {
        prev: key_of(&mut cpu, prev),
        next: key_of(&mut cpu, next),
        prev_state,
        being_woken: locked | (state & TASK_WAKING != 0),
        syscall: if blocked { syscall(&mut cpu, prev, prev_state) } else { RawSyscall::UNKNOWN },
        next_priority: next.read::<i32>(setting!(layout.task_prio)) as i16,
    };
    cpu.push(time, SlotEvent::Switch(switch));

    if setting!(bracket_interrupts) != 0 {
        // PREEMPT_RT can preempt a softirq, which the next task is not serving.
        cpu.state.brackets = 0;
    }
    if setting!(pid_namespace) != 0 {
        lifecycle::introduce(cpu.address_of(prev), switch.prev, time);
        lifecycle::introduce(cpu.address_of(next), switch.next, time);
    }
    if blocked {
        stacks::note_sleep(&context, &mut cpu, prev, switch.prev, prev_state, time);
    } else if prev_state.has_exited() {
        lifecycle::exited(cpu.address_of(prev), time);
    } else if switch.prev != TaskKey::IDLE && prev.is_throttled() {
        let (group, cause) =
            (prev.sched_group(), throttling::exhausted_group(cpu.address_of(prev)));
        cpu.push(time, SlotEvent::TaskThrottled { task: switch.prev, group, cause });
    }
    0
}

#[btf_tracepoint(function = "sched_waking")]
fn sched_waking(context: BtfTracePointContext) -> i32 {
    let current = Address::current_task();
    let Some((mut cpu, task, key)) = unmuted_argument(&context, current) else { return 0 };
    let time = now();
    let waking = RawWaking {
        task: key,
        current: current.key(),
        cpu: task.read(setting!(layout.task_cpu)),
        on_cpu: task.flag(setting!(layout.task_on_cpu)),
        context: interrupts::context(&mut cpu, current),
    };
    if task.is_signalled() {
        cpu.push(time, SlotEvent::Signal { task: key });
    }
    cpu.push(time, SlotEvent::Waking(waking));
    if !waking.on_cpu {
        stacks::note_wake(&context, &mut cpu, task, &waking, time);
    }
    0
}

#[btf_tracepoint(function = "sched_wakeup")]
fn sched_wakeup(context: BtfTracePointContext) -> i32 {
    if let Some((mut cpu, task, key)) = unmuted_argument(&context, Address::current_task()) {
        cpu.push(
            now(),
            SlotEvent::Enqueue { task: key, cpu: task.read(setting!(layout.task_cpu)) },
        );
    }
    0
}

#[btf_tracepoint(function = "sched_migrate_task")]
fn sched_migrate_task(context: BtfTracePointContext) -> i32 {
    if let Some((mut cpu, _, key)) = unmuted_argument(&context, Address::current_task()) {
        cpu.push(now(), SlotEvent::Migrate { task: key, to: context.arg(1) });
    }
    0
}

/// The tracepoint's task, if it is of interest. A task that wakes itself ends no sleep, and does so
/// with interrupts on, where the ring is out of bounds.
#[inline(always)]
fn unmuted_argument(
    context: &BtfTracePointContext,
    current: Address,
) -> Option<(Cpu, Typed, TaskKey)> {
    let task = Typed(context.arg(0));
    if task.0 as u64 == current.0 {
        return None;
    }
    let mut cpu = Cpu::current()?;
    let key = cpu.address_of(task).key();
    (!is_muted(task, key)).then_some((cpu, task, key))
}
