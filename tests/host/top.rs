//! The live view. What needs a quota, a slow disk or a real-time thread is in `kernel/reasons/top.rs`.

mod piped;
mod restoring;
mod screen;

use anyhow::{Context, Result};
use procfs::process::Task;
use schedtrace_tests::top::{refreshes, rows};
use schedtrace_tests::{Lab, Process, Terminal, run, wait_until};

/// Waits until the process has a thread of this name.
fn thread_of(pid: u32, name: &str) -> Result<Task> {
    let mut found = None;
    wait_until(name, || {
        let mut threads = procfs::process::Process::new(pid as i32)?.tasks()?.flatten();
        found = threads.find(|thread| thread.stat().is_ok_and(|stat| stat.comm == name));
        Ok(found.is_some())
    })?;
    found.context("the wait has ended")
}

/// Starts `top` in the terminal, and returns its pid once it shows a table.
fn start_top(lab: &Lab, terminal: &Terminal, arguments: &str) -> Result<u32> {
    terminal.enter(&format!("clear; sh -c 'echo $$ > pid; exec schedtrace top {arguments}'"))?;
    terminal.wait_for("CULPRIT")?;
    Ok(std::fs::read_to_string(lab.path("pid"))?.trim().parse()?)
}
