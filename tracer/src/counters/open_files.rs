//! Keeps files open between readings, since opening one costs more than reading it.

use std::fs::File;
use std::hash::Hash;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};

use super::table::Source;
use crate::timeline::Owner;

/// Each holds a page of the kernel's memory.
const MOST_KEPT: u64 = 8192;

pub(crate) struct OpenFiles<Key = Owner> {
    files: FxHashMap<Key, Vec<(Source, File)>>,
    kept: usize,
    /// Beyond this many, a file is opened for each reading.
    capacity: usize,
    buffer: Vec<u8>,
}

impl<Key: Copy + Eq + Hash> OpenFiles<Key> {
    /// Leaves most descriptors to the rest of the recorder.
    pub(crate) fn within(descriptor_limit: u64) -> Self {
        let capacity = (descriptor_limit / 4).min(MOST_KEPT) as usize;
        Self { files: FxHashMap::default(), kept: 0, capacity, buffer: vec![0; 8 << 10] }
    }

    /// The file's present content.
    pub(crate) fn read(
        &mut self,
        owner: Key,
        source: Source,
        path: impl Fn() -> PathBuf,
    ) -> io::Result<&[u8]> {
        if let Some(files) = self.files.get_mut(&owner)
            && let Some(place) = files.iter().position(|(kept, _)| *kept == source)
        {
            if let Ok(len) = read_whole(&files[place].1, source, &mut self.buffer) {
                return Ok(&self.buffer[..len]);
            }
            // It is tied to one tid, but a process outlives a thread, and `exec` can change a tid.
            files.swap_remove(place);
            self.kept -= 1;
        }
        let file = File::open(path()).or_else(|error| {
            if !matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
                return Err(error);
            }
            self.capacity = self.kept / 2;
            self.close_all();
            File::open(path())
        })?;
        let len = read_whole(&file, source, &mut self.buffer)?;
        if self.kept < self.capacity {
            self.files.entry(owner).or_default().push((source, file));
            self.kept += 1;
        }
        Ok(&self.buffer[..len])
    }

    pub(crate) fn close(&mut self, owner: Key) {
        self.kept -= self.files.remove(&owner).map_or(0, |files| files.len());
    }

    pub(crate) fn close_all(&mut self) {
        self.files.clear();
        self.kept = 0;
    }
}

/// How many files the whole recorder may have open.
pub(crate) fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

fn read_whole(file: &File, source: Source, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let mut len = 0;
    loop {
        let read = file.read_at(&mut buffer[len..], len as u64)?;
        len += read;
        if len == buffer.len() {
            buffer.resize(2 * len, 0);
        } else if read == 0 || !source.comes_in_pieces() {
            return Ok(len);
        }
    }
}
