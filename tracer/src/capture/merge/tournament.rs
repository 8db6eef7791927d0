//! Finds the ring whose next record is the earliest. Which one that is cannot be predicted, so
//! this takes no branch on it, where a heap takes one at each level.

use crate::timeline::{Cpu, Nanos, Timestamp};

const CPU_BITS: u32 = Cpu::LIMIT.ilog2();
/// Times count from this long before the end, about 26 days, which leaves room for the CPU.
const SPAN: u64 = 1 << (63 - CPU_BITS);
const OUT: u64 = u64::MAX;

/// A tree whose every node is the lesser of its two children. A leaf is a time and then a CPU.
#[derive(Default)]
pub struct Tournament {
    nodes: Vec<u64>,
    origin: Timestamp,
}

impl Tournament {
    /// Starts over. Only times up to about `end` are told apart.
    pub fn restart(
        &mut self,
        end: Timestamp,
        heads: impl ExactSizeIterator<Item = Option<Timestamp>>,
    ) {
        let leaves = heads.len().next_power_of_two();
        self.origin = end - Nanos(SPAN);
        self.nodes.clear();
        self.nodes.resize(2 * leaves, OUT);
        for (cpu, head) in heads.enumerate() {
            self.nodes[leaves + cpu] = self.leaf(Cpu(cpu as u16), head);
        }
        for node in (1..leaves).rev() {
            self.nodes[node] = self.nodes[2 * node].min(self.nodes[2 * node + 1]);
        }
    }

    /// `None` once all rings are empty.
    #[inline(always)]
    pub fn winner(&self) -> Option<Cpu> {
        cpu_of(self.nodes[1])
    }

    /// Returns the new winner.
    #[inline(always)]
    pub fn replace(&mut self, cpu: Cpu, head: Option<Timestamp>) -> Option<Cpu> {
        let (mut node, mut least) = (self.nodes.len() / 2 + cpu.index(), self.leaf(cpu, head));
        while node > 1 {
            self.nodes[node] = least;
            least = least.min(self.nodes[node ^ 1]);
            node /= 2;
        }
        self.nodes[1] = least;
        cpu_of(least)
    }

    #[inline(always)]
    fn leaf(&self, cpu: Cpu, head: Option<Timestamp>) -> u64 {
        head.map_or(OUT, |ts| (ts - self.origin).0.min(2 * SPAN - 2) << CPU_BITS | u64::from(cpu.0))
    }
}

#[inline(always)]
fn cpu_of(leaf: u64) -> Option<Cpu> {
    (leaf != OUT).then_some(Cpu((leaf % Cpu::LIMIT as u64) as u16))
}
