//! Names and quantities as text, for every layer that words an error or a notice.

pub mod escape;
pub mod interrupts;
pub mod shorten;
pub mod units;
