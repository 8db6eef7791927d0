//! What a trace means. An analysis returns data and never prints.

pub mod blame;
mod catch;
mod context;
pub mod diff;
mod latency;
mod moment;
pub mod off_cpu;
pub mod overview;
pub mod sql;
pub mod summary;
mod trigger;
mod usage;
mod window;

pub use catch::Catch;
pub use latency::{Latency, WaitBucket};
pub use moment::{Moment, wall_time};
pub use trigger::{Triggered, Victim};
pub use window::{Bounds, Window};
