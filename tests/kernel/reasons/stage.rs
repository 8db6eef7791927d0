//! Threads and processes that play a part in a recording.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, setpriority_process};
use rustix::thread::{CpuSet, gettid, sched_setaffinity};
use schedtrace_tests::{Lab, Process, wait_until};

pub const MILLISECOND: u64 = 1_000_000;

pub fn pause(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}

pub fn own_tid() -> u32 {
    gettid().as_raw_pid() as u32
}

/// Sends a thread of our own a signal whose handler does nothing.
pub fn interrupt(tid: u32) {
    extern "C" fn ignore(_: libc::c_int) {}
    static HANDLER: Once = Once::new();
    // SAFETY: the handler does nothing, and the calls take only numbers.
    unsafe {
        HANDLER.call_once(|| _ = libc::signal(libc::SIGUSR1, ignore as *const () as usize));
        libc::syscall(libc::SYS_tgkill, std::process::id(), tid, libc::SIGUSR1);
    }
}

pub fn last_cpu() -> Result<usize> {
    Ok(thread::available_parallelism()?.get() - 1)
}

/// A thread of the test's own process. Dropping it asks it to stop.
pub struct Actor {
    pub tid: u32,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Actor {
    /// Runs `part` on `cpu`. Its argument tells whether to go on.
    pub fn start(
        name: &str,
        cpu: usize,
        part: impl FnOnce(&dyn Fn() -> bool) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (stopped, (sender, tid)) = (stop.clone(), mpsc::channel());
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let mut set = CpuSet::new();
            set.set(cpu);
            sched_setaffinity(None, &set)?;
            sender.send(own_tid())?;
            part(&|| !stopped.load(Relaxed))
        })?;
        Ok(Self { tid: tid.recv()?, stop, thread: Some(thread) })
    }

    pub fn spinner(name: &str, cpu: usize) -> Result<Self> {
        Self::start(name, cpu, |goes_on| {
            while goes_on() {}
            Ok(())
        })
    }

    /// It slows nothing else down.
    pub fn meek_spinner(name: &str, cpu: usize) -> Result<Self> {
        let spinner = Self::spinner(name, cpu)?;
        setpriority_process(Pid::from_raw(spinner.tid as i32), 19)?;
        Ok(spinner)
    }

    /// Waits for its part to end by itself, and returns its tid.
    pub fn join(mut self) -> Result<u32> {
        self.thread.take().map_or(Ok(()), |thread| thread.join().expect("an actor panicked"))?;
        Ok(self.tid)
    }

    pub fn stop(self) -> Result<u32> {
        self.stop.store(true, Relaxed);
        self.join()
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

/// Waits until a thread has this name, and returns its tid.
pub fn find_thread(name: &str) -> Result<u32> {
    let mut found = None;
    wait_until(name, || {
        let processes: Vec<_> = procfs::process::all_processes()?.flatten().collect();
        let threads = processes.iter().rev().flat_map(|process| process.tasks()).flatten();
        let mut stats = threads.flat_map(|thread| thread?.stat());
        found = stats.find(|stat| stat.comm == name).map(|stat| stat.pid as u32);
        Ok(found.is_some())
    })?;
    Ok(found.expect("the wait has ended"))
}

/// Starts a workload of one thread, which goes on until it is dropped. Returns the thread's tid too.
pub fn start_workload(lab: &Lab, name: &str, arguments: &str) -> Result<(Process, u32)> {
    let process = Process::spawn(&mut lab.workload(&format!("{arguments} --name {name} -d 1h")))?;
    Ok((process, find_thread(name)?))
}

/// Changes a file of /proc or /sys until it is dropped.
pub struct Setting {
    path: String,
    old: String,
}

impl Setting {
    pub fn new(path: &str, value: &str) -> Result<Self> {
        let old = std::fs::read_to_string(path)?;
        std::fs::write(path, value)?;
        Ok(Self { path: path.into(), old })
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        std::fs::write(&self.path, &self.old).expect("a setting can be put back");
    }
}
