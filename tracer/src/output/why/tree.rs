//! The breakdown as indented rows, of which only the largest fit.

use std::cmp::Reverse;

use super::words;
use crate::analysis::blame::*;
use crate::text::escape;
use crate::text::units::*;
use crate::timeline::Nanos;

struct Row {
    time: Nanos,
    text: String,
    /// Follows the text if the children are shown.
    lead_in: &'static str,
    children: Vec<Row>,
}

/// At most `room` lines.
pub fn rows(blame: &Blame, width: usize, room: usize) -> Vec<String> {
    let rows = of_nodes(&blame.outline, None);
    let mut floor = blame.wall_ns.min(blame.duration_ns).0 / 300;
    loop {
        let mut lines = Vec::new();
        print(&rows, 0, blame.wall_ns, Nanos(floor), width, &mut lines);
        if lines.len() <= room {
            return lines;
        }
        // One long chain is left. Its ends say most.
        if floor > blame.wall_ns.0 / 3 {
            lines.splice(room / 2..lines.len() + 1 - room.div_ceil(2), [format!("{:18}…", "")]);
            return lines;
        }
        floor += floor / 4 + 1;
    }
}

fn print(
    rows: &[Row],
    depth: usize,
    wall: Nanos,
    floor: Nanos,
    width: usize,
    lines: &mut Vec<String>,
) {
    let line = |time: Nanos, text: &str| {
        let share = if depth == 0 { percent(time.0, wall.0) } else { String::new() };
        let line = format!("{:>1$} {share:>4}  ", duration(time), 8 + 2 * depth);
        let mut line = line + &escape::terminal(text);
        if let Some((cut, _)) = line.char_indices().nth(width - 1) {
            line.replace_range(cut.., "…");
        }
        line
    };
    let mut shown = rows.partition_point(|row| row.time >= floor).max(1);
    let rest: Nanos = rows[shown..].iter().map(|row| row.time).sum();
    // The subject's own time is accounted for in full.
    let rest_matters = rest >= floor || depth == 0;
    if shown + 1 == rows.len() && rest_matters {
        shown += 1;
    }
    for row in &rows[..shown] {
        if row.children.is_empty() || row.time < floor {
            lines.push(line(row.time, &row.text));
        } else {
            let whole = line(row.time, &format!("{}{}", row.text, row.lead_in));
            lines.push(if whole.ends_with('…') {
                line(row.time, &format!("{}:", row.text))
            } else {
                whole
            });
            print(&row.children, depth + 1, wall, floor, width, lines);
        }
    }
    if shown < rows.len() && rest_matters {
        lines.push(line(rest, &counted((rows.len() - shown) as u64, "smaller part")));
    }
}

/// `awaited` are the threads whose doings these are, or `None` for the subject's own.
fn of_nodes(nodes: &[Node], awaited: Option<&Group>) -> Vec<Row> {
    // Where links are left out, or the wakers are many, a row says whose time it is.
    let owner = |threads: Option<&Group>| match threads.zip(awaited) {
        Some((threads, awaited)) if !is_among(threads, awaited) => {
            format!("{}: ", words::group(threads))
        }
        _ => String::new(),
    };
    let (waits, others): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|node| node.part.kind == Kind::CpuWait);
    let mut rows: Vec<_> = others.into_iter().map(|node| row(node, owner)).collect();
    if let [largest, ..] = waits[..] {
        let time: Nanos = waits.iter().map(|node| node.part.duration_ns).sum();
        let has_nearly_all = |is_like: &dyn Fn(&Part) -> bool| {
            let like = waits.iter().filter(|node| is_like(&node.part));
            like.map(|node| node.part.duration_ns).sum::<Nanos>().0 >= time.0 - time.0 / 20
        };
        let (first, name) = (&largest.part, |it: &Part| it.waiters.clone().map(|it| it.name));
        let is_one_cpu = has_nearly_all(&|part| part.details.cpu == first.details.cpu);
        let is_one_waiter = has_nearly_all(&|part| name(part) == name(first));
        let cpu = if is_one_cpu { words::cpu(first) } else { "a CPU".into() };
        let text =
            format!("{}waiting for {cpu}", owner(first.waiters.as_ref().filter(|_| is_one_waiter)));
        let holder = |node: &&Node| {
            let Part { details, duration_ns, .. } = &node.part;
            let mut text = match (&node.part.group, details.held_by) {
                (Some(holders), _) => words::culprit(holders),
                (None, Some(HeldBy::Idle)) => "nothing: it was idle".into(),
                (None, _) => "something that was not observed".into(),
            };
            text.extend(details.cpu.filter(|_| !is_one_cpu).map(|cpu| format!(", on CPU {cpu}")));
            text.extend(
                node.part
                    .waiters
                    .iter()
                    .filter(|waiters| !is_one_waiter && waiters.name.is_some())
                    .map(|waiters| format!(", while {} waited", words::group(waiters))),
            );
            Row { time: *duration_ns, text, lead_in: "", children: Vec::new() }
        };
        rows.push(Row {
            time,
            text,
            lead_in: ", which ran",
            children: waits.iter().map(holder).collect(),
        });
    }
    rows.sort_by_key(|row| Reverse(row.time));
    rows
}

fn is_among(threads: &Group, awaited: &Group) -> bool {
    match awaited.count {
        1 => threads.count == 1 && threads.first == awaited.first,
        _ => threads.count > 1 && threads.name.is_some() && threads.name == awaited.name,
    }
}

fn row(Node { part, children }: &Node, owner: impl Fn(Option<&Group>) -> String) -> Row {
    let waits = part.details.waits.map(|waits| format!(", {}", counted(waits, "wait")));
    let (time, waits) = (part.duration_ns, waits.unwrap_or_default());
    let (Kind::Blocked, Some(awaited)) = (part.kind, &part.group) else {
        let is_counted = matches!(part.kind, Kind::Timer | Kind::Io | Kind::Irq);
        let waits = if is_counted { waits } else { String::new() };
        let text = format!("{}{}{waits}", owner(part.group.as_ref()), words::doing(part));
        return Row { time, text, lead_in: "", children: Vec::new() };
    };
    let text = match part.details.unborn {
        true => format!("yet to be started by {}", words::group(awaited)),
        false if part.details.retried => {
            format!("{}{waits}, until woken by {}", words::doing(part), words::group(awaited))
        }
        false => {
            let all = if part.details.waits > Some(1) && awaited.count == 1 { "all " } else { "" };
            format!("{}{waits}, {all}ended by {}", words::doing(part), words::group(awaited))
        }
    };
    let lead_in = match awaited.count {
        _ if part.details.shortened => "; down the chain",
        1 => ", which meanwhile was",
        _ => ", which meanwhile were",
    };
    Row { time, text, lead_in, children: of_nodes(children, Some(awaited)) }
}
