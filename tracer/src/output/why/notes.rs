//! Notes, as sentences.

use super::words;
use crate::analysis::blame::*;
use crate::text::units::*;
use crate::timeline::{Nanos, Source};

/// Fewer would not explain much kernel time.
const MANY_PAGE_FAULTS: u64 = 10_000;
/// So many sleeps, none longer on average, look like a loop that polls.
const POLLS: (u64, Nanos) = (50, Nanos::from_millis(5));
const BEST_SOURCE: &str = "as root, with --source ebpf";

/// That the question may be the wrong one must be read before its answer.
pub fn leading(blame: &Blame) -> impl Iterator<Item = String> {
    blame.notes.iter().filter(|note| leads(blame, note)).map(|note| sentence(blame, note))
}

fn leads(blame: &Blame, note: &Note) -> bool {
    let Note::WorseSibling { thread, .. } = note else { return false };
    let mut links = blame.causes_by_name.iter().take(1).flat_map(|cause| &cause.through);
    !links.any(|link| link.thread.as_ref() == Some(thread))
}

pub fn sentences(blame: &Blame) -> impl Iterator<Item = String> {
    let notes =
        blame.notes.iter().filter(|note| !leads(blame, note)).map(|note| sentence(blame, note));
    notes.chain([gives_way, guess, doubt, unseen_holder].into_iter().filter_map(|it| it(blame)))
}

fn unseen_holder(blame: &Blame) -> Option<String> {
    let is_unseen = blame.causes_by_name.first()?.part.details.held_by == Some(HeldBy::Unknown);
    let is_advised = blame.notes.iter().any(|note| matches!(note, Note::Unknown { .. }));
    (is_unseen && !is_advised && blame.source != Source::Ebpf.name())
        .then(|| format!("To see who held the CPU, record {BEST_SOURCE}."))
}

/// The holder of the CPU may have won only because the waiter asked to lose.
fn gives_way(blame: &Blame) -> Option<String> {
    let part = &blame.causes_by_name.first()?.part;
    let waiter = &part.waiters.as_ref().filter(|waiters| waiters.is_alike)?.first;
    let holder = &part.group.as_ref()?.first;
    let rank = match (waiter.policy, waiter.nice) {
        (Some("idle"), _) if holder.policy != waiter.policy => "policy idle".into(),
        (_, Some(nice @ 1..)) if holder.nice < waiter.nice => format!("nice {nice}"),
        _ => return None,
    };
    Some(format!("{} has {rank}, and so gives way.", words::name(waiter)))
}

/// A wakeup on the way to the first cause was not taken at face value.
fn guess(blame: &Blame) -> Option<String> {
    let cause = blame.causes_by_name.first()?;
    // A sleeper's late timer is seldom its first cause, but is its worst delay.
    let stall = blame.worst_delays.first().filter(|delay| delay.duration_ns >= super::STALL);
    let mut links = cause.through.iter().chain(stall.iter().flat_map(|delay| &delay.cause.through));
    let Part { details, group, .. } = links.find(|it| it.details.late || it.details.retried)?;
    let awaited = words::group(group.as_ref()?);
    Some(match details.late {
        true => format!(
            "Wakeups come through {awaited}. They fell due at unknown moments of its wait, so this is an upper bound."
        ),
        false => format!(
            "Timeouts that led to no work, until {awaited} brought some, count as waits for it."
        ),
    })
}

/// What the first cause could also mean.
fn doubt(blame: &Blame) -> Option<String> {
    let (cause, subject) = (blame.causes_by_name.first()?, words::subject(blame));
    let Some(own) = cause.through.first() else {
        let Part { kind, duration_ns, details, .. } = &cause.part;
        let sleeps = details.waits.filter(|&waits| *kind == Kind::Timer && waits >= POLLS.0)?;
        return (duration_ns.0 / sleeps <= POLLS.1.0).then(|| {
            format!("If {subject} polls for a lock or a flag, no wakeup shows whom it waits for.")
        });
    };
    // A chain that ends in a sleep looks the same for a held lock as for an empty queue.
    let syscall = own.details.syscall.as_deref().unwrap_or_default();
    let is_in_doubt = cause.idle || syscall.starts_with("epoll") || cause.ends_asleep();
    let is_no_queue =
        ["wait", "vfork", "clone", "flock", "fcntl"].iter().any(|stem| syscall.starts_with(stem));
    (is_in_doubt && !is_no_queue).then(|| {
        format!("If {subject} was waiting for work, not for a lock or a reply, that is no delay.")
    })
}

