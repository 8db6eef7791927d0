//! The data set's layout: `FOLDER/TABLE/TRACE_ID.parquet`. No text of a trace is part of a path.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::analysis::sql::{TABLES, Table};
use crate::output::file::{Draft, hidden_in};

const PRIVATE: u32 = 0o700;

pub(super) struct Folder<'a>(&'a Path);

impl<'a> Folder<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        make_unless_present(path)?;
        ensure!(path.is_dir(), "it is not a directory");
        Ok(Self(path))
    }

    pub fn draft(&self, table: &Table) -> Result<Draft> {
        let (name, path) = (table.shown_name(), self.0.join(table.shown_name()));
        make_unless_present(&path)?;
        ensure!(fs::symlink_metadata(&path)?.is_dir(), "its {name} is a file or a symbolic link");
        Ok(Draft::start(hidden_in(&path))?)
    }

    /// Gives the drafts, one for each table, their names in turn. Returns their size.
    pub fn publish(&self, trace_id: &str, drafts: Vec<Draft>) -> Result<u64> {
        let finished = drafts.into_iter().map(Draft::finish).collect::<io::Result<Vec<_>>>()?;
        let mut bytes = 0;
        for (hidden, table) in finished.into_iter().zip(TABLES) {
            bytes += hidden.metadata()?.len();
            let path = self.0.join(table.shown_name()).join(format!("{trace_id}.parquet"));
            hidden.persist(path).map_err(io::Error::from)?;
        }
        Ok(bytes)
    }
}

fn make_unless_present(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(PRIVATE).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        // This only gives back what the umask took. A file system without modes may refuse.
        made => made.map(|()| _ = fs::set_permissions(path, Permissions::from_mode(PRIVATE))),
    }
}
