//! The threads that a summary is about.

use super::members::pattern;
use crate::timeline::{Catalog, Name, Pid, ThreadInfo};

/// A thread passes if it matches one of each list that is not empty.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Tids, names, or names of pools.
    pub threads: Vec<Name>,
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
        let name = &thread.name;
        let is_meant = |wanted: &Name| {
            let tid: Option<u32> =
                str::from_utf8(&wanted.0).ok().and_then(|text| text.trim().parse().ok());
            let begins_so = |start| name.0.starts_with(start);
            tid.is_some_and(|tid| thread.tid.is_some_and(|own| own.0 == tid))
                || (name == wanted || wanted.0.get(..ThreadInfo::NAME_BYTES) == Some(&name.0))
                || (wanted.0.strip_suffix(b"*").is_some_and(begins_so) || pattern(name) == *wanted)
        };
        (self.threads.is_empty() || self.threads.iter().any(is_meant))
            && (self.pids.is_empty() || pid.is_some_and(|pid| self.pids.contains(&pid)))
    }
}
