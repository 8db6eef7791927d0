//! Points in a trace as people write them: offsets, and the wall-clock times of logs.

use std::str::FromStr;

use anyhow::{Context, Result};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ToSpan};

use crate::timeline::{Nanos, Timestamp, TraceInfo};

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

fn on_wall(ts: Timestamp, wall_offset_ns: Option<i64>) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_nanosecond(i128::from(ts.0) + i128::from(wall_offset_ns?)).ok()
}

/// What a clock in `zone` showed at `ts`.
pub fn wall_time(ts: Timestamp, wall_offset_ns: Option<i64>, zone: &TimeZone) -> Option<String> {
    let local = on_wall(ts, wall_offset_ns)?.to_zoned_datetime(zone.clone());
    Some(local.strftime("%F %T%.3f %z").to_string())
}

impl Moment {
    /// `zone` is that of wall-clock times that name none.
    pub(super) fn resolve(self, trace: &TraceInfo, zone: &TimeZone) -> Result<Timestamp> {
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
            let instant = unix_time(text.trim_start_matches('@'));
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

/// Ten digits of seconds span the years 2001 to 2286, so the number of digits tells the unit.
fn unix_time(number: &str) -> Option<jiff::Timestamp> {
    let digits = number.split('.').next()?.len();
    let unit =
        ["s", "ms", "us", "ns"].get(digits.checked_sub(10).filter(|more| more % 3 == 0)? / 3)?;
    jiff::Timestamp::from_duration(format!("{number}{unit}").parse().ok()?).ok()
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
