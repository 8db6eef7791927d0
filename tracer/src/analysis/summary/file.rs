//! Summarises a trace file.

use std::path::Path;

use anyhow::{Result, ensure};

use super::filter::Missing;
use super::{Filter, Summary, SummaryBuilder};
use crate::analysis::window::Framer;
use crate::analysis::{Bounds, Window};
use crate::fxt::{self, Taps};
use crate::text::escape;
use crate::timeline::{Catalog, Event, Observer, Tracker, Utid};

/// The part of a trace that is wanted.
#[derive(Default)]
pub struct Request {
    pub bounds: Bounds,
    pub filter: Filter,
    /// Enough threads and processes for tables of this many rows. `None` is all of them.
    pub rows: Option<usize>,
}

/// Another analysis, which shares the summary's pass over a file.
pub trait Companion: Observer {
    /// Comes before any event.
    fn start(&mut self, _window: Window, _filter: &Filter) {}

    /// Events of this thread are about to come.
    fn expect(&self, _thread: Utid) {}

    /// Comes after the intervals that the event ends.
    fn event(&mut self, _event: &Event, _catalog: &Catalog) {}

    /// Comes after the last interval.
    fn end(&mut self, _catalog: &Catalog) {}
}

impl Companion for () {}

pub fn of_file(path: &Path, request: &Request) -> Result<Summary> {
    of_file_with(path, request, &mut ())
}

/// A file is read again if a wanted name proves to need its looser reading.
pub fn of_file_with<C: Companion + Default>(
    path: &Path,
    request: &Request,
    companion: &mut C,
) -> Result<Summary> {
    let (mut summary, missing) = read(path, request, request.filter.clone(), companion)?;
    if let Some(missed) = missing.loosely_found() {
        ensure!(
            path != Path::new("-") && path.is_file(),
            "no thread is named exactly {0}, and a stream cannot be read twice; give '{0}*'",
            escape::terminal(&missed.typed)
        );
        *companion = C::default();
        (summary, _) = read(path, request, missing.loosen(&request.filter), companion)?;
    }
    ensure!(
        !summary.filtered || !summary.threads.is_empty(),
        "no thread matches --thread or --pid; `report --all` lists their ids and names{}",
        summary.fault.map(|fault| format!("; {fault}")).unwrap_or_default()
    );
    Ok(summary)
}

fn read(
    path: &Path,
    request: &Request,
    filter: Filter,
    companion: &mut impl Companion,
) -> Result<(Summary, Missing)> {
    // A few more, since a table of waits ranks places, and not quite threads.
    let leaders = request.rows.filter(|&rows| rows < 1 << 20).map(|rows| rows + 64);
    let (mut missing, mut framer) = (Missing::all_of(&filter), Framer::new(request.bounds));
    let mut builder = SummaryBuilder { filter, leaders, ..SummaryBuilder::default() };
    let mut tracker = Tracker::default();
    let outcome = fxt::read(path, Taps::default(), |event, ahead| {
        if tracker.is_crowded() {
            if let Some(thread) = ahead.woken_later() {
                tracker.expect(thread);
                builder.expect(thread);
                companion.expect(thread);
            }
            if let Some(thread) = ahead.woken_soon() {
                builder.expect_details(thread);
            }
        }
        match *event {
            Event::Start(ref trace) => {
                builder.window = framer.start(trace);
                companion.start(builder.window, &builder.filter);
            }
            Event::Exit { thread, .. } => {
                tracker.catalog().threads.get(thread).inspect(|info| missing.strike_off(info));
            }
            _ => {}
        }
        tracker.apply(event, &mut (&mut builder, &mut *companion));
        builder.event(event);
        companion.event(event, tracker.catalog());
    })?;
    tracker.finish(&mut (&mut builder, &mut *companion));
    companion.end(tracker.catalog());
    tracker.catalog().threads.values().for_each(|info| missing.strike_off(info));
    outcome.explain(framer.finish(path, &tracker.catalog().trace, tracker.now()))?;
    drop(tracker);
    let mut summary = builder.finish();
    summary.file = (path != Path::new("-")).then(|| path.into());
    summary.fault = outcome.fault.map(|fault| fault.to_string());
    summary.stats.extend(outcome.skipped.into_iter().map(|(name, count)| (name.into(), count)));
    Ok((summary, missing))
}
