//! The flight recorder: keeps the recent past, and saves it when a wait grows too long.

mod detector;
mod folder;
mod scribe;
mod tallies;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::Result;

pub use self::detector::Limits;
use self::detector::{Alarm, Detector};
pub use self::folder::{Caps, Folder};
use self::scribe::Job;
pub use self::scribe::Scribe;
use self::tallies::Tallies;
use super::drain::{self, Until};
use super::flight::FlightBuffer;
use crate::capture::{Capture, EventSink, Health, Unneeded};
use crate::clock;
use crate::timeline::*;

/// How late the verdict on a thread that has gone can come.
const SLACK: Nanos = Nanos::from_millis(100);

#[derive(Clone, Copy)]
pub struct Settings {
    pub limits: Limits,
    pub before: Nanos,
    pub after: Nanos,
    pub cool_down: Nanos,
    pub memory: usize,
}

/// When a trace was first asked for since the last one. A signal handler may set it.
#[derive(Default)]
pub struct Request(AtomicU64);

impl Request {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn make(&self) {
        let _ = self.0.compare_exchange(0, clock::now().0, SeqCst, SeqCst);
    }

    fn peek(&self) -> Option<Timestamp> {
        Some(Timestamp(self.0.load(SeqCst))).filter(|ts| ts.0 != 0)
    }

    fn take(&self) -> Option<Timestamp> {
        self.peek().inspect(|_| self.0.store(0, SeqCst))
    }
}

/// How a watch went.
pub struct Outcome {
    pub written: u64,
    pub failed: u64,
    /// In the last cool-down.
    pub skipped_waits: u64,
    pub lost_events: u64,
}

pub struct Watcher {
    settings: Settings,
    buffer: FlightBuffer,
    detector: Detector,
    tallies: Tallies,
    /// The triggers whose time after is being recorded.
    alarm: Option<Alarm>,
    signal: Option<Timestamp>,
    scanned: Timestamp,
    /// A trace goes on at least until its threads have been described anew.
    described: Timestamp,
    lost_events: u64,
    end: Option<Box<End>>,
}

impl Watcher {
    pub fn new(settings: Settings) -> Self {
        let detector = Detector::new(settings.limits, detector::ask_kernel_for_policy);
        Self::with(settings, detector)
    }

    fn with(settings: Settings, detector: Detector) -> Self {
        let mut buffer = FlightBuffer::new(Nanos::ZERO, settings.memory);
        buffer.hold(Timestamp(0));
        Self {
            settings,
            buffer,
            detector,
            tallies: Tallies::default(),
            alarm: None,
            signal: None,
            scanned: Timestamp(0),
            described: Timestamp(0),
            lost_events: 0,
            end: None,
        }
    }

    /// Drains a capture until something ends the watch. A trace that is under way is still written.
    pub fn watch(
        capture: impl Capture<Sink = Self>,
        until: &Until,
        request: &Request,
        mut scribe: Scribe,
    ) -> Result<Outcome> {
        let mut failure = None;
        let drained = drain::run(capture, until, |capture| {
            if scribe.is_done() {
                return Some("--count reached".into());
            }
            failure = tick(capture, request, &mut scribe).err();
            failure.as_ref().map(|_| "the recorder failed".into())
        });
        let counts = drained.map(|mut watcher| {
            watcher.review(watcher.buffer.now(), request);
            watcher.last_jobs().into_iter().for_each(|job| scribe.give(job));
            (watcher.detector.skipped_waits, watcher.lost_events)
        });
        let (written, failed) = scribe.finish()?;
        let (skipped_waits, lost_events) = failure.map_or(counts, Err)?;
        Ok(Outcome { written, failed, skipped_waits, lost_events })
    }

    /// Returns whether a trigger is new.
    fn review(&mut self, reached: Timestamp, request: &Request) -> bool {
        self.buffer.advance(reached);
        let (now, had) = (self.buffer.now(), (self.alarm.is_some(), self.signal.is_some()));
        if had.0 || self.detector.has_news() || now >= self.scanned + self.detector.scan_period() {
            (self.alarm, self.scanned) = (self.detector.alarm(now), now);
        }
        self.signal = self.signal.or_else(|| request.take());
        let Settings { limits, before, .. } = self.settings;
        let unseen = self.scanned - limits.longest().unwrap_or_default() - SLACK - before;
        let wanted = self.triggers().map(|(trigger, _)| self.wanted_start(&trigger));
        let wanted = wanted.chain(request.peek().map(|next| next - before));
        self.buffer.hold(wanted.fold(unseen, Timestamp::min));
        (self.alarm.is_some() && !had.0) || (self.signal.is_some() && !had.1)
    }

