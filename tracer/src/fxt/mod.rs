//! Trace files, in the Fuchsia trace format. `docs/format.md` says what they hold.
//!
//! `wire` is the format itself. The rest turns events into records and back.

mod ahead;
mod decode;
mod encode;
mod foreign;
mod key;
mod koid;
mod limits;
mod outcome;
mod read;
mod values;
pub mod wire;

pub use ahead::Ahead;
pub use encode::Encoder;
pub use outcome::ReadOutcome;
pub use read::{Taps, input_name, open, read, read_from};

/// Rises only when an older reader would misread a file. It skips arguments and notes that are new.
const FORMAT_VERSION: u32 = 1;
const PROVIDER_NAME: &str = "schedtrace";
/// Far from the small ids that other writers take, so that their sections can be appended.
const PROVIDER_ID: u32 = u32::from_be_bytes(*b"schd");

#[cfg(test)]
pub(crate) mod tests;
