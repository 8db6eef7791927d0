//! Keeps `Spaces` current. A thread opens each newly mapped file at once, since a short-lived
//! process takes its mounts and deleted files with it. No file is touched under the lock.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::Duration;

use anyhow::Result;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process, all_processes};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::binary::{Binary, Mapped, Pins};
use super::perf_ring::{PerfRing, Report};
use super::spaces::{Location, Spaces};
use crate::capture::{online_cpus, perf};
use crate::clock::{self, KernelClock};
use crate::timeline::{Pid, Timestamp};

/// How long the start waits for the mappings of the processes that exist already.
const PATIENCE: Duration = Duration::from_secs(3);
/// Lets reports gather, so that a storm of them wakes us a thousand times a second at most.
const PAUSE: Duration = Duration::from_millis(1);
const IDLE_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
/// How often to read the mappings of a process that keeps changing them.
const ATTEMPTS: usize = 3;
const MAX_UNOPENED: usize = 1 << 16;

#[derive(Clone)]
pub struct Mappings(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    clock: KernelClock,
    rings: Vec<PerfRing>,
    spaces: Spaces,
    /// `spaces` has every report up to here.
    current_at: Timestamp,
    early: Vec<(Timestamp, Pid, Report)>,
    pins: Arc<Pins>,
    unopened: Vec<Weak<Binary>>,
    wants_survey: bool,
    /// Reports went missing, and `rings` may lack a CPU.
    is_blind: bool,
}

impl Mappings {
    pub fn start(clock: KernelClock) -> Result<Self> {
        let state = State { clock, rings: open_rings()?, ..State::default() };
        let mappings = Self(Arc::new(Mutex::new(state)));
        let (watcher, (surveyed, survey)) = (mappings.clone(), mpsc::channel::<()>());
        std::thread::Builder::new().name("schedtrace-maps".into()).spawn(move || {
            watcher.survey();
            drop(surveyed);
            while Arc::strong_count(&watcher.0) > 1 {
                watcher.watch();
            }
        })?;
        let _ = survey.recv_timeout(PATIENCE);
        Ok(mappings)
    }

    /// Whether `start` would work.
    pub fn check() -> Result<()> {
        open_rings().map(drop)
    }

    /// Times must not go back from one call of these three to the next.
    pub fn locate(&self, ts: Timestamp, pid: Pid, addresses: &[u64]) -> Vec<Location> {
        self.as_of(ts).spaces.locate(ts, pid, addresses)
    }

    pub fn forget(&self, ts: Timestamp, pid: Pid) {
        self.as_of(ts).spaces.forget(ts, pid);
    }

    /// A CPU that we have no ring for may have come online.
    pub fn start_over(&self, ts: Timestamp) {
        let mut state = self.lock();
        state.lose(ts);
        state.is_blind = true;
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn as_of(&self, ts: Timestamp) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        if state.current_at < ts {
            state.catch_up();
        }
        state
    }

    fn watch(&self) {
        let descriptors: Vec<Arc<OwnedFd>> =
            self.lock().rings.iter().map(|ring| ring.descriptor.clone()).collect();
        let mut waits: Vec<_> =
            descriptors.iter().map(|it| PollFd::new(it, PollFlags::IN)).collect();
        let _ = poll(&mut waits, Some(&IDLE_PERIOD));
        std::thread::sleep(PAUSE);
        self.open_new_files();
        if std::mem::take(&mut self.lock().wants_survey) {
            self.renew_rings();
            self.survey();
        }
    }

    fn renew_rings(&self) {
        let mut state = self.lock();
        if state.is_blind {
            state.rings.clear();
            state.rings = open_rings().unwrap_or_default();
            state.is_blind = state.rings.is_empty();
            state.wants_survey = state.is_blind;
        }
    }

    fn open_new_files(&self) {
        let unopened = std::mem::take(&mut self.as_of(Timestamp::MAX).unopened);
        unopened.iter().filter_map(Weak::upgrade).for_each(|binary| _ = binary.pin());
    }

    /// Reads every process's mappings from /proc.
    fn survey(&self) {
        for process in all_processes().into_iter().flatten().flatten() {
            let _ = (0..ATTEMPTS).any(|_| self.adopt(&process));
            self.open_new_files();
        }
    }

    /// False if the process changed its mappings while they were read.
    fn adopt(&self, process: &Process) -> bool {
        let (pid, before) = (Pid(process.pid as u32), clock::now());
        let Ok(maps) = process.maps() else { return true };
        let mut state = self.as_of(Timestamp::MAX);
        let ts = state.current_at;
        if state.is_blind || state.spaces.has_changed_since(before, pid) {
            return state.is_blind;
        }
        state.spaces.reset(ts, pid);
        maps.into_iter().filter_map(executable).for_each(|mapped| state.map(ts, pid, mapped));
        true
    }
}

impl State {
    fn catch_up(&mut self) {
        // Whatever led to a report from before this moment is in some ring by now.
        let now = clock::now();
        let (mut reports, mut is_whole) = (std::mem::take(&mut self.early), true);
        for ring in &mut self.rings {
            is_whole &=
                ring.drain(|time, pid, it| reports.push((self.clock.convert(time), pid, it)));
        }
        if !is_whole {
            self.lose(self.current_at);
        }
        if !is_whole || self.is_blind {
            reports.clear();
        }
        reports.sort_by_key(|(ts, ..)| *ts);
        self.early = reports.split_off(reports.partition_point(|(ts, ..)| *ts <= now));
        for (ts, pid, report) in reports {
            match report {
                Report::Fork { parent } => self.spaces.fork(ts, pid, parent),
                Report::Exec => self.spaces.exec(ts, pid),
                Report::Map(mapped) => self.map(ts, pid, mapped),
            }
        }
        self.current_at = now;
    }

    /// Any process may have called exec unseen.
    fn lose(&mut self, ts: Timestamp) {
        self.spaces.reset_all(ts);
        self.wants_survey = true;
    }

    fn map(&mut self, ts: Timestamp, pid: Pid, mapped: Mapped) {
        let users = [Some(pid), self.spaces.parent(pid)];
        let binary = Arc::new(Binary::new(mapped, ts, users, self.pins.clone()));
        if binary.has_file() && self.unopened.len() < MAX_UNOPENED {
            self.unopened.push(Arc::downgrade(&binary));
        }
        self.spaces.map(pid, binary);
    }
}

fn open_rings() -> Result<Vec<PerfRing>> {
    online_cpus()?.into_iter().map(|cpu| PerfRing::open(cpu).map_err(perf::refusal)).collect()
}

fn executable(map: MemoryMap) -> Option<Mapped> {
    map.perms.contains(MMPermissions::EXECUTE).then(|| Mapped {
        range: map.address.0..map.address.1,
        offset: map.offset,
        device: rustix::fs::makedev(map.dev.0 as u32, map.dev.1 as u32),
        inode: map.inode,
        path: match map.pathname {
            MMapPath::Path(path) => path,
            MMapPath::Vdso => "[vdso]".into(),
            _ => Default::default(),
        },
    })
}
