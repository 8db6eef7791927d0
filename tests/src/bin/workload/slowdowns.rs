//! Threads that are slow for a known reason, and that time it by their own clocks.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::nice;
use rustix::thread::{CpuSet, gettid, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

use crate::crew::{Crew, monotonic_ns, set_real_time};

#[derive(clap::Subcommand)]
pub enum Slowdown {
    /// `waiter` wants a mutex, in which `holder` sleeps
    SleepingHolder,
    /// `waiter` wants a mutex, in which `holder` computes beside `hog`. Try `--cpus 0,1,1`
    StarvedHolder,
    /// `writer` writes to the start of a file or device, and waits for each write
    SyncWrites { path: PathBuf },
    /// `ticker` wakes 2,000 times, and once `spike` takes the CPU as a real-time thread
    Spike,
    /// Six threads of one name never sleep
    Pool,
    /// `nomad` waits behind `hog-a`, and is then moved behind `hog-b`. Needs `--cpus 0,0,1`
    Migration,
}

impl Slowdown {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        match self {
            Self::SleepingHolder => contend(crew, || {
                sleep(Duration::from_millis(20));
                Ok(())
            }),
            Self::StarvedHolder => {
                let mut gave_way = false;
                contend(crew, move || {
                    if !std::mem::replace(&mut gave_way, true) {
                        nice(5)?;
                    }
                    compute(Duration::from_millis(5))
                })?;
                spin(crew, "hog")
            }
            Self::SyncWrites { path } => sync_writes(crew, path),
            Self::Spike => spike(crew),
            Self::Pool => (0..6).try_for_each(|_| spin(crew, &crew.name("pool"))),
            Self::Migration => migration(crew),
        }
    }
}

/// Uses this much CPU time.
pub fn compute(time: Duration) -> Result<()> {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
    let end = cpu_time()? + time;
    while cpu_time()? < end {}
    Ok(())
}

fn spin(crew: &mut Crew, name: &str) -> Result<()> {
    crew.spawn(name.into(), |worker| {
        while worker.has_time() {}
        Ok(())
    })
}

/// The two take turns, so the mutex is held whenever `waiter` wants it.
fn contend(crew: &mut Crew, mut hold: impl FnMut() -> Result<()> + Send + 'static) -> Result<()> {
    let mutex = Arc::new(Mutex::new(()));
    let ((taken, turns), (done, acknowledgements)) = (mpsc::channel(), mpsc::channel());
    let wanted = mutex.clone();
    crew.spawn("waiter".into(), move |_| {
        for () in turns {
            drop(wanted.lock());
            done.send(())?;
        }
        Ok(())
    })?;
    crew.spawn("holder".into(), move |worker| {
        let mut held = Duration::ZERO;
        while worker.has_time() {
            let guard = mutex.lock();
            taken.send(())?;
            let start = Instant::now();
            hold()?;
            held += start.elapsed();
            drop(guard);
            acknowledgements.recv()?;
        }
        worker.report("held_ns", held.as_nanos() as f64);
        Ok(())
    })
}

fn sync_writes(crew: &mut Crew, path: PathBuf) -> Result<()> {
    #[repr(align(4096))]
    struct Block([u8; 4096]);

    let flags = libc::O_DIRECT | libc::O_DSYNC;
    let file = File::options().write(true).create(true).custom_flags(flags).open(path)?;
    crew.spawn("writer".into(), move |worker| {
        let (block, mut writing) = (Block([1; 4096]), Duration::ZERO);
        while worker.has_time() {
            let start = Instant::now();
            file.write_all_at(&block.0, 0)?;
            writing += start.elapsed();
        }
        worker.report("writing_ns", writing.as_nanos() as f64);
        Ok(())
    })
}

fn spike(crew: &mut Crew) -> Result<()> {
    let (halfway, cue) = mpsc::channel();
    crew.spawn("ticker".into(), move |_| {
        for tick in 0..2000 {
            if tick == 1000 {
                halfway.send(())?;
            }
            sleep(Duration::from_micros(150));
        }
        Ok(())
    })?;
    crew.spawn("spike".into(), move |worker| {
        set_real_time()?;
        cue.recv()?;
        sleep(Duration::from_millis(10));
        let start_ns = monotonic_ns();
        while monotonic_ns() < start_ns + 150_000_000 {}
        worker.report("spike_start_ns", start_ns as f64);
        worker.report("spike_ns", (monotonic_ns() - start_ns) as f64);
        Ok(())
    })
}

fn migration(crew: &mut Crew) -> Result<()> {
    let (introduce, introduction) = mpsc::channel();
    crew.spawn("nomad".into(), move |worker| {
        introduce.send(gettid())?;
        nice(39)?;
        while worker.has_time() {}
        Ok(())
    })?;
    crew.spawn("hog-a".into(), move |worker| {
        let (nomad, mut elsewhere) = (introduction.recv()?, CpuSet::new());
        elsewhere.set(1);
        worker.report("met_ns", monotonic_ns() as f64);
        let move_at = Instant::now() + (worker.deadline - Instant::now()) / 3;
        while Instant::now() < move_at {}
        sched_setaffinity(Some(nomad), &elsewhere)?;
        worker.report("moved_ns", monotonic_ns() as f64);
        while worker.has_time() {}
        Ok(())
    })?;
    spin(crew, "hog-b")
}
