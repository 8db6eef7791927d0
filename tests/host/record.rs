//! `schedtrace record`.

mod agreement;
mod faults;
mod load;
mod refusals;
mod safety;
mod targets;
mod terminal;

use std::process::Command;

use anyhow::{Context, Result};
use schedtrace_tests::judge::{Perfetto, count_fxt_records};
use schedtrace_tests::{Lab, Process, Report, Truth};

const FORMATS: [&str; 3] = ["trace.fxt", "trace.fxt.gz", "trace.fxt.zst"];
/// Few enough switches for Perfetto, and for any ring.
const SHORT_PING_PONG: &str = "ping-pong --rounds 500 --cpus 0";

fn script(lab: &Lab, text: &str) -> Command {
    let mut shell = lab.command("bash", "-c");
    shell.arg(text);
    shell
}

/// Switches as fast as it can, until it is dropped.
fn storm(lab: &Lab) -> Result<Process> {
    Process::spawn(&mut lab.workload("ping-pong -d 10m --cpus 0"))
}

/// Leaves out the rings, which are resident only once used.
fn heap_bytes(process: &Process) -> Result<u64> {
    let status = procfs::process::Process::new(process.pid() as i32)?.status()?;
    Ok(status.rssanon.context("the process has ended")? * 1024)
}

#[track_caller]
fn assert_same_switches(report: &Report, truth: &Truth) {
    for thread in &truth.threads {
        let traced = report.thread(thread.tid).unwrap();
        assert_eq!(traced.switches, Some(thread.switches), "{traced:?}");
    }
}

#[track_caller]
fn assert_whole(report: &Report, end_reason: &str) {
    assert_eq!((report.complete, report.lost_events), (true, 0), "{}", report.rest["stats"]);
    assert_eq!(report.rest["end_reason"], end_reason);
}

/// The kernel, `report` and Perfetto count the same switches, and a second parser reads the file.
#[test]
fn every_judge_counts_the_same_switches() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let (truth, _held) = lab.run_workload_and_hold("ping-pong --rounds 1000 --cpus 0")?;
    let trace = recording.stop()?;

    let report = trace.report()?;
    assert!(report.complete && report.lost_events == 0);
    let mut perfetto = Perfetto::load_cleanly(&trace.path)?;
    for thread in &truth.threads {
        assert_eq!(report.thread(thread.tid)?.switches, Some(thread.switches));
        let slices = format!(
            "SELECT count(*) FROM sched JOIN thread USING (utid) WHERE tid = {}",
            thread.tid
        );
        assert_eq!(perfetto.value::<u64>(&slices)?, thread.switches);
    }
    assert!(count_fxt_records(&trace.path)?["ContextSwitchRecord"] >= 2000);
    Ok(())
}
