//! Compares the trace with the kernel's own counters, between each two audits of a thread.
//!
//! Switch counts are exact, so they do the fine work. The kernel's clocks draw their lines
//! elsewhere than tracepoints do, so CPU time can only be held between wide bounds. Its run-queue
//! wait is shown but not judged: it leaves out a wakeup's flight to another CPU, and takes in the
//! whole of a wait that began before the trace.

use serde::Serialize;

use super::account::{Bucket, ThreadAccount, Totals};
use super::counters::{Counters, Reading};
use crate::analysis::Window;
use crate::timeline::*;

/// An audit can race with one switch.
const SWITCH_SLACK: u64 = 1;
const TIME_SLACK: Nanos = Nanos::from_millis(100);
/// At a wakeup, the kernel moves the time up to the switch from one thread to the other. Under
/// emulation that can take this long.
const SLACK_PER_SWITCH_NS: u64 = 250_000;
/// How stale the CPU time of a running thread can be, on a CPU without a regular tick.
const TICK_LAG: Nanos = Nanos::from_millis(1000);
/// Time on a CPU that the kernel may leave out of a thread's CPU time.
const WITHHELD: [&str; 3] = ["cpu.steal_time", "cpu.irq_time", "cpu.softirq_time"];
const LISTED: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Agree,
    Disagree,
    #[default]
    NotChecked,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SelfCheck {
    pub verdict: Verdict,
    pub threads_checked: u64,
    /// A gap hid part of their time.
    pub threads_skipped: u64,
    pub threads_disagreeing: u64,
    /// Summed over the threads that were checked.
    pub total: Comparison,
    /// The first hundred.
    pub disagreements: Vec<Disagreement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    pub traced_switches: u64,
    pub kernel_switches: u64,
    pub traced_running_ns: Nanos,
    pub kernel_running_ns: Nanos,
    /// Both cover only stretches in which the kernel counted waits, and none was under way at
    /// either end. `None` if there was no such stretch.
    pub traced_waiting_ns: Option<Nanos>,
    pub kernel_waiting_ns: Option<Nanos>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Disagreement {
    pub utid: Utid,
    pub tid: Option<Tid>,
    pub name: Name,
    #[serde(flatten)]
    pub comparison: Comparison,
}

/// What the trace has shown of a thread so far, whatever the window.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// What the window keeps out of the thread's totals.
    outside: Traced,
    /// An audit falls within an interval that is still open. Only `marks[settled..]` wait for it.
    marks: Vec<Mark>,
    settled: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Traced {
    switches: u64,
    running: Nanos,
    waiting: Nanos,
    unknown: Nanos,
}

/// Both accounts at the moment of an audit.
#[derive(Debug)]
struct Mark {
    kernel: Audit,
    traced: Traced,
    state: State,
    gaps_ended: u64,
    in_gap: bool,
}

impl Traced {
    fn add(&mut self, bucket: Bucket, length: Nanos) {
        match bucket {
            Bucket::Running => self.running += length,
            Bucket::Runnable | Bucket::Throttled => self.waiting += length,
            Bucket::Unknown => self.unknown += length,
            _ => {}
        }
    }
}

impl Ledger {
    pub fn add_outside(&mut self, bucket: Bucket, length: Nanos, has_switched: bool) {
        self.outside.add(bucket, length);
        self.outside.switches += u64::from(has_switched);
    }

    fn traced(&self, totals: &Totals) -> Traced {
        let mut all = Traced { switches: self.outside.switches + totals.switches, ..self.outside };
        for bucket in [Bucket::Running, Bucket::Runnable, Bucket::Throttled, Bucket::Unknown] {
            all.add(bucket, totals.time(&[bucket]));
        }
        all
    }

    /// An interval that ends at this time or later must be given to `settle`.
    pub fn next_audit(&self) -> Timestamp {
        self.marks.get(self.settled).map_or(Timestamp::MAX, |mark| mark.kernel.ts)
    }

    /// Completes the audits that fall in an interval, which is not yet in `totals`.
    pub fn settle(&mut self, interval: &Interval, bucket: Bucket, totals: &Totals) {
        while self.settled < self.marks.len() && self.next_audit() <= interval.end {
            let (traced, mark) = (self.traced(totals), &mut self.marks[self.settled]);
            mark.traced = Traced { switches: mark.traced.switches, ..traced };
            mark.traced.add(bucket, mark.kernel.ts - interval.start);
            mark.state = interval.state;
            self.settled += 1;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Checker {
    result: SelfCheck,
    gaps_ended: u64,
    cpu_counters: Counters,
    /// Threads that seem to have run too long, and by how much. Steal may yet explain it.
    suspects: Vec<(Nanos, Disagreement)>,
}

impl Checker {
    pub fn sample(&mut self, sample: &Sample) {
        if let Owner::Cpu(_) = sample.owner {
            self.cpu_counters.add(sample, Window::default());
        }
    }

    pub fn gap_ended(&mut self) {
        self.gaps_ended += 1;
    }

    pub fn audit(&self, account: &mut ThreadAccount, &kernel: &Audit, in_gap: bool) {
        account.plain_until = account.plain_until.min(kernel.ts);
        let ledger = &mut account.rare.ledger;
        let (traced, state, gaps_ended) =
            (ledger.traced(&account.totals), State::Unknown, self.gaps_ended);
        if ledger.marks.is_empty() {
            ledger.marks.reserve_exact(2);
        }
        ledger.marks.push(Mark { kernel, traced, state, gaps_ended, in_gap });
    }

    /// Judges a thread that has ended, or left the scope.
    pub fn close(&mut self, ledger: &mut Ledger, thread: &ThreadInfo) {
        let marks = std::mem::take(&mut ledger.marks);
        ledger.settled = 0;
        let mut total = Comparison::default();
        let (mut checked, mut disagrees, mut excess) = (false, false, Nanos::ZERO);
        for stretch in marks.windows(2).map(|pair| Stretch::between(&pair[0], &pair[1])) {
            if stretch.disagrees || !stretch.is_hidden {
                total.add(&stretch.comparison);
                checked = true;
                disagrees |= stretch.disagrees;
                excess += stretch.excess;
            }
        }
        self.result.threads_checked += u64::from(checked);
        self.result.threads_skipped += u64::from(!checked && marks.len() > 1);
        self.result.total.add(&total);
        let ThreadInfo { utid, tid, ref name, .. } = *thread;
        let entry = || Disagreement { utid, tid, name: name.clone(), comparison: total };
        if disagrees {
            self.result.add(entry());
        } else if excess > Nanos::ZERO && self.suspects.len() < LISTED {
            self.suspects.push((excess, entry()));
        }
    }

    pub fn finish(mut self, catalog: &Catalog) -> SelfCheck {
        let counters = self.cpu_counters.take_all(catalog);
        let growth = |name: &str| {
            let tracks = counters.iter().filter(|track| &*track.name == name);
            let totals = tracks.map(|track| match track.reading {
                Reading::Growth { total: Some(total) } => Nanos(total.unsigned_abs()),
                _ => Nanos::ZERO,
            });
            totals.reduce(|a, b| a + b)
        };
        // Without these counters, any excess could be innocent.
        let withheld: Option<Nanos> = WITHHELD.into_iter().map(growth).sum();
        for (excess, suspect) in self.suspects {
            if withheld.is_some_and(|withheld| excess > withheld) {
                self.result.add(suspect);
            }
        }
        self.result.verdict = match (self.result.threads_disagreeing, self.result.threads_checked) {
            (1.., _) => Verdict::Disagree,
            (0, 1..) => Verdict::Agree,
            (0, 0) => Verdict::NotChecked,
        };
        self.result
    }
}

impl SelfCheck {
    fn add(&mut self, disagreement: Disagreement) {
        self.threads_disagreeing += 1;
        if self.disagreements.len() < LISTED {
            self.disagreements.push(disagreement);
        }
    }
}

impl Comparison {
    fn add(&mut self, other: &Self) {
        let sum = |a: Option<Nanos>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
        self.traced_switches += other.traced_switches;
        self.kernel_switches = self.kernel_switches.saturating_add(other.kernel_switches);
        self.traced_running_ns += other.traced_running_ns;
        self.kernel_running_ns += other.kernel_running_ns;
        self.traced_waiting_ns = sum(self.traced_waiting_ns, other.traced_waiting_ns);
        self.kernel_waiting_ns = sum(self.kernel_waiting_ns, other.kernel_waiting_ns);
    }
}

/// The time between two audits.
struct Stretch {
    comparison: Comparison,
    /// A gap hid some of it, so the trace may show less than the kernel, but never more.
    is_hidden: bool,
    disagrees: bool,
    /// Traced running time that only steal or interrupts can explain.
    excess: Nanos,
}

impl Stretch {
    fn between(first: &Mark, last: &Mark) -> Self {
        let traced_switches = last.traced.switches - first.traced.switches;
        let kernel_switches = last.kernel.switches.saturating_sub(first.kernel.switches);
        let running = last.traced.running - first.traced.running;
        let kernel_running = last.kernel.running - first.kernel.running;
        let waiting = last.traced.waiting - first.traced.waiting;
        let unknown = last.traced.unknown - first.traced.unknown;

        let met_gap = last.in_gap || last.gaps_ended > first.gaps_ended;
        let is_hidden = met_gap && unknown > Nanos::ZERO;
        let is_newborn = first.kernel.running == Nanos::ZERO;
        let lag = |mark: &Mark| match mark.state {
            State::Running | State::Unknown => TICK_LAG,
            _ => Nanos::ZERO,
        };
        let slack = TIME_SLACK + Nanos(running.max(kernel_running).0 / 10);
        let first_lag = if is_newborn { Nanos::ZERO } else { lag(first) };
        let most_cpu_time = running + waiting + unknown + slack + first_lag;
        let shifted = Nanos(kernel_switches.saturating_mul(SLACK_PER_SWITCH_NS));

        let mid_wait = (first.state.waits_for_cpu() && !is_newborn) || last.state.waits_for_cpu();
        let kernel_waits = first.kernel.waiting.zip(last.kernel.waiting).filter(|_| !mid_wait);
        Self {
            comparison: Comparison {
                traced_switches,
                kernel_switches,
                traced_running_ns: running,
                kernel_running_ns: kernel_running,
                traced_waiting_ns: kernel_waits.map(|_| waiting),
                kernel_waiting_ns: kernel_waits.map(|(first, last)| last - first),
            },
            is_hidden,
            disagrees: traced_switches.saturating_sub(kernel_switches) > SWITCH_SLACK
                || (kernel_switches.saturating_sub(traced_switches) > SWITCH_SLACK && !is_hidden)
                || kernel_running > most_cpu_time,
            excess: running - (kernel_running + slack + shifted + lag(last)),
        }
    }
}
