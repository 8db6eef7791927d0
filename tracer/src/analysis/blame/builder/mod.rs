//! Turns a stream into a `History`.

mod waits;

use rustc_hash::FxHashMap;

use super::history::*;
use super::model::Reason;
use super::{names, notes};
use crate::analysis::Window;
use crate::timeline::*;

#[derive(Debug, Default)]
pub struct HistoryBuilder {
    tracker: Tracker,
    keeper: Keeper,
}

#[derive(Debug, Default)]
struct Keeper {
    history: History,
    window: Window,
    threads: IdMap<Utid, Watch>,
    wait_ids: FxHashMap<Wait, WaitId>,
    open_gaps: usize,
    last_gap_end: Option<Timestamp>,
    /// Set once the stream has ended.
    end: Option<Timestamp>,
}

/// What must be remembered of a living thread.
#[derive(Debug, Default)]
struct Watch {
    in_scope: bool,
    /// It was out of scope during some of its open interval.
    was_outside: bool,
    kernel_thread: bool,
    /// How it last left a blocked state, if that was seen.
    woken: Option<Woken>,
}

#[derive(Clone, Copy, Debug)]
struct Woken {
    ts: Timestamp,
    by: Waker,
    was_idle: bool,
}

impl HistoryBuilder {
    /// Keeps only the time in `window`. Wakeups after it still explain the waits within.
    pub fn within(window: Window) -> Self {
        Self { keeper: Keeper { window, ..Keeper::default() }, ..Self::default() }
    }

    #[inline]
    pub fn event(&mut self, event: &Event) {
        if !matches!(event, Event::Switch(_) | Event::Wake(Wake { created: false, .. })) {
            self.keeper.rare_event(event);
        }
        self.tracker.apply(event, &mut self.keeper);
    }

    /// The latest timestamp so far.
    pub fn now(&self) -> Timestamp {
        self.tracker.now()
    }

    pub fn finish(mut self) -> History {
        let now = self.tracker.now();
        self.keeper.end = Some(now);
        self.tracker.finish(&mut self.keeper);
        let gone = self.keeper.intern(Wait::unknown(Reason::Source));
        let Keeper { mut history, window, .. } = self.keeper;
        history.window = window.from.max(history.catalog.trace.ts)..window.to.min(now);
        let mut families = FxHashMap::default();
        for (thread, life) in history.lives.iter_mut() {
            if !life.observed.is_empty() {
                life.track.push(life.observed.end, gone);
            }
            let next = Family(families.len() as u32 + 1);
            let stem = history.catalog.threads.get(thread).map(|info| names::stem(info));
            life.family = *families.entry(stem).or_insert(next);
        }
        history
    }
}

impl Keeper {
    fn rare_event(&mut self, event: &Event) {
        self.history.catalog.declare(event);
        match *event {
            Event::Thread(ref info) => self.declare_thread(info),
            Event::Wake(Wake { thread, waker: Waker::Thread(creator), .. })
                if self.history.lives.get(creator).is_some() =>
            {
                let until = Until::CreatedBy(creator);
                let unborn = self.intern(Wait { until, ..Wait::unknown(Reason::Source) });
                if let Some(life) = self.history.lives.get_mut(thread) {
                    life.track.set_first(unborn);
                }
            }
            Event::Gap { .. } => self.open_gaps += 1,
            Event::GapEnd { ts, .. } => {
                (self.open_gaps, self.last_gap_end) = (self.open_gaps.saturating_sub(1), Some(ts));
            }
            Event::Sample(ref sample) => self.sample(sample),
            Event::Usage(ref usage) => self.usage(usage),
            Event::End(ref end) => self.end = Some(end.ts),
            _ => {}
        }
    }

    fn declare_thread(&mut self, info: &ThreadInfo) {
        if self.history.lives.get(info.utid).is_none() {
            let reason = self.blindness(self.history.catalog.trace.scoped, Timestamp(0));
            let track = Track::new(self.intern(Wait::unknown(reason)));
            let (observed, family) = Default::default();
            let life = Life { track, observed, family, was_in_scope: false, unseen: None };
            self.history.lives.insert(info.utid, life);
        }
        if let Some(life) = self.history.lives.get_mut(info.utid) {
            life.was_in_scope |= info.in_scope;
        }
        let watch = self.threads.get_or_insert_with(info.utid, Watch::default);
        (watch.in_scope, watch.kernel_thread) = (info.in_scope, info.kernel_thread);
        watch.was_outside |= !info.in_scope;
    }

