//! The part of a trace that `--from` and `--to` choose.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ToSpan};

use crate::timeline::{Nanos, Timestamp, TraceInfo};

/// A point in a trace, as a person names it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// From the trace's start.
    Offset(Nanos),
    Instant(jiff::Timestamp),
    Local(DateTime),
    /// In the year that puts it nearest to the trace.
    Yearless(DateTime),
    /// On the day that puts it nearest to the trace.
    TimeOfDay(Time),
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

impl Window {
    /// `zone` is that of wall-clock times that name none.
    pub fn resolve(
        from: Option<Moment>,
        to: Option<Moment>,
        trace: &TraceInfo,
        zone: &TimeZone,
    ) -> Result<Self> {
        let place = |moment: Option<Moment>| moment.map(|it| it.resolve(trace, zone)).transpose();
        let (from, to) = (place(from)?, place(to)?);
        let window = Self { from: from.unwrap_or_default(), to: to.unwrap_or(Timestamp::MAX) };
        ensure!(window.to > trace.ts, "--to is not after the trace's start{}", began(trace, zone));
        ensure!(window.from < window.to, "--from must be earlier than --to");
        Ok(window)
    }

    /// Fails if a trace that ended at `end` has nothing in the window.
    pub fn check_overlap(self, trace: &TraceInfo, end: Timestamp, zone: &TimeZone) -> Result<()> {
        ensure!(
            self.from <= trace.ts || self.from < end,
            "--from is past the trace's end, which is {:.3?} after its start{}",
            std::time::Duration::from(end - trace.ts),
            began(trace, zone)
        );
        Ok(())
    }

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

fn on_wall(ts: Timestamp, wall_offset_ns: Option<i64>) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_nanosecond(i128::from(ts.0) + i128::from(wall_offset_ns?)).ok()
}

/// What a clock in `zone` showed at `ts`.
pub fn wall_time(ts: Timestamp, wall_offset_ns: Option<i64>, zone: &TimeZone) -> Option<String> {
    let local = on_wall(ts, wall_offset_ns)?.to_zoned_datetime(zone.clone());
    Some(local.strftime("%F %T%.3f %z").to_string())
}

fn began(trace: &TraceInfo, zone: &TimeZone) -> String {
    let start = wall_time(trace.ts, trace.wall_offset_ns, zone);
    start.map(|start| format!(" at {start}")).unwrap_or_default()
}

impl Moment {
    fn resolve(self, trace: &TraceInfo, zone: &TimeZone) -> Result<Timestamp> {
        let start = on_wall(trace.ts, trace.wall_offset_ns)
            .context("this trace has no wall-clock time: give an offset such as 1.5s");
        let (start, candidates) = match self {
            Self::Offset(offset) => return Ok(trace.ts + offset),
            Self::Instant(instant) => return Ok(shifted(trace.ts, instant.duration_since(start?))),
            Self::Local(local) => (start?, vec![local]),
            Self::Yearless(local) => {
                let start = start?;
                let year = zone.to_datetime(start).year();
                let in_year = |year| local.with().year(year).build().ok();
                (start, (year - 1..=year + 1).filter_map(in_year).collect())
            }
            Self::TimeOfDay(time) => {
                let start = start?;
                let today = zone.to_datetime(start).date().to_datetime(time);
                (start, [-1, 0, 1].map(|days| today.saturating_add(days.days())).into())
            }
        };
        // When clocks go back, a local time happens twice.
        let readings = |local| {
            let ambiguous = zone.to_ambiguous_timestamp(local);
            ambiguous.earlier().into_iter().chain(ambiguous.later())
        };
        let distances =
            candidates.into_iter().flat_map(readings).map(|it| it.duration_since(start));
        let nearest = distances.min_by_key(|distance| distance.abs());
        Ok(shifted(trace.ts, nearest.context("no such date is near the trace")?))
    }
}

fn shifted(ts: Timestamp, by: SignedDuration) -> Timestamp {
    let span = Nanos::from(by.unsigned_abs());
    if by.is_negative() { ts - span } else { ts + span }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_start_matches(['[', '+']).trim_end_matches(']');
        if text.trim_start_matches('@').parse::<f64>().is_ok() && text != "0" {
            // Ten digits of seconds span the years 2001 to 2286.
            let seconds = text.trim_start_matches('@');
            let is_unix_time = seconds.split('.').next().is_some_and(|whole| whole.len() == 10);
            let instant = jiff::Timestamp::strptime("%s%.f", seconds).ok().filter(|_| is_unix_time);
            return instant.map(Self::Instant).ok_or("an offset needs a unit, as in 685ms or 1.5s");
        }
        let offset = text.strip_prefix('.').map_or(text.into(), |rest| format!("0.{rest}"));
        if let Ok(offset) = humantime::parse_duration(&offset) {
            return Ok(Self::Offset(offset.into()));
        }
        wall_clock(text).ok_or(
            "expected an offset such as 685ms, or a time such as 14:03:22.5 or 2027-01-02T14:03:22Z",
        )
    }
}

/// The forms that ISO 8601, syslog, Go, nginx and Apache write.
fn wall_clock(text: &str) -> Option<Moment> {
    let iso = text.replace('/', "-").replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    let apache = || jiff::Timestamp::strptime("%d/%b/%Y:%T %z", text);
    // Any leap year will do.
    let syslog = || DateTime::strptime("%Y %b %e %T%.f", format!("2000 {text}"));
    // The library would ignore an offset after a time of day.
    let time_of_day = || match text.contains(':') && !text.contains(['+', '-']) {
        true => format!("{}{text}", if text.find(':') == Some(1) { "0" } else { "" }).parse().ok(),
        false => None,
    };
    (iso.parse().or_else(|_| apache()).ok().map(Moment::Instant))
        .or_else(|| iso.parse().ok().map(Moment::Local))
        .or_else(|| syslog().ok().map(Moment::Yearless))
        .or_else(|| time_of_day().map(Moment::TimeOfDay))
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
        Window::resolve(parse(from), parse(to), &trace, &TimeZone::fixed(jiff::tz::offset(1)))
    }

    /// Every usual way to write one moment gives the same timestamp.
    #[test]
    fn spellings_agree() {
        let spellings = "2s|2000ms|+2.000 s|1s 1000000µs|00:00:01|0:00:01|[00:00:01,000]|\
            2027-01-01 00:00:01|2027/01/01 00:00:01|2026-12-31T23:00:01Z|2026-12-31 23:00:01 UTC|\
            2026-12-31 18:00:01 -0500|Jan  1 00:00:01|Jan 01 00:00:01.000000|\
            [01/Jan/2027:01:00:01 +0200]|1798758001|@1798758001.0";
        for text in spellings.split('|') {
            assert_eq!(
                window(text, "1h").unwrap().from,
                START + Nanos::from_millis(2000),
                "{text}"
            );
        }
        let half = START + Nanos::from_millis(500);
        assert_eq!(window("0", ".5s").unwrap(), Window { from: START, to: half });
        assert_eq!(window("23:59:58", "23:59:59.5").unwrap().to, half);
    }

    /// What is ambiguous, or names no part of the trace, is refused with the reason.
    #[test]
    fn mistakes_are_explained() {
        for text in ["5", "1.5", "1798758001000"] {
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
