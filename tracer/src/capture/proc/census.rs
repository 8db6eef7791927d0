//! One sweep over the threads in scope. An idle thread costs one read of one small file.

use std::collections::hash_map::Entry;
use std::fs;
use std::path::Path;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::files::{self, Files, Progress, TaskId};
use super::members::{Adoption, Members, numbered};
use super::quotas::Quotas;
use super::{Note, may_trace};
use crate::capture::cgroups::Mount;
use crate::capture::scope::Scope;
use crate::clock;
use crate::counters::parse;
use crate::timeline::*;

/// A thread can wake and not yet run. This many that have not run are checked for it in each sweep.
const STATES_CHECKED: usize = 64;
const SWEEPS_PER_QUOTA_CHECK: u64 = 10;

pub struct Census {
    files: Files,
    members: Members,
    quotas: Option<Quotas>,
    threads: Vec<Known>,
    tids: FxHashSet<Tid>,
    threads_per_process: FxHashMap<Pid, usize>,
    /// The processes that may have threads which we do not know.
    to_list: Vec<Pid>,
    adopted: Vec<Pid>,
    may_trace: bool,
    /// When the last sweep began and ended.
    last: Option<(Timestamp, Timestamp)>,
    forks_at_start: Option<u64>,
    pub sweeps: u64,
    pub readings: u64,
}

struct Known {
    id: TaskId,
    progress: Progress,
    started: u64,
    state: State,
}

impl Census {
    pub fn open(root: &Path, scope: &Scope, cpu_mount: Option<Mount>) -> Result<Self> {
        let only_descendants =
            scope.command.is_some() && scope.pids.is_empty() && scope.cgroup.is_none();
        Ok(Self {
            files: Files::open(root)?,
            members: Members::new(scope.clone()),
            quotas: cpu_mount.map(Quotas::new),
            threads: Vec::new(),
            tids: FxHashSet::default(),
            threads_per_process: FxHashMap::default(),
            to_list: Vec::new(),
            adopted: Vec::new(),
            may_trace: may_trace(root, only_descendants),
            last: None,
            forks_at_start: None,
            sweeps: 0,
            readings: 0,
        })
    }

    pub fn threads(&self) -> impl Iterator<Item = TaskId> {
        self.threads.iter().filter(|known| !known.state.has_exited()).map(|known| known.id)
    }

    pub fn sees_syscalls(&self) -> bool {
        self.may_trace
    }

    pub fn sees_throttling(&self) -> bool {
        self.quotas.is_some()
    }

    pub fn adopt(&mut self, adoption: Adoption) {
        self.members.adopt(adoption);
        self.adopted.push(adoption.pid);
    }

    /// How many threads the whole machine has created since the first sweep.
    pub fn forks(&self) -> Option<u64> {
        self.forks_so_far()?.checked_sub(self.forks_at_start?)
    }

    /// Our own threads are left out, unless sweeps find them.
    fn forks_so_far(&self) -> Option<u64> {
        let all = parse::field(&fs::read(self.files.root.join("stat")).ok()?, "processes")?;
        let own = numbered(&self.files.root.join("self/task")).filter(|_| self.members.is_narrow());
        all.checked_sub(own.count() as u64)
    }

