//! Finds the waits that pass their limits, ended or not.

use crate::analysis::Victim;
use crate::timeline::*;

const SCHED_IDLE: u8 = libc::SCHED_IDLE as u8;
const LEAST_SCAN_PERIOD: Nanos = Nanos::from_millis(250);
/// This holds the scans to a few hundredths of a percent of a core.
const SCAN_PERIOD_PER_THREAD: Nanos = Nanos(50_000);

/// `None` never triggers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Throttled time is no part of it.
    pub cpu_wait: Option<Nanos>,
    pub throttled: Option<Nanos>,
    pub uninterruptible: Option<Nanos>,
}

impl Limits {
    pub fn longest(&self) -> Option<Nanos> {
        self.cpu_wait.max(self.throttled).max(self.uninterruptible)
    }
}

/// The first wait to pass its limit since the last trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Alarm {
    pub trigger: Trigger,
    pub victim: Victim,
    /// `None` while it goes on.
    pub end: Option<Timestamp>,
    pub other_waits: u64,
}

/// A wait that has passed its limit, whoever's it is.
#[derive(Clone, Copy)]
struct Suspect {
    kind: TriggerKind,
    thread: Utid,
    stall: Stall,
}

enum Verdict {
    Victim(Suspect),
    Harmless,
    Later,
}

struct Sieve {
    limits: Limits,
    /// The lesser of the limits that apply to a wait for a CPU.
    least_for_cpu: Nanos,
    suspects: Vec<Suspect>,
}

pub struct Detector {
    tracker: Tracker,
    sieve: Sieve,
    /// A thread's policy right now, unless it has gone. No event tells of a change.
    pub(super) ask_policy: fn(Tid) -> Option<u8>,
    /// When each was last found waiting under `SCHED_IDLE`. Its wait counts only from then.
    seen_idle: IdMap<Utid, Timestamp>,
    /// Waits that passed their limits by then are in a trace.
    covered: Timestamp,
    cool_until: Timestamp,
    /// Of the waits that have ended.
    first: Option<Alarm>,
    /// Waits that ended in a cool-down.
    pub skipped_waits: u64,
}

