//! Takes the output of a command, which cannot share the terminal with the screen.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::capture::launch::Launch;
use crate::cli::notify;
use crate::output::file::Destination;

pub struct Log(PathBuf);

impl Log {
    pub fn attach(command: &mut Launch) -> Result<Self> {
        let destination = Destination::prepare(None, false, "log")
            .context("the command's output needs a file, since the view takes the terminal")?;
        let path = destination.path().map(PathBuf::from).unwrap_or_default();
        command.log = Some(destination.open()?);
        Ok(Self(path))
    }

    pub fn close(self) {
        match self.0.metadata().map(|file| file.len()) {
            Ok(0) => _ = std::fs::remove_file(&self.0),
            _ => notify(format_args!("the command's output is in {}", self.0.display())),
        }
    }
}
