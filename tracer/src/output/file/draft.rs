//! The one way to make a file appear whole. It has no name while it is written, so nothing is left
//! of it however the program ends.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::TempPath;

use super::{create, directory_of, make_private};

/// Its methods need the rights of the file's owner.
pub struct Draft {
    pub file: File,
    hidden: PathBuf,
}

impl Draft {
    /// `hidden` is a free name in the file's folder, which it has for a moment before its own.
    pub fn start(hidden: PathBuf) -> io::Result<Self> {
        let file = tempfile::tempfile_in(directory_of(&hidden))?;
        make_private(&file);
        Ok(Self { file, hidden })
    }

    /// Gives it the hidden name. It is removed again unless the result is persisted.
    pub fn finish(mut self) -> io::Result<TempPath> {
        let open_file = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let hidden = match linkat(CWD, open_file, CWD, &self.hidden, AtFlags::SYMLINK_FOLLOW) {
            Ok(()) => TempPath::try_from_path(self.hidden)?,
            // NFS and FAT, among others, cannot give a file its first name.
            Err(_) => copy(&mut self.file, &self.hidden)?,
        };
        // A network file system may report a full disk only now.
        nix::unistd::close(self.file)?;
        Ok(hidden)
    }
}

fn copy(file: &mut File, path: &Path) -> io::Result<TempPath> {
    let (mut copy, path) = (create(path)?, TempPath::try_from_path(path)?);
    file.rewind()?;
    io::copy(file, &mut copy)?;
    copy.sync_all().map(|()| path)
}

/// Holds Ctrl-C and its like back while `job` names drafts. No other thread may be there to take
/// them, but for those that it starts.
pub fn uninterrupted<T>(job: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let stops = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    let before = stops.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let outcome = job();
    before.thread_set_mask()?;
    outcome
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    /// A draft that cannot be linked, as one that was deleted cannot, is copied.
    #[test]
    fn a_draft_needs_no_link() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?.into_file();
        file.write_all(b"whole")?;
        let hidden = Draft { file, hidden: folder.path().join(".hidden") }.finish()?;
        assert_eq!(fs::read(&hidden)?, b"whole");
        drop(hidden);
        assert_eq!(fs::read_dir(&folder)?.count(), 0);
        Ok(())
    }
}
