//! Sets the kernel's counters for a thread against what switches showed of it. The difference
//! explains its unknown time.

use crate::counters::TaskCounts;
use crate::timeline::*;

/// How stale the CPU time of a running thread usually is, at most.
const TICK: Nanos = Nanos::from_millis(10);

/// Where switches have put a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// No switch tells, so it may be anywhere. With `proc` it always is.
    Unseen,
    /// It waits for its first turn.
    Created,
    On(Cpu),
    Preempted(Cpu),
    /// Asleep, or woken and waiting.
    Off,
}

#[derive(Debug)]
pub struct Ledger {
    /// Its traced runs leave out the switches themselves, which the kernel counts.
    pub has_short_runs: bool,
    thread: Utid,
    place: Place,
    placed_at: Timestamp,
    /// The last reading, and whether the thread was blocked then.
    last: Option<(TaskCounts, bool)>,
    span: Span,
    /// Traced runs and waits that the kernel had not yet counted at the last reading.
    runs_ahead: Nanos,
    waits_ahead: Nanos,
    /// Unknown time so far that neither running nor waiting explains, and the sleep within it.
    unclaimed: Nanos,
    slept: Nanos,
    switches: Balance,
    preemptions: Balance,
    has_been_unseen: bool,
}

/// A count of the kernel's against ours. A reading races with switches, so either can be ahead.
#[derive(Debug, Default)]
struct Balance {
    counted: u64,
    shown: u64,
}

impl Balance {
    /// Returns how many the trace has yet to show, less those that may still be on their way.
    fn settle(&mut self, counted: u64, traced: u64, in_doubt: u64) -> u64 {
        self.counted = self.counted.saturating_add(counted);
        self.shown = self.shown.saturating_add(traced);
        let missing = self.counted.saturating_sub(self.shown).saturating_sub(in_doubt);
        self.shown += missing;
        missing
    }
}

/// What switches have shown since the last reading.
#[derive(Debug, Default)]
struct Span {
    start: Timestamp,
    /// How far `running` and `unknown` reach.
    reached: Timestamp,
    running: Nanos,
    unknown: Nanos,
    /// Waits that have ended, as the kernel counts them.
    preempted: Nanos,
    first_wait: Nanos,
    switches: u64,
    preemptions: u64,
    was_unseen: bool,
}

impl Ledger {
    pub fn new(thread: Utid, ts: Timestamp) -> Self {
        Self {
            has_short_runs: false,
            runs_ahead: Nanos::ZERO,
            thread,
            place: Place::Unseen,
            placed_at: ts,
            last: None,
            span: Span { start: ts, reached: ts, ..Span::default() },
            waits_ahead: Nanos::ZERO,
            unclaimed: Nanos::ZERO,
            slept: Nanos::ZERO,
            switches: Balance::default(),
            preemptions: Balance::default(),
            has_been_unseen: false,
        }
    }

