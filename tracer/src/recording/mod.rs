//! From a capture to a trace file and its summary.

pub mod drain;
pub mod flight;
mod progress;
mod trace_writer;
pub mod watch;

pub use trace_writer::{Recorded, TraceWriter};
