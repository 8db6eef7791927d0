//! The file that an export is written to.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::file::Destination;
use super::sink::{Compression, Encoder};

/// Gives `export` a writer to `output`, which compresses if the name asks for that. It does not
/// buffer. A regular file is left whole, or all stays as it was.
pub fn write<T: Default>(
    input: &Path,
    output: &Path,
    force: bool,
    export: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    refuse_input(input, output)?;
    let destination = Destination::prepare(Some(output), force, "")?;
    let name = destination.display();
    let encoder = Encoder::new(Compression::for_path(destination.path()))?;
    let outcome = destination.write_whole(|file| {
        let mut out = Output { file, encoder };
        let result = export(&mut out)?;
        out.file.write_all(&out.encoder.finish()?)?;
        Ok(result)
    });
    outcome.or_else(|error| match error.downcast::<io::Error>()? {
        // A reader that leaves early, as `head` does, is no error.
        error if error.kind() == ErrorKind::BrokenPipe => Ok(T::default()),
        error => Err(anyhow!("cannot write {name}: {error}")),
    })
}

/// Fails if both name one file, by whatever path, link or redirection.
fn refuse_input(input: &Path, output: &Path) -> Result<()> {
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

struct Output<'a> {
    file: &'a mut File,
    encoder: Encoder,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(self.encoder.encode(bytes)?).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
