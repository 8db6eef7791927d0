//! Recording the whole system.

use anyhow::Result;
use schedtrace_tests::Lab;
use schedtrace_tests::judge::{Perfetto, count_fxt_records};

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
