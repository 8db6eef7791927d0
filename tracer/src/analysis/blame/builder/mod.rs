//! Turns a stream into a `History`.

mod calls;
mod carriers;
mod counts;
mod hindsight;
mod retries;
mod signals;
mod waits;
mod watch;

use rustc_hash::FxHashMap;

use self::calls::Calls;
use self::carriers::Carriers;
use self::hindsight::Hindsight;
use self::watch::Watch;
use super::episodes::Hindrance;
use super::history::*;
use super::model::Reason;
use crate::analysis::Window;
use crate::fxt::Ahead;
use crate::text::wanted::stem;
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
    cpus: Vec<Draft<Occupant>>,
    wait_ids: FxHashMap<Wait, WaitId>,
    calls: Calls,
    carriers: Carriers,
    /// How each kernel thread last left a blocked state, if that was seen.
    woken: IdMap<Utid, Woken>,
    /// Where the thread that is being woken last ran.
    woken_on: Option<Cpu>,
    open_gaps: usize,
    last_gap_end: Option<Timestamp>,
    /// Set once the stream has ended.
    end: Option<Timestamp>,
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

    #[inline(always)]
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Switch(_) | Event::Migrate { .. } => {}
            Event::Wake(wake) => self.keeper.wake(wake),
            _ => self.keeper.rare_event(event),
        }
        self.tracker.apply(event, &mut self.keeper);
        if let Event::Exit { thread, .. } = *event {
            self.keeper.retire(thread);
        }
    }

    /// Fetches the data of threads whose events are about to come.
    #[inline(always)]
    pub(super) fn expect(&self, ahead: Ahead) {
        if self.tracker.is_crowded()
            && let Some(thread) = ahead.woken_soon()
        {
            self.tracker.expect(thread);
            self.keeper.threads.expect(thread);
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
        for thread in living {
            self.keeper.settle_series(thread);
            self.keeper.settle_retries(thread, None);
            self.keeper.retire(thread);
        }
        let Keeper { mut history, window, cpus, .. } = self.keeper;
        history.cpus = cpus.into_iter().map(Draft::finish).collect();
        history.window = window.from.max(history.catalog.trace.ts)..window.to.min(now);
        history.hindrances = history.waits.iter().map(Hindrance::of_wait).collect();
        let mut families = FxHashMap::default();
        for (thread, life) in history.lives.iter_mut() {
            let next = Family(families.len() as u32 + 1);
            let stem = history.catalog.threads.get(thread).map(|info| stem(info));
            life.family = *families.entry(stem).or_insert(next);
        }
        history
    }
}

impl Keeper {
    #[inline(always)]
    fn wake(&mut self, wake: &Wake) {
        self.woken_on = Some(wake.cpu);
        let Waker::Thread(waker) = wake.waker else { return };
        let Some(watch) = self.threads.get_mut(waker) else { return };
        watch.hindsight.woke = Some(wake.thread);
        if wake.created {
            self.created(wake.thread, waker);
        }
    }

    #[cold]
    fn created(&mut self, thread: Utid, creator: Utid) {
        let until = Until::CreatedBy(creator);
        let unborn = self.intern(Wait { until, ..Wait::unknown(Reason::Source) });
        if let Some(watch) = self.threads.get_mut(thread) {
            watch.track.revise(0..1, |_| unborn);
        }
    }

    fn rare_event(&mut self, event: &Event) {
        if let Event::Thread(info) = event {
            self.note_renaming(info);
        }
        self.history.catalog.declare(event);
        match *event {
            Event::Start(ref trace) => {
                let release = trace.kernel.as_deref().unwrap_or_default();
                self.history.is_real_time = carriers::is_real_time_release(release);
            }
            Event::Syscall { id, ref name } => self.calls.declare(id, name),
            Event::Signal { thread, .. } if let Some(watch) = self.threads.get_mut(thread) => {
                watch.hindsight.is_signalled = true;
            }
            Event::Exit { thread, .. } => self.exit(thread),
            Event::Thread(ref info) => self.declare_thread(info),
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

    fn note_renaming(&mut self, info: &ThreadInfo) {
        let History { catalog, former_names, .. } = &mut self.history;
        if let Some(old) = catalog.threads.get(info.utid)
            && old.name != info.name
            && info.ts > self.window.from
        {
            former_names.entry(info.utid).or_default().push((old.name.clone(), info.ts));
        }
    }

    fn declare_thread(&mut self, info: &ThreadInfo) {
        if self.threads.get(info.utid).is_none() {
            let reason = self.blindness(self.history.catalog.trace.scoped, Timestamp(0));
            let track = Draft::new(self.intern(Wait::unknown(reason)));
            self.threads.insert(info.utid, Watch::new(track));
        }
        let Some(watch) = self.threads.get_mut(info.utid) else { return };
        watch.was_in_scope &= info.ts > self.window.from;
        watch.was_in_scope |= info.in_scope && info.ts < self.window.to;
        (watch.in_scope, watch.kernel_thread) = (info.in_scope, info.kernel_thread);
        watch.was_outside |= !info.in_scope;
        watch.is_carrier = self.carriers.declare(info);
        self.history.is_real_time |= carriers::is_real_time_thread(info);
    }

    #[inline(never)]
    fn rare_doing(&mut self, interval: &Interval, was_outside: bool) -> Doing {
        let wait = match (interval.state, interval.throttled_by) {
            (_, Some(cgroup)) => Wait::ending(State::Runnable, ChainEnd::Throttled(cgroup)),
            (state, _) if state.has_exited() => {
                Wait::ending(state, ChainEnd::Stopped { resumed_by: None })
            }
            _ => {
                self.settle_series(interval.thread);
                self.woken.remove(interval.thread);
                if let Some(Watch { hindsight, .. }) = self.threads.get_mut(interval.thread) {
                    *hindsight = Hindsight::default();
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
        Doing::Waiting(intern(&mut self.wait_ids, &mut self.history.waits, wait))
    }

    #[inline(always)]
    fn keep(&mut self, thread: Utid, stretch: Stretch, doing: Doing) {
        let inside = stretch.start.max(self.window.from)..stretch.end.min(self.window.to);
        if let Some(Watch { track, observed, .. }) =
            self.threads.get_mut(thread).filter(|_| !inside.is_empty())
        {
            track.push(inside.start, doing);
            *observed = if observed.is_empty() { inside } else { observed.start..inside.end };
        }
    }

    /// Takes a thread after its last interval.
    fn retire(&mut self, thread: Utid) {
        let Some(watch) = self.threads.remove(thread) else { return };
        let Watch { mut track, observed, was_in_scope, unseen, .. } = watch;
        if !observed.is_empty() {
            track.push(observed.end, self.intern(Wait::unknown(Reason::Source)));
        }
        let (track, family) = (track.finish(), Family::default());
        self.history.lives.insert(thread, Life { track, observed, family, was_in_scope, unseen });
    }
}

fn intern(ids: &mut FxHashMap<Wait, WaitId>, waits: &mut Vec<Wait>, wait: Wait) -> WaitId {
    *ids.entry(wait).or_insert_with(|| {
        waits.push(wait);
        WaitId(waits.len() as u32 - 1)
    })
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

    #[inline(always)]
    fn cpu_slice(&mut self, slice: &CpuSlice) {
        let cpus = &mut self.cpus;
        if slice.cpu.index() >= cpus.len() {
            cpus.resize_with(slice.cpu.index() + 1, || Draft::new(Occupant::Unknown));
        }
        if slice.end > self.window.from && slice.start < self.window.to {
            cpus[slice.cpu.index()].push(slice.start, slice.occupant);
        }
    }
}
