//! Stacks of long waits. They are taken at the wakeup, when the wait's length is known, and within
//! a budget, since most waits of a real server are long.

use core::ptr::read_volatile;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{BPF_F_USER_STACK, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{bpf_get_stack, bpf_get_task_stack, bpf_seq_printf};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};
use aya_ebpf::programs::BtfTracePointContext;
use schedtrace_common::*;

use crate::cpu::Cpu;
use crate::kernel::{Address, Object, Typed};
use crate::sched::is_muted;

const MICROSECOND: u64 = 1000;
const MILLISECOND: u64 = 1000 * MICROSECOND;
const UNINTERRUPTIBLE_THRESHOLD: u64 = 50 * MICROSECOND;
const SLEEP_THRESHOLD: u64 = MILLISECOND;
/// Each CPU takes the stacks of one wait in this time, on average.
const WAIT_PRICE: u64 = 500 * MICROSECOND;
/// Each CPU unwinds one habitual short sleeper's user stack in this time, on average.
const UNWIND_PRICE: u64 = 100 * MICROSECOND;
/// How far ahead a burst may spend.
const CREDIT: u64 = 100 * MILLISECOND;
/// Waits this long get more credit, so that a flood of shorter ones does not crowd them out.
const VERY_LONG_WAIT: u64 = 10 * MILLISECOND;
const HABITUAL_SHORT_SLEEPS: u64 = 4;
const FRAME_BYTES: u32 = (MAX_FRAMES * 8) as u32;

#[repr(C)]
struct Sleep {
    task: TaskKey,
    since: u64,
    short_in_a_row: u64,
}

#[map]
static STACKS: RingBuf = RingBuf::with_byte_size(4096, 0);
/// By bucket. A task that loses its bucket to another is taken to have waited long.
#[map]
static SLEEPS: Array<Sleep> = Array::with_max_entries(BUCKETS, 0);
/// By bucket. Only the task itself can take its user stack, as it goes to sleep.
#[map]
static USER_STACKS: Array<StackRecord> = Array::with_max_entries(1, 0);
/// Room for the iterator, which has one reader.
#[map]
static FOUND_STACK: Array<StackRecord> = Array::with_max_entries(1, 0);
/// What the recorder wants named, up to the first zero.
#[map]
static ADDRESSES: Array<[u64; NAMES_PER_CALL]> = Array::with_max_entries(1, 0);

#[inline(always)]
fn entry<T>(map: &Array<T>, index: u32) -> Option<&'static mut T> {
    // SAFETY: maps outlive programs, and hold only integers. Users of a shared bucket check its key.
    map.get_ptr_mut(index).map(|pointer| unsafe { &mut *pointer })
}

#[inline(always)]
fn wants_stack(state: OffCpu) -> bool {
    (setting!(blocked_functions) != 0 && state.is_uninterruptible())
        || (setting!(stacks) != 0 && state == OffCpu::Sleeping)
}

#[inline(always)]
fn spend(paid_until: &mut u64, time: u64, price: u64, credit: u64) -> bool {
    let affordable = *paid_until <= time + credit;
    if affordable {
        *paid_until = (*paid_until).max(time) + price;
    }
    affordable
}

/// `take` fills the frames that it is given, and returns their size in bytes or an error.
#[inline(always)]
fn fill(
    record: &mut StackRecord,
    header: (RecordKind, TaskKey, TaskKey, u64),
    take: impl FnOnce(*mut u8) -> i64,
) {
    (record.kind, record.task, record.owner, record.time) = header;
    record.frame_count = (take(record.frames.as_mut_ptr().cast()).max(0) as u32 / 8) as u8;
}

#[inline(always)]
fn send(
    cpu: &mut Cpu,
    header: (RecordKind, TaskKey, TaskKey, u64),
    context: WakeContext,
    take: impl FnOnce(*mut u8) -> i64,
) {
    let Some(mut reserved) = STACKS.reserve::<StackRecord>(0) else {
        cpu.state.stacks_skipped += 1;
        return;
    };
    // SAFETY: any bit pattern is a valid record.
    let record = unsafe { reserved.assume_init_mut() };
    (record.wake_flags, record.softirq_vector) = (context.flags, context.softirq_vector);
    fill(record, header, take);
    reserved.submit(BPF_RB_NO_WAKEUP.into());
}

#[inline(always)]
fn blocked_stack(task: Typed, frames: *mut u8) -> i64 {
    // SAFETY: the verifier checks the task and the room.
    unsafe { bpf_get_task_stack(task.0.cast_mut().cast(), frames.cast(), FRAME_BYTES, 0) }
}

#[inline(always)]
fn current_stack(context: &BtfTracePointContext, flags: u32, frames: *mut u8) -> i64 {
    // SAFETY: the verifier checks the room.
    unsafe { bpf_get_stack(context.as_ptr(), frames.cast(), FRAME_BYTES, flags.into()) }
}