    /// A rise counts only between two samples that are both in the window.
    fn sample(&mut self, &Sample { ts, counter, owner, value }: &Sample) {
        let info = self.history.catalog.counters.get(counter);
        if !info.is_some_and(|info| notes::COUNTERS.contains(&&*info.name)) || ts > self.window.to {
            return;
        }
        let first = Growth { total: 0, last: (ts, value) };
        let growth = self.history.growth.entry((owner, counter)).or_insert(first);
        let (since, before) = std::mem::replace(&mut growth.last, (ts, value));
        if since >= self.window.from {
            let rise = value.saturating_sub(before).max(0).unsigned_abs();
            growth.total = growth.total.saturating_add(rise);
        }
    }

    fn usage(&mut self, usage: &Usage) {
        if let Some(life) = self.history.lives.get_mut(usage.thread) {
            let spent = usage.within(self.window);
            let unseen = life.unseen.get_or_insert_default();
            unseen.running += spent.running;
            unseen.waiting += spent.waiting;
            unseen.sleeping += spent.sleeping;
        }
    }

    fn sampled_asleep(&mut self, interval: &Interval) {
        if let Some(life) = self.history.lives.get_mut(interval.thread) {
            let place = (interval.syscall, interval.stack(StackRole::Kernel));
            let time = self.window.overlap(interval.start, interval.end).unwrap_or_default();
            *life.unseen.get_or_insert_default().sampled.entry(place).or_default() += time;
        }
    }

    #[inline]
    fn intern(&mut self, wait: Wait) -> Doing {
        Doing::Waiting(*self.wait_ids.entry(wait).or_insert_with(|| {
            self.history.waits.push(wait);
            WaitId(self.history.waits.len() as u32 - 1)
        }))
    }

    #[inline]
    fn keep(&mut self, thread: Utid, stretch: Stretch, doing: Doing) {
        let inside = stretch.start.max(self.window.from)..stretch.end.min(self.window.to);
        if let Some(life) = self.history.lives.get_mut(thread).filter(|_| !inside.is_empty()) {
            let start = if life.observed.is_empty() { inside.start } else { life.observed.start };
            life.track.push(inside.start, doing);
            life.observed = start..inside.end;
        }
    }
}

impl Observer for Keeper {
    #[inline]
    fn interval(&mut self, interval: &Interval) {
        let Interval { thread, start, end, state, cpu, .. } = *interval;
        let Some(watch) = self.threads.get_mut(thread) else { return };
        let was_outside = std::mem::replace(&mut watch.was_outside, !watch.in_scope);
        if state.is_blocked() || state == State::Unknown {
            watch.woken =
                interval.waker.map(|by| Woken { ts: end, by, was_idle: state == State::Idle });
        }
        if end <= self.window.from || start >= self.window.to {
            return;
        }
        let ending = |end| Wait { state, syscall: None, stack: None, until: Until::End(end) };
        let doing = match (state, interval.throttled_by) {
            (State::Running, _) => Doing::Running(cpu),
            (_, None) if state.waits_for_cpu() => Doing::CpuWait(cpu),
            (_, Some(cgroup)) => {
                self.intern(Wait { state: State::Runnable, ..ending(ChainEnd::Throttled(cgroup)) })
            }
            _ if state.is_blocked() => return self.keep_blocked(interval, was_outside),
            _ if state.has_exited() => self.intern(ending(ChainEnd::Stopped { resumed_by: None })),
            _ => {
                if interval.sampled.is_some_and(State::is_blocked) {
                    self.sampled_asleep(interval);
                }
                self.intern(Wait::unknown(self.blindness(was_outside, start)))
            }
        };
        self.keep(thread, start..end, doing);
    }

    #[inline]
    fn cpu_slice(&mut self, slice: &CpuSlice) {
        let cpus = &mut self.history.cpus;
        if slice.cpu.index() >= cpus.len() {
            cpus.resize_with(slice.cpu.index() + 1, || Track::new(Occupant::Unknown));
        }
        if slice.end > self.window.from && slice.start < self.window.to {
            cpus[slice.cpu.index()].push(slice.start, slice.occupant);
        }
    }
}
