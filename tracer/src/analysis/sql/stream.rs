//! The same rows as `Rows::of_file` gives, in batches, for a trace of any length.
//!
//! A row can depend on the trace's end: a name may be defined after its use, and a sleep may last
//! throughout. So a first reading keeps the names, the short tables and the states that outlast the
//! window, and a second one passes on the long tables as it goes.

use std::hash::Hasher;
use std::io::Read;
use std::iter::Peekable;
use std::sync::OnceLock;
use std::vec::IntoIter;

use anyhow::{Result, ensure};
use twox_hash::XxHash64;

use super::annotations::Annotations;
use super::load::Loader;
use super::rows::*;
use super::{TABLES, Table};
use crate::fxt::{self, Ahead, Taps};
use crate::timeline::*;

const BATCH_ROWS: usize = 125_000;
/// How many batches of slots are held.
const WINDOW: usize = 4;

/// What the first reading found.
pub struct Survey {
    pub trace: TraceInfo,
    /// XXH64 of the trace's bytes after decompression.
    pub digest: u64,
    batch_rows: usize,
    batches: Batches,
}

struct Batches {
    rows: Rows,
    late: Peekable<IntoIter<(usize, StateRow)>>,
    others_samples: Peekable<IntoIter<SampleRow>>,
    latest_runs: LatestRuns,
}

impl Survey {
    pub fn of(source: impl Read + Send) -> Result<Self> {
        Self::with_batches_of(BATCH_ROWS, source)
    }

    pub(super) fn with_batches_of(batch_rows: usize, source: impl Read + Send) -> Result<Self> {
        let (mut tracker, mut loader) = (Tracker::default(), Loader::default());
        let (mut annotations, mut hasher) = (Annotations::default(), XxHash64::default());
        let discard = |Rows { samples, glimpses, usages, .. }: &mut Rows| {
            samples.clear();
            glimpses.clear();
            usages.clear();
        };
        let taps = Taps {
            bytes: Some(&mut |bytes| hasher.write(bytes)),
            others: Some(&mut |scanned| annotations.record(scanned)),
        };
        let outcome = fxt::read_from(source, taps, |event, ahead| {
            loader.apply(&mut tracker, event, ahead);
            discard(&mut loader.rows);
            if loader.slots.len() >= WINDOW * batch_rows {
                drop(loader.slots.take(batch_rows));
            }
        })?;
        ensure!(loader.has_started, "it {}", fxt::ReadOutcome::UNSTARTED);
        tracker.finish(&mut loader);
        discard(&mut loader.rows);
        let mut late = std::mem::take(&mut loader.slots).late;
        late.sort_unstable_by_key(|&(slot, _)| slot);
        let trace = loader.catalog.trace.clone();
        let mut rows = loader.finish(tracker.now(), annotations, outcome);
        let batches = Batches {
            late: late.into_iter().peekable(),
            others_samples: std::mem::take(&mut rows.samples).into_iter().peekable(),
            latest_runs: LatestRuns::default(),
            rows,
        };
        Ok(Self { trace, digest: hasher.finish(), batch_rows, batches })
    }

    /// What a reader of the tables should know, one sentence each.
    pub fn caveats(&self) -> &[String] {
        &self.batches.rows.caveats
    }

    /// Reads the same bytes again, and calls `each` with the next rows of one table or another.
    pub fn stream(
        self,
        source: impl Read + Send,
        mut each: impl FnMut(&'static Table, &Rows) -> Result<()>,
    ) -> Result<()> {
        let Self { digest, batch_rows, mut batches, .. } = self;
        let (mut tracker, mut loader) = (Tracker::default(), Loader::default());
        let (mut hasher, mut outcome) = (XxHash64::default(), Ok(()));
        let read = |event: &Event, ahead: Ahead| {
            if outcome.is_err() {
                return;
            }
            loader.apply(&mut tracker, event, ahead);
            let Rows { samples, glimpses, usages, .. } = &loader.rows;
            if loader.slots.len() >= WINDOW * batch_rows {
                outcome = batches.pass_states(&mut loader, batch_rows, &mut each);
            } else if samples.len() + glimpses.len() + usages.len() >= batch_rows {
                outcome = batches.pass_samples(&mut loader.rows, &mut each);
            }
        };
        let taps = Taps { bytes: Some(&mut |bytes| hasher.write(bytes)), others: None };
        fxt::read_from(source, taps, read)?;
        outcome?;
        ensure!(hasher.finish() == digest, "the trace changed while it was being read");
        tracker.finish(&mut loader);
        while loader.slots.len() > 0 {
            batches.pass_states(&mut loader, batch_rows, &mut each)?;
        }
        batches.pass_samples(&mut loader.rows, &mut each)?;
        batches.rows.samples.extend(batches.others_samples);
        TABLES.iter().try_for_each(|table| each(table, &batches.rows))
    }
}

type Each<'a> = &'a mut dyn FnMut(&'static Table, &Rows) -> Result<()>;

/// Between calls, the long tables of `rows` are empty.
impl Batches {
    fn pass_states(&mut self, loader: &mut Loader, count: usize, each: Each) -> Result<()> {
        let rows = &mut self.rows;
        // The first reading has found them all.
        loader.slots.late.clear();
        let (first, slots) = loader.slots.take(count);
        rows.states.extend(slots);
        let end = first + rows.states.len();
        while let Some((slot, row)) = self.late.next_if(|&(slot, _)| slot < end) {
            rows.states[slot - first] = row;
        }
        rows.settle_slots();
        rows.waker_distances = self.latest_runs.wakers(rows).into();
        pass(&["thread_state", "sched"], rows, each)?;
        rows.first_ids.state += rows.states.len();
        rows.first_ids.run += rows.runs().len();
        rows.states.clear();
        rows.idle.clear();
        rows.runs = OnceLock::new();
        Ok(())
    }

    fn pass_samples(&mut self, loaded: &mut Rows, each: Each) -> Result<()> {
        let rows = &mut self.rows;
        for own in loaded.samples.drain(..) {
            while let Some(earlier) = self.others_samples.next_if(|other| other.ts < own.ts) {
                rows.samples.push(earlier);
            }
            rows.samples.push(own);
        }
        rows.glimpses.append(&mut loaded.glimpses);
        rows.usages.append(&mut loaded.usages);
        pass(&["counter", "state_sample", "thread_usage"], rows, each)?;
        rows.first_ids.sample += rows.samples.len();
        rows.samples.clear();
        rows.glimpses.clear();
        rows.usages.clear();
        Ok(())
    }
}

fn pass(names: &[&str], rows: &Rows, each: Each) -> Result<()> {
    let mut tables = TABLES.iter().filter(|table| names.contains(&table.name));
    tables.try_for_each(|table| each(table, rows))
}
