//! Recording the whole system.

use anyhow::Result;
use schedtrace_tests::Lab;

/// With threads on the first and last CPU, `report` counts the kernel's switches.
#[test]
fn counts_switches_across_many_cpus() -> Result<()> {
    let lab = Lab::new()?;
    let last = std::thread::available_parallelism()?.get() - 1;
    let recording = lab.start_recording("trace.fxt", "")?;
    let (truth, _held) =
        lab.run_workload_and_hold(&format!("ping-pong --rounds 200 --cpus 0,{last}"))?;
    let trace = recording.stop()?;

    let report = trace.report()?;
    assert!(report.complete && report.lost_events == 0);
    for thread in &truth.threads {
        assert_eq!(report.thread(thread.tid)?.switches, Some(thread.switches));
    }
    trace.submit_to_perfetto()
}
