//! How every command creates its output: private, with the invoking user's rights, never through
//! a symbolic link, and over an existing file only when forced.

mod check;
mod draft;
#[cfg(test)]
mod tests;
mod trial;

use std::fs::{File, OpenOptions, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow, ensure};
use rustix::fs::fstatvfs;

use self::check::{check, open_inherited};
pub use self::draft::{Draft, uninterrupted};
pub use self::trial::Trial;
use crate::invoker::Invoker;
use crate::text::escape;

const PRIVATE: u32 = 0o600;

/// A checked place to write to. Nothing there has changed yet.
#[derive(Debug)]
pub struct Destination {
    invoker: Invoker,
    target: Target,
    free_space: Option<u64>,
}

#[derive(Debug)]
enum Target {
    Stdout(File),
    /// A FIFO or a character device.
    Stream(PathBuf, File),
    Regular {
        path: PathBuf,
        replace: bool,
    },
}

impl Destination {
    /// No path means a fresh name in the working directory, and `-` means stdout.
    ///
    /// Like a shell, this waits until a FIFO has a reader. Call it before catching Ctrl-C.
    pub fn prepare(path: Option<&Path>, force: bool, default_extension: &str) -> Result<Self> {
        let path = path.map_or_else(|| fresh_name(default_extension), Path::to_owned);
        Self::prepare_as(Invoker::detect()?, &path, force)
    }

    fn prepare_as(invoker: Invoker, path: &Path, force: bool) -> Result<Self> {
        ensure!(!path.as_os_str().is_empty(), "the output path is empty");
        let (target, space) = if path.as_os_str() == "-" || path == "/dev/stdout" {
            let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            ensure!(!stdout.is_terminal(), "stdout is a terminal: redirect it, or name a file");
            let space = stdout.metadata()?.is_file().then(|| fstatvfs(&stdout).ok()).flatten();
            (Target::Stdout(stdout), space)
        } else if ["/dev/fd", "/proc/self/fd"].iter().any(|own| directory_of(path) == *own) {
            let pipe =
                open_inherited(path).map_err(|error| cannot_write(path, &invoker, &error))?;
            (Target::Stream(path.into(), pipe), None)
        } else {
            let checked = invoker.act(|| check(path, force));
            checked.map_err(|error| cannot_write(path, &invoker, &error))?
        };
        // A file system that keeps no account reports no blocks at all.
        let free_space = space
            .filter(|space| space.f_blocks > 0)
            .map(|space| space.f_bavail.saturating_mul(space.f_frsize));
        Ok(Self { invoker, target, free_space })
    }

    /// `None` for stdout.
    pub fn path(&self) -> Option<&Path> {
        match &self.target {
            Target::Stdout(_) => None,
            Target::Stream(path, _) | Target::Regular { path, .. } => Some(path),
        }
    }

    /// Whether the output can be read back from `path`, unlike a FIFO or `/dev/null`.
    pub fn is_regular_file(&self) -> bool {
        matches!(self.target, Target::Regular { .. })
    }

    /// Its name, safe to print.
    pub fn display(&self) -> String {
        self.path().map_or_else(|| "stdout".into(), escape::path)
    }

    /// The bytes that were free at `prepare`, if the output goes to a file system.
    pub fn free_space(&self) -> Option<u64> {
        self.free_space
    }

    /// Creates the file, or replaces the old one.
    pub fn open(self) -> Result<File> {
        let (file, trial) = self.open_on_trial()?;
        trial.map_or(Ok(()), Trial::keep).map(|()| file)
    }

    /// Like `open`, for a job that can still fail to start and must then leave all as it was.
    pub fn open_on_trial(self) -> Result<(File, Option<Trial>)> {
        match self.target {
            Target::Stdout(file) | Target::Stream(_, file) => Ok((file, None)),
            Target::Regular { path, replace } => {
                Trial::start(self.invoker, path, replace).map(|(file, trial)| (file, Some(trial)))
            }
        }
    }

    /// For a file that would mislead if it were cut: it appears only once `write` has succeeded.
    pub fn write_whole<T>(self, write: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
        let (path, replace) = match self.target {
            Target::Stdout(mut file) | Target::Stream(_, mut file) => return write(&mut file),
            Target::Regular { path, replace } => (path, replace),
        };
        let explain = |error| cannot_write(&path, &self.invoker, &error);
        let start = || Ok(Draft::start(hidden_in(directory_of(&path)))?);
        let mut draft = self.invoker.act(start).map_err(explain)?;
        let result = write(&mut draft.file)?;
        let publish = || {
            let hidden = draft.finish()?;
            ensure!(replace || path.symlink_metadata().is_err(), "it has appeared meanwhile");
            Ok(hidden.persist(&path).map_err(io::Error::from)?)
        };
        uninterrupted(|| self.invoker.act(publish)).map(|()| result).map_err(explain)
    }
}

/// `O_EXCL` also refuses a symbolic link.
fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(PRIVATE).open(path).inspect(make_private)
}

/// A file system without modes may refuse.
fn make_private(file: &File) {
    let _ = file.set_permissions(Permissions::from_mode(PRIVATE));
}

/// The random part tells apart recorders that start in one second, even in two pid namespaces.
fn fresh_name(extension: &str) -> PathBuf {
    let now = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S");
    let extension = extension.trim_start_matches('.');
    format!("schedtrace-{now}-{:06x}.{extension}", random() >> 40).into()
}

/// A fresh name, which `ls` and query engines pass over.
pub(super) fn hidden_in(directory: &Path) -> PathBuf {
    directory.join(format!(".schedtrace-{:016x}", random()))
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn cannot_write(path: &Path, invoker: &Invoker, cause: &Error) -> Error {
    let is_denied = cause.downcast_ref().map(io::Error::kind) == Some(ErrorKind::PermissionDenied);
    // A shell from `sudo -i` keeps sudo's variables, and starts in root's home.
    let is_sudo = matches!(invoker, Invoker::Sudo(_));
    let remedy = if is_denied && is_sudo { "; to act as root, unset SUDO_UID" } else { "" };
    anyhow!("cannot write {}{}: {cause:#}{remedy}", escape::path(path), invoker.as_whom())
}
