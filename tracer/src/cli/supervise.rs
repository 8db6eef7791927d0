//! The main thread during a capture: it hears signals, and runs the user's command.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::process::Child;
use tokio::signal::unix::{self, SignalKind};

pub enum Happening {
    Signal(&'static str),
    CommandExited,
}

pub struct Supervisor {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// `None` under nohup.
    hangup: Option<unix::Signal>,
    command: Option<Child>,
    status: ExitCode,
}

impl Supervisor {
    /// From here on, signals wait for `next`.
    pub fn new() -> Result<Self> {
        let ignored = procfs::process::Process::myself()
            .and_then(|own| own.status())
            .map_or(0, |own| own.sigign);
        let hears_hangup = ignored & (1 << (libc::SIGHUP - 1)) == 0;
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: hears_hangup.then(|| unix::signal(SignalKind::hangup())).transpose()?,
            command: None,
            status: ExitCode::SUCCESS,
        })
    }

    pub fn adopt(&mut self, command: Child) {
        self.command = Some(command);
    }

    pub fn has_command(&self) -> bool {
        self.command.is_some()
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
        // The terminal sends Ctrl-C to the command too, and a second one means more to many programs.
        if let Some(pid) = pid.filter(|_| signal != Signal::INT || !is_in_foreground()) {
            let _ = kill_process(pid, signal);
        }
        Happening::Signal(name)
    }

    /// The command's status as a shell gives it, or success if there was none.
    pub async fn wait_for_command(&mut self) -> ExitCode {
        while self.has_command() {
            self.next().await;
        }
        self.status
    }
}

fn is_in_foreground() -> bool {
    let own = procfs::process::Process::myself().and_then(|own| own.stat());
    own.is_ok_and(|own| own.tpgid == getpgrp().as_raw_pid())
}
