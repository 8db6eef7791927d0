//! Prints lines from a thread of its own, so that a reader who has stopped holds nobody up.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

/// Further lines are dropped.
const QUEUED_LINES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Printer(SyncSender<Vec<u8>>);

/// Dropping it waits a moment for the last lines, which every `Printer` must have left to it.
pub struct Flush(Receiver<()>);

impl Printer {
    pub fn spawn(mut out: impl Write + Send + 'static) -> io::Result<(Self, Flush)> {
        let (lines, queue) = mpsc::sync_channel::<Vec<u8>>(QUEUED_LINES);
        let (is_alive, flush) = mpsc::channel();
        thread::Builder::new().name("schedtrace-tty".into()).spawn(move || {
            queue.iter().for_each(|line| drop(out.write_all(&line)));
            drop(is_alive);
        })?;
        Ok((Self(lines), Flush(flush)))
    }

    /// The line brings its own end.
    pub fn print(&self, line: impl Into<Vec<u8>>) {
        let _ = self.0.try_send(line.into());
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        let _ = self.0.recv_timeout(PATIENCE);
    }
}
