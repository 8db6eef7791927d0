//! The main thread during a capture: it hears signals, and runs the user's command.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use tokio::process::Child;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::notify;
use crate::capture::launch::Launch;
use crate::capture::scope::Watched;
use crate::output::file::Trial;
use crate::recording::drain::{self, Until};
use crate::recording::watch::Request;

/// For this long after a stop, signals do no harm. One hangup or impatient user sends several.
const GRACE: Duration = Duration::from_secs(5);
/// A command that is ending anyway takes less than this.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

/// The last SIGINT was a Ctrl-C, which the terminal sends to our whole process group.
static INTERRUPT_WAS_TYPED: AtomicBool = AtomicBool::new(false);

/// A capture on a thread of its own, and the user's command beside it.
pub struct Session {
    pub command: Option<Launch>,
    /// Sends the command's stdout to stderr.
    pub needs_stdout: bool,
    /// Ends the capture, with a reason.
    pub stop: mpsc::Sender<String>,
    until: Until,
}

/// With this the capture says that it has started. The command starts only then.
pub struct Started(oneshot::Sender<(Vec<String>, Option<Trial>)>);

impl Started {
    /// The lines go to stderr. The output is kept unless the command then fails to start.
    pub fn announce(self, lines: impl IntoIterator<Item = String>, output: Option<Trial>) {
        let _ = self.0.send((lines.into_iter().collect(), output));
    }
}

impl Session {
    /// It lasts as long as the command or, if there is none, the processes.
    pub fn new(
        command: Option<Launch>,
        processes: Vec<Watched>,
        duration: Option<Duration>,
    ) -> Self {
        let (stop, told) = mpsc::channel();
        let exits = if command.is_some() { Vec::new() } else { processes };
        Self { command, needs_stdout: false, stop, until: Until { duration, exits, told } }
    }

    /// `; it runs as USER`, if the command does.
    pub fn as_whom(&self) -> String {
        let whom = self.command.as_ref().map(Launch::as_whom).filter(|whom| !whom.is_empty());
        whom.map(|whom| format!("; it runs{whom}")).unwrap_or_default()
    }

    /// Runs `capture` on the drain thread. `conclude` gets its outcome, and whether it had started,
    /// before the command is waited for. The status is the command's, unless `conclude` fails.
    pub fn run<T: Send + 'static>(
        self,
        capture: impl FnOnce(&Until, Started) -> Result<T> + Send + 'static,
        conclude: impl FnOnce(Result<T>, bool) -> Result<()>,
    ) -> Result<ExitCode> {
        let Self { mut command, needs_stdout, stop, until } = self;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut supervisor = Supervisor::new()?;
            let (has_started, mut started) = oneshot::channel();
            let (has_finished, mut finished) = oneshot::channel();
            std::thread::Builder::new().name("schedtrace-ring".into()).spawn(move || {
                drain::raise_priority();
                has_finished.send(capture(&until, Started(has_started))).is_ok()
            })?;

            let mut launch_error = None;
            let (mut grace_ends, mut may_abandon, mut has_begun) = (None, false, false);
            let outcome = loop {
                tokio::select! {
                    // A signal that came during set-up is heard before the command would start.
                    biased;
                    happening = supervisor.next() => {
                        let reason = match happening {
                            Happening::Signal(signal, name) => {
                                if may_abandon && signal != Signal::HUP {
                                    bail!("gave up after {name}, so the trace lacks its end");
                                }
                                if command.take().is_some() {
                                    supervisor.forgo_command(signal);
                                }
                                name
                            }
                            Happening::CommandExited => drain::COMMAND_EXITED,
                        };
                        grace_ends.get_or_insert(Instant::now() + GRACE);
                        let _ = stop.send(reason.into());
                    }
                    () = sleep_until(grace_ends.unwrap_or_else(Instant::now)), if grace_ends.is_some() && !may_abandon => {
                        notify("still finishing the trace; Ctrl-C now gives up its end");
                        may_abandon = true;
                    }
                    Ok((lines, output)) = &mut started, if !started.is_terminated() => {
                        has_begun = true;
                        lines.into_iter().for_each(notify);
                        let child = command.take().map(|command| command.spawn(needs_stdout));
                        let launched = child.transpose().and_then(|child| {
                            supervisor.command = child;
                            output.map_or(Ok(()), Trial::keep)
                        });
                        if let Err(error) = launched {
                            launch_error = Some(error);
                            let _ = stop.send("command did not start".into());
                        }
                    }
                    outcome = &mut finished => break outcome.context("the recorder failed")?,
                }
            };
            if let Some(error) = launch_error {
                return Err(error);
            }
            let failure = conclude(outcome, has_begun).err();
            failure.iter().for_each(|error| notify(format_args!("{error:#}")));
            let status = supervisor.wait_for_command().await;
            Ok(if failure.is_none() { status } else { ExitCode::FAILURE })
        })
    }
}

/// From here on, SIGUSR1 asks for a trace.
pub fn request_on_user_signal() -> Result<&'static Request> {
    static REQUEST: Request = Request::new();
    // SAFETY: the handler only reads the clock, and stores to an atomic.
    unsafe { signal_hook_registry::register(libc::SIGUSR1, || REQUEST.make()) }?;
    Ok(&REQUEST)
}

enum Happening {
    Signal(Signal, &'static str),
    CommandExited,
}

struct Supervisor {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// `None` under nohup.
    hangup: Option<unix::Signal>,
    command: Option<Child>,
    status: ExitCode,
}

impl Supervisor {
    /// From here on, signals wait for `next`.
    fn new() -> Result<Self> {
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
    fn forgo_command(&mut self, because_of: Signal) {
        notify("stopped before the command was started");
        self.status = (128 + because_of.as_raw() as u8).into();
    }

    /// A signal is passed on to the command.
    async fn next(&mut self) -> Happening {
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
    async fn wait_for_command(&mut self) -> ExitCode {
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
