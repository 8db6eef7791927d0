//! A `schedtrace watch` in the background, and the lines that it prints.

use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::{Lab, Process, Recording, Signal, Trace, WhyPart, WhyThread};

pub struct Watch {
    pub process: Process,
}

/// A line of `watch --json`.
#[derive(Debug, Deserialize)]
pub struct Catch {
    pub kind: String,
    pub ts: u64,
    pub thread: Option<WhyThread>,
    pub start_ns: Option<u64>,
    pub duration_ns: Option<u64>,
    pub at_least: Option<bool>,
    pub cause: Option<WhyPart>,
    pub lost_events: u64,
    pub file: Option<String>,
    pub error: Option<String>,
}

impl Lab {
    /// Starts `schedtrace watch --json -o traces ARGUMENTS`, and returns once it watches.
    pub fn start_watch(&self, arguments: &str) -> Result<Watch> {
        Watch::start(self, &mut self.schedtrace(&format!("watch --json -o traces {arguments}")))
    }

    /// The names in a folder of the lab, hidden ones too.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.shell(&format!("ls -A {folder}"))?.lines().map(Into::into).collect())
    }
}

impl Watch {
    pub fn start(lab: &Lab, command: &mut Command) -> Result<Self> {
        Ok(Self { process: Recording::start(command, lab.trace(""))?.process })
    }

    /// Waits until it has printed this many lines, and returns the last of them.
    pub fn wait_for_catch(&self, number: usize) -> Result<Catch> {
        self.process.wait_for("a trigger", |_| Ok(self.catches()?.len() >= number))?;
        Ok(self.catches()?.swap_remove(number - 1))
    }

    /// The whole lines so far.
    pub fn catches(&self) -> Result<Vec<Catch>> {
        Catch::all(self.process.stdout()?.rsplit_once('\n').unwrap_or_default().0)
    }

    /// Stops it as Ctrl-C does. It must succeed.
    pub fn stop(self) -> Result<Vec<Catch>> {
        Catch::all(&self.process.stop(Signal::INT)?.success()?.stdout)
    }
}

impl Catch {
    pub fn all(stdout: &str) -> Result<Vec<Self>> {
        let parse = |line| serde_json::from_str(line).with_context(|| format!("bad JSON: {line}"));
        stdout.lines().map(parse).collect()
    }

    pub fn trace(&self, lab: &Lab) -> Result<Trace> {
        Ok(lab.trace(self.file.as_ref().with_context(|| format!("no file: {self:?}"))?))
    }

    pub fn victim(&self) -> Option<&str> {
        self.thread.as_ref().map(|thread| &*thread.name)
    }
}
