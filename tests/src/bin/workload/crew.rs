//! What all workloads share: naming and pinning threads, and reporting their truth.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use procfs::process::{Process, Task};
use rustix::thread::{CpuSet, gettid, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use schedtrace_tests::{ThreadTruth, wait_until};

#[derive(clap::Args)]
#[group(id = "shared")]
pub struct Options {
    /// The thread's name, or the stem of NAME-0, NAME-1 and so on [default: by workload]
    #[arg(long, global = true)]
    name: Option<String>,
    /// Pin the threads to these CPUs, one each, in turn
    #[arg(long, global = true, value_delimiter = ',')]
    cpus: Vec<usize>,
    /// How long each thread works
    #[arg(short, long, global = true, default_value = "1s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// After the truth, print an empty line and keep the threads asleep until stdin closes
    #[arg(long, global = true)]
    hold: bool,
}

/// A thread's view of its job.
pub struct Worker {
    pub deadline: Instant,
    figures: BTreeMap<String, f64>,
}

impl Worker {
    pub fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Adds a figure to the thread's truth.
    pub fn report(&mut self, name: &str, value: f64) {
        self.figures.insert(name.to_owned(), value);
    }
}

struct Done {
    index: usize,
    tid: i32,
    start_ns: u64,
    end_ns: u64,
    figures: BTreeMap<String, f64>,
}

pub struct Crew {
    options: Options,
    size: usize,
    sender: Sender<Result<Done>>,
    results: Receiver<Result<Done>>,
}

impl Crew {
    pub fn new(options: Options) -> Self {
        let (sender, results) = mpsc::channel();
        Self { options, size: 0, sender, results }
    }

    /// The name given with `--name`, or else `default`.
    pub fn name(&self, default: &str) -> String {
        self.options.name.as_deref().unwrap_or(default).to_owned()
    }

    pub fn spawn(
        &mut self,
        name: String,
        work: impl FnOnce(&mut Worker) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (index, duration, sender) = (self.size, self.options.duration, self.sender.clone());
        let cpu = self.options.cpus.iter().copied().cycle().nth(index);
        let job = move || {
            if let Some(cpu) = cpu {
                let mut set = CpuSet::new();
                set.set(cpu);
                sched_setaffinity(None, &set).with_context(|| format!("cannot use CPU {cpu}"))?;
            }
            let start_ns = monotonic_ns();
            let mut worker = Worker { deadline: Instant::now() + duration, figures: [].into() };
            work(&mut worker)?;
            let (tid, figures) = (gettid().as_raw_pid(), worker.figures);
            Ok(Done { index, tid, start_ns, end_ns: monotonic_ns(), figures })
        };
        thread::Builder::new().name(name).stack_size(128 << 10).spawn(move || {
            let _ = sender.send(job());
            drop(sender);
            // A thread cannot count its own last switch, so it stays for the main thread to.
            loop {
                thread::sleep(Duration::from_secs(1 << 30));
            }
        })?;
        self.size += 1;
        Ok(())
    }

    /// Waits for the threads and prints their truth, in the order in which they were spawned.
    pub fn finish(self) -> Result<()> {
        drop(self.sender);
        let mut finished = self.results.iter().collect::<Result<Vec<_>>>()?;
        anyhow::ensure!(finished.len() == self.size, "a thread panicked");
        finished.sort_by_key(|done| done.index);

        let process = Process::myself()?;
        let mut lines = Vec::new();
        for done in finished {
            serde_json::to_writer(&mut lines, &truth(&process.task_from_tid(done.tid)?, done)?)?;
            lines.push(b'\n');
        }
        io::stdout().write_all(&lines)?;
        if self.options.hold {
            println!();
            io::copy(&mut io::stdin(), &mut io::sink())?;
        }
        Ok(())
    }
}

fn truth(task: &Task, done: Done) -> Result<ThreadTruth> {
    // Unlike the state letter, this file names a system call only once the thread is off its CPU.
    let asleep = format!("{} ", libc::SYS_clock_nanosleep);
    let syscall = format!("/proc/self/task/{}/syscall", done.tid);
    wait_until(
        "a thread to sleep",
        || Ok(std::fs::read_to_string(&syscall)?.starts_with(&asleep)),
    )?;

    let (status, schedstat) = (task.status()?, task.schedstat()?);
    let voluntary = status.voluntary_ctxt_switches.context("no switch counts")?;
    let involuntary = status.nonvoluntary_ctxt_switches.context("no switch counts")?;
    Ok(ThreadTruth {
        tid: done.tid as u32,
        pid: std::process::id(),
        name: status.name,
        switches: voluntary + involuntary,
        involuntary_switches: involuntary,
        running_ns: schedstat.sum_exec_runtime,
        runnable_ns: schedstat.run_delay,
        start_ns: done.start_ns,
        end_ns: done.end_ns,
        figures: done.figures,
    })
}

/// Gives the calling thread a policy that has no priority, such as `SCHED_BATCH`.
pub fn set_policy(policy: libc::c_int) -> Result<()> {
    set_scheduler(policy, 0)
}

/// Lets the calling thread keep its CPU from every ordinary thread.
pub fn set_real_time() -> Result<()> {
    set_scheduler(libc::SCHED_FIFO, 1)
}

fn set_scheduler(policy: libc::c_int, sched_priority: libc::c_int) -> Result<()> {
    let parameters = libc::sched_param { sched_priority };
    // SAFETY: the pointer is to a live local, which the kernel only reads.
    if unsafe { libc::sched_setscheduler(0, policy, &parameters) } != 0 {
        return Err(io::Error::last_os_error()).context("cannot set the scheduling policy");
    }
    Ok(())
}

pub fn monotonic_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
