//! Names for kernel code. No address leaves this module.
//!
//! The kernel names each address that we meet, once. Having it list all of its symbols instead
//! would cost more CPU time than the rest of a short recording.

use std::io::{BufRead, BufReader};

use anyhow::Result;
use rustc_hash::FxHashMap;
use schedtrace_common::{MAX_FRAMES, NAMES_PER_CALL};

use crate::timeline::{Frame, Name, Stack, StackId};

/// Frames that tracing itself puts on top of a waker's stack.
const TRACING: [&str; 5] = ["bpf_", "__bpf_", "__traceiter_", "trace_", "__probestub_"];
const MAX_TRACING_FRAMES: usize = 6;
/// The outermost frames of an interrupt's own work: for softirqs, on x86 and on arm64.
const INTERRUPT_ENTRIES: [&str; 11] = [
    "handle_softirqs",
    "__do_softirq",
    "asm_sysvec_",
    "asm_common_interrupt",
    "asm_call_",
    "fred_sysvec_",
    "common_interrupt",
    "el1h_64_irq",
    "el0t_64_irq",
    "el1_irq",
    "gic_handle_irq",
];

/// Has the kernel print a line for each address, such as `ext4_sync.isra.0+0x1f/0x80 [ext4]`.
pub trait Backtracer {
    fn print(&mut self, addresses: [u64; NAMES_PER_CALL]) -> Result<String>;
}

#[derive(Default)]
pub struct KernelSymbols {
    known: FxHashMap<u64, Frame>,
}

impl KernelSymbols {
    /// Without CAP_SYSLOG, or under `kptr_restrict`, every address reads as zero. We respect that.
    pub fn are_visible() -> bool {
        let Ok(file) = std::fs::File::open("/proc/kallsyms") else { return false };
        let mut lines = BufReader::with_capacity(256, file).lines().map_while(Result::ok).take(4);
        lines.any(|line| {
            line.split(' ').next().is_some_and(|address| address.bytes().any(|digit| digit != b'0'))
        })
    }

    /// How many frames lead up to an interrupt's entry, or 0. The rest are a bystander's.
    pub fn interrupt_frames(&mut self, kernel: &mut impl Backtracer, addresses: &[u64]) -> usize {
        for (index, address) in addresses.iter().enumerate() {
            if !self.known.contains_key(address) {
                self.learn(kernel, &addresses[index..]);
            }
            if self.known.get(address).is_some_and(|it| starts_with(it, &INTERRUPT_ENTRIES)) {
                return index + 1;
            }
        }
        0
    }

    pub fn stack(&mut self, kernel: &mut impl Backtracer, id: StackId, addresses: &[u64]) -> Stack {
        self.learn(kernel, addresses);
        let known = |address| self.known.get(address).cloned().unwrap_or_default();
        let mut frames: Vec<_> = addresses.iter().map(known).collect();
        // A program's own frame has no name unless the kernel lists JIT code.
        let mut top = frames.iter().take(MAX_TRACING_FRAMES);
        if let Some(own) = top.rposition(|frame| starts_with(frame, &["bpf_trace_run"])) {
            let more = frames[own..].iter().take_while(|frame| starts_with(frame, &TRACING));
            frames.drain(..own + more.count());
        }
        Stack { id, frames, cut_short: addresses.len() == MAX_FRAMES }
    }

    fn learn(&mut self, kernel: &mut impl Backtracer, addresses: &[u64]) {
        let is_new = |address: &u64| *address != 0 && !self.known.contains_key(address);
        let new: Vec<_> = addresses.iter().copied().filter(is_new).collect();
        for chunk in new.chunks(NAMES_PER_CALL) {
            let padded = std::array::from_fn(|index| chunk.get(index).copied().unwrap_or(0));
            match kernel.print(padded) {
                Ok(text) if text.lines().count() == chunk.len() => {
                    self.known.extend(chunk.iter().copied().zip(text.lines().map(parse)));
                }
                Ok(_) => log::debug!("the kernel named only some addresses"),
                Err(error) => log::debug!("cannot name kernel code: {error:#}"),
            }
        }
    }
}

/// An address outside any function is printed as a bare number.
fn parse(line: &str) -> Frame {
    let Some((function, rest)) = line.split_once("+0x") else { return Frame::default() };
    Frame {
        // The compiler's suffixes, such as `.isra.0`, differ from build to build.
        function: function.split('.').next().map(Name::from),
        module: rest.split(['[', ']']).nth(1).map(Name::from),
        ..Frame::default()
    }
}

fn starts_with(frame: &Frame, prefixes: &[&str]) -> bool {
    let name = frame.function.as_ref().map_or(&[][..], |name| &name.0);
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Address N is the Nth line.
    impl Backtracer for &[&str] {
        fn print(&mut self, addresses: [u64; NAMES_PER_CALL]) -> Result<String> {
            let asked = addresses.into_iter().take_while(|address| *address != 0);
            Ok(asked.map(|address| format!("{}\n", self[address as usize - 1])).collect())
        }
    }

    fn name(mut lines: &[&str]) -> String {
        let addresses: Vec<_> = (1..=lines.len() as u64).collect();
        let stack = KernelSymbols::default().stack(&mut lines, StackId(0), &addresses);
        let names = stack.frames.iter().map(|frame| match &frame.function {
            Some(name) => str::from_utf8(&name.0).unwrap(),
            None => "?",
        });
        names.collect::<Vec<_>>().join(" ")
    }

    /// Tracing's frames, the compiler's suffixes and bare addresses are all left out.
    #[test]
    fn only_names_are_kept() {
        let lines = [
            "0xffffffffc0001234",
            "bpf_trace_run1+0x1/0x9",
            "__traceiter_sched_waking+0x1/0x9",
            "try_to_wake_up+0x1/0x9",
            "0xffffffffc0005678",
            "ext4_sync.isra.0+0x1f/0x80 [ext4]",
        ];
        assert_eq!(name(&lines), "try_to_wake_up ? ext4_sync");
    }

    /// Nothing past an interrupt's entry is kept, and nothing at all if no entry is found.
    #[test]
    fn a_bystanders_frames_are_dropped() {
        let lines = ["hrtimer_wakeup+0x1/0x9", "asm_sysvec_timer+0x1/0x9", "vfs_read+0x1/0x9"];
        let count =
            |addresses| KernelSymbols::default().interrupt_frames(&mut &lines[..], addresses);
        assert_eq!((count(&[1, 2, 3]), count(&[1, 3])), (2, 0));
    }
}
