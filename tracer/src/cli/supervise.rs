//! The main thread during a capture: it hears signals, and runs the user's command.

mod signals;

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

pub use self::signals::request_on_user_signal;
use self::signals::{Happening, Supervisor};
use super::notify;
use crate::capture::launch::Launch;
use crate::capture::scope::Watched;
use crate::output::file::Trial;
use crate::recording::drain::{self, Until};
use crate::timeline::End;

/// For this long after a stop, signals do no harm. One hangup or impatient user sends several.
const GRACE: Duration = Duration::from_secs(5);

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
                            Happening::CommandExited => End::COMMAND_EXITED,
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
