//! Keeps what counters and samples say, beside the events.

use super::super::notes;
use super::*;

impl Keeper {
    /// A rise counts only between two samples that are both in the window.
    pub(super) fn sample(&mut self, &Sample { ts, counter, owner, value }: &Sample) {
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

    pub(super) fn usage(&mut self, usage: &Usage) {
        if let Some(watch) = self.threads.get_mut(usage.thread) {
            let spent = usage.within(self.window);
            let unseen = watch.unseen.get_or_insert_default();
            unseen.running += spent.running;
            unseen.waiting += spent.waiting;
            unseen.sleeping += spent.sleeping;
        }
    }

    pub(super) fn sampled_asleep(&mut self, interval: &Interval) {
        if let Some(watch) = self.threads.get_mut(interval.thread) {
            let place = (interval.syscall, interval.stack(StackRole::Kernel));
            let time = self.window.overlap(interval.start, interval.end).unwrap_or_default();
            *watch.unseen.get_or_insert_default().sampled.entry(place).or_default() += time;
        }
    }
}
