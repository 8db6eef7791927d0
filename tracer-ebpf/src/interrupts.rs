//! Telling whether a wakeup comes from an interrupt, and from which.
//!
//! `preempt_count` says whether. It is per-CPU data on x86, which we reach from the address of the
//! CPU's run queue, since a kernel need not export data symbols. Where BTF does not describe
//! per-CPU data, tracepoints bracket every kind of interrupt instead, at a higher cost.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use schedtrace_common::*;

use crate::cpu::Cpu;
use crate::kernel::{Address, Object};

const SERVING_SOFTIRQ: u32 = 0x100;
const COUNT_MIDDLE_BITS: u32 = 0x00ff_0000;
/// Bit 31 can be the inverse of "needs rescheduling".
const COUNT_HIGH_BITS: u32 = 0x7f00_0000;
/// The clocks whose timers expire in a hard interrupt. The others expire in a softirq.
const HARD_TIMER_BASES: u32 = 4;
const HARD: u8 = WakeContext::COUNT_MIDDLE | WakeContext::COUNT_HIGH;

#[inline(always)]
pub fn context(cpu: &mut Cpu, current: Address) -> WakeContext {
    let mut flags = interrupt_flags(cpu, current);
    if flags == 0 {
        return WakeContext::default();
    }
    if flags & HARD != 0 && setting!(bracket_interrupts) == 0 && is_timer_running(cpu) {
        flags |= WakeContext::TIMER;
    }
    if cpu.state.softirq_raiser == current.0 {
        flags |= WakeContext::OWN_SOFTIRQ;
    }
    WakeContext {
        flags,
        softirq_vector: cpu.state.softirq_vector as u8,
        irq_line: cpu.state.irq_line,
    }
}

#[inline(always)]
fn interrupt_flags(cpu: &mut Cpu, current: Address) -> u8 {
    if setting!(bracket_interrupts) != 0 {
        return cpu.state.brackets as u8;
    }
    if cpu.state.percpu_base == 0 {
        let run_queue =
            current.follow(setting!(layout.task_cfs_rq)).follow(setting!(layout.cfs_rq_rq));
        cpu.state.percpu_base = run_queue.0.wrapping_sub(setting!(layout.percpu_runqueues).into());
    }
    let mut count: u32 = match setting!(layout.task_preempt_count) {
        ABSENT => Address(cpu.state.percpu_base).load(setting!(layout.percpu_preempt_count)),
        offset => current.load(offset),
    };
    if setting!(layout.task_softirq_disable_cnt) != ABSENT {
        count |= current.load::<u32>(setting!(layout.task_softirq_disable_cnt)) & SERVING_SOFTIRQ;
    }
    if count & (COUNT_HIGH_BITS | COUNT_MIDDLE_BITS | SERVING_SOFTIRQ) == 0 {
        return 0;
    }
    let flag = |bits: u32, flag: u8| if count & bits != 0 { flag } else { 0 };
    flag(COUNT_MIDDLE_BITS, WakeContext::COUNT_MIDDLE)
        | flag(COUNT_HIGH_BITS, WakeContext::COUNT_HIGH)
        | flag(SERVING_SOFTIRQ, WakeContext::SOFTIRQ)
}

#[inline(always)]
fn is_timer_running(cpu: &Cpu) -> bool {
    let (first, stride) =
        (setting!(layout.percpu_running_timer), setting!(layout.hrtimer_clock_base_size));
    (0..HARD_TIMER_BASES)
        .any(|base| Address(cpu.state.percpu_base).load::<u64>(first + base * stride) != 0)
}

/// Runs `update` on this CPU's state. Every program returns 0.
#[inline(always)]
fn with_state(update: impl FnOnce(&mut CpuState)) -> i32 {
    if let Some(cpu) = Cpu::current() {
        update(cpu.state);
    }
    0
}

#[raw_tracepoint]
fn irq_handler_entry(context: RawTracePointContext) -> i32 {
    with_state(|state| state.irq_line = context.arg::<u32>(0) + 1)
}

#[raw_tracepoint]
fn irq_handler_exit(_: RawTracePointContext) -> i32 {
    with_state(|state| state.irq_line = 0)
}

#[raw_tracepoint]
fn softirq_raise(context: RawTracePointContext) -> i32 {
    let Some(mut cpu) = Cpu::current() else { return 0 };
    let current = Address::current_task();
    let flags = interrupt_flags(&mut cpu, current);
    let raiser = if flags & HARD != 0 {
        RAISED_BY_INTERRUPT
    } else if flags & WakeContext::SOFTIRQ != 0 {
        // Work that one softirq hands to the next is still its raiser's.
        cpu.state.softirq_raiser
    } else {
        current.0
    };
    let pending = &mut cpu.state.raised_by[context.arg::<usize>(0) & 15];
    // Work of several origins is nobody's own.
    *pending = if *pending == 0 || *pending == raiser { raiser } else { RAISED_BY_INTERRUPT };
    0
}

#[raw_tracepoint]
fn softirq_entry(context: RawTracePointContext) -> i32 {
    with_state(|state| {
        let vector = context.arg::<usize>(0) & 15;
        state.softirq_vector = vector as u32;
        state.softirq_raiser = core::mem::take(&mut state.raised_by[vector]);
        state.brackets |= u64::from(WakeContext::SOFTIRQ);
    })
}

macro_rules! brackets {
    ($($program:ident: $operator:tt $flags:expr;)*) => {$(
        #[raw_tracepoint]
        fn $program(_: RawTracePointContext) -> i32 {
            with_state(|state| state.brackets $operator u64::from($flags))
        }
    )*};
}

brackets! {
    softirq_exit: &= !WakeContext::SOFTIRQ;
    hardirq_entry: |= WakeContext::COUNT_HIGH;
    hardirq_exit: &= !WakeContext::COUNT_HIGH;
    timer_entry: |= WakeContext::TIMER;
    timer_exit: &= !WakeContext::TIMER;
}
