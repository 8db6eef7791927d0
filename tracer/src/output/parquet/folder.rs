//! The data set's layout: `FOLDER/TABLE/TRACE_ID.parquet`. No text of a trace is part of a path.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::analysis::sql::Table;
use crate::output::file::{create, temporary_beside};

const PRIVATE: u32 = 0o700;

pub(super) struct Folder<'a>(&'a Path);

impl<'a> Folder<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        make_unless_present(path)?;
        ensure!(path.is_dir(), "it is not a directory");
        Ok(Self(path))
    }

    /// A file without a name, so that an export that is killed leaves nothing behind.
    pub fn draft(&self, table: &Table) -> Result<File> {
        let (name, path) = (table.shown_name(), self.0.join(table.shown_name()));
        make_unless_present(&path)?;
        ensure!(fs::symlink_metadata(&path)?.is_dir(), "its {name} is a file or a symbolic link");
        Ok(tempfile::tempfile_in(path)?)
    }

    /// Gives the drafts their names in turn, once all are on disk. Returns their size.
    pub fn publish(
        &self,
        trace_id: &str,
        drafts: impl Iterator<Item = Result<(&'static Table, File)>>,
    ) -> Result<u64> {
        let (mut copies, mut bytes) = (Vec::new(), 0);
        for draft in drafts {
            let (table, mut draft) = draft?;
            let path = self.0.join(table.shown_name()).join(format!("{trace_id}.parquet"));
            // Not every file system can link a draft. Engines pass over a name with a leading dot.
            let hidden = temporary_beside(&path);
            let mut copy = create(&hidden)?;
            copies.push((tempfile::TempPath::try_from_path(hidden)?, path));
            draft.rewind()?;
            bytes += io::copy(&mut draft, &mut copy)?;
            copy.sync_all()?;
        }
        for (hidden, path) in copies {
            hidden.persist(path).map_err(|failure| failure.error)?;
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
