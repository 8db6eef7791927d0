//! When CPU quotas take hold and let go. The kernel has no tracepoint for it, so we probe its
//! callbacks for each group of the affected subtree.
//!
//! Where it refuses that, we watch instead: each CPU remembers the groups' run queues that are in
//! use on it, and looks at them again at each switch, wakeup and tick. Those programs are attached
//! only once a quota is seen.
//!
//! All of them run under the lock of the CPU's run queue.

use aya_ebpf::macros::{fentry, map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::{FEntryContext, RawTracePointContext};
use schedtrace_common::SlotEvent;

use crate::cpu::Cpu;
use crate::kernel::{Address, MAX_CGROUP_DEPTH, Object, Typed, now};

const WATCHED_PER_CPU: usize = 16;
/// Set in the address of a run queue that was throttled at the last look.
const HELD: u64 = 1;

/// Addresses of run queues, or 0.
type Watched = [u64; WATCHED_PER_CPU];

#[map]
static WATCHED: Array<Watched> = Array::with_max_entries(1, 0);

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
            above: group.follow(setting!(layout.task_group_parent)).task_group_id(),
            cpu: run_queue.read(setting!(layout.rq_cpu)),
            starts,
        };
        cpu.push(now(), event);
    }
    0
}

/// The id of the nearest group that matches, from the task's own up, or 0.
#[inline(always)]
fn nearest_group(task: Address, matches: impl Fn(Address) -> bool) -> u64 {
    if setting!(layout.cfs_rq_throttle_count) == schedtrace_common::ABSENT {
        return 0;
    }
    let mut group = task.follow(setting!(layout.task_cfs_rq)).follow(setting!(layout.cfs_rq_tg));
    // Past the root, every read gives zero, which matches and has the id 0.
    for _ in 0..MAX_CGROUP_DEPTH {
        if matches(group) {
            break;
        }
        group = group.follow(setting!(layout.task_group_parent));
    }
    group.task_group_id()
}

#[inline(always)]
pub fn group_with_quota(task: Address) -> u64 {
    nearest_group(task, |group| group.read::<u64>(setting!(layout.task_group_quota)) != u64::MAX)
}

/// A group has used up its own quota while its list of throttled run queues is not empty.
#[inline(never)]
pub fn exhausted_group(task: Address) -> u64 {
    let list = setting!(layout.task_group_throttled_list);
    nearest_group(task, |group| group.follow(list).0 != group.0.wrapping_add(list.into()))
}

#[raw_tracepoint]
fn watch_switch(context: RawTracePointContext) -> i32 {
    watch(Address(context.arg(1)))
}

#[raw_tracepoint]
fn watch_wakeup(context: RawTracePointContext) -> i32 {
    let task = Address(context.arg(0));
    // A task that wakes itself holds no lock.
    if task.0 == Address::current_task().0 { 0 } else { watch(task) }
}

/// The scheduler charges the running task at each tick, and often as it releases a group.
#[raw_tracepoint]
fn watch_charge(context: RawTracePointContext) -> i32 {
    let cpu = Address(context.arg(0)).read(setting!(layout.task_cpu));
    if let Some(entries) = watched(cpu) {
        look_at(entries, HELD, cpu, 0);
    }
    0
}

#[inline(always)]
fn watched(cpu: u16) -> Option<&'static mut Watched> {
    // SAFETY: the map outlives the program, and the CPU's run queue is locked.
    WATCHED.get_ptr_mut(cpu.into()).map(|pointer| unsafe { &mut *pointer })
}

#[inline(always)]
fn is_held(queue: Address) -> bool {
    queue.read::<u32>(setting!(layout.cfs_rq_throttle_count)) != 0
}

/// Starts to watch the task's run queue, and looks at all those of its CPU.
#[inline(always)]
fn watch(task: Address) -> i32 {
    let (cpu, queue) =
        (task.read(setting!(layout.task_cpu)), task.follow(setting!(layout.task_cfs_rq)));
    let Some(entries) = watched(cpu) else { return 0 };
    remember(entries, queue);
    // Queues that are throttled together have the same cause.
    let cause = if is_held(queue) { exhausted_group(task) } else { 0 };
    look_at(entries, u64::MAX, cpu, cause);
    0
}

/// Looks at the entries that have any of `bits`. The verifier cannot follow a loop over pointers.
#[inline(always)]
#[expect(clippy::needless_range_loop)]
fn look_at(entries: &mut Watched, bits: u64, cpu: u16, cause: u64) {
    for index in 0..WATCHED_PER_CPU {
        if entries[index] & bits != 0 {
            look(&mut entries[index], cpu, cause);
        }
    }
}

#[inline(never)]
fn remember(entries: &mut Watched, queue: Address) {
    if (0..WATCHED_PER_CPU).any(|index| entries[index] & !HELD == queue.0) {
        return;
    }
    if let Some(free) = (0..WATCHED_PER_CPU).find(|index| entries[*index] == 0) {
        entries[free] = queue.0;
    } else if let Some(cpu) = Cpu::current() {
        cpu.state.queues_unwatched += 1;
    }
}

/// Reports a change, and forgets a queue that is out of use.
#[inline(never)]
fn look(entry: &mut u64, cpu: u16, cause: u64) {
    let queue = Address(*entry & !HELD);
    let starts = is_held(queue);
    if starts != (*entry & HELD != 0) {
        *entry ^= HELD;
        let group = queue.follow(setting!(layout.cfs_rq_tg)).task_group_id();
        if let Some(mut own) = Cpu::current() {
            own.push(now(), SlotEvent::GroupThrottle { group, above: cause, cpu, starts });
        }
    } else if !starts && queue.read::<u32>(setting!(layout.cfs_rq_nr_queued)) == 0 {
        *entry = 0;
    }
}
