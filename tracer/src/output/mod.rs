//! Everything that users see. Text from outside passes through `escape` first.

pub mod escape;
pub mod file;
pub mod json;
pub mod rows;
pub mod sink;
mod summary;
mod table;
pub mod units;

pub use summary::{closing_screen, report};
