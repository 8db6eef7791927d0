//! Explains a trace file, and picks the question if none was asked.

use std::path::Path;

use anyhow::Result;

use super::history::Stretch;
use super::{Blame, Choice, History, HistoryBuilder, Subject};
use crate::analysis::window::Framer;
use crate::analysis::{Bounds, Triggered, Victim, Window};
use crate::fxt::{self, Taps};
use crate::timeline::*;

/// Explains a subject in a trace file, or in a part of it.
pub fn of_file(path: &Path, subject: &Subject, bounds: Bounds) -> Result<Blame> {
    let (mut builder, mut framer) = (HistoryBuilder::default(), Framer::new(bounds));
    let outcome = fxt::read(path, Taps::default(), |event, ahead| {
        if let Event::Start(trace) = event {
            builder = HistoryBuilder::within(framer.start(trace));
        }
        builder.expect(ahead);
        builder.event(event);
    })?;
    let (end, history) = (builder.now(), builder.finish());
    let window = outcome.explain(framer.finish(path, &history.catalog.trace, end))?;
    let is_open_question = *subject == Subject::WorstVictim && window == Window::default();
    let blame = if is_open_question { history.explain_trigger() } else { history.explain(subject) };
    let blame = outcome.explain(blame)?;
    Ok(Blame { fault: outcome.fault.map(|fault| fault.to_string()), ..blame })
}

impl History {
    /// Explains the wait that triggered the trace or, if it holds none, the worst victim.
    fn explain_trigger(mut self) -> Result<Blame> {
        let inside = |a: &Stretch, b: &Stretch| a.start.max(b.start)..a.end.min(b.end);
        let found = self.catalog.trigger.and_then(|trigger| {
            let Stall { thread, start, end, .. } = trigger.stall?;
            let wait = inside(&self.lives.get(thread?)?.observed, &(start..end));
            (!wait.is_empty()).then_some((trigger, thread?, wait))
        });
        let Some((trigger, victim, wait)) = found else {
            return self.explain(&Subject::WorstVictim);
        };
        // These are sums over the whole trace.
        self.growth.clear();
        for (_, life) in self.lives.iter_mut() {
            (life.observed, life.unseen) = (inside(&life.observed, &wait), None);
        }
        self.window = wait;
        let who = Victim::new(self.info(victim), &self.catalog);
        let trigger = Some(Triggered::new(&trigger, Some(who)));
        let blame = self.explain(&Subject::Threads(vec![victim]))?;
        Ok(Blame { chosen_by: Choice::Trigger, trigger, ..blame })
    }
}
