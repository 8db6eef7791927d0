//! Reading the time, and translating the kernel's.

use rustix::time::{ClockId, clock_gettime};

use crate::timeline::Timestamp;

fn read(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

pub fn now() -> Timestamp {
    Timestamp(read(ClockId::Monotonic) as u64)
}

/// The CPU time that the calling thread has used.
pub fn thread_cpu_time() -> Timestamp {
    Timestamp(read(ClockId::ThreadCPUTime) as u64)
}

/// The CPU time that all threads of this process have used.
pub fn process_cpu_time() -> Timestamp {
    Timestamp(read(ClockId::ProcessCPUTime) as u64)
}

/// What to add to a `Timestamp` to get a reading of `clock`.
pub fn offset_to(clock: ClockId) -> i64 {
    read(clock) - read(ClockId::Monotonic)
}

/// eBPF's clock ignores time namespaces, whereas ours and the traced programs' do not.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelClock {
    offset_ns: i64,
}

impl KernelClock {
    pub fn detect() -> Self {
        // A kernel without the file has no time namespaces.
        Self::parse(&std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default())
            .unwrap_or_default()
    }

    fn parse(offsets: &str) -> Option<Self> {
        let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?;
        let mut numbers = line.split_whitespace().map(|number| number.parse::<i64>().ok());
        Some(Self { offset_ns: numbers.next()?? * 1_000_000_000 + numbers.next()?? })
    }

    #[inline]
    pub fn convert(self, kernel_time: u64) -> Timestamp {
        Timestamp(kernel_time.wrapping_add_signed(self.offset_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_offset_has_positive_nanoseconds() {
        let clock =
            KernelClock::parse("monotonic         -2 500000000\nboottime           7         0\n")
                .unwrap();
        assert_eq!(clock.convert(2_000_000_000), Timestamp(500_000_000));
    }
}
