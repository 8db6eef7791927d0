//! The lints, and the tests that run on this machine.

use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::binaries::{self, Arch, Profile};
use crate::{dist, ebpf, guest, retry, setup, shell, vendor};

#[derive(Default, clap::Args)]
pub struct HostOptions {
    /// Run only the tests whose path contains this
    #[arg(long)]
    filter: Option<String>,
    #[command(flatten)]
    profile: Profile,
}

/// Runs every stage, also after one has failed, and ends with how each went.
pub fn everything() -> Result<()> {
    type Stage = (&'static str, fn() -> Result<()>);
    let stages: [Stage; 7] = [
        ("setup, build", set_up_and_build),
        ("lint", lint),
        ("eBPF object", || ebpf::build(true)),
        ("unit tests", unit_tests),
        ("host tests", || host_tests(&HostOptions::default())),
        ("kernel tests", || guest::run_tests(&guest::TestOptions::default())),
        ("packages", dist::test),
    ];
    let outcomes = stages.map(|(name, stage)| {
        eprintln!("\n== {name}");
        let start = Instant::now();
        (name, stage(), start.elapsed().as_secs())
    });
    eprintln!();
    for (name, outcome, seconds) in &outcomes {
        let verdict =
            outcome.as_ref().map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into());
        eprintln!("{name:12} {seconds:4} s  {verdict}");
    }
    ensure!(outcomes.iter().all(|(_, outcome, _)| outcome.is_ok()), "not every stage passed");
    Ok(())
}

/// Setting up mostly waits for downloads, so the longest build runs beside it.
fn set_up_and_build() -> Result<()> {
    std::thread::scope(|scope| {
        let build = scope.spawn(|| binaries::build(Arch::HOST, Profile::default()).map(drop));
        setup::everything().and(build.join().expect("the build's thread panicked"))
    })
}

/// Takes the libraries from the release build, and builds our own crates as a debug build does.
fn reusing_release() -> Vec<String> {
    let packages =
        ["schedtrace", "schedtrace-common", "schedtrace-replay", "schedtrace-tests", "xtask"];
    let settings = ["opt-level=0", "debug-assertions=true", "overflow-checks=true"];
    let configure =
        |package| settings.map(|it| format!("--config=profile.release.package.{package}.{it}"));
    packages.into_iter().flat_map(configure).chain(["--release".into()]).collect()
}

pub fn lint() -> Result<()> {
    let sh = shell()?;
    scripts()?;
    page()?;
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo fmt --manifest-path tracer-ebpf/Cargo.toml --check").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets --locked")
        .args(reusing_release())
        .args(["--", "-D", "warnings"])
        .run()?;
    Ok(ebpf::cargo(&sh, "clippy")?.args(["--", "-D", "warnings"]).run()?)
}

/// Checks all that is not Rust.
fn scripts() -> Result<()> {
    let sh = shell()?;
    setup::program("shellcheck", "shellcheck")?;
    cmd!(sh, "shellcheck .ci/run xtask/src/guest/init.sh xtask/src/dist/bare-guest.sh")
        .args(["postinst", "postrm", "prerm"].map(|script| format!("packaging/{script}")))
        .run()?;

    let (python, node) = (setup::python()?, setup::node_linters()?);
    sh.change_dir("tests/judges");
    cmd!(sh, "{python}/ruff format --no-cache --check").run()?;
    cmd!(sh, "{python}/ruff check --no-cache").run()?;
    cmd!(sh, "{python}/mypy --strict --cache-dir /dev/null .").run()?;
    cmd!(sh, "{node}/.bin/biome ci --error-on-warnings .").run()?;
    cmd!(sh, "{node}/.bin/tsc --noEmit --strict --allowJs --checkJs --skipLibCheck")
        .args(["--module", "nodenext", "--target", "es2022", "--types", "node", "--typeRoots"])
        .arg(format!("{}/@types,{}", node.display(), setup::playwright()?.display()))
        .args(["chromium.mjs", "trace-processor.mjs"])
        .run()?;
    Ok(())
}

/// Checks the HTML report's scripts and style, and that its library is the pinned one.
fn page() -> Result<()> {
    vendor::refresh(true)?;
    let (sh, node) = (shell()?, setup::node_linters()?);
    sh.change_dir("tracer/src/output/html/page");
    cmd!(sh, "{node}/.bin/biome ci --error-on-warnings .").run()?;
    let mut scripts = sh.read_dir(".")?;
    scripts.retain(|file| file.extension().is_some_and(|it| it == "js" || it == "ts"));
    Ok(cmd!(sh, "{node}/.bin/tsc --noEmit --strict --allowJs --checkJs --skipLibCheck")
        .args(["--module", "preserve", "--target", "es2023", "--typeRoots"])
        .arg(vendor::packages()?)
        .args(scripts)
        .run()?)
}

fn unit_tests() -> Result<()> {
    let sh = shell()?;
    Ok(cmd!(sh, "cargo test --workspace --locked").args(reusing_release()).run()?)
}

pub fn host_tests(options: &HostOptions) -> Result<()> {
    setup::trace_processor()?;
    setup::python()?;
    setup::duckdb_and_directory()?;
    setup::chromium()?;
    setup::perfetto_ui()?;
    setup::program("tmux", "tmux")?;
    let tests = binaries::build(Arch::HOST, options.profile)?.host_tests;
    let (sh, filter) = (shell()?, &options.filter);
    let listing = cmd!(sh, "{tests} --list --format terse {filter...}").read()?;
    ensure!(!listing.is_empty(), "no test matches the filter");
    let variables = variables_for_root(&sh)?;
    retry::until_passed(filter.iter().cloned().collect(), |arguments| {
        let tests = setup::env_as_root(&sh).args(&variables).arg(&tests).arg("--test-threads=1");
        let output = tests.args(arguments).ignore_status().output()?;
        let log = String::from_utf8_lossy(&output.stdout);
        print!("{log}");
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        Ok((!output.status.success()).then(|| log.into()))
    })
}

/// Runs a host test that is left out of ordinary runs.
pub fn ignored_host_test(name: &str, profile: Profile) -> Result<()> {
    let (sh, tests) = (shell()?, binaries::build(Arch::HOST, profile)?.host_tests);
    let arguments = ["--ignored", "--exact", name];
    let listing = cmd!(sh, "{tests} --list --format terse {arguments...}").read()?;
    ensure!(!listing.is_empty(), "there is no test {name}");
    let run = setup::env_as_root(&sh).args(variables_for_root(&sh)?).arg(&tests);
    Ok(run.args(arguments).arg("--nocapture").run()?)
}

/// sudo would drop both.
fn variables_for_root(sh: &Shell) -> Result<[String; 2]> {
    let (tools, path) = (schedtrace_tests::judge::tools_folder(), sh.var("PATH")?);
    Ok([format!("SCHEDTRACE_TOOLS={}", tools.display()), format!("PATH={path}")])
}
