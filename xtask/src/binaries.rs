//! The binaries under test, which every task builds with one command so that cargo builds them once.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use crate::{setup, shell};

/// Large libraries whose speed does not matter to the tests of another architecture.
const RARE_IN_GUESTS: [&str; 8] = [
    "clap_complete",
    "cpp_demangle",
    "hyper",
    "jiff",
    "libsqlite3-sys",
    "num-bigint",
    "parquet",
    "ratatui-widgets",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// Debian's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// The name that Rust, GCC and QEMU use.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    pub fn gcc(self) -> String {
        format!("{}-linux-gnu-gcc", self.machine())
    }
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Profile {
    /// Use unoptimised binaries, which build sooner and run slower
    #[arg(long)]
    dev: bool,
}

#[derive(Clone)]
pub struct Binaries {
    pub schedtrace: PathBuf,
    /// The library that `schedtrace` is linked from.
    pub library: PathBuf,
    pub workload: PathBuf,
    pub host_tests: PathBuf,
    pub kernel_tests: PathBuf,
}

pub fn build(arch: Arch, profile: Profile) -> Result<Binaries> {
    let sh = shell()?;
    let mut cargo = cmd!(sh, "cargo build --workspace --bin=schedtrace --bin=workload")
        .args(["--test=host", "--test=kernel", "--message-format=json-render-diagnostics"])
        .args((!profile.dev).then_some("--release"));
    if arch != Arch::HOST {
        let (machine, gcc) = (arch.machine(), arch.gcc());
        setup::cross_compiler(arch)?;
        cargo = with_std_from_source(cargo, "std,test")?
            // Its build scripts see other settings, and in one folder would make the host's stale.
            .arg("--target-dir=target/cross")
            // This build is only for tests, and compiles the standard library too.
            .args(["--config=profile.release.opt-level=1", "--config=profile.release.lto='off'"])
            .args(
                RARE_IN_GUESTS
                    .map(|name| format!("--config=profile.release.package.{name}.opt-level=0")),
            )
            .arg(format!("--target={machine}-unknown-linux-gnu"))
            .arg(format!("--config=target.{machine}-unknown-linux-gnu.linker='{gcc}'"));
    }
    let messages: Vec<Value> =
        cargo.read()?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let executable = |name: &str| {
        let mut built = messages.iter().filter(|message| message["target"]["name"] == name);
        let path = built.find_map(|message| message["executable"].as_str());
        path.map(PathBuf::from).with_context(|| format!("cargo built no `{name}`"))
    };
    let own = messages.iter().filter(|message| message["target"]["name"] == "schedtrace");
    let library = own.filter_map(|it| it["filenames"][0].as_str()).find(|it| it.ends_with(".rlib"));
    Ok(Binaries {
        library: library.context("cargo built no library")?.into(),
        schedtrace: executable("schedtrace")?,
        workload: executable("workload")?,
        host_tests: executable("host")?,
        kernel_tests: executable("kernel")?,
    })
}

/// Makes a stable `cargo` build these `crates` of the standard library too.
pub fn with_std_from_source<'a>(cargo: xshell::Cmd<'a>, crates: &str) -> Result<xshell::Cmd<'a>> {
    Ok(cargo
        .arg(format!("-Zbuild-std={crates}"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", setup::rust_src()?))
}
