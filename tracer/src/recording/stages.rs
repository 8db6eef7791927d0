//! What the recorder does with each event: it tracks, sums up and encodes it, in the order that the
//! three need.

use crate::analysis::summary::{Summary, SummaryBuilder};
use crate::fxt::Encoder;
use crate::timeline::*;

/// A million switches a second, over this many of them.
const BUSY_SWITCH_SPACING: Nanos = Nanos(1000);
pub(super) const LAP_SWITCHES: u64 = 250_000;

pub(super) struct Stages {
    pub tracker: Tracker,
    pub switches: u64,
    observers: Observers,
    /// A count of switches and its time, from which their rate is judged.
    lap: (u64, Timestamp),
}

struct Observers {
    encoder: Encoder,
    summary: SummaryBuilder,
    /// Otherwise the summary hears only of rare events, and has no figures of threads.
    sums_up: bool,
}

impl Observers {
    #[inline(always)]
    fn sum_up(&mut self, add: impl FnOnce(&mut SummaryBuilder)) {
        if self.sums_up {
            add(&mut self.summary);
        }
    }
}

impl Observer for Observers {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        self.encoder.interval(interval);
        self.sum_up(
            #[inline(always)]
            |summary| summary.interval(interval),
        );
    }

    #[inline(always)]
    fn cpu_wait(&mut self, wait: &CpuWait) {
        self.sum_up(
            #[inline(always)]
            |summary| summary.cpu_wait(wait),
        );
    }
}

impl Stages {
    pub fn new() -> Self {
        let (encoder, summary) = (Encoder::default(), SummaryBuilder::brief());
        let observers = Observers { encoder, summary, sums_up: true };
        Self { tracker: Tracker::default(), switches: 0, observers, lap: Default::default() }
    }

    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch) {
        self.switches += u64::from(!switch.edge);
        self.tracker.switch(switch, &mut self.observers);
        self.observers.sum_up(
            #[inline(always)]
            |summary| summary.switch(switch),
        );
        self.observers.encoder.switch(switch);
    }

    #[inline(always)]
    pub fn wake(&mut self, wake: &Wake) {
        self.tracker.wake(wake, &mut self.observers);
        self.observers.sum_up(|summary| summary.wake(wake));
        self.observers.encoder.wake(wake);
    }

    #[inline(always)]
    pub fn migrate(&mut self, ts: Timestamp, thread: Utid, to: Cpu) {
        self.tracker.migrate(ts, thread, to, &mut self.observers);
        self.observers.sum_up(|summary| summary.event(&Event::Migrate { ts, thread, to }));
        self.observers.encoder.migrate(ts, thread, to);
    }

    pub fn event(&mut self, event: &Event) {
        if let Event::Start(trace) = event {
            self.lap.1 = trace.ts;
        }
        self.tracker.apply(event, &mut self.observers);
        self.observers.summary.event(event);
        self.observers.encoder.event(event);
    }

    /// Events of this thread are about to come.
    #[inline(always)]
    pub fn expect(&self, thread: Utid) {
        self.tracker.expect(thread);
        self.observers.encoder.expect(thread);
        if self.observers.sums_up {
            self.observers.summary.expect(thread);
        }
    }

    #[inline(always)]
    pub fn pending_len(&self) -> usize {
        self.observers.encoder.pending_len()
    }

    /// Takes the records so far, and goes on in `empty`.
    pub fn swap(&mut self, empty: Vec<u8>) -> Vec<u8> {
        self.observers.encoder.swap(empty)
    }

    /// The summary is up to half of the work for a switch. A busy machine needs that time to lose
    /// no events, and `report` can tell the same later.
    pub fn give_up_summary_if_busy(&mut self) {
        let (switches, now) = (self.switches - self.lap.0, self.tracker.now());
        if switches >= LAP_SWITCHES {
            self.observers.sums_up &= (now - self.lap.1).0 / switches >= BUSY_SWITCH_SPACING.0;
            self.lap = (self.switches, now);
        }
    }

    /// With the number of switches, if the summary had to leave them out.
    pub fn finish(self) -> (Summary, Option<u64>) {
        (self.observers.summary.finish(), (!self.observers.sums_up).then_some(self.switches))
    }
}
