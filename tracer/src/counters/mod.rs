//! Counters sampled from /proc. `table` lists them, `parse` understands the files, `Reader` reads
//! them, and `Sampler` decides when.

mod budget;
mod changes;
mod exclude;
mod open_files;
mod pace;
mod parse;
mod reader;
mod sampler;
mod schedule;
mod selection;
mod table;

pub use changes::Changes;
pub use exclude::Exclude;
pub use reader::Target;
pub use sampler::{Config, Finished, Sampler};
pub use selection::Selection;
pub use table::TaskCounts;

#[cfg(test)]
mod tests;
