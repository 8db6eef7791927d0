//! Everything that users see. Text from outside passes through `escape` first.

pub(crate) mod command;
mod diff;
pub mod export;
pub mod file;
pub mod folded;
pub mod html;
pub mod json;
pub mod open;
pub mod parquet;
pub mod perfetto;
pub mod printer;
pub mod rows;
pub mod sink;
mod summary;
pub(crate) mod table;
pub mod top;
mod watch;
mod why;

pub use diff::diff;
pub use summary::{ReportJson, bare_closing_screen, closing_screen, report};
pub use watch::catch;
pub use why::why;
