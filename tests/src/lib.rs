//! The harness of the end-to-end tests and the benchmark. A test starts with [`Lab::new`].

pub mod guest;
pub mod judge;
mod lab;
mod process;
mod recording;
mod report;
mod truth;

pub use lab::Lab;
pub use process::{Finished, Process, run, wait_until};
pub use recording::{Recording, Trace};
pub use report::{Report, ThreadReport};
pub use rustix::process::Signal;
pub use truth::{ThreadTruth, Truth};
