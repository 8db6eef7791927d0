//! Threads, waits and causes, in words.

use crate::analysis::blame::*;
use crate::output::summary::{cgroup, thread_label};
use crate::text::escape;
use crate::text::units::*;
use crate::timeline::{SyscallId, Tid};

/// The end of a long path says most.
const CGROUP_ROOM: usize = 44;

pub fn name(who: &Who) -> String {
    escape::text(&who.name)
}

pub fn subject(blame: &Blame) -> String {
    let first = &blame.threads[0];
    match (blame.chosen_by, &blame.name) {
        (Choice::Process, _) => format!("process {}", or_unknown(first.pid, |pid| pid.to_string())),
        (_, Some(name)) => escape::text(name),
        (_, None) => "the pool".into(),
    }
}

/// `logger (145)`, `8 threads named cc1`.
pub fn group(group: &Group) -> String {
    match &group.name {
        _ if group.count == 1 => thread(&group.first),
        Some(name) => format!("{} threads named {}", count(group.count), escape::text(name)),
        None if let Some(Parent { pid, name }) = &group.parent => {
            let parent = thread_label(name, pid.map(|pid| Tid(pid.0)));
            format!("{} threads, mostly children of {parent}", count(group.count))
        }
        None if group.is_crowd => format!("{} threads of many names", count(group.count)),
        None => format!("{} and {}", thread(&group.first), counted(group.count - 1, "other")),
    }
}

pub fn thread(who: &Who) -> String {
    match &who.ran_as {
        Some(earlier) => {
            format!("{} [ran as {}]", thread_label(&who.name, who.tid), escape::text(earlier))
        }
        None => thread_label(&who.name, who.tid),
    }
}

/// As `group`, but without a lone thread's tid.
fn short(threads: &Group) -> String {
    if threads.count == 1 { name(&threads.first) } else { group(threads) }
}

/// A culprit, with where it lives and what lets it win.
pub fn culprit(threads: &Group) -> String {
    let (first, mut text) = (&threads.first, group(threads));
    if threads.is_alike {
        match (&first.container, &first.cgroup) {
            (Some(container), _) => text += &format!(" in container {}", escape::text(container)),
            (_, Some(path)) if *path.0 != *b"/" => {
                text += &format!(" in {}", cgroup(Some(path), CGROUP_ROOM));
            }
            _ => {}
        }
        match (first.policy, first.nice) {
            (Some(policy @ ("fifo" | "rr" | "deadline")), _) => {
                text += &format!(", policy {policy}")
            }
            (_, Some(nice)) if nice != 0 && !first.kernel_thread => {
                text += &format!(", nice {nice}")
            }
            _ => {}
        }
    }
    text
}

pub fn cpu(part: &Part) -> String {
    part.details.cpu.map_or_else(|| "a CPU".into(), |cpu| format!("CPU {cpu}"))
}

/// ` in read (folio_wait_bit)`, or nothing.
pub fn place(details: &Details) -> String {
    match (details.syscall.as_deref(), details.blocked_function.as_ref().map(escape::text)) {
        (Some(syscall), Some(function)) => format!(" in {syscall} ({function})"),
        (Some(syscall), None) => format!(" in {syscall}"),
        (None, Some(function)) => format!(" in {function}"),
        (None, None) => String::new(),
    }
}

pub fn quota(limit: Option<&Limit>) -> String {
    let Some(Limit { cgroup: Some(path), quota_ns, period_ns }) = limit else {
        return "a CPU quota".into();
    };
    let mut text = format!("the CPU quota of {}", cgroup(Some(path), CGROUP_ROOM));
    if let Some((quota, period)) = quota_ns.zip(*period_ns) {
        text += &format!(" ({} per {})", duration(quota), duration(period));
    }
    text
}

/// It waited for nothing but time to pass.
pub fn is_plain_sleep(details: &Details) -> bool {
    details.state != Some("D") && details.syscall.as_ref().is_none_or(|it| it.contains("nanosleep"))
}

