//! From addresses in a process to frames that mean something on another machine.
//!
//! The kernel reports every fork, exec and executable mapping (`perf_ring`). From those, `spaces`
//! knows which file each address belonged to at any time, even in a process that has gone.
//! `mappings` keeps that current and has each file opened while it is still in reach (`binary`).
//! Only the files that turn up in a stack are read (`elf`, `symboliser`).

mod binary;
mod demangle;
mod elf;
mod mappings;
mod perf_ring;
mod spaces;
mod symboliser;

pub use mappings::Mappings;
pub use symboliser::{Symboliser, UserStack};
