//! Turns a stream into a `History`.

mod calls;
mod carriers;
mod hindsight;
mod waits;

use rustc_hash::FxHashMap;

use self::calls::Calls;
use self::carriers::Carriers;
use self::hindsight::Hindsight;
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
    calls: Calls,
    carriers: Carriers,
    /// Where the thread that is being woken last ran.
    woken_on: Option<Cpu>,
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
    is_carrier: bool,
    /// Its latest blocked stretch, which the next is mostly like.
    usual: Option<(Wait, Doing)>,
    hindsight: Hindsight,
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
        if let Event::Wake(wake) = event {
            self.keeper.wake(wake);
        }
        if !matches!(event, Event::Switch(_) | Event::Wake(Wake { created: false, .. })) {
            self.keeper.rare_event(event);
        }
        self.tracker.apply(event, &mut self.keeper);
    }

    /// Events of this thread are about to come.
    #[inline(always)]
    pub fn expect(&self, thread: Utid) {
        if self.tracker.is_crowded() {
            self.tracker.expect(thread);
            self.keeper.threads.expect(thread);
            self.keeper.history.lives.expect(thread);
        }
    }

    /// The latest timestamp so far.
    pub fn now(&self) -> Timestamp {
        self.tracker.now()
    }

    pub fn finish(mut self) -> History {
        let now = self.tracker.now();
        self.keeper.end = Some(now);
        self.tracker.finish(&mut self.keeper);
        let living: Vec<_> = self.keeper.threads.iter().map(|(thread, _)| thread).collect();
        living.into_iter().for_each(|thread| self.keeper.settle_retries(thread));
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
    #[inline(always)]
    fn wake(&mut self, wake: &Wake) {
        self.woken_on = Some(wake.cpu);
        if let Waker::Thread(waker) = wake.waker
            && let Some(watch) = self.threads.get_mut(waker)
        {
            watch.hindsight.has_woken_another = true;
        }
    }

    fn rare_event(&mut self, event: &Event) {
        self.history.catalog.declare(event);
        match *event {
            Event::Start(ref trace) => {
                let release = trace.kernel.as_deref().unwrap_or_default();
                self.history.is_real_time = carriers::is_real_time_release(release);
            }
            Event::Syscall { id, ref name } => self.calls.declare(id, name),
            Event::Exit { thread, .. } => self.exit(thread),
            Event::Thread(ref info) => self.declare_thread(info),
            Event::Wake(Wake { thread, waker: Waker::Thread(creator), .. })
                if self.history.lives.get(creator).is_some() =>
            {
                let until = Until::CreatedBy(creator);
                let unborn = self.intern(Wait { until, ..Wait::unknown(Reason::Source) });
                if let Some(life) = self.history.lives.get_mut(thread) {
                    life.track.revise(0..1, |_| unborn);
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
        watch.is_carrier = self.carriers.declare(info);
        self.history.is_real_time |= carriers::is_real_time_thread(info);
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

    #[inline(never)]
    fn rare_doing(&mut self, interval: &Interval, was_outside: bool) -> Doing {
        let wait = match (interval.state, interval.throttled_by) {
            (_, Some(cgroup)) => Wait::ending(State::Runnable, ChainEnd::Throttled(cgroup)),
            (state, _) if state.has_exited() => {
                Wait::ending(state, ChainEnd::Stopped { resumed_by: None })
            }
            _ => {
                if let Some(watch) = self.threads.get_mut(interval.thread) {
                    (watch.woken, watch.hindsight) = Default::default();
                }
                if interval.sampled.is_some_and(State::is_blocked) {
                    self.sampled_asleep(interval);
                }
                Wait::unknown(self.blindness(was_outside, interval.start))
            }
        };
        self.intern(wait)
    }

    fn intern(&mut self, wait: Wait) -> Doing {
        intern(&mut self.wait_ids, &mut self.history.waits, wait)
    }

    #[inline(always)]
    fn keep(&mut self, thread: Utid, stretch: Stretch, doing: Doing) {
        let inside = stretch.start.max(self.window.from)..stretch.end.min(self.window.to);
        if let Some(life) = self.history.lives.get_mut(thread).filter(|_| !inside.is_empty()) {
            let start = if life.observed.is_empty() { inside.start } else { life.observed.start };
            life.track.push(inside.start, doing);
            life.observed = start..inside.end;
        }
    }
}

fn intern(ids: &mut FxHashMap<Wait, WaitId>, waits: &mut Vec<Wait>, wait: Wait) -> Doing {
    Doing::Waiting(*ids.entry(wait).or_insert_with(|| {
        waits.push(wait);
        WaitId(waits.len() as u32 - 1)
    }))
}

impl Observer for Keeper {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        let Interval { thread, start, end, state, cpu, .. } = *interval;
        let Some(watch) = self.threads.get_mut(thread) else { return };
        let was_outside = std::mem::replace(&mut watch.was_outside, !watch.in_scope);
        if watch.is_carrier {
            self.carriers.interval(interval);
        }
        let doing = match state {
            State::Running => {
                watch.hindsight.ran += interval.duration();
                Doing::Running(cpu)
            }
            _ if state.waits_for_cpu() && interval.throttled_by.is_none() => Doing::CpuWait(cpu),
            _ if state.is_blocked() => return self.keep_blocked(interval, was_outside),
            _ => self.rare_doing(interval, was_outside),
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
