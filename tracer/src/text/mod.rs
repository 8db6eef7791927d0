//! Names and quantities to and from text, for every layer that takes an option or words an error.

pub mod escape;
pub mod interrupts;
pub mod shorten;
pub mod units;
pub mod wanted;
