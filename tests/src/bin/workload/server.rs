//! A server's pattern: many threads, each woken by a timer for a little work.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use procfs::process::Process;

use crate::batches::{self, Batches};
use crate::crew::{Crew, Worker, set_policy};

/// Requests served so far, each of which ends in one switch.
static REQUESTS: AtomicU64 = AtomicU64::new(0);

/// Two readings of the clock that lie further apart had an interrupt or a thread between them.
const INTERRUPTION: Duration = Duration::from_micros(1);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 200)]
    threads: u32,
    /// The mean sleep; the threads' sleeps are spread from half of it to one and a half
    #[arg(long, default_value = "10ms", value_parser = humantime::parse_duration)]
    sleep: Duration,
    /// Steps of arithmetic in a request, of about a nanosecond each
    #[arg(long, default_value_t = 2000)]
    work: u64,
    /// Add a thread that measures the CPU's cost of a switch. Needs all threads on one CPU
    #[arg(long, requires = "cpus")]
    meter: bool,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        let name = crew.name("server");
        for index in 0..self.threads {
            let sleep = self.sleep / 2 + self.sleep * index / self.threads;
            crew.spawn(format!("{name}-{index}"), move |worker| {
                if self.meter {
                    // They still preempt the meter, but not each other, which it could not count.
                    set_policy(libc::SCHED_BATCH)?;
                }
                while worker.has_time() {
                    black_box((0..self.work).fold(1, |x: u64, i| black_box(x ^ i)));
                    REQUESTS.fetch_add(1, Ordering::Relaxed);
                    std::thread::sleep(sleep);
                }
                Ok(())
            })?;
        }
        if self.meter { crew.spawn("meter".to_owned(), meter) } else { Ok(()) }
    }
}

/// Takes the idle task's place, and adds up the time that it does not get. Unlike the threads' own
/// CPU time, that includes the timer interrupts, in which their wakeups are traced.
fn meter(worker: &mut Worker) -> Result<()> {
    set_policy(libc::SCHED_IDLE)?;
    let myself = Process::myself()?.task_from_tid(rustix::thread::gettid().as_raw_pid())?;
    let own_switches = || anyhow::Ok(myself.schedstat()?.pcount);
    let requests = || REQUESTS.load(Ordering::Relaxed);

    let mut batches = Batches::default();
    loop {
        let (own_before, requests_before) = (own_switches()?, requests());
        let (mut last, mut taken, mut served) = (Instant::now(), Duration::ZERO, 0);
        while served < batches::SWITCHES {
            served = requests() - requests_before;
            let now = Instant::now();
            if now >= worker.deadline {
                batches.report(worker);
                return Ok(());
            }
            if now - last > INTERRUPTION {
                taken += now - last;
            }
            last = now;
        }
        batches.push(taken, served + own_switches()? - own_before);
    }
}
