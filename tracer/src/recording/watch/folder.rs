//! The folder that `watch` writes to, and keeps within its caps.
//!
//! A trace's name ends in a checksum of the rest of it and of the file's inode and size. So any
//! later run knows the file for its own, unless someone has copied, renamed or changed it.

use std::fs::{self, DirBuilder, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::invoker::Invoker;
use crate::output::file::Draft;
use crate::text::escape;

const PREFIX: &str = "schedtrace-watch-";
/// The name of a trace just before it gets its own. A crash can leave it behind.
const PARTIAL: &str = ".schedtrace-watch.partial";

#[derive(Clone, Copy)]
pub struct Caps {
    pub files: u64,
    pub bytes: u64,
}

pub struct Folder {
    path: PathBuf,
    caps: Caps,
    invoker: Invoker,
    /// Two watches would delete each other's traces.
    _lock: File,
}

impl Folder {
    /// Creates it if need be, and proves that it can be written to.
    pub fn open(path: &Path, caps: Caps) -> Result<Self> {
        ensure!(path != "-", "-o takes a folder, since each trace is a file of its own");
        let invoker = Invoker::detect()?;
        let lock = invoker.act(|| {
            ensure!(!path.exists() || path.is_dir(), "it is not a folder");
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            let lock = File::open(path)?;
            // Some network file systems cannot lock a folder.
            let is_taken = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
            ensure!(!is_taken, "another `schedtrace watch` writes there");
            let _ = fs::remove_file(path.join(PARTIAL));
            Draft::start(path.join(PARTIAL))?.finish()?.close()?;
            Ok(lock)
        });
        let name = escape::path(path);
        let lock = lock.with_context(|| format!("cannot write to {name}{}", invoker.as_whom()))?;
        Ok(Self { path: path.into(), caps, invoker, _lock: lock })
    }

    /// Adds a file whole or not at all, and only then deletes the oldest to make up for it.
    /// `None` if it alone would pass the cap.
    pub fn add(
        &self,
        time: jiff::Timestamp,
        write: impl FnOnce(&mut Capped) -> io::Result<u64>,
    ) -> Result<Option<PathBuf>> {
        let mut draft = self.invoker.act(|| Ok(Draft::start(self.path.join(PARTIAL))?))?;
        let mut out = Capped { file: &mut draft.file, room: Some(self.caps.bytes) };
        let written = write(&mut out);
        let Some(_) = out.room else { return Ok(None) };
        written?;
        let stamp = time.to_zoned_datetime(jiff::tz::TimeZone::system());
        let stem = format!("{PREFIX}{}", stamp.strftime("%Y%m%d-%H%M%S"));
        self.invoker.act(|| {
            let partial = draft.finish()?;
            let path = self.path.join(name(&stem, &partial.metadata()?));
            partial.persist(&path).map_err(io::Error::from)?;
            self.prune(&path);
            Ok(Some(path))
        })
    }

    fn prune(&self, newest: &Path) {
        let own = |entry: fs::DirEntry| {
            let (found, metadata) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            let stem = found.rsplit_once('-').filter(|_| found.starts_with(PREFIX))?.0;
            let is_own = metadata.is_file() && found == name(stem, &metadata);
            // The clock may have been set back.
            let age = (entry.path() == newest, metadata.modified().ok()?);
            is_own.then(|| (age, entry.path(), metadata.len()))
        };
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let mut traces: Vec<_> = entries.filter_map(own).collect();
        traces.sort();
        let mut bytes = 0;
        for (files, (_, path, size)) in (1..).zip(traces.iter().rev()) {
            bytes += size;
            if files > self.caps.files || bytes > self.caps.bytes {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn name(stem: &str, file: &Metadata) -> String {
    let mut checksum = flate2::Crc::new();
    checksum.update(format!("{stem} {} {}", file.ino(), file.len()).as_bytes());
    format!("{stem}-{:08x}.fxt", checksum.sum())
}

/// A file that refuses to pass a size.
pub struct Capped<'a> {
    file: &'a mut File,
    /// `None` once it has refused.
    room: Option<u64>,
}

impl Write for Capped<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.and_then(|room| room.checked_sub(bytes.len() as u64));
        self.room.ok_or(ErrorKind::FileTooLarge)?;
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
