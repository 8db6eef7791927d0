//! How every command creates its output: private, with the invoking user's rights, never through
//! a symbolic link, and over an existing file only when forced.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use rustix::fs::{OFlags, StatVfs, fcntl_setfl, fstatvfs, statvfs};
use rustix::process::geteuid;

use crate::invoker::Invoker;
use crate::text::escape;

const PRIVATE: u32 = 0o600;

/// A checked place to write to. Nothing there changes until `open`.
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
            let inherited = open_inherited(path);
            (
                Target::Stream(
                    path.into(),
                    inherited.map_err(|error| cannot_write(path, &invoker, &error))?,
                ),
                None,
            )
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
        let (file, draft) = self.draft()?;
        draft.keep().map(|()| file)
    }

    /// Like `open`, for a job that can still fail and must then leave all as it was.
    pub fn draft(self) -> Result<(File, Draft)> {
        self.draft_aside_if(false)
    }

    /// Like `draft`, for a file that would mislead if it were cut: it has its name only once kept.
    pub fn draft_aside(self) -> Result<(File, Draft)> {
        self.draft_aside_if(true)
    }

    fn draft_aside_if(self, is_wanted: bool) -> Result<(File, Draft)> {
        let Self { invoker, target, .. } = self;
        let may_replace = matches!(target, Target::Regular { replace: true, .. });
        let (file, paths) = match target {
            Target::Stdout(file) | Target::Stream(_, file) => (file, None),
            Target::Regular { path, replace } => {
                // Not hidden, since a killed job leaves it behind.
                let beside = || directory_of(&path).join(fresh_name("partial"));
                let written = if replace || is_wanted { beside() } else { path.clone() };
                let file = invoker.act(|| Ok(create(&written)?));
                (
                    file.map_err(|error| cannot_write(&path, &invoker, &error))?,
                    Some((written, path)),
                )
            }
        };
        Ok((file, Draft { invoker, paths, may_replace }))
    }
}

/// A new file, which is removed again unless it is kept.
#[derive(Debug)]
pub struct Draft {
    invoker: Invoker,
    /// Where it is, and where it belongs.
    paths: Option<(PathBuf, PathBuf)>,
    may_replace: bool,
}

impl Draft {
    /// Only the name is swapped, so an old file's other links and open readers keep its content.
    pub fn keep(mut self) -> Result<()> {
        if let Some((written, path)) = self.paths.as_ref().filter(|(at, path)| at != path) {
            let renamed = self.invoker.act(|| {
                ensure!(
                    self.may_replace || path.symlink_metadata().is_err(),
                    "it has appeared meanwhile"
                );
                Ok(fs::rename(written, path)?)
            });
            renamed.map_err(|error| cannot_write(path, &self.invoker, &error))?;
        }
        self.paths = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some((written, _)) = &self.paths {
            let _ = self.invoker.act(|| Ok(fs::remove_file(written)?));
        }
    }
}

fn check(path: &Path, force: bool) -> Result<(Target, Option<StatVfs>)> {
    let old = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        found => Some(found?),
    };
    let text = path.as_os_str().as_encoded_bytes();
    let names_directory = text.ends_with(b"/") || text.ends_with(b"/.");
    ensure!(
        !names_directory && !old.as_ref().is_some_and(Metadata::is_dir),
        "it names a directory"
    );
    let directory = directory_of(path);
    ensure!(directory.try_exists()?, "the directory {} does not exist", escape::path(directory));

    if let Some(old) = old {
        let kind = old.file_type();
        ensure!(!kind.is_symlink(), "it is a symbolic link; name its target instead");
        // In a directory such as /tmp, anybody may have put it there.
        let shared = fs::metadata(directory)?;
        let me = geteuid().as_raw();
        let foreign = shared.mode() & libc::S_ISVTX != 0 && old.uid() != me;
        if kind.is_fifo() || kind.is_char_device() {
            let planted = foreign && old.uid() != shared.uid();
            ensure!(force || !planted, "it belongs to another user; --force writes to it anyway");
            return Ok((Target::Stream(path.into(), open_stream(path, &old)?), None));
        }
        ensure!(kind.is_file(), "it is a socket or a block device");
        ensure!(!foreign || me == 0 || me == shared.uid(), "it belongs to another user");
        ensure!(force, "it exists; --force replaces it");
    }

    // Permission bits do not tell of read-only mounts, quotas or security modules. Trying does.
    let probe = temporary_beside(path);
    create(&probe)?;
    fs::remove_file(&probe)?;
    Ok((Target::Regular { path: path.into(), replace: force }, statvfs(directory).ok()))
}

fn open_stream(path: &Path, expected: &Metadata) -> Result<File> {
    let open = |flags| {
        let flags = flags | libc::O_NOFOLLOW | libc::O_NOCTTY;
        OpenOptions::new().write(true).custom_flags(flags).open(path)
    };
    let file = match open(libc::O_NONBLOCK) {
        Err(error)
            if error.raw_os_error() == Some(libc::ENXIO) && expected.file_type().is_fifo() =>
        {
            eprintln!("Waiting for a program to read {}", escape::path(path));
            open(0)?
        }
        opened => opened?,
    };
    let identity = |file: &Metadata| (file.dev(), file.ino(), file.file_type());
    if identity(&file.metadata()?) != identity(expected) {
        bail!("it was replaced while being opened");
    }
    ensure!(!file.is_terminal(), "it is a terminal");
    fcntl_setfl(&file, OFlags::empty())?;
    Ok(file)
}

/// A pipe from the shell, as `>(command)` gives. Its link is the kernel's, so it is followed.
fn open_inherited(path: &Path) -> Result<File> {
    let found = fs::metadata(path).context("it is not open; sudo passes on only stdout, as -")?;
    ensure!(found.file_type().is_fifo(), "it is no pipe; name the file itself");
    Ok(OpenOptions::new().write(true).open(path)?)
}

/// `O_EXCL` also refuses a symbolic link.
pub(super) fn create(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().write(true).create_new(true).mode(PRIVATE).open(path)?;
    // This only gives back what the umask took. A file system without modes may refuse.
    let _ = file.set_permissions(Permissions::from_mode(PRIVATE));
    Ok(file)
}

/// The random part tells apart recorders that start in one second, even in two pid namespaces.
fn fresh_name(extension: &str) -> PathBuf {
    let now = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S");
    let extension = extension.trim_start_matches('.');
    format!("schedtrace-{now}-{:06x}.{extension}", random() >> 40).into()
}

pub(super) fn temporary_beside(path: &Path) -> PathBuf {
    directory_of(path).join(format!(".schedtrace-{:016x}", random()))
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

#[cfg(test)]
mod tests;
