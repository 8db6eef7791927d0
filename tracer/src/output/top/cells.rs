//! What a row says in each column. All of it is safe on a terminal.

use unicode_width::UnicodeWidthStr;

use super::arrangement::{id, name, uninterruptible};
use super::columns::Column;
use crate::analysis::summary::live::*;
use crate::analysis::summary::{Holder, policy_name};
use crate::output::summary::holder_label;
use crate::text::escape;
use crate::text::shorten::{head, tail};
use crate::text::units::*;
use crate::timeline::{Name, Nanos, State};

/// There was nothing to measure.
const NONE: &str = "-";

/// Text is shortened to `room` cells of the screen.
pub(super) fn text(column: Column, row: &Row, period: &Period, room: usize) -> String {
    let Row { labels, figures, .. } = row;
    let latency = figures.activity.cpu_wait;
    let wait = |length: Option<Nanos>| match latency.zip(length) {
        Some((all, length)) if all.worst_clipped && all.worst_ns == Some(length) => {
            format!(">{}", duration(length))
        }
        Some((_, length)) => duration(length),
        None if latency.is_none() || is_in_doubt(figures) => UNKNOWN.into(),
        None => NONE.into(),
    };
    let label = |name: Option<&Name>| or_unknown(name, escape::terminal);
    let cut = match column {
        Column::Name if matches!(row.key, Key::Cgroup(_)) => return tail(&label(name(row)), room),
        Column::Cgroup => return tail(&label(labels.cgroup.as_ref()), room),
        Column::Name => label(name(row)),
        Column::Id => or_unknown(id(labels), |id| id.to_string()),
        Column::Threads => figures.threads.to_string(),
        Column::Running
        | Column::Wait
        | Column::Throttled
        | Column::Io
        | Column::Uninterruptible => {
            let percent = |time| 100.0 * share(time, period.length());
            figure(time(column, row).map(percent), figures)
        }
        Column::P99 => wait(latency.and_then(|it| it.p99_ns)),
        Column::Max => wait(latency.and_then(|it| it.worst_ns)),
        Column::Switches => {
            let rate = figures.activity.switches as f64 * 1e9 / period.length().0.max(1) as f64;
            at_least(format!("{:.0}", rate.ceil()), figures)
        }
        Column::Culprit => culprit(figures, room),
        Column::Now => now(row),
        Column::Cpu => or_unknown(row.now.and_then(|now| now.cpu), |cpu| cpu.to_string()),
        Column::Nice => match labels.policy.and_then(policy_name) {
            Some("deadline") => "dl".into(),
            Some(policy @ ("fifo" | "rr" | "idle")) => policy.into(),
            _ => or_unknown(labels.nice, |nice| nice.to_string()),
        },
        Column::Process => {
            let pid = format!(" ({})", or_unknown(labels.pid, |pid| pid.to_string()));
            head(&label(labels.process.as_ref()), room.saturating_sub(pid.len())) + &pid
        }
    };
    head(&cut, room)
}

/// The time that a column shows as a percentage.
pub(super) fn time(column: Column, row: &Row) -> Option<Nanos> {
    let activity = &row.figures.activity;
    match column {
        Column::Running => Some(activity.running_ns),
        Column::Wait => activity.runnable_ns,
        Column::Throttled => activity.throttled_ns,
        Column::Io => activity.io_wait_ns,
        Column::Uninterruptible => uninterruptible(row),
        _ => None,
    }
}

pub(super) fn share(time: Nanos, of: Nanos) -> f64 {
    time.0 as f64 / of.0.max(1) as f64
}

/// So much was not seen that its figures are only the least that they can be.
fn is_in_doubt(figures: &Figures) -> bool {
    figures.unseen.0 > figures.activity.observed_ns.0 / 10
}

fn figure(value: Option<f64>, figures: &Figures) -> String {
    or_unknown(value, |value| {
        let decimals = usize::from(value > 0.0 && value < 99.95);
        at_least(format!("{value:.decimals$}"), figures)
    })
}

pub(super) fn at_least(figure: String, figures: &Figures) -> String {
    match is_in_doubt(figures) {
        false => figure,
        true if figure.trim_matches(['0', '.']).is_empty() => UNKNOWN.into(),
        true => format!(">{figure}"),
    }
}

/// Its share of the delay, and who it is. A tid is shown whole or not at all.
fn culprit(figures: &Figures, room: usize) -> String {
    let Some(Culprit { cause, time }) = &figures.culprit else { return String::new() };
    let lead =
        time.map_or("likely".into(), |time| format!("{:>4}", percent(time.0, figures.delay.0)));
    let room = room.saturating_sub(lead.len() + 1);
    let who = match cause {
        Cause::Held(Holder::Unknown) => return format!("{UNKNOWN:>4}"),
        Cause::Held(holder @ Holder::Threads(threads)) => {
            let whole = escape::terminal(holder_label(holder));
            if whole.width() <= room { whole } else { escape::terminal(&threads.name) }
        }
        Cause::Held(Holder::WakingCpu) => "CPU leaving idle".into(),
        Cause::Held(holder) => holder_label(holder),
        Cause::Quota(path) => {
            const LEAD: &str = "quota ";
            let path = or_unknown(path.as_ref(), escape::terminal);
            LEAD.to_owned() + &tail(&path, room.saturating_sub(LEAD.len()))
        }
        Cause::Uninterruptible { is_io, syscall } => {
            let what = if *is_io { "I/O" } else { "blocked" };
            syscall
                .as_ref()
                .map_or(what.into(), |it| format!("{what} in {}", escape::terminal(&**it)))
        }
    };
    format!("{lead} {who}")
}

fn now(row: &Row) -> String {
    let Some(now) = row.now else { return "gone".into() };
    let doing = match now.state {
        _ if now.is_throttled => "throttled",
        State::Running => "running",
        State::Runnable | State::Preempted | State::Waking if now.is_sampled => "runnable",
        State::Runnable | State::Preempted | State::Waking => "waiting",
        State::Sleeping | State::Idle | State::Parked => "asleep",
        State::UninterruptibleIo => "I/O",
        State::Uninterruptible => "blocked",
        State::Stopped | State::Traced => "stopped",
        State::Dead | State::Zombie => "gone",
        State::Unknown => UNKNOWN,
    };
    now.delayed_for.map_or(doing.into(), |time| format!("{doing} {}", duration(time)))
}
