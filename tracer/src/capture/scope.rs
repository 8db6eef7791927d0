//! Whom a recording follows.

use std::os::fd::OwnedFd;

use anyhow::{Context, Result, bail};
use procfs::process::Process;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, pidfd_open};

use super::cgroups::Cgroup;
use crate::text::escape;
use crate::timeline::Pid;

/// The union of its parts, with their descendants. With no part it is the whole system.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub pids: Vec<Pid>,
    pub cgroup: Option<Cgroup>,
    /// The name of the command that the recorder will start.
    pub command: Option<String>,
}

impl Scope {
    pub fn is_narrow(&self) -> bool {
        !self.pids.is_empty() || self.cgroup.is_some() || self.command.is_some()
    }

    pub fn describe(&self) -> String {
        const NAMED: usize = 4;
        let pids = self.pids.iter().take(NAMED).map(|pid| format!("pid {pid}"));
        let unnamed = self.pids.len().saturating_sub(NAMED);
        let pids = pids.chain((unnamed > 0).then(|| format!("{unnamed} more")));
        let cgroup = self.cgroup.iter().map(|cgroup| format!("cgroup {}", cgroup.path.display()));
        let parts: Vec<String> = pids
            .chain(cgroup)
            .chain(self.command.iter().map(|name| format!("command {name}")))
            .collect();
        if parts.is_empty() { "system".into() } else { escape::terminal(parts.join(", ")) }
    }
}

/// A process that was there before the recording. Its pid cannot be mistaken for a later one's.
pub struct Watched {
    pub pid: Pid,
    handle: OwnedFd,
}

impl Watched {
    /// A thread's id stands for its process.
    pub fn open(id: u32) -> Result<Self> {
        let handle_of = |id: i32| {
            pidfd_open(rustix::process::Pid::from_raw(id).ok_or(Errno::SRCH)?, PidfdFlags::empty())
        };
        let mut pid = i32::try_from(id).unwrap_or(0);
        let handle = handle_of(pid).or_else(|error| {
            pid = Process::new(pid).and_then(|thread| thread.status()).map_err(|_| error)?.tgid;
            handle_of(pid)
        });
        let watched = match handle {
            Err(Errno::SRCH) => bail!("there is no process with pid {id}"),
            other => Self {
                pid: Pid(pid as u32),
                handle: other.with_context(|| format!("cannot watch pid {id}"))?,
            },
        };
        if watched.has_exited() {
            bail!("process {id} has already exited");
        }
        Ok(watched)
    }

    pub fn has_exited(&self) -> bool {
        poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}
