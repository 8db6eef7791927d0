//! When CPU quotas take hold and let go. The kernel has no tracepoint for it, so these are its
//! callbacks for each group of the affected subtree. They run under a run queue's lock.

use aya_ebpf::macros::fentry;
use aya_ebpf::programs::FEntryContext;
use schedtrace_common::SlotEvent;

use crate::cpu::Cpu;
use crate::kernel::{Address, Object, Typed, now};

#[fentry(function = "tg_throttle_down")]
fn tg_throttle_down(context: FEntryContext) -> i32 {
    report(&context, true)
}

#[fentry(function = "tg_unthrottle_up")]
fn tg_unthrottle_up(context: FEntryContext) -> i32 {
    report(&context, false)
}

#[inline(always)]
fn report(context: &FEntryContext, starts: bool) -> i32 {
    let (group, run_queue) = (Typed(context.arg(0)), Address(context.arg(1)));
    if let Some(mut cpu) = Cpu::current() {
        let event = SlotEvent::GroupThrottle {
            group: group.task_group_id(),
            parent: group.follow(setting!(layout.task_group_parent)).task_group_id(),
            cpu: run_queue.read(setting!(layout.rq_cpu)),
            starts,
        };
        cpu.push(now(), event);
    }
    0
}
