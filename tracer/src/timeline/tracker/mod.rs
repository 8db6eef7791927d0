//! Turns events into intervals. It accepts events in any order: where they contradict each other,
//! the time in doubt is unknown.

mod snapshot;
#[cfg(test)]
mod tests;
mod thread;

use std::collections::BTreeSet;

use self::thread::{Terms, ThreadTrack};
use super::*;

/// A thread is `State::Running` exactly while it is the occupant of its interval's CPU.
#[derive(Clone, Debug, Default)]
pub struct Tracker {
    catalog: Catalog,
    threads: IdMap<Utid, ThreadTrack>,
    /// The open slice of each CPU that has been seen, by number.
    cpus: Vec<Option<CpuSlice>>,
    open_gaps: BTreeSet<Option<Cpu>>,
    now: Timestamp,
}

impl Tracker {
    /// The latest timestamp so far.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// What has been declared, less the threads and processes that have exited.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Each CPU whose occupant is known.
    pub fn occupants(&self) -> impl Iterator<Item = (Cpu, Occupant)> {
        let all = self.cpus.iter().flatten().map(|slice| (slice.cpu, slice.occupant));
        all.filter(|(_, occupant)| *occupant != Occupant::Unknown)
    }

    #[inline(always)]
    pub fn apply(&mut self, event: &Event, observer: &mut impl Observer) {
        match event {
            Event::Switch(switch) => self.switch(switch, observer),
            Event::Wake(wake) => self.wake(wake, observer),
            &Event::Migrate { ts, thread, to } => self.migrate(ts, thread, to, observer),
            _ => self.apply_rare(event, observer),
        }
    }

