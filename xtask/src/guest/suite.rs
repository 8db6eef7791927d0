//! Runs `tests/kernel` in guests, two at a time, and has Perfetto judge the traces that they leave.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use schedtrace_tests::judge::{Agreement, Perfetto};

use super::initramfs::KERNEL_TESTS;
use super::{Guest, Kernel, ONE_KERNEL, prepare};
use crate::binaries::{self, Arch, Binaries, Profile};
use crate::{retry, root, setup, shell};

/// The tests whose path contains this also run on the newest kernel with [`MANY_CPUS`].
const MANY_CPUS_TESTS: &str = "many_cpus";
const MANY_CPUS: u32 = 16;
/// The tests whose path contains this run on [`ONE_KERNEL`] alone, unless a filter is given.
const ONE_KERNEL_TESTS: &str = "one_kernel";
const FAILURE_LOG: &str = "failures.log";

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

/// The tests of one guest.
#[derive(Clone, Copy)]
struct Job<'a> {
    kernel: Kernel,
    cpus: u32,
    filter: Option<&'a str>,
}

pub fn run_tests(options: &TestOptions) -> Result<()> {
    let all = options.kernels.is_empty();
    let kernels = if all { Kernel::value_variants() } else { &options.kernels };
    let (cpus, filter) = (options.cpus.unwrap_or(2), options.filter.as_deref());
    let mut jobs: Vec<_> = kernels.iter().map(|&kernel| Job { kernel, cpus, filter }).collect();
    if all && filter.is_none() && cpus != MANY_CPUS {
        jobs.push(Job { kernel: Kernel::Newest, cpus: MANY_CPUS, filter: Some(MANY_CPUS_TESTS) });
    }

    setup::trace_processor()?;
    kernels.iter().try_for_each(|kernel| prepare(*kernel))?;
    let mut runs = Vec::new();
    for arch in [Arch::Arm64, Arch::Amd64] {
        if kernels.iter().any(|kernel| kernel.arch() == arch) {
            let binaries = binaries::build(arch, options.profile)?;
            let of_arch = jobs.iter().filter(|job| job.kernel.arch() == arch);
            runs.extend(of_arch.map(|job| (job, binaries.clone())));
        }
    }
    // The longest goes first, so that both workers end together.
    runs.sort_by_key(|(job, _)| job.kernel != ONE_KERNEL);

    let queue = Mutex::new(runs.iter());
    let next = || queue.lock().expect("nothing panics under the lock").next();
    let work = || {
        let failures = std::iter::from_fn(next).filter_map(|(job, built)| job.judge(built).err());
        failures.collect::<Vec<_>>()
    };
    let failed = std::thread::scope(|scope| {
        let other = scope.spawn(work);
        [work(), other.join().expect("a guest's thread panicked")].concat()
    });
    ensure!(failed.is_empty(), "\n{}", failed.join("\n"));
    Ok(())
}

impl Job<'_> {
    /// Prints the verdict, which is also the error.
    fn judge(&self, binaries: &Binaries) -> Result<(), String> {
        let label = format!("{}-{}cpu", self.kernel.name(), self.cpus);
        let (prefix, out) = (format!("[{label}] "), root().join("target/guest").join(&label));
        let start = Instant::now();
        let outcome = self.pass(binaries, &prefix, &out);
        let traces = outcome.map_err(|error| format!("{prefix}FAILED: {error:#}"));
        let traces = traces.inspect_err(|verdict| println!("{verdict}"))?;
        let seconds = start.elapsed().as_secs();
        println!("{prefix}passed in {seconds} s; traces that Perfetto loaded: {traces}");
        Ok(())
    }

    /// Returns how many traces the tests submitted.
    fn pass(&self, binaries: &Binaries, prefix: &str, out: &Path) -> Result<usize> {
        let (sh, log) = (shell()?, out.join(FAILURE_LOG));
        sh.remove_path(out)?;
        let arguments = match self.filter {
            None if self.kernel != ONE_KERNEL => vec!["--skip".into(), ONE_KERNEL_TESTS.into()],
            filter => filter.into_iter().map(Into::into).collect(),
        };
        retry::until_passed(arguments, |arguments| {
            sh.remove_path(&log)?;
            if self.guest(arguments).run(binaries, prefix, out)? == 0 {
                return Ok(None);
            }
            let log = sh.read_binary_file(&log).context("no test ran")?;
            Ok(Some(String::from_utf8_lossy(&log).into()))
        })?;
        let traces = sh.read_dir(out)?;
        traces.iter().try_for_each(|trace| Perfetto::load_cleanly(trace).map(drop))?;
        if self.kernel == ONE_KERNEL && Arch::HOST == Arch::Amd64 {
            let agree = |trace: &PathBuf| Agreement::check(&binaries.schedtrace, trace).map(drop);
            traces.iter().try_for_each(agree)?;
        }
        Ok(traces.len())
    }

    fn guest(&self, arguments: &[String]) -> Guest {
        let quoted = |word: &String| format!("'{}' ", word.replace('\'', r"'\''"));
        let filter: String = arguments.iter().map(quoted).collect();
        let command = format!(
            "uname -rm
             set -o pipefail
             {KERNEL_TESTS} --list {filter} | grep -q ': test$' || {{ echo no test matches the filter; exit 1; }}
             {KERNEL_TESTS} --test-threads=1 --color=never {filter} | tee /tmp/log || {{ cp /tmp/log /out/{FAILURE_LOG}; exit 1; }}"
        );
        let (Self { kernel, cpus, .. }, (files, kernel_arguments)) = (*self, Default::default());
        Guest { kernel, cpus, command, files, kernel_arguments, timeout_seconds: 600 }
    }
}
