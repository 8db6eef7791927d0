//! All that a stream has said so far and that still holds.

use rustc_hash::FxHashMap;

use crate::timeline::*;

#[derive(Clone, Default)]
pub(super) struct Opening {
    pub tracker: Tracker,
    /// Only changes are sampled, so each counter's last value still holds.
    values: FxHashMap<Owner, Vec<(CounterId, i64)>>,
}

impl Opening {
    pub fn now(&self) -> Timestamp {
        self.tracker.now()
    }

    #[inline(always)]
    pub fn apply(&mut self, event: &Event) {
        self.tracker.apply(event, &mut ());
        match *event {
            Event::Sample(ref sample) => self.sample(sample),
            Event::Exit { thread, .. } => self.forget(Owner::Thread(thread)),
            Event::ProcessExit { process, .. } => self.forget(Owner::Process(process)),
            _ => {}
        }
    }

    fn sample(&mut self, &Sample { counter, owner, value, .. }: &Sample) {
        let values = self.values.entry(owner).or_default();
        match values.iter_mut().find(|(known, _)| *known == counter) {
            Some((_, last)) => *last = value,
            None => values.push((counter, value)),
        }
    }

    fn forget(&mut self, owner: Owner) {
        self.values.remove(&owner);
    }

    pub fn forget_cgroup(&mut self, id: CgroupId) {
        self.tracker.forget_cgroup(id);
        self.forget(Owner::Cgroup(id));
    }

    /// The first events of a stream that starts at `ts`.
    pub fn events(&self, ts: Timestamp) -> impl Iterator<Item = Event> {
        let mut values: Vec<_> = self.values.iter().collect();
        values.sort_unstable_by_key(|(owner, _)| **owner);
        let samples = values.into_iter().flat_map(move |(&owner, values)| {
            let sample = move |&(counter, value)| Sample { ts, counter, owner, value };
            values.iter().map(sample).map(Event::Sample)
        });
        self.tracker.snapshot(ts).into_iter().chain(samples)
    }
}
