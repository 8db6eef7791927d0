//! The kernel threads that deliver timers and interrupts: `ktimers`, `ksoftirqd` and `irq`.
//!
//! A trace credits their wakeups to the timer or interrupt. That is right only while they get a
//! CPU at once, so a wakeup that follows a carrier's wait for a CPU is traced back to that wait.

use super::super::history::Stretch;
use crate::timeline::*;

/// A shorter wait is the everyday cost of a switch.
const LATE: Nanos = Nanos(100_000);
/// After this long a wait, a softirq's wakeup on any CPU is no coincidence.
const STARVED: Nanos = Nanos::from_millis(10);
/// What piled up during a wait is dealt with in this much running time, or in a quarter of the wait.
const CATCHING_UP: Nanos = Nanos::from_millis(2);

#[derive(Debug, Default)]
pub(super) struct Carriers {
    all: IdMap<Utid, Carrier>,
    /// Those that are on a CPU now, and had to wait for it.
    late: Vec<Late>,
}

#[derive(Debug)]
struct Carrier {
    line: Option<IrqLine>,
    backlog: Option<Backlog>,
}

#[derive(Clone, Copy, Debug)]
struct Backlog {
    since: Timestamp,
    waited: Nanos,
    ran: Nanos,
}

#[derive(Debug)]
struct Late {
    thread: Utid,
    line: Option<IrqLine>,
    cpu: Option<Cpu>,
    waited: Nanos,
    /// From the start of its wait until it will have caught up.
    behind: Stretch,
}

pub(super) fn is_real_time_release(release: &str) -> bool {
    let is_mark = |word: &str| word == "rt" || word == "realtime";
    release.split(|it: char| !it.is_ascii_alphabetic()).any(is_mark)
}

/// Other kernels have no such thread, as a rule.
pub(super) fn is_real_time_thread(info: &ThreadInfo) -> bool {
    let is_named = |start: &[u8]| info.name.0.starts_with(start);
    info.kernel_thread && (is_named(b"ktimers/") || is_named(b"irq_work/"))
}

impl Backlog {
    /// The running time until it has caught up.
    fn left(&self) -> Nanos {
        CATCHING_UP.max(Nanos(self.waited.0 / 4)) - self.ran
    }
}

impl Carriers {
    /// Returns whether the thread is a carrier.
    pub fn declare(&mut self, info: &ThreadInfo) -> bool {
        let name = str::from_utf8(&info.name.0).ok().filter(|_| info.kernel_thread);
        let line = match name.and_then(|name| name.split_once('/')) {
            Some(("ktimers" | "ksoftirqd", _)) => None,
            Some(("irq", rest)) => {
                rest.split('-').next().and_then(|it| it.parse().ok()).map(IrqLine)
            }
            _ => return false,
        };
        self.all.get_or_insert_with(info.utid, || Carrier { line, backlog: None }).line = line;
        true
    }

    #[inline(never)]
    pub fn interval(&mut self, interval: &Interval) {
        let Interval { thread, start, end, state, cpu, .. } = *interval;
        let Some(Carrier { line, backlog }) = self.all.get_mut(thread) else { return };
        self.late.retain(|late| late.thread != thread);
        if state == State::Running {
            backlog.iter_mut().for_each(|backlog| backlog.ran += end - start);
            backlog.take_if(|backlog| backlog.left() == Nanos::ZERO);
        } else if state.waits_for_cpu() || state.is_uninterruptible() {
            let fresh = Backlog { since: start, waited: Nanos::ZERO, ran: Nanos::ZERO };
            let backlog = backlog.get_or_insert(fresh);
            backlog.waited += end - start;
            if interval.end_state == Some(State::Running) && backlog.waited >= LATE {
                let (line, waited, behind) =
                    (*line, backlog.waited, backlog.since..end + backlog.left());
                self.late.push(Late { thread, line, cpu, waited, behind });
            }
        } else {
            *backlog = None;
        }
    }

    #[inline]
    pub fn are_punctual(&self) -> bool {
        self.late.is_empty()
    }

    /// The late carrier of a wakeup at `ts` of a thread that slept on `cpu`, and since when it was
    /// held up. A trace does not say on which CPU an interrupt ran, and that one is the likeliest.
    pub fn of(&self, waker: Waker, ts: Timestamp, cpu: Option<Cpu>) -> Option<(Utid, Timestamp)> {
        let fits = |late: &&Late| {
            let is_near = late.cpu == cpu || late.waited >= STARVED;
            ts <= late.behind.end
                && match waker {
                    Waker::Irq(line) => late.line == Some(line),
                    Waker::Softirq(_) => is_near,
                    Waker::Timer => is_near && late.line.is_none(),
                    _ => false,
                }
        };
        let likeliest = self.late.iter().filter(fits).max_by_key(|late| late.cpu == cpu)?;
        Some((likeliest.thread, likeliest.behind.start))
    }
}
