//! Why a thread was slow: its time, split into parts that add up and followed to their causes.
//!
//! Give a stream's events to a [`HistoryBuilder`]. Its [`History`] then explains any [`Subject`].

mod builder;
mod causes;
mod episodes;
mod forest;
mod history;
mod model;
mod names;
mod notes;
mod publish;
mod subject;
mod sweep;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod totals;
mod track;
mod walk;

use std::path::Path;

use anyhow::{Context as _, Result};
use jiff::tz::TimeZone;

pub use self::builder::HistoryBuilder;
use self::episodes::{Episode, Episodes};
pub use self::history::History;
use self::history::{Stretch, length};
pub use self::model::*;
use self::subject::Selection;
pub use self::subject::Subject;
use self::tally::Tally;
use self::walk::Walker;
use super::{Moment, Triggered, Victim, Window};
use crate::fxt;
use crate::timeline::*;

/// Explains a subject in a trace file, or in the part of it between two moments.
pub fn of_file(
    path: &Path,
    subject: &Subject,
    from: Option<Moment>,
    to: Option<Moment>,
) -> Result<Blame> {
    let zone = TimeZone::system();
    let (mut builder, mut window) = (HistoryBuilder::default(), None);
    let outcome = fxt::read_foreseeing(path, |event, soon| {
        soon.inspect(|&thread| builder.expect(thread));

        if let Event::Start(trace) = event {
            let resolved = window.insert(Window::resolve(from, to, trace, &zone));
            builder = HistoryBuilder::within(resolved.as_ref().copied().unwrap_or_default());
        }
        builder.event(event);
    })?;
    let window = window
        .with_context(|| format!("{} is cut short before its first event", path.display()))??;
    let (end, history) = (builder.now(), builder.finish());
    window.check_overlap(&history.catalog.trace, end, &zone)?;
    let is_open_question = *subject == Subject::WorstVictim && window == Window::default();
    let blame = if is_open_question { history.explain_trigger() } else { history.explain(subject) };
    Ok(Blame { fault: outcome.fault.map(|fault| fault.to_string()), ..blame? })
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

    /// Fails if the subject matches no thread that has time in the window.
    pub fn explain(&self, subject: &Subject) -> Result<Blame> {
        // One thread's walk takes less than this. Small traces can afford many times more.
        self.explain_in_steps(subject, 2 * self.size() + 2_000_000)
    }

    fn explain_in_steps(&self, subject: &Subject, steps: usize) -> Result<Blame> {
        let Selection { threads, chosen_by, note } = self.select(subject)?;
        let (mut tally, episodes) = self.tally(&threads, steps);
        threads.iter().for_each(|&thread| tally.apply_totals(thread));
        let tally = tally.add_up();
        let [breakdown, outline] = tally.trees();
        Ok(Blame {
            threads: threads.iter().map(|&thread| self.who(thread)).collect(),
            name: self
                .group(threads.iter().map(|&it| (it, Nanos::ZERO)))
                .and_then(|group| group.name),
            chosen_by,
            wall_ns: tally.wall(),
            cause: tally.cause().context("the thread has no time in the trace")?,
            causes_by_name: tally.causes_by_name(),
            breakdown,
            outline,
            worst_delays: episodes.finish().iter().filter_map(|it| self.delay(it)).collect(),
            notes: note.into_iter().chain(tally.notes(&threads)).collect(),
            source: self.catalog.trace.source.name(),
            trace_start_ns: self.catalog.trace.ts,
            start_ns: self.window.start,
            duration_ns: length(&self.window),
            trigger: None,
            fault: None,
        })
    }

    /// Walks each thread's chains, unless that would take more than `steps`.
    fn tally(&self, threads: &[Utid], steps: usize) -> (Tally<'_>, Episodes) {
        if threads.len() <= 2 || self.seems_to_fit(threads, steps) {
            let mut walker = Walker::new(self, threads);
            if threads.iter().all(|&it| walker.walk(it, self.life(it).observed.clone()) <= steps) {
                return (walker.tally, walker.episodes);
            }
        }
        sweep::sweep(self, threads)
    }

    /// Tries a slice of each thread's life, so that little is spent on a walk that cannot finish.
    fn seems_to_fit(&self, threads: &[Utid], steps: usize) -> bool {
        const SLICES: u64 = 64;
        let mut walker = Walker::new(self, threads);
        threads.iter().zip(0..).all(|(&thread, number)| {
            let life = &self.life(thread).observed;
            let slice = length(life).0 / SLICES;
            // An odd stride spreads the first few slices out.
            let start = life.start + Nanos(slice * (number * 39 % SLICES));
            let spent = walker.walk(thread, start..start + Nanos(slice));
            // A short slice takes a few steps all the same.
            spent.saturating_sub(4 * number as usize) <= steps / SLICES as usize
        })
    }

    fn delay(&self, Episode { victim, stretch, .. }: &Episode) -> Option<Delay> {
        let mut walker = Walker::new(self, &[*victim]);
        walker.walk(*victim, stretch.clone());
        let tally = walker.tally.add_up();
        let Part { kind, thread, .. } = tally.cause()?.part;
        let cause = tally.causes_by_name().into_iter().next()?;
        let (ts, duration_ns) = (stretch.start, length(stretch));
        Some(Delay { ts, kind, thread, duration_ns, victim: self.who(*victim), cause })
    }
}
