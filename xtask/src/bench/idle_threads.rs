//! What sampling costs on a machine with many threads, nearly all asleep.

use anyhow::{Context, Result};
use schedtrace_tests::{Lab, Process, run};

use super::Bench;
use super::recorder::on_recorder_cpu;
use super::table::{Samples, print_limit, print_ratio};
use crate::setup;

/// One process could not map the stacks of all.
const THREADS_PER_PROCESS: usize = 2000;

/// CPU time in µs, and how many times a thread was sampled.
type Cost = (f64, f64);

pub fn measure(bench: &Bench) -> Result<()> {
    setup::program("top", "procps")?;
    let lab = &bench.lab;
    let _busy = Process::spawn(&mut lab.workload("server --threads 20 -d 1h"))?;
    let mut crowds = Vec::new();
    for threads in [2000, 20_000] {
        gather(lab, &mut crowds, threads)?;
        let (mut ours, mut theirs, mut counters) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..bench.runs {
            ours.push(per_sample(proc(lab, "1s")?, proc(lab, "6s")?));
            theirs.push(per_sample(top(lab, 1)?, top(lab, 6)?));
            counters.push(counters_percent(lab)?);
        }
        let [ours, theirs, counters] = [ours, theirs, counters].map(Samples::from_iter);
        let measure = format!("`proc`, {threads} idle threads: CPU µs for each thread and sample");
        print_ratio(&measure, &ours, "`top -H`", &theirs, Some(1.0 / 3.0));
        print_limit("the same: counters beside eBPF, % of a core", counters.median(), 1.0);
    }
    Ok(())
}

/// Adds processes until they have this many sleeping threads.
pub fn gather(lab: &Lab, crowds: &mut Vec<Process>, threads: usize) -> Result<()> {
    while crowds.len() * THREADS_PER_PROCESS < threads {
        let arguments = format!("server --threads {THREADS_PER_PROCESS} -d 1ms");
        crowds.push(lab.run_workload_and_hold(&arguments)?.1);
    }
    Ok(())
}

/// What a long run adds to a short one, so that neither side pays for starting.
fn per_sample(short: Cost, long: Cost) -> f64 {
    (long.0 - short.0) / (long.1 - short.1)
}

fn proc(lab: &Lab, duration: &str) -> Result<Cost> {
    let arguments = format!("record --force -o trace.fxt --source proc -d {duration}");
    let finished =
        run(&mut on_recorder_cpu(lab, lab.binary("schedtrace"), &arguments))?.success()?;
    let readings = lab.trace("trace.fxt").report()?.rest["stats"]["sweep_readings"].as_f64();
    Ok((finished.cpu_time.as_secs_f64() * 1e6, readings.context("no sweeps")?))
}

fn top(lab: &Lab, rounds: u32) -> Result<Cost> {
    let arguments = format!("-H -b -d 0.1 -n {rounds}");
    let finished = run(&mut on_recorder_cpu(lab, "top", &arguments))?.success()?;
    Ok((finished.cpu_time.as_secs_f64() * 1e6, finished.stdout.lines().count() as f64))
}

fn counters_percent(lab: &Lab) -> Result<f64> {
    let report = lab.record("trace.fxt", "--force --source ebpf -d 3s")?.0.report()?;
    let cpu_ns = report.rest["stats"]["counter_cpu_ns"].as_f64().context("no counters")?;
    Ok(100.0 * cpu_ns / report.duration_ns as f64)
}
