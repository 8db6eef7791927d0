//! Stacks on every kernel.

use anyhow::{Context, Result};
use schedtrace_tests::stacks::Waits;
use schedtrace_tests::{Lab, Process, guest, wait_until};

/// The blocked function is the kernel's own `wchan`. A timer's stack has nothing of the thread that
/// it interrupted. A process that has gone has a user stack, and a missed one is counted.
#[test]
fn stacks_name_the_waiter_and_no_bystander() -> Result<()> {
    let lab = Lab::new()?;
    let reader = format!("if={} of=/dev/null bs=4096 iflag=direct", guest::SLOW_DISK);
    let reader = Process::spawn(&mut lab.command("dd", &reader))?;
    let recording = lab.start_recording("trace.fxt", "--stacks")?;
    let spinner = Process::spawn(lab.command("taskset", "1 sh -c").arg("while :; do :; done"))?;
    let truth = lab.run_workload("sleeper --cpus 0 --period 20ms -d 300ms")?;
    drop(spinner);
    let report = recording.stop()?.report()?;

    let mut sleeps = report.waits(report.thread(truth.thread("sleeper")?.tid)?)?;
    // The process's exit ends the last sleep.
    let is_exit = |waits: &Waits| waits.waker_kernel.text().contains("exit_group");
    sleeps.retain(|it| it.kernel.text().contains("nanosleep") && !is_exit(it));
    assert!(!sleeps.is_empty());
    for sleep in sleeps {
        let (user, waker) = (sleep.user.text(), sleep.waker_kernel.text());
        assert!(user.contains("clock_nanosleep ") && user.contains("workload::"), "{user}");
        assert!(sleep.user.frames[0].build_id.is_some() && sleep.waker_user.frames.is_empty());
        assert!(waker.starts_with("try_to_wake_up") && waker.contains("hrtimer"), "{waker}");
        let entry = waker.rsplit(' ').next().unwrap_or_default();
        assert!(["irq", "sysvec", "asm_call"].iter().any(|it| entry.contains(it)), "{waker}");
    }

    let reads = report.waits(report.thread(reader.pid())?)?;
    let read = reads.first().context("the reader has no stack")?.kernel.text();
    wait_until(&format!("the kernel to agree with {read}"), || {
        // Debian's 5.10 leaves `wchan` at 0. The first line of `stack` means the same.
        let file = if guest::kernel_at_least(5, 16)? { "wchan" } else { "stack" };
        let text = std::fs::read_to_string(format!("/proc/{}/{file}", reader.pid()))?;
        Ok(text.trim_start_matches("[<0>] ").split(['.', '+']).next() == read.split(' ').next())
    })?;
    // Threads that slept before the recording began have woken, with no user stack to show.
    assert!(report.rest["stats"]["stacks_skipped"].as_u64() > Some(0));
    Ok(())
}

/// Many long waits get stacks within the budget, and the rest are counted.
#[test]
fn a_flood_is_held_to_the_budget() -> Result<()> {
    Lab::new()?.flood_with_waits("--threads 30 -d 500ms")?.check()
}
