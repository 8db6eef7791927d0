//! The part of a trace that `--from` and `--to` choose.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;

use super::{Moment, wall_time};
use crate::fxt;
use crate::timeline::{Nanos, Timestamp, TraceInfo};

// A doc comment would replace the help text of each command that has these.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Bounds {
    /// Start here: an offset (685ms, 1.5s) or a wall-clock time (14:03:22.5, 2027-01-02T14:03:22Z)
    #[arg(long, value_name = "T")]
    pub from: Option<Moment>,

    /// Stop here
    #[arg(long, value_name = "T")]
    pub to: Option<Moment>,
}

/// Makes a window of bounds while a file is read, since they depend on its start and its end.
pub(super) struct Framer {
    bounds: Bounds,
    zone: TimeZone,
    window: Option<Result<Window>>,
}

/// From `from` up to, but not including, `to`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Default for Window {
    #[inline]
    fn default() -> Self {
        Self { from: Timestamp(0), to: Timestamp::MAX }
    }
}

impl Bounds {
    pub fn resolve(self, trace: &TraceInfo, zone: &TimeZone) -> Result<Window> {
        let place = |moment: Option<Moment>| moment.map(|it| it.resolve(trace, zone)).transpose();
        let (from, to) = (place(self.from)?, place(self.to)?);
        let window = Window { from: from.unwrap_or_default(), to: to.unwrap_or(Timestamp::MAX) };
        ensure!(window.to > trace.ts, "--to is not after the trace's start{}", began(trace, zone));
        ensure!(window.from < window.to, "--from must be earlier than --to");
        Ok(window)
    }
}

impl Framer {
    pub fn new(bounds: Bounds) -> Self {
        Self { bounds, zone: TimeZone::system(), window: None }
    }

    /// Bounds that make no window give the whole trace here, and an error from `finish`.
    pub fn start(&mut self, trace: &TraceInfo) -> Window {
        let window = self.window.insert(self.bounds.resolve(trace, &self.zone));
        window.as_ref().copied().unwrap_or_default()
    }

    /// Fails if the trace at `path`, which ended at `end`, has nothing in the window.
    pub fn finish(self, path: &Path, trace: &TraceInfo, end: Timestamp) -> Result<Window> {
        let empty = || format!("{} {}", fxt::input_name(path), fxt::ReadOutcome::UNSTARTED);
        let window = self.window.with_context(empty)??;
        ensure!(
            window.from <= trace.ts || window.from < end,
            "--from is past the trace's end, which is {:.3?} after its start{}",
            std::time::Duration::from(end - trace.ts),
            began(trace, &self.zone)
        );
        Ok(window)
    }
}

impl Window {
    #[inline]
    pub fn contains(self, ts: Timestamp) -> bool {
        self.from <= ts && ts < self.to
    }

    /// How much of a stretch lies inside. `None` if no part of it does.
    #[inline]
    pub fn overlap(self, start: Timestamp, end: Timestamp) -> Option<Nanos> {
        let inside = end.min(self.to) - start.max(self.from);
        (inside > Nanos::ZERO || self.contains(start)).then_some(inside)
    }
}

fn began(trace: &TraceInfo, zone: &TimeZone) -> String {
    let start = wall_time(trace.ts, trace.wall_offset_ns, zone);
    start.map(|start| format!(" at {start}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp(5_000_000_000);

    /// A trace that starts a second before the new year, in a zone one hour ahead of UTC.
    fn window(from: &str, to: &str) -> Result<Window> {
        let wall: jiff::Timestamp = "2026-12-31T22:59:59Z".parse().unwrap();
        let wall_offset_ns = Some(wall.as_nanosecond() as i64 - START.0 as i64);
        let trace = TraceInfo { ts: START, wall_offset_ns, ..TraceInfo::default() };
        let parse = |text: &str| Some(text.parse().unwrap_or_else(|why| panic!("{text}: {why}")));
        let bounds = Bounds { from: parse(from), to: parse(to) };
        bounds.resolve(&trace, &TimeZone::fixed(jiff::tz::offset(1)))
    }

    /// Every usual way to write one moment gives the same timestamp.
    #[test]
    fn spellings_agree() {
        let spellings = "2s|2000ms|+2.000 s|1s 1000000µs|00:00:01|0:00:01|[00:00:01,000]|\
            2027-01-01 00:00:01|2027/01/01 00:00:01|2026-12-31T23:00:01Z|2026-12-31 23:00:01 UTC|\
            2026-12-31 18:00:01 -0500|Jan  1 00:00:01|Jan 01 00:00:01.000000|\
            [01/Jan/2027:01:00:01 +0200]|1798758001|@1798758001.0|\
            1798758001000|1798758001000000|1798758001000000000";
        for text in spellings.split('|') {
            assert_eq!(
                window(text, "1h").unwrap().from,
                START + Nanos::from_millis(2000),
                "{text}"
            );
        }
        let half = START + Nanos::from_millis(500);
        assert_eq!(window("0", ".5s").unwrap(), Window { from: START, to: half });
        for text in ["23:59:59.5", "1798757999.5", "1798757999500", "Dec 31 23:59:59.5"] {
            assert_eq!(window("23:59:58", text).unwrap().to, half, "{text}");
        }
    }

    /// What is ambiguous, or names no part of the trace, is refused with the reason.
    #[test]
    fn mistakes_are_explained() {
        for text in ["5", "1.5", "17987580010"] {
            assert!(text.parse::<Moment>().unwrap_err().contains("needs a unit"));
        }
        for text in ["", "soon", "-1s", "25:00", "10:00+02:00"] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
        let error = |from, to| window(from, to).unwrap_err().to_string();
        assert_eq!(error("2s", "1s"), "--from must be earlier than --to");
        assert!(error("20:00", "21:00").contains("start at 2026-12-31 23:59:59.000 +01"));
    }
}
