//! The loop that keeps a capture's rings drained until something ends the recording.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::capture::Capture;
use crate::capture::scope::Watched;
use crate::timeline::End;

const NICE: i32 = -10;

/// The first of these ends the recording.
pub struct Until {
    pub duration: Option<Duration>,
    /// All of them have exited, if there are any.
    pub exits: Vec<Watched>,
    /// A reason arrives.
    pub told: Receiver<String>,
}

/// On a busy machine, a recorder that waits its turn loses the events that matter. This applies to
/// the calling thread and those that it starts, if we have the privilege.
pub fn raise_priority() {
    let thread = Some(rustix::thread::gettid());
    if rustix::process::getpriority_process(thread).is_ok_and(|nice| nice == 0) {
        let _ = rustix::process::setpriority_process(thread, NICE);
    }
}

/// Calls `tick` after each poll, which can give a reason to stop. Returns the sink, which has had
/// the stream's `End`.
pub fn run<C: Capture>(
    mut capture: C,
    until: &Until,
    mut tick: impl FnMut(&mut C) -> Option<String>,
) -> Result<C::Sink> {
    let started = Instant::now();
    let reason = loop {
        let left = until
            .duration
            .map_or(Duration::MAX, |duration| duration.saturating_sub(started.elapsed()));
        match until.told.recv_timeout(capture.period().min(left)) {
            Err(RecvTimeoutError::Timeout) if left <= capture.period() => {
                break "duration reached".into();
            }
            Err(RecvTimeoutError::Timeout) => {}
            told => break told.unwrap_or_default(),
        }
        if !until.exits.is_empty() && until.exits.iter().all(Watched::has_exited) {
            break End::TARGET_EXITED.into();
        }
        capture.poll()?;
        if let Some(reason) = tick(&mut capture) {
            break reason;
        }
    };
    capture.finish(reason)
}
