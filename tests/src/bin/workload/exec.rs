//! A second thread that calls `exec`, and so takes over its leader's tid.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;

use crate::crew::Crew;

#[derive(clap::Args)]
pub struct Options {
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        crew.spawn(crew.name("exec"), move |_| {
            Err(Command::new(&self.command[0]).args(&self.command[1..]).exec().into())
        })
    }
}