/// What a leaf's thread was doing, to follow "was".
pub fn doing(Part { kind, details, group, .. }: &Part) -> String {
    let (place, are_many) = (place(details), group.as_ref().is_some_and(|it| it.count > 1));
    match kind {
        Kind::Blocked if details.retried => format!("polling{place} with timeouts"),
        Kind::Blocked if details.late => format!("overdue{place}"),
        Kind::Blocked => format!("blocked{place}"),
        Kind::Running => "running".into(),
        Kind::CpuWait => "waiting for a CPU".into(),
        Kind::Throttled => format!("throttled by {}", quota(details.limit.as_ref())),
        Kind::Timer if details.state == Some("D") => format!("held{place} until a timer"),
        Kind::Timer if is_plain_sleep(details) && are_many => format!("asleep{place} on timers"),
        Kind::Timer if is_plain_sleep(details) => format!("asleep{place} until its timer"),
        Kind::Timer if are_many => format!("waiting{place} until they timed out"),
        Kind::Timer => format!("waiting{place} until it timed out"),
        Kind::Io => format!("waiting for I/O{place}"),
        Kind::Irq => match details.interrupt.as_deref() {
            Some("softirq NET_RX") => format!("waiting{place} for the network"),
            interrupt => format!("waiting{place} for {}", interrupt.unwrap_or("an interrupt")),
        },
        Kind::Stopped => {
            let how = match details.state {
                _ if details.syscall.as_deref() == Some(SyscallId::FREEZER) => {
                    "frozen with its cgroup"
                }
                Some("t") => "stopped by a debugger or tracer",
                Some("T") => "stopped by a signal",
                Some("X" | "Z") => "dead",
                _ => "stopped",
            };
            let by =
                details.resumed_by.as_ref().map(|by| format!(", until {} resumed it", thread(by)));
            format!("{how}{}", by.unwrap_or_default())
        }
        Kind::Unwoken if let Some(sender) = &details.signalled_by => {
            format!("blocked{place} until {} cut that short with a signal", thread(sender))
        }
        Kind::Unwoken if details.state == Some("D") => {
            format!("still stuck{place}, uninterruptibly, at the trace's end")
        }
        Kind::Unwoken => format!("still asleep{place} at the trace's end"),
        Kind::Unknown => match (details.reason, details.state) {
            (Some(Reason::Gap), None) => "out of sight, as events were lost".into(),
            (Some(Reason::Gap), _) => format!("blocked{place}, and its wakeup may have been lost"),
            (Some(Reason::OutOfScope), _) => "outside the trace's scope".into(),
            (_, None) => "out of sight".into(),
            _ => format!("blocked{place}, for a reason that this source could not see"),
        },
    }
}

pub fn cause(Cause { part, through, other_routes, .. }: &Cause, subject: &str) -> String {
    let is_cpu_wait = part.kind == Kind::CpuWait;
    // The leaves know all the threads at the chain's end, and the last link only some.
    let last = if is_cpu_wait { &part.waiters } else { &part.group };
    let (Some(last), false) = (last, through.is_empty() || (is_cpu_wait && *other_routes)) else {
        let waiter = match last {
            _ if !is_cpu_wait => return format!("{subject} was {}.", doing(part)),
            _ if *other_routes => format!("{subject}, or threads that it waited for,"),
            _ if !through.is_empty() => format!("threads that {subject} waited for"),
            Some(waiters) if waiters.count == 1 => short(waiters),
            _ => subject.into(),
        };
        return format!("{}.", cpu_wait(part, &waiter));
    };
    let route = match other_routes {
        true => " waited, directly or through others, for".into(),
        false => route(through, last),
    };
    if is_cpu_wait {
        let waiter = if last.count > 1 { "them".into() } else { short(last) };
        format!("{subject}{route} {}, and {}.", short(last), cpu_wait(part, &waiter))
    } else {
        let was = if last.count == 1 { "was" } else { "were" };
        format!("{subject}{route} {}, which {was} {}.", culprit(last), doing(part))
    }
}

/// The words between the subject and `last`: ` waited for proxy, which waited for`.
fn route(through: &[Part], last: &Group) -> String {
    const NAMED_LINKS: usize = 2;
    let verb = |link: &Part| match link.details.unborn {
        true => " was yet to be started by",
        false => " waited for",
    };
    let Some((end, before)) = through.split_last() else { return String::new() };
    let mut text = String::new();
    for link in before.iter().take(NAMED_LINKS) {
        text.extend(
            link.group.iter().map(|awaited| format!("{} {}, which", verb(link), short(awaited))),
        );
    }
    let is_last = |awaited: &Group| {
        awaited.first == last.first || (last.count > 1 && awaited.name == last.name)
    };
    let is_direct = !end.details.shortened || end.group.as_ref().is_some_and(is_last);
    if is_direct && before.len() <= NAMED_LINKS {
        text + verb(end)
    } else {
        text + " waited, through others, for"
    }
}

fn cpu_wait(part: &Part, waiter: &str) -> String {
    let cpu = cpu(part);
    let is_own = |holders: &Group| {
        let is_waiter = part.waiters.as_ref().is_none_or(|waiters| waiters.name == holders.name);
        part.details.held_by == Some(HeldBy::Subject) && holders.count > 1 && is_waiter
    };
    match &part.group {
        Some(holders) if is_own(holders) => {
            format!("{} kept one another off {cpu}", group(holders))
        }
        Some(holders) => {
            let holders = culprit(holders);
            let comma = if holders.contains(", ") { "," } else { "" };
            format!("{holders}{comma} kept {waiter} off {cpu}")
        }
        None if part.details.held_by == Some(HeldBy::Idle) => {
            format!("{cpu} was idle, yet slow to run {}", waiter.trim_end_matches(','))
        }
        None => format!("something that was not observed kept {waiter} off {cpu}"),
    }
}
