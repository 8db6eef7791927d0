//! The threads that a summary is about.

use crate::text::wanted::Wanted;
use crate::timeline::{Catalog, Pid, ThreadInfo};

/// A thread passes if it matches one of each list that is not empty.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub threads: Vec<Wanted>,
    pub pids: Vec<Pid>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.threads.is_empty() && self.pids.is_empty()
    }

    /// For a thread whose process is in the catalog.
    pub fn passes_in(&self, thread: &ThreadInfo, catalog: &Catalog) -> bool {
        self.passes(thread, catalog.pid_of(thread))
    }

    pub fn passes(&self, thread: &ThreadInfo, pid: Option<Pid>) -> bool {
        (self.threads.is_empty() || self.threads.iter().any(|wanted| wanted.matches(thread)))
            && (self.pids.is_empty() || pid.is_some_and(|pid| self.pids.contains(&pid)))
    }
}

/// What is wanted and has matched no thread so far, and whether its looser reading has.
pub(super) struct Missing(Vec<(Wanted, bool)>);

impl Missing {
    pub fn all_of(filter: &Filter) -> Self {
        Self(filter.threads.iter().map(|wanted| (wanted.clone(), false)).collect())
    }

    /// Takes each thread under its last name.
    #[inline(never)]
    pub fn strike_off(&mut self, thread: &ThreadInfo) {
        self.0.retain_mut(|(wanted, is_near)| {
            *is_near = *is_near || wanted.loosened().matches(thread);
            !wanted.matches(thread)
        });
    }

    pub fn loosely_found(&self) -> Option<&Wanted> {
        self.0.iter().find_map(|(wanted, is_near)| is_near.then_some(wanted))
    }

    /// The filter, with the looser reading of all that is missing.
    pub fn loosen(&self, filter: &Filter) -> Filter {
        let looser = self.0.iter().map(|(wanted, _)| wanted.loosened());
        let threads = filter.threads.iter().cloned().chain(looser).collect();
        Filter { threads, pids: filter.pids.clone() }
    }
}
