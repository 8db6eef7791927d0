//! The file that an export is written to. It is created at the first write, so a trace that cannot
//! be read replaces nothing.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::file::Destination;
use super::sink::{Compression, Encoder};
use crate::invoker::Invoker;

/// Gives `export` a writer to `output`, which compresses if the name asks for that. It does not
/// buffer. A regular file is left whole or not at all.
pub fn write<T: Default>(
    input: &Path,
    output: &Path,
    force: bool,
    export: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    refuse_input(input, output)?;
    let destination = Destination::prepare(Some(output), force, "")?;
    let (name, is_regular) = (destination.display(), destination.is_regular_file());
    let encoder = Encoder::new(Compression::for_path(destination.path()))?;
    let mut out = Output { file: LazyFile { unopened: Some(destination), open: None }, encoder };
    let outcome = export(&mut out).and_then(|result| {
        out.file.write_all(&out.encoder.finish()?)?;
        Ok(result)
    });
    outcome.or_else(|error| {
        if is_regular && out.file.open.is_some() {
            let _ = Invoker::detect()?.act(|| Ok(fs::remove_file(output)?));
        }
        match error.downcast::<io::Error>()? {
            // A reader that leaves early, as `head` does, is no error.
            error if error.kind() == ErrorKind::BrokenPipe => Ok(T::default()),
            error if out.file.open.is_none() => Err(error.into()),
            error => Err(anyhow!("cannot write {name}: {error}")),
        }
    })
}

/// Fails if both name one file, by whatever path, link or redirection.
pub fn refuse_input(input: &Path, output: &Path) -> Result<()> {
    let identity = |path: &Path, standard: BorrowedFd<'_>| {
        let found = match path == Path::new("-") {
            true => File::from(standard.try_clone_to_owned().ok()?).metadata(),
            false => fs::metadata(path),
        };
        found.ok().filter(Metadata::is_file).map(|file| (file.dev(), file.ino()))
    };
    let trace = identity(input, io::stdin().as_fd());
    let is_trace = trace.is_some() && trace == identity(output, io::stdout().as_fd());
    ensure!(!is_trace, "the output is the trace itself; name another file");
    Ok(())
}

struct Output {
    file: LazyFile,
    encoder: Encoder,
}

struct LazyFile {
    unopened: Option<Destination>,
    open: Option<File>,
}

impl LazyFile {
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(destination) = self.unopened.take() {
            self.open = Some(destination.open().map_err(io::Error::other)?);
        }
        self.open.as_mut().ok_or(ErrorKind::NotFound)?.write_all(bytes)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(self.encoder.encode(bytes)?).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
