//! Switches with no wakeup: on one CPU, two threads hand it to each other.

use anyhow::Result;

use crate::crew::Crew;

#[derive(clap::Args)]
pub struct Options {
    /// How often each thread yields
    #[arg(long)]
    rounds: u32,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        (0..2).try_for_each(|number| {
            crew.spawn(format!("{}-{number}", crew.name("yielder")), move |_| {
                (0..self.rounds).for_each(|_| std::thread::yield_now());
                Ok(())
            })
        })
    }
}
