//! Counters sampled from /proc. `table` lists them, `parse` understands the files, `Reader` reads
//! them, and `Sampler` decides when.

mod budget;
mod changes;
mod load;
mod open_files;
mod pace;
pub(crate) mod parse;
mod reader;
mod sampler;
mod schedule;
mod selection;
mod table;

pub(crate) use budget::Budget;
pub use changes::Changes;
pub use load::LoadMeter;
pub(crate) use open_files::{OpenFiles, descriptor_limit};
pub use reader::Target;
pub use sampler::{Config, Finished, Sampler};
pub use selection::Selection;
pub(crate) use table::Source;
pub use table::TaskCounts;

#[cfg(test)]
mod tests;
