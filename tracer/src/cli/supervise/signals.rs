//! Hears signals and the command's exit, and passes the signals on to it.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use tokio::process::Child;
use tokio::signal::unix::{self, SignalKind};

use crate::cli::notify;
use crate::recording::watch::Request;

/// A command that is ending anyway takes less than this.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

/// The last SIGINT was a Ctrl-C, which the terminal sends to our whole process group.
static INTERRUPT_WAS_TYPED: AtomicBool = AtomicBool::new(false);

/// From here on, SIGUSR1 asks for a trace.
pub fn request_on_user_signal() -> Result<&'static Request> {
    static REQUEST: Request = Request::new();
    // SAFETY: the handler only reads the clock, and stores to an atomic.
    unsafe { signal_hook_registry::register(libc::SIGUSR1, || REQUEST.make()) }?;
    Ok(&REQUEST)
}

pub enum Happening {
    Signal(Signal, &'static str),
    CommandExited,
}

pub struct Supervisor {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// `None` under nohup.
    hangup: Option<unix::Signal>,
    pub command: Option<Child>,
    status: ExitCode,
}

impl Supervisor {
    /// From here on, signals wait for `next`.
    pub fn new() -> Result<Self> {
        let ignored = procfs::process::Process::myself()
            .and_then(|own| own.status())
            .map_or(0, |own| own.sigign);
        let hears_hangup = ignored & (1 << (libc::SIGHUP - 1)) == 0;
        let note_origin = |info: &libc::siginfo_t| {
            INTERRUPT_WAS_TYPED.store(info.si_code == libc::SI_KERNEL, Relaxed);
        };
        // SAFETY: the handler only stores to an atomic. It runs before tokio's, which comes later.
        unsafe { signal_hook_registry::register_sigaction(libc::SIGINT, note_origin) }?;
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: hears_hangup.then(|| unix::signal(SignalKind::hangup())).transpose()?,
            command: None,
            status: ExitCode::SUCCESS,
        })
    }

    /// The command was never started, so it must not seem to have succeeded.
    pub fn forgo_command(&mut self, because_of: Signal) {
        notify("stopped before the command was started");
        self.status = (128 + because_of.as_raw() as u8).into();
    }

    /// A signal is passed on to the command.
    pub async fn next(&mut self) -> Happening {
        let hangup = async {
            match &mut self.hangup {
                Some(hangup) => hangup.recv().await,
                None => pending().await,
            }
        };
        let exit = async {
            match &mut self.command {
                Some(command) => command.wait().await,
                None => pending().await,
            }
        };
        let (signal, name) = tokio::select! {
            _ = self.interrupt.recv() => (Signal::INT, "SIGINT"),
            _ = self.terminate.recv() => (Signal::TERM, "SIGTERM"),
            _ = hangup => (Signal::HUP, "SIGHUP"),
            status = exit => {
                let code = status.ok().and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
                (self.command, self.status) = (None, code.map_or(ExitCode::FAILURE, |code| (code as u8).into()));
                return Happening::CommandExited;
            }
        };
        let pid = self.command.as_ref().and_then(|command| Pid::from_raw(command.id()? as i32));
        // A second Ctrl-C means more to many programs.
        let has_heard = |pid: Pid| {
            signal == Signal::INT
                && INTERRUPT_WAS_TYPED.load(Relaxed)
                && getpgid(Some(pid)) == Ok(getpgrp())
        };
        if let Some(pid) = pid.filter(|&pid| !has_heard(pid)) {
            let _ = kill_process(pid, signal);
        }
        Happening::Signal(signal, name)
    }

    /// The command's status as a shell gives it, or success if there was none.
    pub async fn wait_for_command(&mut self) -> ExitCode {
        if tokio::time::timeout(BRIEF_WAIT, self.command_exit()).await.is_err() {
            notify("the recording has ended; waiting for the command to exit");
            self.command_exit().await;
        }
        self.status
    }

    async fn command_exit(&mut self) {
        while self.command.is_some() {
            self.next().await;
        }
    }
}
