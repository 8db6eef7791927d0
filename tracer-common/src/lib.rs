//! The records and settings that the eBPF programs and the recorder share.

#![no_std]

mod records;
mod ring;
mod settings;
mod slot;
mod task_state;

pub use records::*;
pub use ring::*;
pub use settings::*;
pub use slot::*;
pub use task_state::*;
