//! Adds up the kernel's totals for time that no interval explains, without claiming too much.

use std::ops::AddAssign;

use super::Window;
use crate::timeline::{Nanos, Spent, Usage};

impl Usage {
    /// What must have fallen in the window, however the time was ordered. Of a usage that the
    /// window cuts, that is each total less the length outside, and no switch.
    pub fn within(&self, window: Window) -> Spent {
        let inside = window.overlap(self.start, self.end);
        match inside.map(|inside| self.end - self.start - inside) {
            None => Spent::default(),
            Some(Nanos::ZERO) => self.spent,
            Some(outside) => Spent {
                running: self.spent.running - outside,
                waiting: self.spent.waiting - outside,
                sleeping: self.spent.sleeping - outside,
                ..Spent::default()
            },
        }
    }
}

impl Spent {
    /// Takes a thread's totals out of its unknown time, and returns as much as there was room for.
    pub fn taken_from(self, unknown: &mut Nanos) -> Self {
        let [running, waiting, sleeping] =
            [self.running, self.waiting, self.sleeping].map(|time| {
                let taken = time.min(*unknown);
                *unknown = *unknown - taken;
                taken
            });
        Self { running, waiting, sleeping, ..self }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.running += other.running;
        self.waiting += other.waiting;
        self.sleeping += other.sleeping;
        self.switches = self.switches.saturating_add(other.switches);
        self.preemptions = self.preemptions.saturating_add(other.preemptions);
    }
}
