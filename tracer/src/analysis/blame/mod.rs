//! Why a thread was slow: its time, split into parts that add up and followed to their causes.
//!
//! Give a stream's events to a [`HistoryBuilder`]. Its [`History`] then explains any [`Subject`].

mod builder;
mod causes;
mod detours;
mod entry;
mod episodes;
mod file;
mod forest;
mod history;
mod longest;
mod model;
mod names;
mod notes;
mod publish;
mod requests;
mod subject;
mod sweep;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod totals;
mod track;
mod walk;

use anyhow::{Context as _, Result};

pub use self::builder::HistoryBuilder;
use self::episodes::Episodes;
pub use self::file::of_file;
pub use self::history::History;
use self::history::{Stretch, length};
pub use self::model::*;
use self::subject::Selection;
pub use self::subject::Subject;
use self::tally::Tally;
use self::walk::Walker;
use crate::timeline::*;

impl History {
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
        let worst_delays: Vec<_> =
            episodes.finish().iter().filter_map(|it| self.delay(it.victim, &it.stretch)).collect();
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
            longest_waits: self.longest_waits(&threads, worst_delays.first()),
            worst_delays,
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

    fn delay(&self, victim: Utid, stretch: &Stretch) -> Option<Delay> {
        let mut walker = Walker::new(self, &[victim]);
        walker.walk(victim, stretch.clone());
        let tally = walker.tally.add_up();
        let Part { kind, thread, .. } = tally.cause()?.part;
        let cause = tally.causes_by_name().into_iter().next()?;
        let (ts, duration_ns) = (stretch.start, length(stretch));
        Some(Delay { ts, kind, thread, duration_ns, victim: self.who(victim), cause })
    }
}
