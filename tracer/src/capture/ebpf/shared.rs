//! The recorder's side of the memory that it shares with the programs.
//! `schedtrace_common::ring` has the protocol.

use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use anyhow::{Context, Result};
use aya::maps::{Map, MapData};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use schedtrace_common::{CpuState, LAP_BIT, Slot, lap_mark};

use crate::capture::merge::Ring;
use crate::prefetch::prefetch;

/// A mapped BPF array. The kernel writes to it at any time, so every access is atomic.
pub struct Mapping {
    address: usize,
    bytes: usize,
}

impl Mapping {
    pub fn new(map: Option<&Map>) -> Result<Self> {
        let Some(Map::Array(data)) = map else { anyhow::bail!("the eBPF object lacks an array") };
        Self::of(data).context("cannot map an eBPF array")
    }

    fn of(data: &MapData) -> Result<Self> {
        let info = data.info()?;
        let bytes = info.value_size() as usize * info.max_entries() as usize;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address = unsafe {
            mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, data.fd().as_fd(), 0)?
        };
        Ok(Self { address: address as usize, bytes })
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, this long, and lasts until `drop`.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU64, self.bytes / 8) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        let _ = unsafe { munmap(self.address as *mut _, self.bytes) };
    }
}

pub struct CpuRing {
    states: Arc<Mapping>,
    /// Keeps `first_slot` mapped.
    _slots: Arc<Mapping>,
    /// The address of this CPU's `capacity` slots, which is a power of two.
    first_slot: usize,
    cpu: usize,
    capacity: u64,
    position: u64,
}

macro_rules! member {
    ($ring:expr, $name:ident) => {
        $ring.states.words()[($ring.cpu * size_of::<CpuState>() + offset_of!(CpuState, $name)) / 8]
    };
}

impl CpuRing {
    const LOOK_AHEAD: u64 = 4;

    pub fn all(states: Mapping, slots: Mapping, capacity: u32) -> Vec<Self> {
        let (states, slots) = (Arc::new(states), Arc::new(slots));
        let (cpus, ring_bytes) =
            (states.bytes / size_of::<CpuState>(), capacity as usize * size_of::<Slot>());
        assert!(capacity.is_power_of_two() && cpus * ring_bytes <= slots.bytes);
        let ring = |cpu| Self {
            states: states.clone(),
            _slots: slots.clone(),
            first_slot: slots.address + cpu * ring_bytes,
            cpu,
            capacity: capacity.into(),
            position: 0,
        };
        (0..cpus).map(ring).collect()
    }

    #[inline]
    fn slot_at(&self, position: u64) -> &[AtomicU64; 3] {
        let index = (position & (self.capacity - 1)) as usize;
        // SAFETY: the index is below the capacity, and `all` has checked that so many are mapped.
        unsafe { &*(self.first_slot as *const [AtomicU64; 3]).add(index) }
    }

    pub fn lost(&self) -> u64 {
        member!(self, lost).load(Relaxed)
    }

    pub fn tasks_lost(&self) -> u64 {
        member!(self, tasks_lost).load(Relaxed)
    }

    pub fn stacks_skipped(&self) -> u64 {
        member!(self, stacks_skipped).load(Relaxed)
    }

    pub fn queues_unwatched(&self) -> u64 {
        member!(self, queues_unwatched).load(Relaxed)
    }

    /// Returns whether that is a change.
    pub fn set_scope_cgroup(&self, id: u64) -> bool {
        member!(self, scope_cgroup).swap(id, Relaxed) != id
    }

    pub fn take_tasks_lost_since(&self) -> Option<u64> {
        take_time(&member!(self, tasks_lost_since))
    }

    pub fn take_hotplug_since(&self) -> Option<u64> {
        take_time(&member!(self, hotplug_since))
    }
}

fn take_time(word: &AtomicU64) -> Option<u64> {
    (word.load(Relaxed) != 0).then(|| word.swap(0, Relaxed))
}

impl Ring for CpuRing {
    #[inline]
    fn peek(&self, ahead: usize) -> Option<Slot> {
        let position = self.position + ahead as u64;
        let [time, first, second] = self.slot_at(position);
        let words = [time.load(Relaxed), first.load(Relaxed), second.load(Relaxed)];
        let mark = lap_mark(position, self.capacity);
        (((words[0] ^ mark) | (words[1] ^ mark) | (words[2] ^ mark)) & LAP_BIT == 0)
            .then_some(Slot(words))
    }

    #[inline]
    fn advance(&mut self) {
        self.position += 1;
        // The hardware follows only a few streams by itself.
        prefetch(&self.slot_at(self.position + Self::LOOK_AHEAD)[0]);
    }

    fn free_read_slots(&mut self) {
        if member!(self, tail).load(Relaxed) != self.position {
            member!(self, tail).store(self.position, Release);
        }
    }
}
