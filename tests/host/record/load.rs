//! Very many threads, and very short lives.

use std::collections::BTreeMap;

use super::*;

/// 20,000 threads, half older than the recording and half younger, all have their names and counts.
#[test]
fn twenty_thousand_threads_are_all_there() -> Result<()> {
    let lab = Lab::new()?;
    // One process could not map so many stacks.
    let crowd =
        |name| lab.run_workload_and_hold(&format!("server --threads 5000 -d 0s --name {name}"));
    let old = [crowd("a")?, crowd("b")?];
    let recording = lab.start_recording("trace.fxt", "")?;
    let young = [crowd("c")?, crowd("d")?];
    let report = recording.stop()?.report()?;

    assert_whole(&report, "SIGINT");
    assert_eq!(report.rest["self_check"]["verdict"], "agree");
    let mut by_tid: BTreeMap<_, _> = report.threads.iter().map(|it| (it.tid, it)).collect();
    for (crowds, is_young) in [(&old, false), (&young, true)] {
        for thread in crowds.iter().flat_map(|(truth, _)| &truth.threads) {
            let traced = by_tid.remove(&thread.tid).with_context(|| format!("{thread:?}"))?;
            let switches = if is_young { thread.switches } else { 0 };
            assert_eq!(
                (traced.name.as_ref(), traced.pid, traced.switches),
                (Some(&thread.name), Some(thread.pid), Some(switches))
            );
        }
    }
    Ok(())
}

/// Of 2,000 processes a second, none is missing or misnamed, and the recorder keeps nothing of them.
#[test]
fn short_lives_are_all_there_and_forgotten() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let recorder = procfs::process::Process::new(recording.process.pid() as i32)?;
    // The batches share their names, of which the summary keeps a bounded number.
    let (batches, children) = (3, 5000);
    let mut held = Vec::new();
    for _ in 0..batches {
        lab.run_workload(&format!("churn --children {children} --name child"))?;
        held.push((heap_bytes(&recording.process)?, recorder.fd_count()?));
    }
    let report = recording.stop()?.report()?;

    assert_whole(&report, "SIGINT");
    assert_eq!(report.rest["self_check"]["verdict"], "agree");
    let mut lives = BTreeMap::<_, u32>::new();
    for thread in report.threads.iter().filter(|thread| thread.pid == Some(thread.tid)) {
        *lives.entry(thread.name.clone().unwrap_or_default()).or_default() += 1;
    }
    for name in (0..children).map(|index| format!("child-{index}")) {
        assert_eq!(lives.get(&name), Some(&batches), "{name}");
    }
    // Some memory is taken once, when first needed. A leak would show in every batch.
    let is_flat = |it: &[(u64, usize)]| it[1].0 < it[0].0 + (256 << 10) && it[1].1 < it[0].1 + 200;
    assert!(held.windows(2).any(is_flat), "{held:?}");
    Ok(())
}
