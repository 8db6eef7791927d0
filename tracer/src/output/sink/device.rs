//! Hands bytes to the kernel, and counts them as it takes them.
//!
//! Files go through the page cache. `O_DIRECT` costs less CPU, but waits behind everybody else's
//! I/O, and so would lose events on just the machines that need tracing.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr, write};

use super::Progress;

/// A write to a pipe returns only once all is taken, so long ones would hide a slow reader's progress.
const STREAM_WRITE_SIZE: usize = 64 << 10;

pub(super) struct Device {
    file: File,
    write_size: usize,
    progress: Arc<Progress>,
}

impl Device {
    pub(super) fn new(file: File, progress: Arc<Progress>) -> io::Result<Self> {
        let write_size = if file.metadata()?.is_file() { usize::MAX } else { STREAM_WRITE_SIZE };
        Ok(Self { file, write_size, progress })
    }

    pub(super) fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match retry_on_intr(|| write(&self.file, &bytes[..bytes.len().min(self.write_size)])) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(taken) => {
                    self.progress.written.fetch_add(taken as u64, SeqCst);
                    bytes = &bytes[taken..];
                }
                // Whoever gave us stdout may have made it non-blocking.
                Err(Errno::AGAIN) => {
                    retry_on_intr(|| poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None))?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// A network file system may report a full disk only now.
    pub(super) fn close(self) -> io::Result<()> {
        Ok(nix::unistd::close(self.file)?)
    }
}