    /// Whether `expect` is worth its cost.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.threads.len() > crate::prefetch::THREADS_IN_CACHE
    }

    /// Events of this thread are about to come.
    #[inline(always)]
    pub fn expect(&self, thread: Utid) {
        self.threads.expect(thread);
    }

    /// Closes everything at the latest timestamp. `Event::End` does so by itself.
    pub fn finish(&mut self, observer: &mut impl Observer) {
        for (_, track) in std::mem::take(&mut self.threads).iter_mut() {
            track.lose(self.now, observer);
            track.enter(self.now, State::Unknown, observer);
        }
        for slice in self.cpus.iter_mut().flatten() {
            hand_over(slice, self.now, Occupant::Unknown, observer);
        }
    }

    #[inline(never)]
    fn apply_rare(&mut self, event: &Event, observer: &mut impl Observer) {
        let ts = self.advance(event.ts().unwrap_or_default());
        self.catalog.declare(event);
        self.catalog.forget(event);
        match *event {
            Event::Start(ref info) => info.cpus.iter().for_each(|&cpu| _ = self.cpu(cpu)),
            Event::Thread(ref info) => {
                let new = || ThreadTrack::new(info.utid, ts);
                let track = self.threads.get_or_insert_with(info.utid, new);
                track.in_scope = info.in_scope;
                if !info.in_scope && track.state != State::Running {
                    track.lose(ts, observer);
                    if track.rare().sampled.is_some() {
                        track.enter(ts, State::Unknown, observer);
                    }
                }
            }
            Event::Enqueue { thread, cpu, .. } => self.change_wait(thread, observer, |wait| {
                if wait.state == State::Waking {
                    (wait.state, wait.cpu) = (State::Runnable, Some(cpu));
                }
            }),
            Event::Throttle { thread, by, .. } => {
                self.change_wait(thread, observer, |wait| wait.throttled_by = by);
            }
            Event::Snapshot(ref snapshot) => self.found(snapshot, observer),
            Event::Glimpse(ref glimpse) => self.glimpse(glimpse, observer),
            Event::Retract { thread, .. } => self.retract(thread, observer),
            Event::WaitStack { thread, role, stack, .. } => {
                if let Some(track) = self.threads.get_mut(thread)
                    && track.state.is_blocked()
                {
                    track.rare_mut().stacks[role as usize] = Some(stack);
                }
            }
            Event::Exit { thread, .. } => self.exit(thread, observer),
            Event::Gap { cpu, .. } => self.open_gap(cpu, observer),
            Event::GapEnd { cpu, .. } => _ = self.open_gaps.remove(&cpu),
            Event::End(_) => self.finish(observer),
            _ => {}
        }
    }

    #[inline]
    fn advance(&mut self, ts: Timestamp) -> Timestamp {
        self.now = self.now.max(ts);
        self.now
    }

    #[inline(always)]
    fn cpu(&mut self, cpu: Cpu) -> &mut CpuSlice {
        if cpu.index() >= self.cpus.len() {
            self.cpus.resize(cpu.index() + 1, None);
        }
        let start = self.catalog.trace.ts;
        self.cpus[cpu.index()].get_or_insert(CpuSlice {
            cpu,
            start,
            end: start,
            occupant: Occupant::Unknown,
        })
    }

    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch, observer: &mut impl Observer) {
        let ts = self.advance(switch.ts);
        let mut prev = self.cpu(switch.cpu).occupant;
        if prev != switch.prev && !switch.edge {
            self.correct_occupant(switch, observer);
            prev = switch.prev;
        }
        if let Occupant::Thread(thread) = prev {
            self.switch_out(thread, switch, observer);
        }
        let next = match switch.next {
            Occupant::Thread(thread) => self.switch_in(thread, switch, observer),
            other => other,
        };
        hand_over(self.cpu(switch.cpu), ts, next, observer);
    }

    /// The CPU changed hands unseen, so nobody knows when its occupant left or when `prev` came.
    #[cold]
    fn correct_occupant(&mut self, switch: &Switch, observer: &mut impl Observer) {
        let believed = std::mem::replace(&mut self.cpu(switch.cpu).occupant, Occupant::Unknown);
        if let Occupant::Thread(thread) = believed {
            self.retract(thread, observer);
        }
        if let Occupant::Thread(thread) = switch.prev {
            self.retract(thread, observer);
            // An empty run carries the switch.
            self.switch_in(
                thread,
                &Switch { edge: true, next_priority: None, ..*switch },
                observer,
            );
        }
    }

    #[inline(always)]
    fn switch_out(&mut self, thread: Utid, switch: &Switch, observer: &mut impl Observer) {
        let Some(track) = self.threads.get_mut(thread) else { return };
        let left_as = match switch.prev_state {
            State::Running => State::Preempted,
            state => state,
        };
        track.clipped |= switch.edge;
        let in_sight = !switch.edge && track.in_scope && self.open_gaps.is_empty();
        let state = if in_sight { left_as } else { State::Unknown };
        track.pass(self.now, (!switch.edge).then_some(left_as), state, observer);
        if state.waits_for_cpu() {
            track.cpu = Some(switch.cpu);
        } else if state.is_blocked() {
            track.syscall = switch.syscall;
        }
    }

    /// Returns the CPU's new occupant, which is unknown if the thread was never declared.
    #[inline(always)]
    fn switch_in(
        &mut self,
        thread: Utid,
        switch: &Switch,
        observer: &mut impl Observer,
    ) -> Occupant {
        let Some(track) = self.threads.get_mut(thread) else { return Occupant::Unknown };
        if track.state == State::Running {
            // It left another CPU unseen.
            vacate(&mut self.cpus, track);
            track.retract(observer);
        }
        track.release(observer);
        track.clipped |= switch.edge;
        track.pass(self.now, (!switch.edge).then_some(State::Running), State::Running, observer);
        track.cpu = Some(switch.cpu);
        track.priority = switch.next_priority;
        track.clipped = switch.edge;
        track.last_cpu = switch.cpu;
        Occupant::Thread(thread)
    }

    #[inline(always)]
    pub fn wake(&mut self, wake: &Wake, observer: &mut impl Observer) {
        let ts = self.advance(wake.ts);
        let Some(track) = self.threads.get_mut(wake.thread) else { return };
        track.release(observer);
        let was = track.state;
        let can_wake = was.is_blocked() || was == State::Unknown;
        if !can_wake || !track.in_scope || !self.open_gaps.is_empty() {
            return;
        }
        let in_flight = self.catalog.trace.sees.enqueue && !wake.created;
        let state = if in_flight { State::Waking } else { State::Runnable };
        track.waker = was.is_blocked().then_some(wake.waker);
        track.pass(ts, Some(state), state, observer);
        track.cpu = Some(wake.cpu);
        track.waker = Some(wake.waker);
    }

    #[inline(never)]
    pub fn migrate(&mut self, ts: Timestamp, thread: Utid, to: Cpu, observer: &mut impl Observer) {
        let ts = self.advance(ts);
        let Some(track) = self.threads.get_mut(thread) else { return };
        if !self.catalog.trace.sees.only_totals {
            track.change_wait(ts, observer, |wait| wait.cpu = Some(to));
        } else if track.state.waits_for_cpu() {
            track.cpu = None;
        }
    }

    fn change_wait(
        &mut self,
        thread: Utid,
        observer: &mut impl Observer,
        change: impl FnOnce(&mut Terms),
    ) {
        if let Some(track) = self.threads.get_mut(thread) {
            track.change_wait(self.now, observer, change);
        }
    }

    fn retract(&mut self, thread: Utid, observer: &mut impl Observer) {
        if let Some(track) = self.threads.get_mut(thread) {
            vacate(&mut self.cpus, track);
            track.retract(observer);
        }
    }

    fn exit(&mut self, thread: Utid, observer: &mut impl Observer) {
        let Some(mut track) = self.threads.remove(thread) else { return };
        if let (State::Running, Some(cpu)) = (track.state, track.cpu) {
            let ts = self.now;
            hand_over(self.cpu(cpu), ts, Occupant::Unknown, observer);
        }
        track.lose(self.now, observer);
        track.enter(self.now, State::Unknown, observer);
    }

    fn open_gap(&mut self, cpu: Option<Cpu>, observer: &mut impl Observer) {
        if self.open_gaps.is_empty() {
            for (_, track) in self.threads.iter_mut() {
                // Still held from an earlier gap, for which no proof came.
                track.release(observer);
                match track.state {
                    State::Running => {}
                    state if state.is_blocked() => track.rare_mut().held_since = Some(self.now),
                    _ => track.lose(self.now, observer),
                }
            }
        }
        self.open_gaps.insert(cpu);
    }
}

#[inline(always)]
fn hand_over(slice: &mut CpuSlice, ts: Timestamp, next: Occupant, observer: &mut impl Observer) {
    slice.end = ts;
    if ts > slice.start {
        observer.cpu_slice(slice);
    }
    (slice.start, slice.occupant) = (ts, next);
}

/// If the thread is running, makes its CPU unknown for as long as it has been.
#[cold]
fn vacate(cpus: &mut [Option<CpuSlice>], track: &ThreadTrack) {
    if let (State::Running, Some(cpu)) = (track.state, track.cpu)
        && let Some(Some(slice)) = cpus.get_mut(cpu.index())
    {
        slice.occupant = Occupant::Unknown;
    }
}
