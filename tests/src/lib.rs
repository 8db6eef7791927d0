//! The harness of the end-to-end tests and the benchmark. A test starts with [`Lab::new`].

pub mod guest;
pub mod judge;
mod lab;
mod loaded;
mod process;
mod recording;
mod report;
pub mod stacks;
mod terminal;
pub mod top;
mod truth;
mod watch;
mod why;

pub use lab::Lab;
pub use loaded::Loaded;
pub use process::{Finished, Process, run, wait_until};
pub use recording::{Recording, Trace};
pub use report::{Report, ThreadReport};
pub use rustix::process::Signal;
pub use terminal::Terminal;
pub use truth::{ThreadTruth, Truth};
pub use watch::{Catch, Watch};
pub use why::{Why, WhyPart, WhyThread};
