//! The output thread. It compresses and writes chunks of a trace, so that a slow disk or pipe never
//! holds up the thread that drains the rings.

mod compression;
mod device;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};
use nix::sys::signal::{SigSet, Signal};

pub use compression::Compression;
pub(super) use compression::Encoder;
use device::Device;

/// The size at which a chunk is worth sending.
pub const CHUNK_SIZE: usize = 256 << 10;
const QUEUE_CHUNKS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Sink {
    chunks: Sender<Vec<u8>>,
    /// Disconnects when the output thread ends.
    recycled: Receiver<Vec<u8>>,
    progress: Arc<Progress>,
    compression: Compression,
    max_size: u64,
}

#[derive(Default)]
struct Progress {
    queued_chunks: AtomicUsize,
    /// The most that the queued chunks can add to the file.
    queued_bytes: AtomicU64,
    written: AtomicU64,
    /// Set once, when the stream has ended or failed.
    outcome: OnceLock<io::Result<()>>,
}

impl Sink {
    pub fn spawn(file: File, compression: Compression, max_size: u64) -> Result<Self> {
        let (chunks, queue) = mpsc::channel();
        let (recycle, recycled) = mpsc::channel();
        let progress = Arc::new(Progress::default());
        let encoder = Encoder::new(compression)?;
        let device = Device::new(file, progress.clone())?;
        let shared = progress.clone();
        thread::Builder::new()
            .name("schedtrace-out".into())
            .spawn(move || {
                let outcome = write_all(&queue, &recycle, compression, encoder, device, &shared);
                shared.outcome.get_or_init(|| outcome);
            })
            .context("cannot start the output thread")?;
        Ok(Self { chunks, recycled, progress, compression, max_size })
    }

    /// An empty buffer for the next chunk, or `None` while the queue is full.
    pub fn spare(&self) -> Option<Vec<u8>> {
        (self.progress.queued_chunks.load(SeqCst) < QUEUE_CHUNKS)
            .then(|| self.recycled.try_recv().unwrap_or_else(|_| Vec::with_capacity(CHUNK_SIZE)))
    }

    /// Queues whole records. They reach the file, in a form that can be read, without waiting for
    /// any later chunk.
    pub fn send(&self, chunk: Vec<u8>) {
        self.progress.queued_bytes.fetch_add(self.compression.worst_size(chunk.len()), SeqCst);
        self.progress.queued_chunks.fetch_add(1, SeqCst);
        // The thread is gone only after a failure, which `error` reports.
        let _ = self.chunks.send(chunk);
    }

    /// Why writing has failed, if it has.
    pub fn error(&self) -> Option<Error> {
        let error = self.progress.outcome.get()?.as_ref().err()?;
        Some(anyhow!("cannot write the trace: {}", cause(error)))
    }

    /// How many more bytes surely fit under the size limit, the last chunk included.
    pub fn room(&self) -> u64 {
        // In this order a chunk that is just being written counts twice, rather than not at all.
        let taken = self.progress.queued_bytes.load(SeqCst) + self.written();
        self.compression.surely_fits(self.max_size.saturating_sub(taken))
    }

    /// Nothing is queued, so `room` will not grow. Ask this first.
    pub fn is_idle(&self) -> bool {
        self.progress.queued_chunks.load(SeqCst) == 0
    }

    /// The size of the output so far.
    pub fn written(&self) -> u64 {
        self.progress.written.load(SeqCst)
    }

    /// Ends the stream with `last`, and returns the size of the output.
    pub fn finish(mut self, last: Vec<u8>) -> Result<u64> {
        self.send(last);
        // Hanging up tells the thread to end the stream.
        self.chunks = mpsc::channel().0;
        loop {
            let before = self.written();
            match self.recycled.recv_timeout(PATIENCE) {
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) if self.written() == before => bail!(
                    "cannot finish the trace: the output has taken nothing for {} s, so its end is missing",
                    PATIENCE.as_secs()
                ),
                _ => {}
            }
        }
        self.progress.outcome.get().context("the output thread has crashed")?;
        self.error().map_or(Ok(self.written()), Err)
    }
}

/// Why a write failed, in words.
pub fn cause(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::StorageFull => "the disk is full".into(),
        ErrorKind::QuotaExceeded => "the disk quota is used up".into(),
        ErrorKind::BrokenPipe => "the program that read it has closed the pipe".into(),
        ErrorKind::FileTooLarge => {
            "it has reached the largest size that `ulimit -f` or the file system allows".into()
        }
        _ => error.to_string(),
    }
}

fn write_all(
    queue: &Receiver<Vec<u8>>,
    recycle: &Sender<Vec<u8>>,
    compression: Compression,
    mut encoder: Encoder,
    mut device: Device,
    progress: &Progress,
) -> io::Result<()> {
    // The kernel aims these at the thread that writes. Blocked, they leave only the error.
    SigSet::from_iter([Signal::SIGXFSZ, Signal::SIGPIPE]).thread_block()?;
    for mut chunk in queue {
        device.write(encoder.encode(&chunk)?)?;
        progress.queued_bytes.fetch_sub(compression.worst_size(chunk.len()), SeqCst);
        chunk.clear();
        let _ = recycle.send(chunk);
        progress.queued_chunks.fetch_sub(1, SeqCst);
    }
    device.write(&encoder.finish()?)?;
    device.close()
}

#[cfg(test)]
mod tests;
