//! Summarises a trace file.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use jiff::tz::TimeZone;

use super::{Filter, Summary, SummaryBuilder};
use crate::analysis::{Moment, Window};
use crate::fxt;
use crate::timeline::{Catalog, Event, Observer, Tracker};

/// The part of a trace that is wanted.
#[derive(Default)]
pub struct Request {
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    pub filter: Filter,
    /// Enough threads and processes for tables of this many rows. `None` is all of them.
    pub rows: Option<usize>,
}

/// Another analysis, which shares the summary's pass over a file.
pub trait Companion: Observer {
    /// Comes before any event.
    fn start(&mut self, _window: Window, _filter: &Filter) {}

    /// Comes after the intervals that the event ends.
    fn event(&mut self, _event: &Event, _catalog: &Catalog) {}

    /// Comes after the last interval.
    fn end(&mut self, _catalog: &Catalog) {}
}

impl Companion for () {}

pub fn of_file(path: &Path, request: &Request) -> Result<Summary> {
    of_file_with(path, request, &mut ())
}

pub fn of_file_with(
    path: &Path,
    request: &Request,
    companion: &mut impl Companion,
) -> Result<Summary> {
    let zone = TimeZone::system();
    // A few more, since a table of waits ranks places, and not quite threads.
    let leaders = request.rows.filter(|&rows| rows < 1 << 20).map(|rows| rows + 64);
    let mut builder =
        SummaryBuilder { filter: request.filter.clone(), leaders, ..SummaryBuilder::default() };
    let (mut tracker, mut window) = (Tracker::default(), None);
    let outcome = fxt::read_foreseeing(path, |event, soon| {
        if let Some(thread) = soon.filter(|_| tracker.is_crowded()) {
            tracker.expect(thread);
            builder.expect(thread);
        }

        if let Event::Start(trace) = event {
            let resolved = window.insert(Window::resolve(request.from, request.to, trace, &zone));
            builder.window = resolved.as_ref().copied().unwrap_or_default();
            companion.start(builder.window, &request.filter);
        }
        tracker.apply(event, &mut (&mut builder, &mut *companion));
        builder.event(event);
        companion.event(event, tracker.catalog());
    })?;
    tracker.finish(&mut (&mut builder, &mut *companion));
    companion.end(tracker.catalog());
    let window = window
        .with_context(|| format!("{} is cut short before its first event", path.display()))??;
    window.check_overlap(&tracker.catalog().trace, tracker.now(), &zone)?;
    drop(tracker);
    let mut summary = builder.finish();
    ensure!(
        !summary.filtered || !summary.threads.is_empty(),
        "no thread matches; `report --all` lists their ids and names"
    );
    summary.file = (path != Path::new("-")).then(|| path.into());
    summary.fault = outcome.fault.map(|fault| fault.to_string());
    summary.stats.extend(outcome.skipped.into_iter().map(|(name, count)| (name.into(), count)));
    Ok(summary)
}
