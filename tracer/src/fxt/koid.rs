//! The ids that threads, processes and stand-ins have in our files.
//!
//! Perfetto keeps only the low 32 bits, so bit 31 alone tells made-up ids from real ones.

use super::wire::{Koid, Thread};
use crate::timeline::{Cpu, IrqLine, Softirq, Upid, Utid, Waker};

/// The kernel's `PID_MAX_LIMIT` is 2 to this power.
const TID_BITS: u32 = 22;
const MADE_UP: u64 = 1 << 31;
const NUMBER_BITS: u32 = 28;
const NUMBER_MASK: u64 = (1 << NUMBER_BITS) - 1;

const FIXED: u64 = 0;
const UNKNOWN_OCCUPANT: u64 = 1;
const SOFTIRQ: u64 = 2;
const IRQ: u64 = 3;
const UNNUMBERED_THREAD: u64 = 4;
const UNNUMBERED_PROCESS: u64 = 5;

pub const IDLE: Koid = Koid(0);
/// The process of all stand-ins, and its main thread.
pub const SYSTEM: Koid = made_up(FIXED, 0);
pub const TIMER: Koid = made_up(FIXED, 1);
pub const INTERRUPT: Koid = made_up(FIXED, 2);
pub const UNKNOWN_WAKER: Koid = made_up(FIXED, 3);
/// The track on which a trigger is drawn.
pub const TRIGGER: Koid = made_up(FIXED, 4);

const fn made_up(kind: u64, number: u32) -> Koid {
    let number = number as u64;
    Koid((number >> NUMBER_BITS) << 32 | MADE_UP | kind << NUMBER_BITS | number & NUMBER_MASK)
}

/// The kind and the number of a made-up id.
#[inline]
fn take_apart(Koid(koid): Koid) -> Option<(u64, u32)> {
    let number = (koid >> 32) << NUMBER_BITS | koid & NUMBER_MASK;
    (koid & MADE_UP != 0).then_some((koid >> NUMBER_BITS & 7, number as u32))
}

pub fn in_system(thread: Koid) -> Thread {
    Thread { process: SYSTEM, thread }
}

/// Each CPU has its own, since a thread can be on only one.
pub fn unknown_occupant(cpu: Cpu) -> Koid {
    made_up(UNKNOWN_OCCUPANT, cpu.0.into())
}

#[inline]
pub fn is_unknown_occupant(koid: Koid) -> bool {
    matches!(take_apart(koid), Some((UNKNOWN_OCCUPANT, _)))
}

pub fn softirq(vector: Softirq) -> Koid {
    made_up(SOFTIRQ, vector.0)
}

pub fn irq(line: IrqLine) -> Koid {
    made_up(IRQ, line.0)
}

pub fn unnumbered_thread(utid: Utid) -> Koid {
    made_up(UNNUMBERED_THREAD, utid.0)
}

pub fn unnumbered_process(upid: Upid) -> Koid {
    made_up(UNNUMBERED_PROCESS, upid.0)
}

/// `None` for a thread.
#[inline]
pub fn stand_in_waker(koid: Koid) -> Option<Waker> {
    Some(match take_apart(koid)? {
        _ if koid == TIMER => Waker::Timer,
        _ if koid == INTERRUPT => Waker::Interrupt,
        (FIXED, _) => Waker::Unknown,
        (SOFTIRQ, vector) => Waker::Softirq(Softirq(vector)),
        (IRQ, line) => Waker::Irq(IrqLine(line)),
        _ => return None,
    })
}

/// Gives each lifetime of a tid or pid its own koid. They share one space, as in the kernel.
pub struct Generations(Vec<u32>);

impl Default for Generations {
    fn default() -> Self {
        // Zeroed pages take no memory until they are written.
        Self(vec![0; 1 << TID_BITS])
    }
}

impl Generations {
    /// `None` for a number that Linux cannot give a thread.
    pub fn next(&mut self, number: u32) -> Option<Koid> {
        let next = self.0.get_mut(number as usize).filter(|_| number != 0)?;
        let koid = u64::from(number) | u64::from(*next) << TID_BITS;
        *next = next.wrapping_add(1);
        // Steps over the generations that would look made up.
        *next = next.wrapping_add(*next & (MADE_UP >> TID_BITS) as u32);
        Some(Koid(koid))
    }
}