fn sentence(blame: &Blame, note: &Note) -> String {
    let of_window = |time: &Nanos| percent(time.0.min(blame.duration_ns.0), blame.duration_ns.0);
    match note {
        Note::ReusedId { other_ts } => format!(
            "This id was reused: another had it from {}. Choose with --from and --to.",
            offset(*other_ts - blame.trace_start_ns)
        ),
        Note::WorseSibling { pid, thread, lost_ns } => format!(
            "This is only the main thread. {} was held up for {}: for the whole process, give -p {pid}.",
            words::name(thread),
            duration(*lost_ns)
        ),
        Note::Affinity { thread, allowed, cpus, idle } => {
            let plural = if allowed.contains([',', '-']) { "s" } else { "" };
            let pinned = format!("{} may run only on CPU{plural} {allowed}", words::name(thread));
            match idle {
                Some(IdleCpu { cpu, idle_ns, of_ns }) => {
                    format!(
                        "CPU {cpu} was {} idle meanwhile, but {pinned}.",
                        percent(idle_ns.0, of_ns.0)
                    )
                }
                None => format!("{pinned}, of the machine's {cpus}."),
            }
        }
        Note::ThrottlingUnseen { limit, throttled_ns } => {
            let quota = words::quota(limit.as_ref());
            let evidence = match throttled_ns {
                Some(time) => {
                    format!("The kernel counted {} of throttling there.", duration(*time))
                }
                None => "See throttled_usec in the cgroup's cpu.stat.".into(),
            };
            format!(
                "This trace shows throttling as a CPU wait, so {quota} may be the cause. {evidence}"
            )
        }
        Note::Sampled { syscall, blocked_function, duration_ns, of_ns } => {
            let (syscall, blocked_function) = (syscall.clone(), blocked_function.clone());
            let place = words::place(&Details { syscall, blocked_function, ..Details::default() });
            let share = percent(duration_ns.0, of_ns.0);
            format!("Going by samples, {share} of its blocked time was{place}.")
        }
        Note::LivingChild { thread } => format!(
            "If {} polls for its child {}, no wakeup shows that. Ask why that one was slow.",
            words::subject(blame),
            words::thread(thread)
        ),
        Note::ShortRuns { thread, runs, mean_ns } => format!(
            "{} took {} turns of {} on a CPU. If it spins with sched_yield, no wakeup shows whom it waits for.",
            words::name(thread),
            count(*runs),
            duration(*mean_ns)
        ),
        Note::TimersUnseen => {
            "On PREEMPT_RT, a busy real-time thread can make timers late. To see that, record with -a.".into()
        }
        Note::Steal { cpu, duration_ns } => format!(
            "The hypervisor withheld CPU {cpu} for {} of the time (steal), which swells \"running\".",
            of_window(duration_ns)
        ),
        Note::Interrupts { cpu, duration_ns } => format!(
            "Interrupts took {} of CPU {cpu}'s time, which swells \"running\".",
            of_window(duration_ns)
        ),
        Note::KernelTime { thread, kernel_ns, running_ns, page_faults } => {
            let faults = page_faults.filter(|&faults| faults >= MANY_PAGE_FAULTS);
            format!(
                "{} spent {} of its running time in the kernel{}.",
                words::name(thread),
                percent(kernel_ns.0, running_ns.0),
                faults.map(|it| format!(", with {} page faults", count(it))).unwrap_or_default()
            )
        }
        Note::Unknown { reason, duration_ns } => {
            let (what, fix) = match reason {
                Reason::Gap => ("falls where events were lost", "with a larger --buffer-size"),
                Reason::OutOfScope => ("leads outside the trace's scope", "with -a"),
                Reason::Source if blame.source == Source::Ebpf.name() => {
                    return format!(
                        "{} is unknown: the kernel reported no event for it.",
                        duration(*duration_ns)
                    );
                }
                Reason::Source => ("is hidden from this source", BEST_SOURCE),
            };
            format!("{} {what}. To see it, record {fix}.", duration(*duration_ns))
        }
    }
}
