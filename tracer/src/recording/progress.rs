//! The line that shows a recording's progress. It has its own thread, because a terminal can block
//! for ever, as after Ctrl-S.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use rustix::process::getpgrp;
use rustix::termios::tcgetpgrp;

const PERIOD: Duration = Duration::from_millis(200);

/// Dropping it waits until the line is gone.
pub struct Progress {
    lines: Option<SyncSender<String>>,
    drawer: Option<JoinHandle<()>>,
    shown: Instant,
}

impl Progress {
    pub fn start(is_wanted: bool) -> io::Result<Self> {
        let mut progress = Self { lines: None, drawer: None, shown: Instant::now() };
        if is_wanted && io::stderr().is_terminal() {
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

fn draw(lines: Receiver<String>) {
    let style = ProgressStyle::with_template("{elapsed}: {wide_msg}").expect("it is valid");
    let bar = ProgressBar::new_spinner().with_style(style);
    // A job in the background would write over what the user types.
    let is_in_foreground = || tcgetpgrp(io::stderr()).is_ok_and(|group| group == getpgrp());
    for line in lines.into_iter().filter(|_| is_in_foreground()) {
        bar.set_message(line);
    }
    bar.finish_and_clear();
}
