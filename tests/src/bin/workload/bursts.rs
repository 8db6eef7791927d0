//! A thread whose states last milliseconds, so that the cost of a switch hardly shows in its times.

use std::time::Duration;

use anyhow::Result;

use crate::crew::Crew;
use crate::slowdowns::compute;

#[derive(clap::Args)]
pub struct Options {
    /// CPU time of each burst
    #[arg(long, default_value = "3ms", value_parser = humantime::parse_duration)]
    burst: Duration,
    /// Sleep between bursts
    #[arg(long, default_value = "5ms", value_parser = humantime::parse_duration)]
    sleep: Duration,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        crew.spawn(crew.name("bursts"), move |worker| {
            let mut bursts = 0;
            while worker.has_time() {
                compute(self.burst)?;
                std::thread::sleep(self.sleep);
                bursts += 1;
            }
            worker.report("bursts", f64::from(bursts));
            Ok(())
        })
    }
}