    /// The thread is new, so its counters start from zero.
    pub fn start_from_zero(&mut self) {
        self.last = Some((TaskCounts::default(), false));
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn placed_at(&self) -> Timestamp {
        self.placed_at
    }

    /// Whether it has run since the last reading, and not left its CPU.
    pub fn has_only_run(&self, counts: &TaskCounts) -> bool {
        self.last.is_some_and(|(last, _)| {
            counts.running_ns > last.running_ns && switches(counts) == switches(&last)
        })
    }

    pub fn enter(&mut self, ts: Timestamp, place: Place) {
        self.advance(ts);
        match self.place {
            Place::Preempted(_) => self.span.preempted += ts - self.placed_at,
            Place::Created => self.span.first_wait = ts - self.placed_at,
            _ => {}
        }
        (self.place, self.placed_at) = (place, ts);
    }

    pub fn count_switch(&mut self, is_preemption: bool) {
        self.span.switches += 1;
        self.span.preemptions += u64::from(is_preemption);
    }

    /// Its present place proves wrong.
    pub fn retract(&mut self) {
        self.place = Place::Unseen;
    }

    /// Takes a reading. Up to `quiet_until`, the counters were seen to stand still.
    pub fn read(
        &mut self,
        ts: Timestamp,
        counts: TaskCounts,
        state: State,
        quiet_until: Timestamp,
    ) -> [Option<Usage>; 2] {
        self.advance(ts);
        let (mut usages, is_blocked) = ([None; 2], state.is_blocked());
        if let Some((last, was_blocked)) = self.last {
            let running = Nanos(counts.running_ns) - Nanos(last.running_ns);
            let waiting =
                Nanos(counts.waiting_ns.unwrap_or(0)) - Nanos(last.waiting_ns.unwrap_or(0));
            if was_blocked {
                usages[0] = self.sleep_until(ts, quiet_until.min(ts - running - waiting));
            }
            let preemptions = counts.involuntary_switches.saturating_sub(last.involuntary_switches);
            let switches = switches(&counts).saturating_sub(switches(&last));
            // Woken at an unknown moment, it is in a wait that the kernel has yet to count.
            let is_stalled = !is_blocked && running == Nanos::ZERO;
            let has_slept =
                (was_blocked || switches > preemptions) && !is_stalled && !state.has_exited();
            let counted = Spent { running, waiting, sleeping: Nanos::ZERO, switches, preemptions };
            let spent = self.unexplained(counted, has_slept);
            usages[1] = self.usage(ts, ts, spent);
        }
        self.last = Some((counts, is_blocked));
        self.span = Span { start: ts, reached: ts, ..Span::default() };
        usages
    }

    /// What can be said of the time since the last reading, when there will be no other.
    pub fn close(&mut self, ts: Timestamp, quiet_until: Timestamp) -> Option<Usage> {
        self.advance(ts);
        let quiet = quiet_until - self.span.start;
        let waiting = |waiting| Spent { waiting, ..Spent::default() };
        match self.last.take()? {
            (_, true) => self.sleep_until(ts, quiet_until),
            // It wanted a CPU all that time, and got none.
            _ if quiet > Usage::LONGEST_TICK => {
                self.usage(ts, quiet_until, waiting(quiet.min(self.span.unknown)))
            }
            _ => self.usage(ts, ts, waiting(self.span.first_wait)),
        }
    }

    fn advance(&mut self, ts: Timestamp) {
        let length = ts - std::mem::replace(&mut self.span.reached, ts);
        match self.place {
            Place::On(_) => self.span.running += length,
            Place::Preempted(_) => {}
            Place::Unseen | Place::Created | Place::Off => self.span.unknown += length,
        }
        self.span.was_unseen |= self.place == Place::Unseen && length > Nanos::ZERO;
    }

    /// Splits off the part of the span in which the thread only slept.
    fn sleep_until(&mut self, ts: Timestamp, end: Timestamp) -> Option<Usage> {
        let sleeping = (end - self.span.start).min(self.span.unknown);
        let usage = self.usage(ts, end, Spent { sleeping, ..Spent::default() })?;
        self.span.start = end;
        self.span.unknown = self.span.unknown - sleeping;
        self.unclaimed += sleeping;
        self.slept += sleeping;
        Some(usage)
    }

    /// What the kernel counted, less what switches have shown. Counters only lag, so what does not
    /// fit in the thread's unknown time so far happened before the trace.
    fn unexplained(&mut self, counted: Spent, has_slept: bool) -> Spent {
        let span = &self.span;
        let traced_waits = self.waits_ahead + span.preempted;
        self.waits_ahead = traced_waits - counted.waiting;
        let mut spent = Spent { waiting: counted.waiting - traced_waits, ..Spent::default() };
        let traced_runs = self.runs_ahead + span.running;
        // More than a tick is steal, which the kernel will never count.
        self.runs_ahead = (traced_runs - counted.running).min(TICK);
        // A CPU that came online later has no ring, so runs on it show only in the counters.
        let was_unseen = span.was_unseen || counted.running > span.running + span.running + TICK;
        if was_unseen || self.has_short_runs {
            spent.running = counted.running - traced_runs;
        }
        self.has_been_unseen |= was_unseen;
        // The kernel counts a switch just before it reports it.
        let in_flight = u64::from(matches!(self.place, Place::On(_)));
        let in_doubt = if self.has_been_unseen { in_flight } else { u64::MAX };
        spent.switches = self.switches.settle(counted.switches, span.switches, in_doubt);
        spent.preemptions =
            self.preemptions.settle(counted.preemptions, span.preemptions, in_doubt);
        self.unclaimed += span.unknown;
        spent = spent.taken_from(&mut self.unclaimed);
        if has_slept {
            let rest = span.unknown - spent.running - spent.waiting;
            spent.sleeping = rest.min(self.unclaimed - self.slept);
            self.slept += spent.sleeping;
        }
        spent
    }

    fn usage(&self, ts: Timestamp, end: Timestamp, spent: Spent) -> Option<Usage> {
        let usage = Usage { ts, thread: self.thread, start: self.span.start, end, spent };
        (spent != Spent::default()).then_some(usage)
    }
}

fn switches(counts: &TaskCounts) -> u64 {
    counts.voluntary_switches.saturating_add(counts.involuntary_switches)
}

#[cfg(test)]
mod tests;
