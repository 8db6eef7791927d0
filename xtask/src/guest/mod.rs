//! Other kernels, under QEMU.

mod initramfs;
mod kernels;
mod qemu;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use schedtrace_tests::judge::{Agreement, Perfetto};

use crate::binaries::{self, Arch, Binaries, Profile};
use crate::{retry, root, setup, shell};
use initramfs::KERNEL_TESTS;
use kernels::Kernel;
use qemu::Guest;

/// The tests whose path contains this also run on the newest kernel with [`MANY_CPUS`].
const MANY_CPUS_TESTS: &str = "many_cpus";
const MANY_CPUS: u32 = 16;
/// The tests whose path contains this run on [`ONE_KERNEL`] alone, unless a filter is given.
const ONE_KERNEL_TESTS: &str = "one_kernel";
const ONE_KERNEL: Kernel = Kernel::V6_1;
const FAILURE_LOG: &str = "failures.log";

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

#[derive(Default, clap::Args)]
pub struct TestOptions {
    /// [default: all, and the newest again with 16 CPUs]
    kernels: Vec<Kernel>,
    /// Run only the tests whose path contains this
    #[arg(long)]
    filter: Option<String>,
    /// [default: 2]
    #[arg(long)]
    cpus: Option<u32>,
    #[command(flatten)]
    profile: Profile,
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

pub fn run_tests(options: &TestOptions) -> Result<()> {
    let all = options.kernels.is_empty();
    let kernels = if all { Kernel::value_variants() } else { &options.kernels };
    let (cpus, filter) = (options.cpus.unwrap_or(2), options.filter.as_deref().unwrap_or(""));
    let mut guests: Vec<_> =
        kernels.iter().map(|&kernel| test_guest(kernel, cpus, filter)).collect();
    if all && options.filter.is_none() && cpus != MANY_CPUS {
        guests.push(test_guest(Kernel::Newest, MANY_CPUS, MANY_CPUS_TESTS));
    }

    setup::trace_processor()?;
    kernels.iter().try_for_each(|kernel| prepare(*kernel))?;
    let mut runs = Vec::new();
    for arch in [Arch::Arm64, Arch::Amd64] {
        if kernels.iter().any(|kernel| kernel.arch() == arch) {
            let binaries = binaries::build(arch, options.profile)?;
            let of_arch = guests.iter().filter(|guest| guest.kernel.arch() == arch);
            runs.extend(of_arch.map(|guest| (guest, binaries.clone())));
        }
    }

    let queue = Mutex::new(runs.iter());
    let next = || queue.lock().expect("nothing panics under the lock").next();
    let work = || {
        std::iter::from_fn(next)
            .filter_map(|(guest, binaries)| judge(guest, binaries).err())
            .collect::<Vec<_>>()
    };
    let failed = std::thread::scope(|scope| {
        let other = scope.spawn(work);
        [work(), other.join().expect("a guest's thread panicked")].concat()
    });
    ensure!(failed.is_empty(), "failed on {}", failed.join(", "));
    Ok(())
}

fn test_guest(kernel: Kernel, cpus: u32, filter: &str) -> Guest {
    let filter = match filter {
        "" if kernel != ONE_KERNEL => format!("--skip {ONE_KERNEL_TESTS}"),
        _ => format!("'{}'", filter.replace('\'', r"'\''")),
    };
    guest_running(kernel, cpus, &filter)
}

fn guest_running(kernel: Kernel, cpus: u32, filter: &str) -> Guest {
    let command = format!(
        "uname -rm
         set -o pipefail
         {KERNEL_TESTS} --list {filter} | grep -q ': test$' || {{ echo no test matches the filter; exit 1; }}
         {KERNEL_TESTS} --test-threads=1 --color=never {filter} | tee /tmp/log || {{ cp /tmp/log /out/{FAILURE_LOG}; exit 1; }}"
    );
    let (files, kernel_arguments) = Default::default();
    Guest { kernel, cpus, command, files, kernel_arguments, timeout_seconds: 600 }
}

/// Runs a guest's tests and prints the verdict. The error is the guest's label.
fn judge(guest: &Guest, binaries: &Binaries) -> Result<(), String> {
    let label = format!("{}-{}cpu", guest.kernel.name(), guest.cpus);
    let out = root().join("target/guest").join(&label);
    let start = Instant::now();
    match pass_tests(guest, binaries, &format!("[{label}] "), &out) {
        Ok(traces) => {
            let seconds = start.elapsed().as_secs();
            println!("[{label}] passed in {seconds} s; traces that Perfetto loaded: {traces}");
            Ok(())
        }
        Err(error) => {
            println!("[{label}] FAILED: {error:#}");
            Err(label)
        }
    }
}

/// Returns how many traces the tests submitted.
fn pass_tests(guest: &Guest, binaries: &Binaries, prefix: &str, out: &Path) -> Result<usize> {
    let sh = shell()?;
    sh.remove_path(out)?;
    let mut status = guest.run(binaries, prefix, out)?;
    if let Ok(log) = sh.read_binary_file(out.join(FAILURE_LOG))
        && let Some(failed) = retry::arguments(&String::from_utf8_lossy(&log))
    {
        sh.remove_path(out.join(FAILURE_LOG))?;
        let again = guest_running(guest.kernel, guest.cpus, &failed.join(" "));
        status = again.run(binaries, prefix, out)?;
    }
    ensure!(status == 0, "the tests exited with status {status}");
    let traces = sh.read_dir(out)?;
    traces.iter().try_for_each(|trace| Perfetto::load_cleanly(trace).map(drop))?;
    if guest.kernel == ONE_KERNEL && Arch::HOST == Arch::Amd64 {
        let agree = |trace: &PathBuf| Agreement::check(&binaries.schedtrace, trace).map(drop);
        traces.iter().try_for_each(agree)?;
    }
    Ok(traces.len())
}
