//! The live view: a screen that keys steer, or plain text.

mod arrangement;
mod cells;
mod columns;
mod draw;
mod heading;
mod keys;
mod meters;
mod plain;
pub mod terminal;
#[cfg(test)]
mod tests;
mod view;

pub use arrangement::{Arrangement, Grouping, Sort};
pub use keys::Action;
pub use plain::plain;
pub use view::View;

use crate::analysis::summary::live::Period;
use crate::timeline::Cpu;

/// All that one refresh shows.
pub struct Reading {
    pub period: Period,
    /// Each CPU's busy share of the period, if known.
    pub loads: Vec<(Cpu, Option<f64>)>,
}
