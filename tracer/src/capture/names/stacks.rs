//! Names stacks: the kernel's at once, and user stacks on a thread of their own, which a slow file
//! may hold up for ever.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::user::{Symboliser, UserStack};
use crate::timeline::*;

/// How long a stop waits for user stacks to be named.
const PATIENCE: Duration = Duration::from_secs(3);

pub enum StackRequest {
    Kernel { id: StackId, addresses: Box<[u64]> },
    User(UserStack),
}

/// A stack, and whether all of its files could be read.
type Answer = (Stack, bool);

#[derive(Default)]
pub struct StackNamer {
    /// Started by the first user stack.
    worker: Option<(Sender<UserStack>, Receiver<Answer>)>,
    unanswered: u64,
    unreadable: u64,
}

impl StackNamer {
    /// Emits the definitions that are ready, whether asked for now or earlier.
    pub fn ask(
        &mut self,
        requests: Vec<StackRequest>,
        mut name_kernel_stack: impl FnMut(StackId, &[u64]) -> Stack,
        mut emit: impl FnMut(Event),
    ) -> Result<()> {
        for request in requests {
            match request {
                StackRequest::Kernel { id, addresses } => {
                    emit(Event::Stack(name_kernel_stack(id, &addresses).into()));
                }
                StackRequest::User(stack) => {
                    let worker = self.worker.take().map_or_else(spawn, Ok)?;
                    let _ = self.worker.insert(worker).0.send(stack);
                    self.unanswered += 1;
                }
            }
        }
        self.receive(Instant::now(), emit);
        Ok(())
    }

    /// Waits a while for the remaining definitions, and returns its stats.
    pub fn finish(mut self, emit: impl FnMut(Event)) -> [(&'static str, u64); 2] {
        self.receive(Instant::now() + PATIENCE, emit);
        [(End::STACKS_UNNAMED, self.unanswered), (End::STACKS_UNREADABLE, self.unreadable)]
    }

    fn receive(&mut self, deadline: Instant, mut emit: impl FnMut(Event)) {
        let Some((_, answers)) = &self.worker else { return };
        while self.unanswered > 0
            && let Ok((stack, was_readable)) =
                answers.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            self.unanswered -= 1;
            self.unreadable += u64::from(!was_readable);
            emit(Event::Stack(stack.into()));
        }
    }
}

fn spawn() -> Result<(Sender<UserStack>, Receiver<Answer>)> {
    let ((requests, stacks), (sender, answers)) = (channel(), channel());
    std::thread::Builder::new().name("schedtrace-syms".into()).spawn(move || {
        let mut symboliser = Symboliser::default();
        stacks.into_iter().try_for_each(|stack| sender.send(symboliser.name(&stack))).is_ok()
    })?;
    Ok((requests, answers))
}
