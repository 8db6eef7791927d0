//! Decides what a path is, and whether it may be written to.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{ErrorKind, IsTerminal};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{OFlags, StatVfs, fcntl_setfl, statvfs};
use rustix::process::geteuid;

use super::{Target, create, directory_of, hidden_in};
use crate::text::escape;

pub(super) fn check(path: &Path, force: bool) -> Result<(Target, Option<StatVfs>)> {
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
    let probe = hidden_in(directory);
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
pub(super) fn open_inherited(path: &Path) -> Result<File> {
    let found = fs::metadata(path).context("it is not open; sudo passes on only stdout, as -")?;
    ensure!(found.file_type().is_fifo(), "it is no pipe; name the file itself");
    Ok(OpenOptions::new().write(true).open(path)?)
}
