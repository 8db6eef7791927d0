//! From a capture to a trace file and its summary.

pub(crate) mod drain;
pub(crate) mod flight;
mod progress;
mod stages;
mod trace_writer;
pub(crate) mod watch;

pub use trace_writer::{Recorded, TraceWriter};
