//! The path from the rings to the file, on a made-up machine with 256 CPUs.

use anyhow::Result;
use schedtrace_tests::run;
use serde_json::Value;
use xshell::cmd;

use super::Bench;
use super::recorder::on_recorder_cpu;
use super::table::{Samples, print_floor};

pub fn measure(bench: &Bench) -> Result<()> {
    for threads in [2_000, 50_000] {
        let pace = |_| {
            let figures = write(bench, "trace.fxt", threads, 5_000_000)?;
            let figure = |name: &str| figures[name].as_f64().unwrap_or(f64::NAN);
            Ok(figure("events") / (figure("draining_ns") + figure("writing_ns")) * 1e3)
        };
        let paces = (0..bench.runs).map(pace).collect::<Result<Samples>>()?;
        let measure =
            format!("256 rings to a file, {threads} threads: million events a CPU second");
        print_floor(&measure, &paces, 10.0);
    }
    Ok(())
}

/// Writes a made-up trace into the lab, and returns the figures that `replay` prints.
pub fn write(bench: &Bench, file: &str, threads: u32, switches: u64) -> Result<Value> {
    let sh = crate::shell()?;
    // The test keeps the libraries' features as they were built.
    cmd!(sh, "cargo build --quiet --release --workspace --bin=replay --test=host").quiet().run()?;
    let lab = &bench.lab;
    lab.shell(&format!("rm -f {file}"))?;
    let arguments = format!("--threads {threads} --switches {switches} {file}");
    let finished = run(&mut on_recorder_cpu(lab, lab.binary("replay"), &arguments))?.success()?;
    Ok(serde_json::from_str(&finished.stdout)?)
}
