//! What every source produces and every analysis consumes. Nothing here does I/O.

mod event;
mod id_map;
mod ids;
mod info;
mod interval;
mod state;
mod time;

pub use event::*;
pub use id_map::IdMap;
pub use ids::*;
pub use info::*;
pub use interval::*;
pub use state::*;
pub use time::*;
