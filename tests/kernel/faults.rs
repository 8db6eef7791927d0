//! Faults that depend on the kernel, or that need a disk of their own.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use schedtrace_tests::{Lab, Loaded, Process, Signal, guest, run, wait_until};

/// A recording recovers from a gap, and after SIGKILL its file opens and the kernel holds nothing.
#[test]
fn a_gap_and_a_kill_lose_only_what_they_must() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "--buffer-size 48KiB")?;
    recording.process.signal(Signal::STOP)?;
    lab.run_workload("ping-pong --rounds 2000 --cpus 0")?;
    recording.process.signal(Signal::CONT)?;
    let trace = &recording.trace;
    let wait_for = |what, holds: &dyn Fn(schedtrace_tests::Report) -> bool| {
        wait_until(what, || {
            std::thread::sleep(Duration::from_millis(300));
            Ok(trace.report().is_ok_and(holds))
        })
    };
    wait_for("the gap's end", &|report| report.lost_events >= 4000)?;
    let (truth, _held) =
        lab.run_workload_and_hold("ping-pong --rounds 50 --cpus 0 --name later")?;
    let thread = truth.thread("later-0")?;
    wait_for("the later switches", &|report| {
        report.thread(thread.tid).is_ok_and(|traced| traced.switches == Some(thread.switches))
    })?;

    let loaded = Loaded::by(&recording.process)?;
    assert!(loaded.remaining()? > 5);
    recording.process.stop(Signal::KILL)?;
    assert!(!trace.report()?.complete);
    wait_until("the kernel to free all", || Ok(loaded.remaining()? == 0))
}

/// Under sudo a command gets the user's ids and no descriptor of root's, also before `close_range`
/// could mark them.
#[test]
fn sudo_passes_nothing_on() -> Result<()> {
    let lab = Lab::new()?;
    lab.open_to_all()?;
    let id = guest::USER_ID;
    let seen = lab.shell(&format!(
        "SUDO_UID={id} schedtrace record -o trace.fxt -- sh -c 'id -u; ls /proc/$$/fd; true' 5< /"
    ))?;
    assert_eq!(seen, format!("{id}\n0\n1\n2\n"));
    Ok(())
}

/// By default a recording leaves half the free space. Told to fill the disk, it fails clearly.
#[test]
fn a_small_disk_on_one_kernel() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("mkdir disk; mount -t tmpfs -o size=1m disk disk")?;
    let _storm = Process::spawn(&mut lab.workload("ping-pong -d 10m --cpus 0"))?;
    let outcome = (|| {
        let (polite, _) = lab.record("disk/polite.fxt", "")?;
        assert!(fs::metadata(&polite.path)?.len() <= 512 << 10);
        assert_eq!(polite.report()?.rest["end_reason"], "--max-size reached");

        for (file, options) in [("disk/greedy.fxt", "--max-size 1GB"), ("disk/late.fxt", "")] {
            let finished = run(&mut lab.record_command(file, options))?;
            assert!(
                !finished.status.success() && finished.stderr.contains("is full"),
                "{finished:?}"
            );
        }
        let report = lab.trace("disk/greedy.fxt").report()?;
        assert!(!report.complete && report.thread_named("ping-pong-0")?.switches > Some(100));
        assert!(!lab.path("disk/late.fxt").exists());
        Ok(())
    })();
    lab.shell("umount disk").and(outcome)
}