#[inline(always)]
pub fn note_sleep(
    context: &BtfTracePointContext,
    cpu: &mut Cpu,
    task: Typed,
    key: TaskKey,
    state: OffCpu,
    time: u64,
) {
    if !wants_stack(state) || is_muted(task, key) {
        return;
    }
    let Some(sleep) = entry(&SLEEPS, key.bucket()) else { return };
    if sleep.task != key {
        (sleep.task, sleep.short_in_a_row) = (key, 0);
    }
    sleep.since = time;
    if setting!(stacks) != 0
        && (sleep.short_in_a_row < HABITUAL_SHORT_SLEEPS
            || spend(&mut cpu.state.unwinds_paid_until, time, UNWIND_PRICE, CREDIT))
        && let Some(record) = entry(&USER_STACKS, key.bucket())
    {
        let header = (RecordKind::USER_STACK, key, key, time);
        fill(record, header, |frames| current_stack(context, BPF_F_USER_STACK, frames));
        if !holds(record, key, time) {
            // Another CPU wrote to the bucket meanwhile, so the frames may be of both tasks.
            record.time = 0;
        }
    }
}

#[inline(always)]
fn holds(record: &StackRecord, key: TaskKey, since: u64) -> bool {
    // SAFETY: both reads go through a reference.
    unsafe { read_volatile(&record.task) == key && read_volatile(&record.time) == since }
}

#[inline(always)]
pub fn note_wake(
    context: &BtfTracePointContext,
    cpu: &mut Cpu,
    task: Typed,
    waking: &RawWaking,
    time: u64,
) {
    let state = OffCpu::decode(task.read(setting!(layout.task_state)), || false, || 0);
    if !wants_stack(state) {
        return;
    }
    let key = waking.task;
    let Some(sleep) = entry(&SLEEPS, key.bucket()) else { return };
    let since = if sleep.task == key { sleep.since } else { 0 };
    let waited = time.wrapping_sub(since);
    if waited < if state == OffCpu::Sleeping { SLEEP_THRESHOLD } else { UNINTERRUPTIBLE_THRESHOLD }
    {
        sleep.short_in_a_row += 1;
        return;
    }
    sleep.short_in_a_row = 0;
    let credit = if waited < VERY_LONG_WAIT { CREDIT } else { 5 * CREDIT };
    if !spend(&mut cpu.state.stacks_paid_until, time, WAIT_PRICE, credit) {
        cpu.state.stacks_skipped += 1;
        return;
    }
    let (waker, from) = (waking.current, waking.context);
    send(cpu, (RecordKind::KERNEL_STACK, key, key, time), from, |frames| {
        blocked_stack(task, frames)
    });
    if setting!(stacks) == 0 {
        return;
    }
    if task.read::<u32>(setting!(layout.task_flags)) & PF_KTHREAD == 0 {
        send_user_stack(cpu, key, since, time);
    }
    send(cpu, (RecordKind::WAKER_KERNEL_STACK, key, waker, time), from, |frames| {
        current_stack(context, 0, frames)
    });
    // These surely mean a bystander. The recorder tells the other cases.
    if from.flags & (WakeContext::COUNT_HIGH | WakeContext::TIMER) == 0 {
        send(cpu, (RecordKind::WAKER_USER_STACK, key, waker, time), from, |frames| {
            current_stack(context, BPF_F_USER_STACK, frames)
        });
    }
}

/// Sends the user stack of the sleep that began at `since`, if it was taken and is still there.
#[inline(always)]
fn send_user_stack(cpu: &mut Cpu, key: TaskKey, since: u64, time: u64) {
    let mut is_whole = false;
    if let Some(kept) = entry(&USER_STACKS, key.bucket()).filter(|kept| holds(kept, key, since)) {
        is_whole = true;
        send(cpu, (RecordKind::USER_STACK, key, key, time), WakeContext::default(), |frames| {
            Address(kept.frames.as_ptr() as u64).copy_to(0, frames, FRAME_BYTES);
            let bytes = i64::from(kept.frame_count) * 8;
            is_whole = holds(kept, key, since);
            if is_whole { bytes } else { 0 }
        });
    }
    cpu.state.stacks_skipped += u64::from(!is_whole);
}

/// The kernel stack of a wait that a snapshot finds under way.
#[inline(always)]
pub fn of_found_task(
    task: Typed,
    key: TaskKey,
    state: OffCpu,
    time: u64,
) -> Option<&'static StackRecord> {
    if !wants_stack(state) {
        return None;
    }
    let record = entry(&FOUND_STACK, 0)?;
    fill(record, (RecordKind::KERNEL_STACK, key, key, time), |frames| blocked_stack(task, frames));
    Some(record)
}

/// Prints a line for each of `ADDRESSES`, as in a kernel backtrace. The context is a
/// `bpf_iter__bpf_map`, chosen because maps are few. Only its closing call, with no map, prints.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/bpf_map")]
fn name_addresses(context: *const u8) -> i32 {
    let (output, map) = (Typed(context).follow(0).follow(0), Typed(context).follow(8));
    let Some(addresses) = ADDRESSES.get(0).filter(|_| map.0.is_null()) else { return 0 };
    let format = core::hint::black_box(u64::from_ne_bytes(*b"%pB\n\0\0\0\0"));
    for address in addresses.iter().take_while(|address| **address != 0) {
        let (format, address) = (&raw const format, core::ptr::from_ref(address));
        // SAFETY: the verifier checks the output and both sizes.
        unsafe { bpf_seq_printf(output.0.cast_mut().cast(), format.cast(), 5, address.cast(), 8) };
    }
    0
}
