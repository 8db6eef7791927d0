//! The most switches a second that a CPU can make: `--cpus 0` for one CPU, `--cpus 0,1` across two.

use std::io::{Read, Write, pipe};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::batches::{self, Batches};
use crate::crew::{Crew, set_policy};

#[derive(clap::Args)]
pub struct Options {
    /// Stop after this many round trips, of two switches each, instead of by duration
    #[arg(long, conflicts_with = "duration")]
    rounds: Option<u64>,
    /// How long NAME-1 computes before each answer
    #[arg(long, value_parser = humantime::parse_duration)]
    work: Option<Duration>,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        let (mut pings, mut ping) = pipe()?;
        let (mut pongs, mut pong) = pipe()?;
        let name = crew.name("ping-pong");

        crew.spawn(format!("{name}-0"), move |worker| {
            // Without wakeup preemption, each switch comes with exactly one wakeup.
            set_policy(libc::SCHED_BATCH)?;
            let (mut batches, mut rounds) = (Batches::default(), 0);
            while self.rounds.map_or_else(|| worker.has_time(), |limit| rounds < limit) {
                let size = (batches::SWITCHES / 2).min(self.rounds.unwrap_or(u64::MAX) - rounds);
                let start = Instant::now();
                for _ in 0..size {
                    ping.write_all(&[0])?;
                    pongs.read_exact(&mut [0])?;
                }
                batches.push(start.elapsed(), 2 * size);
                rounds += size;
            }
            batches.report(worker);
            worker.report("rounds", rounds as f64);
            Ok(())
        })?;

        crew.spawn(format!("{name}-1"), move |_| {
            set_policy(libc::SCHED_BATCH)?;
            while pings.read(&mut [0])? > 0 {
                if let Some(done) = self.work.map(|work| Instant::now() + work) {
                    while Instant::now() < done {}
                }
                pong.write_all(&[0])?;
            }
            Ok(())
        })
    }
}
