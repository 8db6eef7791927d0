//! Getting hold of the very file that a process mapped, or of none.

use std::fs::{File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use rustix::time::ClockId;

use crate::clock;
use crate::counters::descriptor_limit;
use crate::timeline::{Name, Pid, Timestamp};

const MAX_OPEN_FILES: u64 = 4096;

/// An executable mapping, as the kernel describes it.
#[derive(Clone, Debug, Default)]
pub struct Mapped {
    pub range: Range<u64>,
    pub offset: u64,
    pub device: u64,
    /// 0 if there is no file.
    pub inode: u64,
    pub path: PathBuf,
}

/// The file behind one mapping.
pub struct Binary {
    pub mapped: Mapped,
    /// When it was mapped, or found mapped.
    pub ts: Timestamp,
    /// The process that mapped it, and its parent.
    users: [Option<Pid>; 2],
    pins: Arc<Pins>,
    pin: OnceLock<Option<Arc<Pin>>>,
}

/// Keeps a file in reach, whatever becomes of its name or its mount.
pub struct Pin {
    /// Opened with `O_PATH`, which no FIFO or device notices.
    handle: File,
    metadata: Metadata,
    /// Differs for each file, and for each state of it.
    pub version: u64,
}

/// The open files by version, so that processes share them.
#[derive(Default)]
pub struct Pins(Mutex<FxHashMap<u64, Weak<Pin>>>);

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Binary {
    pub fn new(mapped: Mapped, ts: Timestamp, users: [Option<Pid>; 2], pins: Arc<Pins>) -> Self {
        Self { mapped, ts, users, pins, pin: OnceLock::new() }
    }

    pub fn has_file(&self) -> bool {
        self.mapped.inode != 0
    }

    pub fn is_vdso(&self) -> bool {
        self.mapped.path == Path::new("[vdso]")
    }

    pub fn name(&self) -> Name {
        match self.mapped.path.file_name().map(OsStrExt::as_bytes) {
            Some(name) if self.has_file() => {
                name.strip_suffix(b" (deleted)").unwrap_or(name).into()
            }
            _ if self.is_vdso() => "[vdso]".into(),
            _ => "[anonymous]".into(),
        }
    }

    /// Equal only for binaries whose frames get the same names. It never waits for a file.
    pub fn key(&self) -> u64 {
        let Mapped { device, inode, path, .. } = &self.mapped;
        match self.pin.get() {
            _ if !self.has_file() => self.is_vdso().into(),
            Some(Some(pin)) => pin.version,
            Some(None) => hash(path),
            None => hash((device, inode, self.ts.0)),
        }
    }

    /// The first call looks for the file, which takes as long as its file system likes.
    pub fn pin(&self) -> Option<&Pin> {
        self.pin.get_or_init(|| self.pins.share(self.find()?)).as_deref()
    }

    fn find(&self) -> Option<Pin> {
        let Mapped { range, device, inode, path, .. } = &self.mapped;
        let pid = self.users[0].filter(|_| self.has_file())?;
        let open = |path: &Path| Pin::open(path).filter(|pin| pin.metadata.ino() == *inode);
        // These report other devices to `stat` than to us.
        let is_on_device = |pin: &Pin| {
            let kinds = [libc::OVERLAYFS_SUPER_MAGIC, libc::BTRFS_SUPER_MAGIC];
            pin.metadata.dev() == *device
                || rustix::fs::fstatfs(&pin.handle).is_ok_and(|it| kinds.contains(&it.f_type))
        };
        // A file that changed after it was mapped may be another, with the inode's number reused.
        let mapped_at = i128::from(self.ts.0) + i128::from(clock::offset_to(ClockId::Realtime));
        let is_unchanged = |pin: &Pin| {
            i128::from(pin.metadata.ctime()) * 1_000_000_000 + i128::from(pin.metadata.ctime_nsec())
                <= mapped_at
        };
        // This one needs CAP_SYS_ADMIN and a living process, and finds a deleted file too.
        let link = format!("/proc/{pid}/map_files/{:x}-{:x}", range.start, range.end);
        open(link.as_ref()).filter(is_on_device).or_else(|| {
            let roots = self.users.iter().flatten().map(|pid| format!("/proc/{pid}/root"));
            let relative = path.strip_prefix("/").ok()?;
            (roots.chain(["/".into()]))
                .filter_map(|root| open(&Path::new(&root).join(relative)))
                .find(|pin| is_on_device(pin) && is_unchanged(pin))
        })
    }
}

impl Pin {
    pub fn open(path: &Path) -> Option<Self> {
        let handle = File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()?;
        let metadata = handle.metadata().ok().filter(Metadata::is_file)?;
        let it = &metadata;
        let version = hash((it.dev(), it.ino(), it.size(), it.ctime(), it.ctime_nsec()));
        Some(Self { handle, metadata, version })
    }

    /// Fails if the file has been written to since it was pinned.
    pub fn read<T>(&self, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        // Without the flag, someone's lease on the file would make us wait.
        let file = (File::options().read(true).custom_flags(libc::O_NONBLOCK))
            .open(format!("/proc/self/fd/{}", self.handle.as_raw_fd()))?;
        let contents = read(&file)?;
        let state = |it: &Metadata| (it.size(), it.mtime(), it.mtime_nsec());
        ensure!(state(&file.metadata()?) == state(&self.metadata), "it has been overwritten");
        Ok(contents)
    }
}

impl Pins {
    fn share(&self, pin: Pin) -> Option<Arc<Pin>> {
        let mut open = self.0.lock().ok()?;
        if let Some(shared) = open.get(&pin.version).and_then(Weak::upgrade) {
            return Some(shared);
        }
        let limit = MAX_OPEN_FILES.min(descriptor_limit() / 4) as usize;
        if open.len() >= limit {
            open.retain(|_, pin| pin.strong_count() > 0);
        }
        let pin = (open.len() < limit).then(|| Arc::new(pin))?;
        open.insert(pin.version, Arc::downgrade(&pin));
        Some(pin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As if a process that has since gone had mapped the file at `ts`.
    fn binary(path: &Path, ts: Timestamp) -> Binary {
        let (device, inode) = path.metadata().map(|it| (it.dev(), it.ino())).unwrap();
        let mapped = Mapped { device, inode, path: path.into(), ..Mapped::default() };
        Binary::new(mapped, ts, [Some(Pid(u32::MAX)), None], Arc::default())
    }

    /// A file is found by its path only if it is unchanged, and read only while it stays so.
    #[test]
    fn a_changed_file_is_refused() -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        assert!(binary(file.path(), Timestamp(0)).pin().is_none());
        let binary = binary(file.path(), clock::now());
        let pin = binary.pin().unwrap();
        assert!(pin.read(|_| Ok(())).is_ok());
        std::fs::write(&file, "another program")?;
        assert!(pin.read(|_| Ok(())).is_err());
        Ok(())
    }

    /// A FIFO in a file's place is refused, without waiting for a writer.
    #[test]
    fn a_fifo_is_refused() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("fifo");
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU)?;
        assert!(binary(&path, clock::now()).pin().is_none());
        Ok(())
    }
}
