//! Puts names to the kernel's numbers: cgroups, stacks, system calls and interrupts.

mod cgroups;
mod kernel_symbols;
mod stacks;
mod user;

pub use cgroups::{Namer, Request, cgroup_id};
pub use kernel_symbols::{Backtracer, KernelSymbols};
pub use stacks::{StackNamer, StackRequest};
pub use user::{Mappings, UserStack};

use crate::timeline::{IrqLine, SyscallId};

pub fn syscall_name(SyscallId(number): SyscallId) -> Box<str> {
    let known = syscalls::Sysno::new(number.into());
    known.map_or_else(|| format!("syscall {number}").into(), |known| known.name().into())
}

/// The names of the handlers on an interrupt line.
pub fn irq_name(line: IrqLine) -> Option<Box<str>> {
    let actions = std::fs::read_to_string(format!("/sys/kernel/irq/{line}/actions")).ok()?;
    Some(actions.trim()).filter(|name| !name.is_empty()).map(Box::from)
}
