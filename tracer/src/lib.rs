//! Records what the Linux scheduler did to every thread. `docs/architecture.md` shows how the
//! modules fit together.
//!
//! A module is public only if `main` or the replay benchmark needs it, so that the compiler finds
//! dead code in the rest.

pub mod allocator;
mod analysis;
pub mod capture;
pub mod cli;
pub mod clock;
mod counters;
mod fxt;
mod invoker;
pub mod output;
pub mod prefetch;
pub mod recording;
mod text;
pub mod timeline;
