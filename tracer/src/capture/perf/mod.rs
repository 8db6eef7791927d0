//! Context switches from `perf_event_open`, as events of the threads that /proc's sweeps find.

mod record;
mod rings;
mod switches;

pub use self::record::Record;
pub use self::rings::{Reach, Rings, paranoia, refusal};
pub use self::switches::Switches;
