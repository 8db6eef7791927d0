//! Builds the eBPF object, to the same bytes wherever the checkout, cargo's home and rust-src are.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::{binaries, root, setup, shell};

const OBJECT: &str = "tracer/src/capture/ebpf/programs.o";
const TARGET: &str = "bpfel-unknown-none";
const TARGET_DIR: &str = "target/ebpf";
/// Set when cargo runs this program in rustc's place.
const WRAPPER_MARK: &str = "SCHEDTRACE_RUSTC_WRAPPER";

pub fn build(check: bool) -> Result<()> {
    let sh = shell()?;
    cargo(&sh, "build")?
        .args(check.then_some("--locked"))
        .env("RUSTC_WRAPPER", env::current_exe()?)
        .env(WRAPPER_MARK, "1")
        .run()?;
    let built = sh.read_binary_file(format!("{TARGET_DIR}/{TARGET}/release/programs"))?;

    let text = String::from_utf8_lossy(&built);
    for path in [root(), &setup::rust_src()?, "/registry/src/".as_ref()] {
        ensure!(!text.contains(&*path.to_string_lossy()), "the object names {}", path.display());
    }
    if sh.read_binary_file(OBJECT).ok().as_ref() != Some(&built) {
        ensure!(!check, "{OBJECT} is stale: run `cargo xtask ebpf` and commit it");
        sh.write_file(OBJECT, built)?;
        eprintln!("Wrote {OBJECT}");
    }
    Ok(())
}

/// `cargo SUBCOMMAND` on the eBPF crate.
pub fn cargo<'a>(sh: &'a Shell, subcommand: &str) -> Result<Cmd<'a>> {
    let flags = [
        // aya-ebpf insists on one. The programs use nothing that depends on it.
        "--cfg=bpf_target_arch=\"x86_64\"",
        "-Cdebuginfo=0",
        "-Zlocation-detail=none",
        &format!("-Clinker={}", setup::bpf_linker()?.display()),
    ];
    let cargo = cmd!(sh, "cargo {subcommand} --manifest-path tracer-ebpf/Cargo.toml --release")
        .args(["--target", TARGET, "--target-dir", TARGET_DIR])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    binaries::with_std_from_source(cargo, "core")
}

pub fn is_rustc_wrapper() -> bool {
    env::var_os(WRAPPER_MARK).is_some()
}

/// Becomes rustc. Cargo derives `-C metadata` from absolute paths, and through symbol names that
/// value decides the order of functions and maps. The package's name and version do as well.
pub fn exec_rustc() -> anyhow::Error {
    let mut arguments: Vec<String> = env::args().skip(1).collect();
    if arguments.iter().any(|argument| argument == TARGET) {
        let package =
            ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(env::var).map(Result::unwrap_or_default);
        for argument in arguments.iter_mut().filter(|argument| argument.starts_with("metadata=")) {
            *argument = format!("metadata={}", package.join("-"));
        }
    }
    Command::new(&arguments[0]).args(&arguments[1..]).exec().into()
}
