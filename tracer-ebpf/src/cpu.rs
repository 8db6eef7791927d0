//! A CPU's state, and the producer's side of its ring. `schedtrace_common::ring` has the protocol.

use core::ptr::{read_volatile, write_volatile};

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::generated::bpf_get_smp_processor_id;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use schedtrace_common::*;

use crate::kernel::{Address, Typed};

// The recorder sets the size of every map.
#[map]
static CPUS: Array<CpuState> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static SLOTS: Array<Slot> = Array::with_max_entries(1, BPF_F_MMAPABLE);

pub struct Cpu {
    pub number: u32,
    pub state: &'static mut CpuState,
}

impl Cpu {
    #[inline(always)]
    pub fn current() -> Option<Self> {
        // SAFETY: the helper takes no arguments.
        Self::numbered(unsafe { bpf_get_smp_processor_id() })
    }

    #[inline(always)]
    pub fn numbered(number: u32) -> Option<Self> {
        // SAFETY: the map outlives the program, and any bit pattern is a valid state.
        Some(Self { number, state: unsafe { &mut *CPUS.get_ptr_mut(number)? } })
    }

    /// The verifier allows no arithmetic on a typed pointer. Interrupts must be off.
    #[inline(always)]
    pub fn address_of(&mut self, pointer: Typed) -> Address {
        // SAFETY: both accesses go through a reference.
        unsafe {
            write_volatile(&mut self.state.scratch, pointer.0 as u64);
            Address(read_volatile(&self.state.scratch))
        }
    }

    /// Interrupts must be off.
    #[inline(always)]
    pub fn push(&mut self, time: u64, event: SlotEvent) {
        let capacity = u64::from(setting!(slots_per_cpu));
        let head = self.state.head;
        let mut slot = Slot::new(time, event);
        // SAFETY: the read goes through a reference.
        let used = head.wrapping_sub(unsafe { read_volatile(&self.state.tail) });
        if used >= capacity - 1 {
            self.state.lost += 1;
            if used >= capacity {
                return;
            }
            slot = Slot::new(time, SlotEvent::Overflow);
        }
        let index = self.number * capacity as u32 + (head & (capacity - 1)) as u32;
        let Some(words) = SLOTS.get_ptr_mut(index).map(<*mut Slot>::cast::<u64>) else { return };
        let mark = lap_mark(head, capacity);
        // SAFETY: a slot has three words, and the recorder is done with this one.
        unsafe {
            write_volatile(words, slot.0[0] | mark);
            write_volatile(words.add(1), slot.0[1] | mark);
            write_volatile(words.add(2), slot.0[2] | mark);
        }
        self.state.head = head + 1;
    }
}
