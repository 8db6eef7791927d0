//! A thread that only a timer wakes.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::crew::Crew;

#[derive(clap::Args)]
pub struct Options {
    /// Wake this often, instead of only at the end
    #[arg(long, value_parser = humantime::parse_duration)]
    period: Option<Duration>,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        crew.spawn(crew.name("sleeper"), move |worker| {
            let mut sleeps = 0;
            while worker.has_time() {
                std::thread::sleep(self.period.unwrap_or(worker.deadline - Instant::now()));
                sleeps += 1;
            }
            worker.report("sleeps", f64::from(sleeps));
            Ok(())
        })
    }
}