impl Detector {
    pub fn new(limits: Limits, ask_policy: fn(Tid) -> Option<u8>) -> Self {
        let for_cpu = [limits.cpu_wait, limits.throttled].into_iter().flatten();
        let least_for_cpu = for_cpu.min().unwrap_or(Nanos(u64::MAX));
        Self {
            tracker: Tracker::default(),
            sieve: Sieve { limits, least_for_cpu, suspects: Vec::new() },
            ask_policy,
            seen_idle: IdMap::default(),
            covered: Timestamp(0),
            cool_until: Timestamp(0),
            first: None,
            skipped_waits: 0,
        }
    }

    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch) {
        self.tracker.switch(switch, &mut self.sieve);
    }

    #[inline(always)]
    pub fn wake(&mut self, wake: &Wake) {
        self.tracker.wake(wake, &mut self.sieve);
    }

    #[inline(always)]
    pub fn expect(&self, thread: Utid) {
        self.tracker.expect(thread);
    }

    pub fn event(&mut self, event: &Event) {
        match *event {
            Event::Stack(_) | Event::Cgroup(_) => return,
            Event::Exit { thread, .. } => {
                self.judge_ended(|it| it == thread);
                self.seen_idle.remove(thread);
            }
            _ => {}
        }
        self.tracker.apply(event, &mut self.sieve);
        if let Event::End(_) = event {
            self.judge_ended(|_| true);
        }
    }

    /// Whether a wait that has ended is cause for alarm. Unlike `alarm`, it is quick.
    pub fn has_news(&mut self) -> bool {
        self.judge_ended(|_| false);
        self.first.is_some()
    }

    /// How often to call `alarm` at least. It dates its triggers back, so this only delays a trace.
    pub fn scan_period(&self) -> Nanos {
        let threads = self.tracker.catalog().threads.len() as u64;
        LEAST_SCAN_PERIOD.max(Nanos(threads * SCAN_PERIOD_PER_THREAD.0))
    }

    /// Looks at every thread. A wait that goes on can yet prove to be unknown time, and then there
    /// is no alarm for it the next time.
    pub fn alarm(&mut self, now: Timestamp) -> Option<Alarm> {
        self.judge_ended(|_| false);
        let mut open = Sieve { suspects: Vec::new(), ..self.sieve };
        if now >= self.cool_until && self.sieve.limits.longest().is_some() {
            self.tracker.waits_so_far(now, &mut open);
        }
        let mut first = self.first.clone();
        for suspect in open.suspects {
            if let Verdict::Victim(suspect) = self.judge(suspect, false) {
                self.raise(suspect, None, &mut first);
            }
        }
        first
    }

    /// A trace reaches up to `covered`.
    pub fn rearm(&mut self, covered: Timestamp, cool_down: Nanos) {
        (self.first, self.covered, self.cool_until) = (None, covered, covered + cool_down);
    }

    /// A thread that has just gone is judged at its exit, which brings its last policy.
    fn judge_ended(&mut self, is_final: impl Fn(Utid) -> bool) {
        let mut suspects = std::mem::take(&mut self.sieve.suspects);
        let mut first = self.first.take();
        suspects.retain(|&suspect| {
            match self.judge(suspect, is_final(suspect.thread)) {
                Verdict::Victim(it) if it.stall.end < self.cool_until => self.skipped_waits += 1,
                Verdict::Victim(it) => self.raise(it, Some(it.stall.end), &mut first),
                Verdict::Harmless => {}
                Verdict::Later => return true,
            }
            false
        });
        (self.sieve.suspects, self.first) = (suspects, first);
    }

    fn judge(&mut self, mut suspect: Suspect, is_final: bool) -> Verdict {
        let catalog = self.tracker.catalog();
        let Some(info) = catalog.threads.get(suspect.thread) else { return Verdict::Harmless };
        let stall = &mut suspect.stall;
        if let Some(&until) = self.seen_idle.get(suspect.thread).filter(|&&it| it > stall.start) {
            stall.length = stall.length - (until - stall.start);
            (stall.start, stall.clipped) = (until, true);
        }
        if stall.length <= stall.limit || suspect.passed() <= self.covered || info.recorder {
            return Verdict::Harmless;
        }
        let policy = match info.tid.map(self.ask_policy) {
            Some(None) if !is_final => return Verdict::Later,
            asked => asked.flatten().or(info.context.policy),
        };
        if policy == Some(SCHED_IDLE) {
            self.seen_idle.insert(suspect.thread, suspect.stall.end);
            return Verdict::Harmless;
        }
        Verdict::Victim(suspect)
    }

    fn raise(&self, suspect: Suspect, end: Option<Timestamp>, first: &mut Option<Alarm>) {
        let catalog = self.tracker.catalog();
        let ts = suspect.passed().max(self.cool_until);
        if let Some(first) = first.as_mut().filter(|first| first.trigger.ts <= ts) {
            first.other_waits += 1;
        } else if let Some(info) = catalog.threads.get(suspect.thread) {
            *first = Some(Alarm {
                trigger: Trigger { ts, kind: suspect.kind, stall: Some(suspect.stall) },
                victim: Victim::new(info, catalog),
                end,
                other_waits: first.as_ref().map_or(0, |later| later.other_waits + 1),
            });
        }
    }
}

impl Suspect {
    /// When it passed its limit, at the latest.
    fn passed(&self) -> Timestamp {
        self.stall.end - (self.stall.length - self.stall.limit)
    }
}

impl Sieve {
    #[cold]
    fn sift(&mut self, kind: TriggerKind, wait: &CpuWait, length: Nanos) {
        let limit = match kind {
            TriggerKind::CpuWait => self.limits.cpu_wait,
            TriggerKind::Throttled => self.limits.throttled,
            _ => self.limits.uninterruptible,
        };
        if let Some(limit) = limit.filter(|&limit| length > limit) {
            let CpuWait { thread, start, end, clipped, .. } = *wait;
            let stall = Stall { thread: Some(thread), start, end, length, limit, clipped };
            self.suspects.push(Suspect { kind, thread, stall });
        }
    }
}

impl Observer for Sieve {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        let Interval { thread, start, end, clipped, state, .. } = *interval;
        if state.is_uninterruptible() {
            let throttled = Nanos::ZERO;
            let wait = CpuWait { thread, start, end, throttled, cpu: None, waker: None, clipped };
            self.sift(TriggerKind::Uninterruptible, &wait, end - start);
        }
    }

    #[inline(always)]
    fn cpu_wait(&mut self, wait: &CpuWait) {
        let length = wait.end - wait.start;
        if length > self.least_for_cpu {
            let known = self.suspects.len();
            self.sift(TriggerKind::Throttled, wait, wait.throttled);
            if self.suspects.len() == known {
                self.sift(TriggerKind::CpuWait, wait, length - wait.throttled);
            }
        }
    }
}

/// For `Detector::new`.
pub fn ask_kernel_for_policy(tid: Tid) -> Option<u8> {
    // SAFETY: it takes no pointer. The C library's wrapper is a stub in musl.
    let policy = unsafe { libc::syscall(libc::SYS_sched_getscheduler, tid.0) };
    let is_gone = std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH);
    // The cast drops SCHED_RESET_ON_FORK. A refusal must not hold a verdict up for ever.
    (policy >= 0 || !is_gone).then_some(policy as u8)
}
