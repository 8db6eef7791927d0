//! Child processes that never outlive their owner.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal};
use tempfile::TempDir;

/// How long anything may take. Emulated CPUs on a busy machine are slow.
const PATIENCE: Duration = Duration::from_secs(180);

/// A running child. Dropping it kills its whole process group.
pub struct Process {
    child: Child,
    command: String,
    started: Instant,
    /// Output goes to files, so that the child never blocks on a reader.
    logs: TempDir,
    reaped: bool,
}

/// What a child left behind. The costs include the descendants that it waited for.
#[derive(Debug)]
pub struct Finished {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
    pub cpu_time: Duration,
    pub peak_rss_bytes: u64,
}

impl Process {
    /// Starts `command` with its output captured, and a stdin that stays open until [`Self::wait`].
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let logs = tempfile::tempdir()?;
        command
            .stdin(Stdio::piped())
            .stdout(File::create(logs.path().join("stdout"))?)
            .stderr(File::create(logs.path().join("stderr"))?)
            .process_group(0);
        // SAFETY: the closure makes only system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(|| {
                // Under nohup or `&` the tests start with these ignored, and children inherit that.
                for signal in [libc::SIGHUP, libc::SIGINT] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
            });
        }
        let started = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        Ok(Self { child, command: format!("{command:?}"), started, logs, reaped: false })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(process::kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// What it has written to stdout so far.
    pub fn stdout(&self) -> Result<String> {
        read_lossily(&self.logs.path().join("stdout"))
    }

    /// What it has written to stderr so far.
    pub fn stderr(&self) -> Result<String> {
        read_lossily(&self.logs.path().join("stderr"))
    }

    /// Waits until `ready` holds, and fails if the child ends first.
    pub fn wait_for(&self, what: &str, ready: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        let outcome = wait_until(what, || {
            let ended = self.ends_within(Duration::ZERO)?;
            let ready = ready(self)?;
            ensure!(ready || !ended, "it ended before {what}");
            Ok(ready)
        });
        outcome.with_context(|| format!("{}\n{}", self.command, self.stderr().unwrap_or_default()))
    }

    /// Sends `signal` and waits for the end.
    pub fn stop(self, signal: Signal) -> Result<Finished> {
        self.signal(signal)?;
        self.wait()
    }

    /// Closes its stdin and waits for the end, whatever the status.
    pub fn wait(mut self) -> Result<Finished> {
        drop(self.child.stdin.take());
        if !self.ends_within(PATIENCE)? {
            bail!("{} did not end in {PATIENCE:?}\n{}", self.command, self.stderr()?);
        }
        let elapsed = self.started.elapsed();
        let (status, usage) = self.kill_group_and_reap()?;
        let duration = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
        Ok(Finished {
            command: self.command.clone(),
            status,
            stdout: self.stdout()?,
            stderr: self.stderr()?,
            elapsed,
            cpu_time: duration(usage.ru_utime) + duration(usage.ru_stime),
            peak_rss_bytes: usage.ru_maxrss as u64 * 1024,
        })
    }

    fn ends_within(&self, timeout: Duration) -> Result<bool> {
        let pidfd = process::pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
        let timeout = Timespec::try_from(timeout)?;
        let ended = || poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&timeout));
        Ok(rustix::io::retry_on_intr(ended)? > 0)
    }

    /// Kills first: until the child is reaped, its id cannot name anybody else's group.
    fn kill_group_and_reap(&mut self) -> io::Result<(ExitStatus, libc::rusage)> {
        // The child may have left its group, or be all that is left of it.
        let _ = process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        self.child.kill()?;
        self.reaped = true;
        let mut status = 0;
        // SAFETY: `rusage` is plain integers, for which zero is valid.
        let mut usage = unsafe { std::mem::zeroed() };
        // SAFETY: both pointers are to live locals.
        if unsafe { libc::wait4(self.pid() as i32, &mut status, 0, &mut usage) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((ExitStatus::from_raw(status), usage))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.reaped {
            let _ = self.kill_group_and_reap();
        }
    }
}

impl Finished {
    /// Fails, quoting stderr, unless the status is 0.
    pub fn success(self) -> Result<Self> {
        ensure!(self.status.success(), "{}: {}\n{}", self.command, self.status, self.stderr);
        Ok(self)
    }
}

/// Runs `command` to its end, whatever the status.
pub fn run(command: &mut Command) -> Result<Finished> {
    Process::spawn(command)?.wait()
}

/// Polls `condition` until it holds, and fails if it never does.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !condition()? {
        ensure!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn read_lossily(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Dropping a process ends its grandchildren too.
    #[test]
    fn drop_kills_the_group() -> Result<()> {
        let shell = Process::spawn(Command::new("sh").args(["-c", "sleep 600 & echo $!; wait"]))?;
        shell.wait_for("the pid", |shell| Ok(shell.stdout()?.ends_with('\n')))?;
        let sleeper = procfs::process::Process::new(shell.stdout()?.trim().parse()?)?;
        assert!(sleeper.is_alive());
        drop(shell);
        wait_until("the grandchild's end", || Ok(!sleeper.is_alive()))
    }

    /// A child that dies early fails the wait at once, with its stderr.
    #[test]
    fn early_end_is_an_error() -> Result<()> {
        let shell = Process::spawn(Command::new("sh").args(["-c", "echo $((6 * 7)) >&2"]))?;
        let error = shell.wait_for("nothing", |_| Ok(false)).unwrap_err();
        assert!(format!("{error:#}").contains("42"), "{error:#}");
        Ok(())
    }
}
