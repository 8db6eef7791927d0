//! `cargo xtask`: everything that a developer of schedtrace runs. See docs/testing.md.

mod bench;
mod binaries;
mod cache;
mod checks;
mod debian;
mod dist;
mod ebpf;
mod guest;
mod retry;
mod setup;
mod spark;
mod vendor;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Set-up, eBPF build, tests and benchmarks")]
enum Task {
    /// Install what is missing, then run every lint and test
    Test,
    /// Install what the tests need
    Setup,
    /// Run the formatters' checks and the linters
    Lint,
    /// Run the end-to-end tests on this machine's kernel
    HostTest(checks::HostOptions),
    /// Run the end-to-end tests on other kernels, under QEMU
    KernelTest(guest::TestOptions),
    /// Run a shell command as root on another kernel, under QEMU
    Guest(guest::CommandOptions),
    /// Measure schedtrace beside `perf sched` and Perfetto's recorder
    Bench(bench::Options),
    /// Read several hosts' Parquet files with Spark, and compare with `query`
    Spark(binaries::Profile),
    /// Build the static binary and the Debian package
    Dist(dist::Options),
    /// Install the last commit with Cargo, from git and from its crates
    InstallCheck,
    /// Copy the pinned release of the chart library into the tracer
    Vendor,
    /// Build the eBPF programs into the object that schedtrace embeds
    Ebpf {
        /// Write nothing, and fail if the committed object is stale
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<ExitCode> {
    if ebpf::is_rustc_wrapper() {
        return Err(ebpf::exec_rustc());
    }
    match Task::parse() {
        Task::Test => checks::everything(),
        Task::Setup => setup::everything(),
        Task::Lint => checks::lint(),
        Task::HostTest(options) => checks::host_tests(&options),
        Task::KernelTest(options) => guest::run_tests(&options),
        Task::Guest(options) => return guest::run_command(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Spark(profile) => spark::run(profile),
        Task::Dist(options) => dist::run(&options),
        Task::InstallCheck => dist::install_check(),
        Task::Vendor => vendor::refresh(false),
        Task::Ebpf { check } => ebpf::build(check),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The workspace's folder.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// A shell in the workspace's folder.
fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}
