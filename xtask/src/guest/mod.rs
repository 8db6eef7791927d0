//! Other kernels, under QEMU.

mod initramfs;
mod kernels;
mod qemu;
mod suite;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::binaries::{self, Arch, Binaries, Profile};
use kernels::Kernel;
use qemu::Guest;
pub use suite::{TestOptions, run_tests};

/// For what need not run on every kernel.
const ONE_KERNEL: Kernel = Kernel::V6_1;

#[derive(clap::Args)]
pub struct CommandOptions {
    kernel: Kernel,
    #[arg(long, default_value_t = 2)]
    cpus: u32,
    /// Receives what the command leaves in /out
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A file or folder to put in /job, which is on PATH and holds schedtrace and workload
    #[arg(long, value_name = "PATH")]
    copy: Vec<PathBuf>,
    /// More arguments for the kernel
    #[arg(long, value_name = "ARGUMENTS", default_value = "")]
    append: String,
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    #[command(flatten)]
    profile: Profile,
    /// Joined with spaces and given to busybox's shell, as ssh does
    #[arg(last = true, default_value = "uname -a")]
    command: Vec<String>,
}

pub fn fetch_all() -> Result<()> {
    Kernel::value_variants().iter().try_for_each(|kernel| prepare(*kernel))
}

fn prepare(kernel: Kernel) -> Result<()> {
    qemu::install(kernel.arch())?;
    kernel.fetch().map(drop)
}

pub fn run_command(options: &CommandOptions) -> Result<ExitCode> {
    let guest = Guest {
        kernel: options.kernel,
        cpus: options.cpus,
        command: options.command.join(" "),
        files: options.copy.clone(),
        kernel_arguments: options.append.clone(),
        timeout_seconds: options.timeout,
    };
    let binaries = binaries::build(options.kernel.arch(), options.profile)?;
    let unwanted = tempfile::tempdir()?;
    Ok(guest.run(&binaries, "", options.out.as_deref().unwrap_or(unwanted.path()))?.into())
}

/// Runs a shell script, which must succeed, with `file` in /job.
pub fn run_script(script: &str, file: &Path, binaries: &Binaries) -> Result<()> {
    let guest = Guest {
        kernel: if Arch::HOST == Arch::Arm64 { Kernel::Arm64 } else { ONE_KERNEL },
        cpus: 2,
        command: script.into(),
        files: vec![file.into()],
        kernel_arguments: String::new(),
        timeout_seconds: 180,
    };
    let status = guest.run(binaries, "", tempfile::tempdir()?.path())?;
    ensure!(status == 0, "the guest's script exited with status {status}");
    Ok(())
}
