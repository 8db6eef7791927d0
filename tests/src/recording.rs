//! Making a trace with the real binary, and asking about it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use crate::{Finished, Lab, Process, Report, Signal, guest, run};

/// A `schedtrace record` in the background.
pub struct Recording {
    pub process: Process,
    pub trace: Trace,
}

/// A trace file.
pub struct Trace {
    pub path: PathBuf,
    schedtrace: PathBuf,
}

impl Lab {
    /// The trace `file` in the lab's folder.
    pub fn trace(&self, file: &str) -> Trace {
        Trace { path: self.path(file), schedtrace: self.binary("schedtrace") }
    }

    /// Runs `schedtrace record -o FILE ARGUMENTS`, which must succeed.
    pub fn record(&self, file: &str, arguments: &str) -> Result<(Trace, Finished)> {
        let finished = run(&mut self.record_command(file, arguments))?.success()?;
        Ok((self.trace(file), finished))
    }

    /// Starts `schedtrace record -o FILE ARGUMENTS`, and returns once it records.
    pub fn start_recording(&self, file: &str, arguments: &str) -> Result<Recording> {
        Recording::start(&mut self.record_command(file, arguments), self.trace(file))
    }

    pub fn record_command(&self, file: &str, arguments: &str) -> Command {
        self.schedtrace(&format!("record -o {file} {arguments}"))
    }
}

impl Recording {
    /// Starts a `command` that records into `trace`, and returns once it says that it records.
    pub fn start(command: &mut Command, trace: Trace) -> Result<Self> {
        let process = Process::spawn(command)?;
        process.wait_for("the recording's start", |process| {
            Ok(process.stderr()?.lines().any(|line| line.contains("; Ctrl-C stops")))
        })?;
        Ok(Self { process, trace })
    }

    /// Stops it as Ctrl-C does. It must succeed.
    pub fn stop(self) -> Result<Trace> {
        self.process.stop(Signal::INT)?.success()?;
        Ok(self.trace)
    }
}

impl Trace {
    /// Runs `schedtrace SUBCOMMAND FILE ARGUMENTS`, which must succeed, and returns its stdout.
    pub fn text(&self, subcommand: &str, arguments: &str) -> Result<String> {
        let mut command = Command::new(&self.schedtrace);
        command.arg(subcommand).arg(&self.path).args(arguments.split_whitespace());
        Ok(run(&mut command)?.success()?.stdout)
    }

    /// As [`Self::text`], with `--json`.
    pub fn json<T: DeserializeOwned>(&self, subcommand: &str, arguments: &str) -> Result<T> {
        let text = self.text(subcommand, &format!("{arguments} --json"))?;
        serde_json::from_str(&text).with_context(|| format!("bad JSON from `{subcommand}`"))
    }

    pub fn report(&self) -> Result<Report> {
        self.json("report", "")
    }

    /// In a guest, hands the trace to `cargo xtask`, which fails unless Perfetto loads it cleanly.
    /// On one kernel, its export must also agree with `query`.
    pub fn submit_to_perfetto(&self) -> Result<()> {
        let test = std::thread::current().name().unwrap_or_default().replace("::", "-");
        let file = self.path.file_name().context("the trace has no name")?.display();
        std::fs::copy(&self.path, Path::new(guest::OUT).join(format!("{test}-{file}")))?;
        Ok(())
    }
}
