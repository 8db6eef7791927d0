//! The line that shows a recording's progress. It has its own thread, because a terminal can block
//! for ever, as after Ctrl-S.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::getpgrp;
use rustix::termios::{tcgetpgrp, tcgetwinsize};

const PERIOD: Duration = Duration::from_millis(200);
const ERASE_REST: &str = "\x1b[K";

/// Dropping it waits until the line is gone.
pub struct Progress {
    lines: Option<SyncSender<String>>,
    drawer: Option<JoinHandle<()>>,
    shown: Instant,
}

impl Progress {
    pub fn start(is_wanted: bool) -> io::Result<Self> {
        let mut progress = Self { lines: None, drawer: None, shown: Instant::now() };
        let is_dumb = std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
        if is_wanted && io::stderr().is_terminal() && !is_dumb {
            let (lines, queue) = mpsc::sync_channel(1);
            let drawer = thread::Builder::new().name("schedtrace-tty".into());
            (progress.lines, progress.drawer) = (Some(lines), Some(drawer.spawn(|| draw(queue))?));
        }
        Ok(progress)
    }

    pub fn update(&mut self, line: impl FnOnce() -> String) {
        if let Some(lines) = self.lines.as_ref().filter(|_| self.shown.elapsed() >= PERIOD) {
            self.shown = Instant::now();
            let _ = lines.try_send(line());
        }
    }

    pub fn hide(&mut self) {
        self.lines = None;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.hide();
        self.drawer.take().map(JoinHandle::join);
    }
}

/// The cursor stays on the line, so that the echo of Ctrl-C is erased with it.
fn draw(lines: Receiver<String>) {
    let started = Instant::now();
    let show = |text: &str| {
        // A job in the background would write over what the user types.
        if tcgetpgrp(io::stderr()).is_ok_and(|group| group == getpgrp()) {
            let width = tcgetwinsize(io::stderr()).map_or(0, |size| usize::from(size.ws_col));
            let room = width.checked_sub("^C ".len()).unwrap_or(text.len());
            let _ = io::stderr().write_all(format!("\r{text:.room$}{ERASE_REST}").as_bytes());
        }
    };
    for line in lines {
        let elapsed = Duration::from_secs(started.elapsed().as_secs());
        show(&format!("{}: {line}", humantime::format_duration(elapsed)));
    }
    show("");
}
