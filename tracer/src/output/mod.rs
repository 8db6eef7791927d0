//! Everything that users see. Text from outside passes through `escape` first.

pub(crate) mod command;
mod diff;
pub(crate) mod export;
pub(crate) mod file;
pub(crate) mod folded;
pub(crate) mod html;
pub(crate) mod json;
pub(crate) mod open;
pub(crate) mod parquet;
pub(crate) mod perfetto;
pub(crate) mod printer;
pub(crate) mod rows;
pub mod sink;
mod summary;
pub(crate) mod table;
pub(crate) mod top;
mod watch;
mod why;

pub(crate) use diff::diff;
pub(crate) use summary::{ReportJson, bare_closing_screen, closing_screen, report};
pub(crate) use watch::catch;
pub(crate) use why::why;
