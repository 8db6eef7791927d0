//! Takes snapshots, and starts from them.

use super::thread::Rare;
use super::*;

impl Tracker {
    /// The opening of a stream that starts at `ts`, before the next event. A fresh tracker that is
    /// given it, and then the rest of this stream, yields the same intervals, clipped at `ts`.
    /// Threads and processes keep their ids, so those that have exited leave holes.
    pub fn snapshot(&self, ts: Timestamp) -> Vec<Event> {
        let mut events = self.catalog.declarations(ts);
        for slice in self.cpus.iter().flatten() {
            let next_priority = match slice.occupant {
                Occupant::Unknown => continue,
                Occupant::Idle => None,
                Occupant::Thread(thread) => self.threads.get(thread).and_then(|t| t.priority),
            };
            events.push(Event::Switch(Switch {
                ts,
                cpu: slice.cpu,
                prev: Occupant::Unknown,
                prev_state: State::Unknown,
                syscall: None,
                next: slice.occupant,
                next_priority,
                edge: true,
            }));
        }
        for (thread, track) in self.threads.iter() {
            let ThreadTrack { state, syscall, .. } = *track;
            let Rare { throttled_by, stacks, sampled, held_since, .. } = *track.rare();
            if let Some(state) = sampled {
                let function = stacks[StackRole::Kernel as usize];
                events.push(Event::Glimpse(Glimpse { ts, thread, state, syscall, function }));
            }
            let lacks_proof = held_since.is_some() && self.open_gaps.is_empty();
            if matches!(state, State::Running | State::Unknown) || lacks_proof {
                continue;
            }
            let cpu = track.cpu.unwrap_or(track.last_cpu);
            let found = Snapshot { ts, thread, state, cpu, syscall, stayed_put: false };
            events.push(Event::Snapshot(found));
            // It has moved, and nobody saw when.
            if state.waits_for_cpu() && track.cpu.is_none() {
                events.push(Event::Migrate { ts, thread, to: cpu });
            }
            events.extend(throttled_by.map(|by| Event::Throttle { ts, thread, by: Some(by) }));
            events.extend(StackRole::ALL.into_iter().filter_map(|role| {
                Some(Event::WaitStack { ts, thread, role, stack: stacks[role as usize]? })
            }));
        }
        events.extend(self.open_gaps.iter().map(|&cpu| Event::Gap { ts, cpu }));
        events
    }

    /// Tells of each open wait for a CPU, and each uninterruptible one, as if the stream ended at `ts`.
    pub fn waits_so_far(&self, ts: Timestamp, observer: &mut impl Observer) {
        for track in self.threads.values() {
            if track.state.waits_for_cpu() || track.state.is_uninterruptible() {
                track.clone().lose(ts, observer);
            }
        }
    }

    /// The stacks of the waits that are under way.
    pub fn open_stacks(&self) -> impl Iterator<Item = StackId> {
        self.threads.values().flat_map(|track| track.rare().stacks).flatten()
    }

    /// Drops a cgroup's definition.
    pub fn forget_cgroup(&mut self, id: CgroupId) {
        self.catalog.cgroups.remove(&id);
    }

    /// What comes before `End`. Other viewers give a slice no length unless something ends it.
    pub fn closing(&self, ts: Timestamp) -> Vec<Event> {
        let edge = |(cpu, prev)| Switch::edge(ts, cpu, prev, Occupant::Unknown, None);
        self.occupants().map(edge).map(Event::Switch).collect()
    }

    /// Tells the observer of each thread's interval and wait under way, as if they ended at `ts`.
    /// It hears of them again, whole, once they do end.
    pub fn preview(&self, ts: Timestamp, observer: &mut impl Observer) {
        for (_, track) in self.threads.iter() {
            let mut track = track.clone();
            track.lose(ts, observer);
            track.enter(ts, State::Unknown, observer);
        }
    }

    pub(super) fn glimpse(&mut self, glimpse: &Glimpse, observer: &mut impl Observer) {
        let Some(track) = self.threads.get_mut(glimpse.thread) else { return };
        if track.in_scope && track.state == State::Unknown {
            track.enter(self.now, State::Unknown, observer);
            track.rare_mut().sampled = Some(glimpse.state);
            track.syscall = glimpse.syscall;
            track.rare_mut().stacks[StackRole::Kernel as usize] = glimpse.function;
        }
    }

    pub(super) fn found(&mut self, found: &Snapshot, observer: &mut impl Observer) {
        let Some(track) = self.threads.get_mut(found.thread) else { return };
        if !track.in_scope || !self.open_gaps.is_empty() || found.state == State::Running {
            return;
        }
        if found.stayed_put && track.stop_holding().is_some() {
            return;
        }
        track.release(observer);
        let believed = track.state;
        if believed == found.state || (believed.waits_for_cpu() && found.state.waits_for_cpu()) {
            return;
        }
        // It left the state that we believed it to be in, and nobody saw when.
        vacate(&mut self.cpus, track);
        track.retract(observer);
        track.enter(self.now, found.state, observer);
        track.clipped = true;
        track.cpu = found.state.waits_for_cpu().then_some(found.cpu);
        track.syscall = found.syscall.filter(|_| found.state.is_blocked());
        track.last_cpu = found.cpu;
    }
}
