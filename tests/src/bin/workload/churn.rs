//! Processes that live only long enough to name themselves.

use std::ffi::CString;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::{WaitOptions, wait};

use crate::crew::Crew;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 2000)]
    children: u32,
    /// Children a second
    #[arg(long, default_value_t = 2000)]
    rate: u32,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        let name = crew.name("churn");
        crew.spawn(name.clone(), move |_| {
            let start = Instant::now();
            for index in 0..self.children {
                let due = Duration::from_secs(index.into()) / self.rate;
                std::thread::sleep(due.saturating_sub(start.elapsed()));
                let name = CString::new(format!("{name}-{index}"))?;
                // SAFETY: the child only makes system calls, and never returns.
                let child = unsafe {
                    let child = libc::fork();
                    if child == 0 {
                        libc::_exit(rustix::thread::set_name(&name).is_err().into());
                    }
                    child
                };
                ensure!(child > 0, "cannot fork: {}", io::Error::last_os_error());
                while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
            }
            while wait(WaitOptions::empty()).is_ok() {}
            Ok(())
        })
    }
}
