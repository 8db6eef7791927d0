//! How much memory the rings get, and how often they must be drained.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use schedtrace_common::Slot;

const MIB: u64 = 1 << 20;
const SLOT_BYTES: u64 = size_of::<Slot>() as u64;
const DEFAULT_SLOTS: u64 = 1 << 18;
const MIN_SLOTS: u64 = 1 << 7;
/// The per-CPU rings together stay below this unless the user asks for more.
const DEFAULT_TOTAL_BYTES: u64 = 256 * MIB;
const MAX_TOTAL_BYTES: u64 = 2048 * MIB;
/// No CPU sends events faster than one in five times this, so a ring is drained before it is a
/// fifth full.
const DRAIN_TIME_PER_SLOT: Duration = Duration::from_nanos(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizes {
    pub cpus: u32,
    pub slots_per_cpu: u32,
    /// Of each ring buffer that all CPUs share.
    pub shared_bytes: u32,
}

impl Sizes {
    /// `per_cpu` is rounded down to a power of two of slots.
    pub fn new(cpus: usize, per_cpu: Option<ByteSize>) -> Result<Self> {
        let cpus = cpus as u64;
        let slots = match per_cpu {
            None => DEFAULT_SLOTS.min(DEFAULT_TOTAL_BYTES / cpus / SLOT_BYTES),
            Some(size) => {
                let (least, most) =
                    (ByteSize(MIN_SLOTS * SLOT_BYTES), ByteSize(MAX_TOTAL_BYTES / cpus));
                ensure!(
                    (least..=most).contains(&size),
                    "--buffer-size must be from {least} to {most} with {cpus} CPUs"
                );
                size.0 / SLOT_BYTES
            }
        };
        let shared_bytes = (cpus.next_power_of_two() * MIB / 2).clamp(2 * MIB, 16 * MIB);
        Ok(Self {
            cpus: cpus as u32,
            slots_per_cpu: 1 << slots.ilog2(),
            shared_bytes: shared_bytes as u32,
        })
    }

    pub fn drain_period(&self) -> Duration {
        (DRAIN_TIME_PER_SLOT * self.slots_per_cpu)
            .clamp(Duration::from_millis(2), Duration::from_millis(50))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rings_scale_with_cpus_under_a_cap() {
        for cpus in [1, 2, 48, 256, 4096] {
            let sizes = Sizes::new(cpus, None).unwrap();
            let total = u64::from(sizes.cpus * sizes.slots_per_cpu) * SLOT_BYTES;
            assert!(
                total <= DEFAULT_TOTAL_BYTES && total >= (6 * MIB * cpus as u64).min(128 * MIB),
                "{cpus}"
            );
        }
        assert_eq!(Sizes::new(2, Some(ByteSize::kib(64))).unwrap().slots_per_cpu, 2048);
        assert!(
            Sizes::new(2, Some(ByteSize(100))).is_err()
                && Sizes::new(2, Some(ByteSize::gib(2))).is_err()
        );
    }
}
