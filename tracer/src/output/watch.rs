//! What `watch` says of each trigger.

use jiff::tz::TimeZone;

use super::summary::thread_label;
use super::why;
use crate::analysis::{Catch, Triggered, wall_time};
use crate::text::escape;
use crate::text::units::*;
use crate::timeline::TriggerKind;

/// `logger (145) waited 30.1ms for a CPU`.
pub(super) fn trigger(trigger: &Triggered) -> String {
    let who = trigger.thread.as_ref();
    let who = who.map_or_else(|| "a thread".into(), |it| thread_label(&it.name, it.tid));
    let least = if trigger.at_least == Some(true) { "at least " } else { "" };
    let time = format!("{least}{}", or_unknown(trigger.duration_ns, duration));
    match trigger.kind {
        TriggerKind::CpuWait => format!("{who} waited {time} for a CPU"),
        TriggerKind::Throttled => format!("{who} was throttled for {time}"),
        TriggerKind::Uninterruptible => format!("{who} waited {time}, uninterruptibly"),
        TriggerKind::Signal => "SIGUSR1 asked for a trace".into(),
    }
}

/// One line, without its end.
pub fn catch(catch: &Catch) -> String {
    let time = wall_time(catch.trigger.ts, Some(catch.wall_offset_ns), &TimeZone::system());
    let mut line = format!("{} {}.", time.unwrap_or_default(), trigger(&catch.trigger));
    if let Some((cause, victim)) = catch.cause.as_ref().zip(catch.trigger.thread.as_ref()) {
        let sentence = why::cause(cause, &escape::text(&victim.name));
        line += &format!(" For {}, {sentence}", duration(cause.part.duration_ns));
    }
    for (number, when) in
        [(catch.other_waits, "in the same trace"), (catch.skipped_waits, "in the last cool-down")]
    {
        if number > 0 {
            line += &format!(" {} {when}.", counted(number, "more long wait"));
        }
    }
    if catch.lost_events > 0 {
        line += &format!(" {} lost.", counted(catch.lost_events, "event"));
    }
    line += &match (&catch.file, &catch.error) {
        (Some(file), _) => format!(" Saved {} to {file}", duration(catch.trace_duration_ns)),
        (None, error) => format!(" NOT SAVED: {}", error.as_deref().unwrap_or_default()),
    };
    escape::terminal(line)
}
