//! The answer to "why was it slow?", on one screen.

mod notes;
#[cfg(test)]
mod tests;
mod tree;
mod words;

use std::path::Path;

pub(super) use self::words::cause;
use super::command::why_command;
use super::table::Page;
use crate::analysis::blame::*;
use crate::text::units::*;
use crate::timeline::Nanos;

const WIDTH: u16 = 100;
const NARROWEST: u16 = 40;
const HEIGHT: usize = 23;
/// The tree keeps this many rows, however much else there is to say.
const LEAST_ROWS: usize = 6;
const INDENT: &str = "       ";
/// A shorter delay is everyday scheduling, and has no culprit worth naming.
const NOTABLE: Nanos = Nanos::from_millis(1);
/// A delay this long comes before a cause that may be only a wait for work.
const STALL: Nanos = Nanos::from_millis(10);

/// `file` is the trace's path, for the commands that zoom in.
pub fn why(blame: &Blame, file: &Path) -> String {
    why_within(blame, file, WIDTH, HEIGHT)
}

/// For a screen of another size.
pub fn why_within(blame: &Blame, file: &Path, width: u16, height: usize) -> String {
    let width = width.max(NARROWEST);
    let page = || Page::new(width);
    let (mut head, mut foot) = (page(), page());
    head.paragraph("", &title(blame));
    head.lines.push(String::new());
    foot.lines.push(String::new());
    notes::leading(blame).for_each(|note| head.paragraph("NOTE   ", &note));
    let has_stall = blame.worst().first().is_some_and(|delay| delay.duration_ns >= STALL);
    let may_be_idle = |cause: &Cause| cause.idle || (cause.ends_asleep() && has_stall);
    let is_idle = blame.causes_by_name.first().is_some_and(may_be_idle);
    if is_idle {
        worst(&mut head, blame, file, true);
    }
    causes(&mut head, blame);
    head.lines.push(String::new());
    if !is_idle {
        worst(&mut foot, blame, file, false);
    }
    notes::sentences(blame).for_each(|note| foot.paragraph("NOTE   ", &note));
    let room = height.saturating_sub(head.lines.len() + foot.lines.len()).max(LEAST_ROWS);
    head.lines.extend(tree::rows(blame, width.into(), room));
    if foot.lines.len() > 1 {
        head.lines.append(&mut foot.lines);
    }
    head.finish()
}

fn title(blame: &Blame) -> String {
    let (first, wall) = (&blame.threads[0], duration(blame.wall_ns));
    let threads = counted(blame.threads.len() as u64, "thread");
    let mut title = match blame.chosen_by {
        Choice::Process => format!("{} ({}, {threads})", words::subject(blame), words::name(first)),
        _ if blame.threads.len() > 1 => format!("{} ({threads})", words::subject(blame)),
        _ => format!("{} (tid {})", words::name(first), or_unknown(first.tid, |it| it.to_string())),
    };
    title += &format!(", {wall} observed{}", if blame.threads.len() > 1 { " in all" } else { "" });
    if blame.start_ns > blame.trace_start_ns {
        title += &format!(" from {}", offset(blame.start_ns - blame.trace_start_ns));
    }
    if blame.chosen_by == Choice::WorstVictim {
        title += "; chosen as the thread that was held up most";
    }
    if let Some(trigger) = &blame.trigger {
        title += &format!("; chosen by the trigger: {}", super::watch::trigger(trigger));
    }
    title
}

fn causes(page: &mut Page, blame: &Blame) {
    let Some((first, rest)) = blame.causes_by_name.split_first() else { return };
    let subject = words::subject(blame);
    let line = |cause: &Cause| {
        let (time, wall) = (cause.part.duration_ns, blame.wall_ns);
        format!(
            "{} ({}): {}",
            duration(time),
            percent(time.0, wall.0),
            words::cause(cause, &subject)
        )
    };
    let mut text = line(first);
    let own_run = blame.outline.iter().map(|node| &node.part).find(|part| part.is_own_running());
    let ran = own_run.map(|part| part.duration_ns).unwrap_or_default();
    // A pool's idle threads must not hide what happened to the others.
    let scale = blame.wall_ns.min(blame.duration_ns).0;
    let least = if first.idle || first.ends_asleep() {
        scale / 20
    } else {
        (scale / 10).max(first.part.duration_ns.0 / 3)
    };
    let second = rest.iter().find(|it| !it.idle && it.part.duration_ns.0 >= least);
    let sleeps = first.part.kind == Kind::Timer && words::is_plain_sleep(&first.part.details);
    let sleeps = sleeps && !blame.notes.iter().any(|it| matches!(it, Note::LivingChild { .. }));
    if first.through.is_empty() && (sleeps || first.part.is_own_running()) && second.is_none() {
        text += " Nobody else is to blame for that.";
    }
    if ran > first.part.duration_ns {
        text += &format!(" Its own work took longer: {}.", percent(ran.0, blame.wall_ns.0));
    }
    page.paragraph("CAUSE  ", &text);
    second.inspect(|cause| page.paragraph("ALSO   ", &line(cause)));
}

fn worst(page: &mut Page, blame: &Blame, file: &Path, leads: bool) {
    const LABEL: &str = "WORST  ";
    let Some(longest) = blame.worst().first().map(|delay| delay.duration_ns) else {
        if leads {
            page.paragraph(LABEL, "No wait for a CPU, a quota or I/O was seen.");
        }
        return;
    };
    let shown = blame.worst().iter().take(if leads { 3 } else { 2 }).enumerate();
    for (rank, delay) in shown {
        let time = delay.duration_ns;
        // Nothing is left to zoom in on, or it is not like the worst.
        if time.0 > blame.duration_ns.0 / 10 * 9 && !leads
            || rank > 0 && (time < NOTABLE || time.0 < longest.0 / 4)
        {
            break;
        }
        let label = if rank == 0 { LABEL } else { INDENT };
        let when = format!("{} at {}", duration(time), offset(delay.ts - blame.trace_start_ns));
        let command = zoom(blame, delay, file);
        let culprit = |cause: &Cause| (cause.part.kind, cause.part.group.clone().map(|it| it.name));
        let is_news = blame.causes_by_name.first().map(culprit) != Some(culprit(&delay.cause));
        // A command is never wrapped, so that it can be copied.
        if time >= NOTABLE && is_news && (leads || rank == 0 && time.0 >= blame.duration_ns.0 / 100)
        {
            let sentence = words::cause(&delay.cause, &words::name(&delay.victim));
            page.paragraph(label, &format!("{when}: {sentence}"));
            page.lines.push(format!("{INDENT}  {command}"));
        } else {
            let only = if leads && time < NOTABLE { "only " } else { "" };
            page.lines.push(format!("{label}{only}{when}: {command}"));
        }
    }
}

fn zoom(blame: &Blame, delay: &Delay, file: &Path) -> String {
    let window = (delay.ts - blame.trace_start_ns, delay.duration_ns);
    why_command(Some(file), Some((delay.victim.tid, &delay.victim.name)), Some(window))
}
