//! A thread that is always runnable.

use anyhow::Result;

use crate::crew::Crew;

#[derive(clap::Args)]
pub struct Options {}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        crew.spawn(crew.name("spinner"), |worker| {
            while worker.has_time() {}
            Ok(())
        })
    }
}
