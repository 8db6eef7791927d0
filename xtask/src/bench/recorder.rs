//! The recorders, behind one way to start and stop them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use schedtrace_tests::{Lab, Process};

use super::{RECORDER_CPU, perfetto};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    Perf,
    Perfetto,
}

#[derive(Clone)]
pub enum Recorder {
    Schedtrace {
        binary: PathBuf,
        file: &'static str,
        system_wide: bool,
    },
    /// System-wide, with a limit that no wait reaches.
    Watch,
    Peer(Peer),
}

/// What one recording cost.
pub struct Cost {
    /// Of all the recorder's processes and threads, from start to exit.
    pub cpu_time: Duration,
    pub file_bytes: u64,
    /// By the kernel's count, on all CPUs, while the load ran.
    pub switches: u64,
    pub lost_events: bool,
}

impl Recorder {
    /// System-wide, with default settings.
    pub fn schedtrace(binary: &Path, file: &'static str) -> Self {
        Self::Schedtrace { binary: binary.to_owned(), file, system_wide: true }
    }

    pub fn file(&self) -> &'static str {
        match self {
            Self::Schedtrace { file, .. } => file,
            Self::Watch => "traces",
            Self::Peer(Peer::Perf) => "perf.data",
            Self::Peer(Peer::Perfetto) => "trace.pftrace",
        }
    }

    /// Records while `load` runs. The file stays in the lab until the next recording.
    pub fn record<T>(&self, lab: &Lab, load: impl FnOnce() -> Result<T>) -> Result<(T, Cost)> {
        let file = self.file();
        // Unwritten pages of the last file would be written back during this run.
        lab.shell("rm -f trace.* perf.data")?;
        let counted_load = || {
            let before = context_switches()?;
            anyhow::Ok((load()?, context_switches()? - before))
        };
        let (outcome, finished, lost_events) = match self {
            Self::Schedtrace { binary, system_wide, .. } => {
                let scope = if *system_wide { "-a" } else { "" };
                let command = on_recorder_cpu(lab, binary, &format!("record {scope} -o {file}"));
                let process = start_around_idle_command(command)?;
                let (outcome, finished) = (counted_load()?, process.wait()?.success()?);
                (outcome, vec![finished], lab.trace(file).report()?.lost_events > 0)
            }
            Self::Watch => {
                let arguments = format!("watch -a --over 1s -o {file}");
                let command = on_recorder_cpu(lab, lab.binary("schedtrace"), &arguments);
                let process = start_around_idle_command(command)?;
                let (outcome, finished) = (counted_load()?, process.wait()?.success()?);
                let lost = super::watch::lost_events(&finished.stderr)? > 0.0;
                (outcome, vec![finished], lost)
            }
            Self::Peer(Peer::Perf) => {
                let command = on_recorder_cpu(lab, "perf", &format!("sched record -o {file}"));
                let process = start_around_idle_command(command)?;
                let (outcome, finished) = (counted_load()?, process.wait()?.success()?);
                let lost = finished.stderr.contains(" lost ");
                (outcome, vec![finished], lost)
            }
            Self::Peer(Peer::Perfetto) => {
                let session = perfetto::Session::start(lab, file)?;
                let (outcome, (finished, overran)) = (counted_load()?, session.stop()?);
                (outcome, finished, overran)
            }
        };
        let cpu_time = finished.iter().map(|process| process.cpu_time).sum();
        let file_bytes = lab.path(file).metadata()?.len();
        Ok((outcome.0, Cost { cpu_time, file_bytes, switches: outcome.1, lost_events }))
    }
}

pub fn on_recorder_cpu(lab: &Lab, program: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = lab.command("taskset", &format!("--cpu-list {RECORDER_CPU}"));
    command.arg(program.as_ref()).args(arguments.split_whitespace());
    command
}

/// The recorder starts its command once it records, and stops when that command's stdin closes.
fn start_around_idle_command(mut recorder: Command) -> Result<Process> {
    let process = Process::spawn(recorder.args(["--", "sh", "-c", "echo started; exec cat"]))?;
    process.wait_for("its command's start", |process| Ok(!process.stdout()?.is_empty()))?;
    Ok(process)
}

fn context_switches() -> Result<u64> {
    Ok(<procfs::KernelStats as procfs::CurrentSI>::current()?.ctxt)
}
