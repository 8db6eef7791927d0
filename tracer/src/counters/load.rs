//! How busy each CPU is, by the kernel's own count, which every source and scope can have.

use std::collections::BTreeMap;

use super::parse;
use crate::timeline::{Cpu, Owner};

#[derive(Debug, Default)]
pub struct LoadMeter {
    /// Busy and idle ticks.
    last: BTreeMap<Cpu, [i128; 2]>,
}

impl LoadMeter {
    /// Each online CPU's busy share since the last call, with interrupts and steal. It is `None` if
    /// no tick was counted.
    pub fn read(&mut self) -> Vec<(Cpu, Option<f64>)> {
        self.advance(&std::fs::read("/proc/stat").unwrap_or_default())
    }

    fn advance(&mut self, stat: &[u8]) -> Vec<(Cpu, Option<f64>)> {
        let before = std::mem::take(&mut self.last);
        parse::cpu_times(stat, |owner, column, ticks| {
            if let Some(Owner::Cpu(cpu)) = owner {
                let is_idle = matches!(column, b"idle" | b"iowait");
                self.last.entry(cpu).or_default()[usize::from(is_idle)] += ticks;
            }
        });
        let load = |(&cpu, now): (&Cpu, &[i128; 2])| {
            let before = before.get(&cpu).unwrap_or(now);
            let [busy, idle] = [0, 1].map(|at| (now[at] - before[at]).max(0) as f64);
            (cpu, (busy + idle > 0.0).then(|| busy / (busy + idle)))
        };
        self.last.iter().map(load).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CPUs keep their numbers as others come and go, and one that is new has no load yet.
    #[test]
    fn load_is_the_busy_share_of_new_ticks() {
        let mut meter = LoadMeter::default();
        meter.advance(b"cpu 9 9 9 9\ncpu0 5 0 5 10 0 0 0 0\ncpu1 0 0 0 0\n");
        let loads = meter.advance(b"cpu 9 9 9 9\ncpu0 15 0 15 70 15 2 2 1\ncpu2 1 1 1 1\n");
        assert_eq!(loads, [(Cpu(0), Some(0.25)), (Cpu(2), None)]);
    }
}
