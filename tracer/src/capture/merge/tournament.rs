//! Finds the ring whose next record is the earliest. Which one that is cannot be predicted, so
//! this takes no branch on it, where a heap takes one at each level.

use crate::timeline::{Cpu, Nanos, Timestamp};

const CPU_BITS: u32 = Cpu::LIMIT.ilog2();
/// Times count from this long before the end, about 26 days, which leaves room for the CPU.
const SPAN: u64 = 1 << (63 - CPU_BITS);
const OUT: u64 = u64::MAX;
const NODES: usize = 2 * Cpu::LIMIT;

/// A tree whose every node is the lesser of its two children. A leaf is a time and then a CPU.
pub struct Tournament {
    nodes: Box<[u64; NODES]>,
    leaves: usize,
    /// By CPU: the leaf that follows its present one. With it at hand, the next winner does not wait
    /// for a ring's memory.
    seconds: Vec<u64>,
    origin: Timestamp,
}

impl Default for Tournament {
    fn default() -> Self {
        let nodes = Box::new([OUT; NODES]);
        Self { nodes, leaves: 1, seconds: Vec::new(), origin: Timestamp(0) }
    }
}

impl Tournament {
    /// Starts over from each ring's first two times. Only times up to about `end` are told apart.
    pub fn restart(
        &mut self,
        end: Timestamp,
        heads: impl ExactSizeIterator<Item = [Option<Timestamp>; 2]>,
    ) {
        (self.leaves, self.origin) = (heads.len().next_power_of_two(), end - Nanos(SPAN));
        self.nodes[..2 * self.leaves].fill(OUT);
        self.seconds.clear();
        for (cpu, [first, second]) in (0..).map(Cpu).zip(heads) {
            self.nodes[self.leaves + cpu.index()] = self.leaf(cpu, first);
            self.seconds.push(self.leaf(cpu, second));
        }
        for node in (1..self.leaves).rev() {
            self.nodes[node] = self.nodes[2 * node].min(self.nodes[2 * node + 1]);
        }
    }

    /// `None` once all rings are empty.
    #[inline(always)]
    pub fn winner(&self) -> Option<Cpu> {
        cpu_of(self.nodes[1])
    }

    /// The ring's second time becomes its first.
    #[inline(always)]
    pub fn advance(&mut self, cpu: Cpu, second: Option<Timestamp>) {
        let second = self.leaf(cpu, second);
        let mut least = std::mem::replace(&mut self.seconds[cpu.index()], second);
        let mut node = (self.leaves + cpu.index()) % NODES;
        while node > 1 {
            self.nodes[node] = least;
            least = least.min(self.nodes[node ^ 1]);
            node /= 2;
        }
        self.nodes[1] = least;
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
