//! A recording's file. Unlike a draft it must outlast a crash, so it has a name from the start.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;

use super::{cannot_write, create, directory_of, hidden_in};
use crate::invoker::Invoker;

/// A new file, which is removed again unless it is kept. Until then an old one stays as it is.
#[derive(Debug)]
pub struct Trial {
    invoker: Invoker,
    /// Where it is, and where it belongs.
    paths: Option<(PathBuf, PathBuf)>,
}

impl Trial {
    pub(super) fn start(invoker: Invoker, path: PathBuf, replace: bool) -> Result<(File, Self)> {
        let at = if replace { hidden_in(directory_of(&path)) } else { path.clone() };
        let file = invoker.act(|| Ok(create(&at)?));
        let file = file.map_err(|error| cannot_write(&path, &invoker, &error))?;
        Ok((file, Self { invoker, paths: Some((at, path)) }))
    }

    /// Only the name is swapped, so an old file's other links and open readers keep its content.
    pub fn keep(mut self) -> Result<()> {
        if let Some((at, path)) = self.paths.as_ref().filter(|(at, path)| at != path) {
            let renamed = self.invoker.act(|| Ok(fs::rename(at, path)?));
            renamed.map_err(|error| cannot_write(path, &self.invoker, &error))?;
        }
        self.paths = None;
        Ok(())
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if let Some((at, _)) = &self.paths {
            let _ = self.invoker.act(|| Ok(fs::remove_file(at)?));
        }
    }
}
