//! Names for kernel code, from kallsyms. No address leaves this module.

use std::io::{BufRead, BufReader};

use crate::timeline::{Frame, Name};

const KALLSYMS: &str = "/proc/kallsyms";
/// Frames that tracing itself puts on top of a waker's stack.
const TRACING_PREFIXES: [&str; 5] = ["bpf_", "__bpf_", "__traceiter_", "trace_", "__probestub_"];

pub struct KernelSymbols {
    text: String,
    /// In order of address: where each function starts, and where its name is in `text`.
    functions: Vec<(u64, u32)>,
}

impl KernelSymbols {
    /// Without CAP_SYSLOG, or under `kptr_restrict`, every address reads as zero.
    pub fn are_visible() -> bool {
        let Ok(file) = std::fs::File::open(KALLSYMS) else { return false };
        let mut lines = BufReader::with_capacity(256, file).lines().map_while(Result::ok).take(4);
        lines.any(|line| {
            line.split(' ').next().is_some_and(|address| address.bytes().any(|digit| digit != b'0'))
        })
    }

    pub fn load() -> Self {
        Self::parse(std::fs::read_to_string(KALLSYMS).unwrap_or_default())
    }

    fn parse(text: String) -> Self {
        let function = |line: &str| {
            let (address, rest) = line.split_once(' ')?;
            let name = rest.strip_prefix(['t', 'T', 'w', 'W'])?.strip_prefix(' ')?;
            let address = u64::from_str_radix(address, 16).ok().filter(|address| *address != 0)?;
            Some((address, (name.as_ptr().addr() - text.as_ptr().addr()) as u32))
        };
        let mut functions: Vec<_> = text.lines().filter_map(function).collect();
        functions.sort();
        Self { text, functions }
    }

    fn name(&self, return_address: u64) -> Option<&str> {
        // A call can be a function's last instruction, so the return address itself may be past it.
        let index =
            self.functions.partition_point(|(start, _)| *start < return_address).checked_sub(1)?;
        // The compiler's suffixes, such as `.isra.0`, differ from build to build.
        self.text[self.functions[index].1 as usize..].split(['.', '\t', '\n']).next()
    }

    pub fn frames(&self, addresses: &[u64]) -> Vec<Frame> {
        let names: Vec<_> = addresses.iter().map(|address| self.name(*address)).collect();
        let is_tracing =
            |name: &str| TRACING_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        // A program's own frame has no name of its own unless the kernel lists JIT code.
        let own = names
            .iter()
            .take(4)
            .rposition(|name| name.is_some_and(|name| name.starts_with("bpf_trace_run")));
        let rest = names[own.unwrap_or(0)..]
            .iter()
            .skip_while(|name| own.is_some() && name.is_some_and(is_tracing));
        rest.map(|name| Frame { function: name.map(Name::from), ..Frame::default() }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn functions(symbols: &KernelSymbols, addresses: &[u64]) -> Vec<Option<Name>> {
        symbols.frames(addresses).into_iter().map(|frame| frame.function).collect()
    }

    #[test]
    fn return_addresses_name_their_callers_without_tracing_frames() {
        let symbols = KernelSymbols::parse(
            "0300 t ext4_sync.isra.0\t[ext4]\n0100 T bpf_trace_run1\n0200 T try_to_wake_up\n0280 D jiffies\n".into(),
        );
        let names = [Some("try_to_wake_up".into()), Some("ext4_sync".into())];
        assert_eq!(functions(&symbols, &[0x9000, 0x110, 0x300, 0x310]), names);
        assert_eq!(functions(&symbols, &[0x290, 0x301]), names);
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        let symbols = KernelSymbols::parse("0000000000000000 T _stext\n".into());
        assert_eq!(functions(&symbols, &[0x100]), [None]);
    }
}
