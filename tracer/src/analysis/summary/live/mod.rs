//! A stream summarised as it comes, one period after another. What is still under way as a period
//! ends counts in it. Memory follows the living threads.

mod books;
mod model;
mod quotas;
mod rows;
mod sheet;
#[cfg(test)]
pub(crate) mod tests;

use std::cmp::Reverse;

use self::books::Books;
pub use self::model::*;
use crate::analysis::context::holds;
use crate::timeline::*;

#[derive(Debug, Default)]
pub struct Live {
    tracker: Tracker,
    books: Books,
    gone_cgroups: Vec<CgroupId>,
}

impl Live {
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Switch(switch) => self.switch(switch),
            // No row shows a stack.
            Event::Stack(_) => {}
            _ => {
                if let Event::Cgroup(info) = event {
                    self.gone_cgroups.retain(|id| *id != info.id);
                }
                self.tracker.apply(event, &mut self.books);
                self.books.event(event, self.tracker.catalog());
            }
        }
    }

    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch) {
        self.tracker.switch(switch, &mut self.books);
        self.books.switch(switch);
    }

    #[inline(always)]
    pub fn wake(&mut self, wake: &Wake) {
        self.tracker.wake(wake, &mut self.books);
    }

    /// The cgroup is gone. Its name is needed until the present period ends.
    pub fn forget_cgroup(&mut self, id: CgroupId) {
        self.gone_cgroups.push(id);
    }

    /// When the present period began. `None` until the stream has started.
    pub fn start(&self) -> Option<Timestamp> {
        self.books.has_started.then_some(self.books.start)
    }

    /// Ends the period at `reached`, before the next event, and starts another. `swept` is
    /// `Capture::swept`.
    pub fn cut(&mut self, reached: Timestamp, swept: Option<Timestamp>) -> Period {
        let end = reached.max(self.tracker.now()).max(self.books.start);
        self.tracker.preview(end, &mut self.books.under_way(swept.unwrap_or_default()));
        let period = self.books.close(end, self.tracker.catalog());
        self.gone_cgroups.drain(..).for_each(|id| self.tracker.forget_cgroup(id));
        period
    }
}

impl Period {
    pub fn length(&self) -> Nanos {
        self.end - self.start
    }

    /// A cgroup's threads with at least a tenth of its worst delay or, if none, of its longest run.
    pub fn worst_hit(&self, cgroup: &Row) -> Vec<Utid> {
        let is_member = |thread: &&Row| match (&cgroup.labels.cgroup, &thread.labels.cgroup) {
            (Some(outer), Some(inner)) => holds(outer, inner),
            (outer, inner) => outer == inner,
        };
        let mut members: Vec<_> = self.threads.iter().filter(is_member).collect();
        let cost = |row: &Row| (row.figures.delay, row.figures.activity.running_ns);
        members.sort_by_key(|row| Reverse(cost(row)));
        let is_delayed = members.first().is_some_and(|row| row.figures.delay > Nanos::ZERO);
        let cost = |row: &Row| if is_delayed { cost(row).0 } else { cost(row).1 };
        let least = members.first().map_or(0, |row| cost(row).0 / 10);
        let worst = members.into_iter().take_while(|row| cost(row).0 >= least);
        worst
            .filter_map(|row| if let Key::Thread(it) = row.key { Some(it) } else { None })
            .collect()
    }
}
