//! Blocked time by pool of threads and by stack, for flame graphs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Window;
use super::summary::{Companion, Filter};
use crate::timeline::*;

#[derive(Debug, Default)]
pub struct OffCpu {
    /// Sleeps have stacks too. If not, only uninterruptible waits are counted.
    pub has_sleeps: bool,
    pub pools: Vec<BlockedPool>,
    /// Those that the waits refer to. One that the trace never defines is missing.
    pub stacks: FxHashMap<StackId, Stack>,
}

/// The threads whose last names differ only in their digits.
#[derive(Debug)]
pub struct BlockedPool {
    /// The pool's, if their names differ.
    pub name: Name,
    pub waits: FxHashMap<Place, Nanos>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub user: Option<StackId>,
    pub kernel: Option<StackId>,
    pub is_uninterruptible: bool,
    /// The thread ran at some time in the window, and is neither the kernel's nor the recorder's.
    pub is_at_work: bool,
}

#[derive(Debug, Default)]
pub struct OffCpuBuilder {
    window: Window,
    filter: Filter,
    sees: Visibility,
    living: IdMap<Utid, Waiter>,
    pools: BTreeMap<Name, BlockedPool>,
    stacks: FxHashMap<StackId, Stack>,
}

#[derive(Debug, Default)]
struct Waiter {
    name: Name,
    is_chosen: bool,
    is_background: bool,
    ran: bool,
    waits: FxHashMap<Place, Nanos>,
}

impl OffCpuBuilder {
    pub fn finish(self) -> OffCpu {
        let pools = self.pools.into_values().collect();
        OffCpu { has_sleeps: self.sees.stacks, pools, stacks: self.stacks }
    }

    fn retire(&mut self, thread: Utid) {
        let is_wanted = |it: &Waiter| it.is_chosen && !it.waits.is_empty();
        let Some(waiter) = self.living.remove(thread).filter(is_wanted) else { return };
        let key = waiter.name.pool();
        let new = || BlockedPool { name: waiter.name.clone(), waits: FxHashMap::default() };
        let pool = self.pools.entry(key.clone()).or_insert_with(new);
        if pool.name != waiter.name {
            pool.name = key;
        }
        let is_at_work = waiter.ran && !waiter.is_background;
        for (place, time) in waiter.waits {
            *pool.waits.entry(Place { is_at_work, ..place }).or_default() += time;
        }
    }

    fn add(&mut self, interval: &Interval) {
        let length = self.window.overlap(interval.start, interval.end);
        let Some((waiter, length)) = self.living.get_mut(interval.thread).zip(length) else {
            return;
        };
        if interval.state == State::Running {
            waiter.ran = true;
        } else if length > Nanos::ZERO {
            let place = Place {
                user: interval.stack(StackRole::User),
                kernel: interval.stack(StackRole::Kernel),
                is_uninterruptible: interval.state.is_uninterruptible(),
                is_at_work: false,
            };
            *waiter.waits.entry(place).or_default() += length;
        }
    }
}

impl Observer for OffCpuBuilder {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        use State::*;
        // A kernel thread that is idle or parked waits for nothing.
        let counts = match interval.state {
            Uninterruptible | UninterruptibleIo => true,
            Running | Sleeping | Stopped | Traced => self.sees.stacks,
            _ => false,
        };
        if counts {
            self.add(interval);
        }
    }
}

impl Companion for OffCpuBuilder {
    fn start(&mut self, window: Window, filter: &Filter) {
        (self.window, self.filter) = (window, filter.clone());
    }

    fn event(&mut self, event: &Event, catalog: &Catalog) {
        match event {
            Event::Start(trace) => self.sees = trace.sees,
            Event::Thread(info) => {
                let waiter = self.living.get_or_insert_with(info.utid, Waiter::default);
                waiter.name.clone_from(&info.name);
                waiter.is_background = info.kernel_thread || info.recorder;
                waiter.is_chosen = self.filter.passes_in(info, catalog);
            }
            Event::Exit { thread, .. } => self.retire(*thread),
            _ => {}
        }
    }

    fn end(&mut self, catalog: &Catalog) {
        let living: Vec<_> = self.living.iter().map(|(thread, _)| thread).collect();
        living.into_iter().for_each(|thread| self.retire(thread));
        let places = self.pools.values().flat_map(|pool| pool.waits.keys());
        for id in places.flat_map(|place| [place.user, place.kernel]).flatten() {
            if let Some(stack) = catalog.stacks.get(&id) {
                self.stacks.entry(id).or_insert_with(|| (**stack).clone());
            }
        }
    }
}
