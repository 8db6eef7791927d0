//! What a trace means. An analysis returns data and never prints.

pub mod blame;
mod catch;
mod context;
pub mod diff;
mod latency;
pub mod off_cpu;
pub mod overview;
pub mod sql;
pub mod summary;
mod trigger;
mod usage;
mod window;

pub use catch::Catch;
pub use latency::{Latency, WaitBucket};
pub use trigger::{Triggered, Victim};
pub use window::{Moment, Window, wall_time};
