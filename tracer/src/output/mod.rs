//! Everything that users see. Text from outside passes through `escape` first.

pub mod escape;
pub mod file;
pub mod sink;
