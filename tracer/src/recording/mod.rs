//! From a capture to a trace file and its summary.

pub mod drain;
mod progress;
mod trace_writer;

pub use trace_writer::{Recorded, TraceWriter};
