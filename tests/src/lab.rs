//! A test's folder, its binaries, and its turn on the machine.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{Process, Truth};

/// Only one lab of a build exists at a time, so no test's load disturbs another's.
///
/// Arguments are given as one string and split at spaces. Add any that holds a space with
/// [`Command::arg`]. Commands run in the lab's folder, with both binaries on `PATH`.
pub struct Lab {
    binaries: PathBuf,
    folder: TempDir,
    _turn: File,
}

impl Lab {
    /// A lab for the binaries that were built with this test, one folder above it.
    pub fn new() -> Result<Self> {
        let test = std::env::current_exe()?;
        Self::with_binaries(test.ancestors().nth(2).context("the test is in no folder")?)
    }

    /// A lab for the `schedtrace` and `workload` in the folder `binaries`.
    pub fn with_binaries(binaries: &Path) -> Result<Self> {
        for name in ["schedtrace", "workload"] {
            let path = binaries.join(name);
            ensure!(path.exists(), "{} is missing: use `cargo xtask host-test`", path.display());
        }
        let turn = File::open(binaries)?;
        turn.lock()?;
        let folder = tempfile::tempdir()?;
        Ok(Self { binaries: binaries.to_owned(), folder, _turn: turn })
    }

    /// Lets every user create files in the lab's folder, for tests that drop root.
    pub fn open_to_all(&self) -> Result<()> {
        Ok(std::fs::set_permissions(&self.folder, Permissions::from_mode(0o1777))?)
    }

    /// The path of `name` in the lab's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The path of `schedtrace` or `workload`.
    pub fn binary(&self, name: &str) -> PathBuf {
        self.binaries.join(name)
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut path = self.binaries.clone().into_os_string();
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let mut command = Command::new(program.as_ref());
        command.args(arguments.split_whitespace()).current_dir(&self.folder).env("PATH", path);
        // Under sudo `schedtrace` acts as the invoking user, who cannot enter the lab.
        for name in ["SUDO_UID", "SUDO_GID", "SUDO_USER"] {
            command.env_remove(name);
        }
        command
    }

    pub fn schedtrace(&self, arguments: &str) -> Command {
        self.command(self.binary("schedtrace"), arguments)
    }

    pub fn workload(&self, arguments: &str) -> Command {
        self.command(self.binary("workload"), arguments)
    }

    /// Runs a shell script, which must succeed, and returns its stdout.
    pub fn shell(&self, script: &str) -> Result<String> {
        Ok(crate::run(self.command("sh", "-ec").arg(script))?.success()?.stdout)
    }

    /// Runs a workload to its end.
    pub fn run_workload(&self, arguments: &str) -> Result<Truth> {
        crate::run(&mut self.workload(arguments))?.success()?.stdout.parse()
    }

    /// Runs a workload, and keeps its threads asleep for as long as the returned process lives.
    ///
    /// A recording that began before and stops meanwhile holds exactly the switches in the truth.
    pub fn run_workload_and_hold(&self, arguments: &str) -> Result<(Truth, Process)> {
        let process = Process::spawn(self.workload(arguments).arg("--hold"))?;
        process.wait_for("its truth", |process| Ok(process.stdout()?.ends_with("\n\n")))?;
        Ok((process.stdout()?.parse()?, process))
    }
}
