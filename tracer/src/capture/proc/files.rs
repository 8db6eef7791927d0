//! Reads one thread's files in a /proc tree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use procfs::FromRead;
use procfs::process::{Schedstat, Stat, StatFlags};
use rustix::time::ClockId;

use crate::clock;
use crate::counters::{OpenFiles, Source as File, TaskCounts, descriptor_limit, parse};
use crate::timeline::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId {
    pub pid: Pid,
    pub tid: Tid,
}

/// CPU time, CPU wait and arrivals on a CPU. While they stand still, the thread has not run.
pub type Progress = [u64; 3];

/// What declares a thread.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub id: TaskId,
    pub parent: Option<Pid>,
    pub name: Name,
    pub kernel_thread: bool,
    pub context: Context,
}

/// All that /proc said of a thread between two close moments.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub began: Timestamp,
    pub ended: Timestamp,
    pub identity: Identity,
    /// In clock ticks since boot. It tells two owners of a tid apart.
    pub started: u64,
    pub siblings: usize,
    pub is_exiting: bool,
    pub state: State,
    pub cpu: Option<Cpu>,
    pub priority: Priority,
    pub counts: TaskCounts,
    pub syscall: Option<SyscallId>,
    pub function: Option<Name>,
}

pub struct Files {
    pub root: PathBuf,
    /// Only `schedstat` is read often enough to keep.
    kept: OpenFiles<Tid>,
    passing: OpenFiles<Tid>,
    boot_offset_ns: i64,
}

impl Identity {
    /// For a thread that no sweep has found.
    pub fn read(root: &Path, id: TaskId) -> Option<Self> {
        let bytes = fs::read(path(root, id, "stat")).ok()?;
        parse::stat(&bytes).map(|(stat, name)| Self::of(id, &stat, name.into()))
    }

    fn of(id: TaskId, stat: &Stat, name: Name) -> Self {
        Self {
            id,
            parent: stat.ppid.try_into().ok().map(Pid),
            name,
            kernel_thread: stat.flags & StatFlags::PF_KTHREAD.bits() != 0,
            context: Context {
                policy: stat.policy.and_then(|policy| policy.try_into().ok()),
                nice: stat.nice.try_into().ok(),
                ..Context::default()
            },
        }
    }
}

impl Files {
    pub fn open(root: &Path) -> Result<Self> {
        check(root)?;
        Ok(Self {
            root: root.into(),
            kept: OpenFiles::within(descriptor_limit()),
            passing: OpenFiles::within(0),
            boot_offset_ns: clock::offset_to(ClockId::Boottime),
        })
    }

    /// `None` if the thread is gone, or hidden from us.
    pub fn progress(&mut self, id: TaskId) -> Option<Progress> {
        progress(
            self.kept.read(id.tid, File::Schedstat, || path(&self.root, id, "schedstat")).ok()?,
        )
    }

    pub fn forget(&mut self, tid: Tid) {
        self.kept.close(tid);
    }

    /// Each of a thread's files comes in one piece, as its `stat` does.
    pub fn read(&mut self, id: TaskId, file: &str) -> Option<&[u8]> {
        self.passing.read(id.tid, File::ThreadStat, || path(&self.root, id, file)).ok()
    }

    pub fn stat(&mut self, id: TaskId) -> Option<(Stat, Name)> {
        parse::stat(self.read(id, "stat")?).map(|(stat, name)| (stat, name.into()))
    }

    /// `progress` must be fresh. The cgroup is left for the caller to fill in.
    pub fn sight(&mut self, id: TaskId, progress: Progress, may_trace: bool) -> Option<Sighting> {
        let began = clock::now();
        let (stat, name) = self.stat(id)?;
        let status = self.read(id, "status")?;
        let text = |name| str::from_utf8(parse::status_field(status, name)?).ok();
        let counts = TaskCounts {
            running_ns: progress[0],
            waiting_ns: Some(progress[1]),
            voluntary_switches: text("voluntary_ctxt_switches")?.parse().ok()?,
            involuntary_switches: text("nonvoluntary_ctxt_switches")?.parse().ok()?,
            minor_faults: stat.minflt,
            major_faults: stat.majflt,
        };
        let mut identity = Identity::of(id, &stat, name);
        identity.context.affinity = text("Cpus_allowed_list").map(Into::into);
        let state = state(stat.state);
        let is_in_syscall = state.is_blocked() && may_trace && !identity.kernel_thread;
        Some(Sighting {
            began,
            ended: clock::now(),
            identity,
            started: stat.starttime,
            siblings: stat.num_threads.try_into().unwrap_or(0),
            is_exiting: stat.flags & StatFlags::PF_EXITING.bits() != 0,
            state,
            cpu: stat.processor.and_then(|cpu| cpu.try_into().ok()).map(Cpu),
            priority: Priority((stat.priority as i16).saturating_add(parse::REAL_TIME_PRIORITIES)),
            counts,
            syscall: is_in_syscall.then(|| syscall(self.read(id, "syscall")?)).flatten(),
            function: state.is_blocked().then(|| function(self.read(id, "wchan")?)).flatten(),
        })
    }

    /// The latest moment at which the thread can have been created.
    pub fn birth(&self, sighting: &Sighting) -> Timestamp {
        let tick_ns = 1_000_000_000 / procfs::ticks_per_second();
        let since_boot = sighting.started.saturating_add(1).saturating_mul(tick_ns);
        let TaskCounts { running_ns, waiting_ns, .. } = sighting.counts;
        let by_its_counts = sighting.began - Nanos(running_ns) - Nanos(waiting_ns.unwrap_or(0));
        Timestamp(since_boot.saturating_add_signed(-self.boot_offset_ns)).min(by_its_counts)
    }
}

/// Fails if this /proc cannot give true totals.
pub fn check(root: &Path) -> Result<()> {
    let own = |file| fs::read(root.join("self").join(file));
    ensure!(
        own("status").is_ok_and(|status| parse::is_own_namespace(&status)),
        "/proc is missing, or belongs to another pid namespace"
    );
    ensure!(
        own("schedstat").is_ok_and(|bytes| progress(&bytes).is_some_and(|it| it != [0; 3])),
        "this kernel does not count waits for a CPU"
    );
    Ok(())
}

fn path(root: &Path, TaskId { pid, tid }: TaskId, file: &str) -> PathBuf {
    root.join(format!("{pid}/task/{tid}/{file}"))
}

fn progress(bytes: &[u8]) -> Option<Progress> {
    Schedstat::from_read(bytes).ok().map(|it| [it.sum_exec_runtime, it.run_delay, it.pcount])
}

pub fn state(letter: char) -> State {
    match letter {
        'R' => State::Runnable,
        'S' => State::Sleeping,
        'D' => State::Uninterruptible,
        'T' => State::Stopped,
        't' => State::Traced,
        'X' => State::Dead,
        'Z' => State::Zombie,
        'I' => State::Idle,
        'P' => State::Parked,
        _ => State::Unknown,
    }
}

/// The line ends with the stack and instruction pointers. A stack below 4 GiB is a 32-bit
/// program's, whose system calls have other numbers.
fn syscall(line: &[u8]) -> Option<SyscallId> {
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let number = words.next()?.parse().ok()?;
    (words.nth_back(1)?.len() > "0xffffffff".len()).then_some(SyscallId(number))
}

/// The kernel prints 0, or an address, where it has no name to give.
fn function(wchan: &[u8]) -> Option<Name> {
    wchan.first().is_some_and(|first| !first.is_ascii_digit()).then(|| wchan.into())
}
