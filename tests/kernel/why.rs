//! Slowdowns whose planted cause needs a machine of its own.

use anyhow::Result;
use schedtrace_tests::{Lab, Truth, guest};

/// A quota, a slow disk and one spike among 2,000 wakeups are each named. They share a recording,
/// since starting one takes long under emulation.
#[test]
fn names_a_quota_a_disk_and_a_rare_spike() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell(
        "cd /sys/fs/cgroup; echo +cpu > cgroup.subtree_control
         mkdir why; echo 10000 50000 > why/cpu.max",
    )?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let limited = lab.shell(
        "echo $$ > /sys/fs/cgroup/why/cgroup.procs; exec workload spinner --cpus 1 -d 500ms",
    );
    let disk = lab.run_workload(&format!("sync-writes {} -d 500ms", guest::SLOW_DISK));
    let spike = lab.run_workload("spike --cpus 1");
    let trace = recording.stop();
    lab.shell("rmdir /sys/fs/cgroup/why")?;
    let (trace, limited, disk, spike) = (trace?, limited?.parse::<Truth>()?, disk?, spike?);

    let spinner = limited.thread("spinner")?;
    let held_back_ns = spinner.end_ns - spinner.start_ns - spinner.running_ns;
    trace.why_thread(spinner)?.expect_cause("throttled", None, held_back_ns)?;

    let writer = disk.thread("writer")?;
    let waited_ns = disk.figure("writing_ns")? as u64 - writer.running_ns - writer.runnable_ns;
    trace.why_thread(writer)?.expect_cause("io", None, waited_ns)?;

    let why = trace.why_thread(spike.thread("ticker")?)?;
    let worst = &why.worst_delays[0];
    assert_eq!(worst.blames(), ("cpu_wait", Some(spike.thread("spike")?.tid)), "{why:#?}");
    why.expect_near(worst.ts.unwrap_or(0), spike.figure("spike_start_ns")? as u64)?;
    why.expect_near(worst.duration_ns, spike.figure("spike_ns")? as u64)
}
