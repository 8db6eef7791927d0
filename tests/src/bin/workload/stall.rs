//! Real-time threads that tick, of which one is kept off its CPU on cue.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

use crate::crew::{Crew, Worker, monotonic_ns, set_real_time};

const TICK: Duration = Duration::from_millis(10);
const STALL_NS: u64 = 30_000_000;
/// A thread that gets no tick in for this long counts that in its figure `late_ticks`.
const LATE_NS: u64 = 20_000_000;

static IS_OVER: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct Options {
    /// A FIFO. A byte from it cues the stall, and its end ends the workload
    cue: PathBuf,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        let (rouse, roused) = mpsc::channel();
        crew.spawn("hog".into(), move |worker| {
            set_real_time()?;
            let mut cue = File::open(self.cue)?;
            while cue.read(&mut [0])? > 0 {
                let start_ns = monotonic_ns();
                rouse.send(start_ns)?;
                while monotonic_ns() < start_ns + STALL_NS {}
                worker.report("stall_start_ns", start_ns as f64);
            }
            IS_OVER.store(true, Relaxed);
            Ok(())
        })?;
        crew.spawn("victim".into(), move |worker| {
            tick(worker, |worker| {
                if let Ok(start_ns) = roused.recv_timeout(TICK) {
                    worker.report("stall_ns", (monotonic_ns() - start_ns) as f64);
                }
            })
        })?;
        (0..8).try_for_each(|index| {
            crew.spawn(format!("ticker-{index}"), |worker| {
                tick(worker, |_| std::thread::sleep(TICK))
            })
        })
    }
}

fn tick(worker: &mut Worker, mut sleep: impl FnMut(&mut Worker)) -> Result<()> {
    set_real_time()?;
    let (mut last, mut late) = (monotonic_ns(), 0);
    while !IS_OVER.load(Relaxed) {
        sleep(worker);
        let now = monotonic_ns();
        late += u32::from(now - std::mem::replace(&mut last, now) > LATE_NS);
    }
    worker.report("late_ticks", late.into());
    Ok(())
}
