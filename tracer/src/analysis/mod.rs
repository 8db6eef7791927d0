//! What a trace means. An analysis returns data and never prints.

mod latency;
pub mod sql;
pub mod summary;
mod usage;
mod window;

pub use latency::Latency;
pub use window::{Moment, Window, wall_time};
