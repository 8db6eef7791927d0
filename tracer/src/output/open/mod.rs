//! Hands one trace to the Perfetto UI in a browser.

pub mod browser;
mod server;
mod ui;

pub use server::{Offer, Server};
pub use ui::{UI_PORT, Ui};