    /// Each with the moment from which `--after` counts.
    fn triggers(&self) -> impl Iterator<Item = (Trigger, Timestamp)> + use<> {
        let alarm = self.alarm.as_ref().map(|it| (it.trigger, it.end.unwrap_or(it.trigger.ts)));
        let signal = |ts| (Trigger { ts, kind: TriggerKind::Signal, stall: None }, ts);
        alarm.into_iter().chain(self.signal.map(signal))
    }

    fn wanted_start(&self, trigger: &Trigger) -> Timestamp {
        trigger.ts - trigger.stall.map_or(Nanos::ZERO, |stall| stall.limit) - self.settings.before
    }

    /// Whether memory has pushed out some of the time before the trigger.
    fn is_short(&self, trigger: &Trigger) -> bool {
        self.buffer.crowded_out() > self.wanted_start(trigger)
    }

    /// A trigger whose trace is whole, or would lose more before it than it gains after.
    fn due(&self) -> Option<Trigger> {
        let (now, oldest) = (self.buffer.now(), self.buffer.oldest()?);
        let is_due = |(trigger, end): &(Trigger, Timestamp)| {
            let is_squeezed = self.is_short(trigger) && now - trigger.ts > trigger.ts - oldest;
            is_squeezed || now >= self.described.max(*end + self.settings.after)
        };
        Some(self.triggers().find(is_due)?.0)
    }

    fn job(&mut self, trigger: Trigger, health: &Health, reason: &str) -> Option<Job> {
        let now = self.buffer.now();
        let mut clip = self.buffer.clip(self.wanted_start(&trigger), now)?;
        clip.end.reason = reason.into();
        clip.end.stats = self.tallies.since(clip.start(), &health.stats);
        clip.end.notices = health.notices.clone();
        let is_short = self.is_short(&trigger);
        let skipped_waits = std::mem::take(&mut self.detector.skipped_waits);
        let mut job = Job { clip, trigger, victim: None, is_short, other_waits: 0, skipped_waits };
        match self.alarm.take_if(|_| trigger.stall.is_some()) {
            Some(alarm) => {
                (job.victim, job.other_waits) = (Some(alarm.victim), alarm.other_waits);
                self.detector.rearm(now, self.settings.cool_down);
            }
            None => self.signal = None,
        }
        Some(job)
    }

    fn last_jobs(&mut self) -> Vec<Job> {
        let Some(End { reason, stats, notices, .. }) = self.end.take().map(|end| *end) else {
            return Vec::new();
        };
        let health = Health { stats, notices };
        self.triggers().filter_map(|(trigger, _)| self.job(trigger, &health, &reason)).collect()
    }
}

fn tick(
    capture: &mut impl Capture<Sink = Watcher>,
    request: &Request,
    scribe: &mut Scribe,
) -> Result<()> {
    let reached = capture.reached();
    if capture.sink().review(reached, request) {
        capture.describe_threads()?;
        capture.sink().described = clock::now();
    }
    let mut tallies = std::mem::take(&mut capture.sink().tallies);
    let oldest = capture.sink().buffer.oldest().unwrap_or_default();
    tallies.update(reached, oldest, || capture.health().stats);
    capture.sink().tallies = tallies;
    // One trace at a time bounds the memory, however slow the disk is.
    if let Some(trigger) = capture.sink().due().filter(|_| scribe.is_idle()) {
        let health = capture.health();
        let job = capture.sink().job(trigger, &health, "the time after the trigger was over");
        job.into_iter().for_each(|job| scribe.give(job));
    }
    Ok(())
}

impl EventSink for Watcher {
    fn emit(&mut self, event: Event) {
        self.detector.event(&event);
        match &event {
            Event::GapEnd { lost, .. } => self.lost_events += lost,
            Event::End(end) => {
                self.lost_events += end.events_missed();
                self.end = Some(end.clone());
            }
            _ => {}
        }
        self.buffer.emit(event);
    }

    #[inline(always)]
    fn switch(&mut self, switch: Switch) {
        self.detector.switch(&switch);
        self.buffer.switch(switch);
    }

    #[inline(always)]
    fn wake(&mut self, wake: Wake) {
        self.detector.wake(&wake);
        self.buffer.wake(wake);
    }

    #[inline(always)]
    fn expect(&self, thread: Utid) {
        self.detector.expect(thread);
    }

    fn forget(&mut self, unneeded: Unneeded) -> bool {
        self.buffer.forget(unneeded)
    }
}