    /// Tells of every thread that has changed, and then that the rest have not.
    pub fn sweep(&mut self, emit: &mut impl FnMut(Timestamp, Note)) {
        let began = clock::now();
        if self.last.is_none() {
            self.forks_at_start = self.forks_so_far();
        }
        self.to_list = self.members.new_processes(&mut self.files);
        let mut new = self.members.new_in_cgroup(&mut self.files, |tid| self.tids.contains(&tid));
        for pid in self.adopted.drain(..) {
            if !self.members.has(TaskId { pid, tid: Tid(pid.0) }) {
                emit(began, Note::Left(Tid(pid.0)));
            }
        }

        let mut threads = std::mem::take(&mut self.threads);
        let stride = threads.len().div_ceil(STATES_CHECKED) as u64;
        let mut turn = self.sweeps;
        threads.retain_mut(|known| {
            turn += 1;
            let Err(note) = self.revisit(known, turn.is_multiple_of(stride), emit) else {
                return true;
            };
            emit(clock::now(), note);
            self.forget(known.id);
            false
        });
        self.threads = threads;

        self.to_list.sort_unstable();
        self.to_list.dedup();
        for pid in std::mem::take(&mut self.to_list) {
            let tids = numbered(&self.files.root.join(format!("{pid}/task")));
            new.extend(tids.map(|(tid, _)| TaskId { pid, tid: Tid(tid) }));
        }
        for id in new {
            if !self.tids.contains(&id.tid) && self.members.has(id) && self.meet(id, emit).is_none()
            {
                self.files.forget(id.tid);
            }
        }

        if let Some(quotas) = &mut self.quotas {
            if self.sweeps.is_multiple_of(SWEEPS_PER_QUOTA_CHECK) {
                quotas.refresh(emit);
            }
            quotas.read(emit);
        }
        self.sweeps += 1;
        self.readings += self.threads.len() as u64;
        let ended = clock::now();
        self.last = Some((began, ended));
        emit(ended, Note::Swept { began });
    }

    /// Fails with the reason why the thread is no longer to be followed.
    fn revisit(
        &mut self,
        known: &mut Known,
        check_state: bool,
        emit: &mut impl FnMut(Timestamp, Note),
    ) -> Result<(), Note> {
        let id = known.id;
        let gone = || Note::Gone(id.tid);
        let progress = self.files.progress(id).ok_or_else(gone)?;
        if progress == known.progress {
            let is_unchanged = !check_state
                || files::state(self.files.stat(id).ok_or_else(gone)?.0.state) == known.state;
            if is_unchanged && self.members.has(id) {
                return Ok(());
            }
        }
        let sighting = self.sight(id, progress, emit).ok_or_else(gone)?;
        if sighting.started != known.started {
            return Err(gone());
        }
        if !self.members.has(id) && !sighting.is_exiting {
            return Err(Note::Left(id.tid));
        }
        if self.threads_per_process.get(&id.pid) != Some(&sighting.siblings) {
            self.to_list.push(id.pid);
        }
        (known.progress, known.state) = (progress, sighting.state);
        emit(sighting.ended, Note::Seen(sighting));
        Ok(())
    }

    fn meet(&mut self, id: TaskId, emit: &mut impl FnMut(Timestamp, Note)) -> Option<()> {
        let progress = self.files.progress(id)?;
        let sighting = self.sight(id, progress, emit)?;
        self.tids.insert(id.tid);
        *self.threads_per_process.entry(id.pid).or_default() += 1;
        self.threads.push(Known { id, progress, started: sighting.started, state: sighting.state });
        let birth = self.files.birth(&sighting);
        if let Some((_, ended)) = self.last.filter(|&(began, _)| birth >= began) {
            emit(birth.max(ended), Note::Born(sighting.clone()));
        }
        emit(sighting.ended, Note::Seen(sighting));
        Some(())
    }

    fn sight(
        &mut self,
        id: TaskId,
        progress: Progress,
        emit: &mut impl FnMut(Timestamp, Note),
    ) -> Option<Box<files::Sighting>> {
        let mut sighting = Box::new(self.files.sight(id, progress, self.may_trace)?);
        if let Some(quotas) = &mut self.quotas {
            sighting.identity.context.cgroup =
                self.files.read(id, "cgroup").and_then(|file| quotas.cgroup(file, emit));
        }
        Some(sighting)
    }

    fn forget(&mut self, id: TaskId) {
        self.files.forget(id.tid);
        self.tids.remove(&id.tid);
        if let Entry::Occupied(mut count) = self.threads_per_process.entry(id.pid) {
            *count.get_mut() -= 1;
            // A new thread may have taken its place in the count.
            self.to_list.push(id.pid);
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}
