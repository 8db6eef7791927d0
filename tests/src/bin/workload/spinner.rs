//! Threads that are always runnable.

use anyhow::Result;

use crate::crew::Crew;

#[derive(clap::Args)]
pub struct Options {
    /// Several are named NAME-0, NAME-1 and so on
    #[arg(long, default_value_t = 1)]
    threads: u32,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        let name = crew.name("spinner");
        for index in 0..self.threads {
            let name = if self.threads == 1 { name.clone() } else { format!("{name}-{index}") };
            crew.spawn(name, |worker| {
                while worker.has_time() {}
                Ok(())
            })?;
        }
        Ok(())
    }
}
