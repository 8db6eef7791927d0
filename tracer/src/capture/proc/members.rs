//! Which processes and threads are in scope, as far as /proc and the cgroup tree show.

use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::{Files, TaskId};
use crate::capture::scope::Scope;
use crate::counters::parse;
use crate::timeline::{Pid, Tid};

/// A process that was seen to fork. Its parent may be gone before the next sweep.
#[derive(Clone, Copy, Debug)]
pub struct Adoption {
    pub pid: Pid,
    pub parent: Pid,
}

pub struct Members {
    scope: Scope,
    own: Pid,
    /// The processes that are in scope as a whole.
    tree: FxHashSet<Pid>,
    /// The inode of each directory in /proc, which is new if its pid was reused.
    judged: FxHashMap<Pid, u64>,
    in_cgroup: FxHashSet<Tid>,
}

impl Members {
    pub fn new(scope: Scope) -> Self {
        Self {
            tree: scope.pids.iter().copied().collect(),
            scope,
            own: Pid(std::process::id()),
            judged: FxHashMap::default(),
            in_cgroup: FxHashSet::default(),
        }
    }

    pub fn is_narrow(&self) -> bool {
        self.scope.is_narrow()
    }

    pub fn has(&self, id: TaskId) -> bool {
        self.scope.cgroup.is_none()
            || self.tree.contains(&id.pid)
            || self.in_cgroup.contains(&id.tid)
    }

    pub fn adopt(&mut self, Adoption { pid, parent }: Adoption) {
        if self.scope.cgroup.is_none() || self.passes_on(parent) {
            self.tree.insert(pid);
        }
        self.judged.remove(&pid);
    }

    /// The processes in scope that the last call did not see.
    pub fn new_processes(&mut self, files: &mut Files) -> Vec<Pid> {
        let before = std::mem::take(&mut self.judged);
        self.judged.extend(numbered(&files.root).map(|(pid, inode)| (Pid(pid), inode)));
        let is_new = |(pid, inode): &(&Pid, &u64)| before.get(pid) != Some(inode);
        let mut new: Vec<Pid> = self.judged.iter().filter(is_new).map(|(pid, _)| *pid).collect();
        new.sort_unstable();
        if !self.scope.is_narrow() {
            return new;
        }
        self.tree.retain(|pid| self.judged.contains_key(pid));
        let parent = |&pid: &Pid| {
            let (stat, _) = files.stat(TaskId { pid, tid: Tid(pid.0) })?;
            Some((pid, Pid(stat.ppid.try_into().ok()?)))
        };
        let mut strangers: Vec<_> =
            new.iter().filter(|&&pid| pid != self.own).filter_map(parent).collect();
        // Where pids have wrapped, a child is listed before its parent.
        loop {
            let count = strangers.len();
            strangers.retain(|&(pid, parent)| !(self.passes_on(parent) && self.tree.insert(pid)));
            if strangers.len() == count {
                break;
            }
        }
        new.retain(|pid| self.tree.contains(pid));
        new
    }

    /// The threads in the cgroup and below it that are not yet known.
    pub fn new_in_cgroup(
        &mut self,
        files: &mut Files,
        is_known: impl Fn(Tid) -> bool,
    ) -> Vec<TaskId> {
        let Some(cgroup) = &self.scope.cgroup else { return Vec::new() };
        self.in_cgroup = cgroup.threads();
        let with_process = |&tid: &Tid| {
            // Any thread's id names a directory in /proc, though only processes are listed.
            let status = files.read(TaskId { pid: Pid(tid.0), tid }, "status")?;
            let pid = str::from_utf8(parse::status_field(status, "Tgid")?).ok()?.parse().ok()?;
            Some(TaskId { pid: Pid(pid), tid })
        };
        let mut new: Vec<_> =
            self.in_cgroup.iter().filter(|&&tid| !is_known(tid)).filter_map(with_process).collect();
        new.sort_unstable_by_key(|id| id.tid);
        new
    }

    fn passes_on(&self, parent: Pid) -> bool {
        self.tree.contains(&parent) || (parent == self.own && self.scope.command.is_some())
    }
}

/// The entries of a directory whose names are numbers, each with its inode.
pub fn numbered(directory: &Path) -> impl Iterator<Item = (u32, u64)> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
}
