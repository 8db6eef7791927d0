//! Records what the Linux scheduler did to every thread. `docs/architecture.md` shows how the
//! modules fit together.

pub mod analysis;
pub mod capture;
pub mod cli;
pub mod clock;
pub mod counters;
pub mod fxt;
pub mod huge_pages;
pub mod invoker;
pub mod output;
pub mod prefetch;
pub mod recording;
pub mod text;
pub mod timeline;
