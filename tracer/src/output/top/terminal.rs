//! Takes the terminal over, and gives it back however the program ends or stops.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::*;
use ratatui::crossterm::{cursor, execute};
use ratatui::layout::Rect;
use ratatui::{TerminalOptions, Viewport};
use rustix::process::{getpgrp, kill_current_process_group};
use rustix::termios::tcgetpgrp;

use super::View;

/// For a terminal that does not tell its size, such as a serial console.
const USUAL_SIZE: Rect = Rect::new(0, 0, 80, 24);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

/// Dropping it gives the terminal back.
pub struct Terminal {
    /// `None` until the first drawing, and after each stop.
    taken: Option<ratatui::Terminal<CrosstermBackend<Output>>>,
    has_size: bool,
}

/// Writes a frame at a time.
type Output = BufWriter<Stdout>;

impl Terminal {
    pub fn open() -> Self {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let _after_any_drawing = io::stdout().lock();
            HAS_PANICKED.store(true, SeqCst);
            give_back();
            report(panic);
        }));
        Self { taken: None, has_size: true }
    }

    /// Returns whether it drew, which a job in the background does not.
    pub fn draw(&mut self, view: &mut View) -> io::Result<bool> {
        let _against_a_panic = io::stdout().lock();
        if HAS_PANICKED.load(SeqCst) {
            return Err(io::Error::other("another thread has failed"));
        }
        if is_in_background() {
            return Ok(false);
        }
        let has_size = window_size().is_ok_and(|size| size.columns > 0 && size.rows > 0);
        if std::mem::replace(&mut self.has_size, has_size) != has_size {
            self.release();
        }
        let terminal = match &mut self.taken {
            Some(terminal) => terminal,
            None => {
                IS_TAKEN.store(true, SeqCst);
                enable_raw_mode()?;
                execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
                let output = BufWriter::with_capacity(1 << 16, io::stdout());
                let viewport =
                    if has_size { Viewport::Fullscreen } else { Viewport::Fixed(USUAL_SIZE) };
                let (backend, options) =
                    (CrosstermBackend::new(output), TerminalOptions { viewport });
                self.taken.insert(ratatui::Terminal::with_options(backend, options)?)
            }
        };
        terminal.draw(|frame| view.draw(frame)).map(|_| true)
    }

    /// Gives the terminal back until the next drawing, which starts afresh.
    pub fn release(&mut self) {
        // Its own `drop` would panic on a terminal that has hung up.
        if let Some(mut terminal) = self.taken.take()
            && terminal.show_cursor().is_err()
        {
            std::mem::forget(terminal);
        }
        give_back();
    }

    /// Stops until the shell resumes us. A typed Ctrl-Z stops the rest of the job too.
    pub fn suspend(&mut self, is_typed: bool) -> io::Result<()> {
        self.release();
        let set = |action: SigAction| {
            // SAFETY: the action is no handler, or else the one that was there before.
            unsafe { sigaction(Signal::SIGTSTP, &action) }
        };
        let plain = |handler| SigAction::new(handler, SaFlags::empty(), SigSet::empty());
        let before = set(plain(SigHandler::SigIgn))?;
        if is_typed {
            kill_current_process_group(rustix::process::Signal::TSTP)?;
        }
        set(plain(SigHandler::SigDfl))?;
        raise(Signal::SIGTSTP)?;
        Ok(set(before).map(drop)?)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.release();
    }
}

/// Whether there is a screen to draw on, and keys to read.
pub fn is_usable() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
    let has_keys = io::stdin().is_terminal() || std::fs::File::open("/dev/tty").is_ok();
    io::stdout().is_terminal() && has_keys && !is_dumb
}

fn is_in_background() -> bool {
    tcgetpgrp(io::stdout()).is_ok_and(|group| group != getpgrp())
}

fn give_back() {
    if IS_TAKEN.swap(false, SeqCst) && !is_in_background() {
        restore_mode();
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
    }
}

/// All that can be done for a terminal that takes no output.
pub fn restore_mode() {
    if !is_in_background() {
        let _ = disable_raw_mode();
    }
}
