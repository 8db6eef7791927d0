//! What every source produces and every analysis consumes. Nothing here does I/O.

mod catalog;
mod event;
mod id_map;
mod ids;
mod info;
mod interval;
mod state;
#[cfg(test)]
pub(crate) mod testing;
mod time;
mod tracker;

pub use catalog::Catalog;
pub use event::*;
pub use id_map::IdMap;
pub use ids::*;
pub use info::*;
pub use interval::*;
pub use state::*;
pub use time::*;
pub use tracker::Tracker;
