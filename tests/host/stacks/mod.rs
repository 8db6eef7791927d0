//! User stacks, judged by the source of the program that waits, and by binutils.

use anyhow::{Context, Result};
use schedtrace_tests::judge::Perfetto;
use schedtrace_tests::stacks::Waits;
use schedtrace_tests::{Lab, Process, Report, Trace, run};

/// Builds `waiter.cpp` as `name`, which waits in `place::name`.
fn build(lab: &Lab, name: &str, flags: &str) -> Result<()> {
    std::fs::write(lab.path("waiter.cpp"), include_str!("waiter.cpp"))?;
    let flags = format!("-fno-omit-frame-pointer -Wl,--build-id -DPLACE={name} {flags}");
    lab.shell(&format!("g++ {flags} waiter.cpp -o {name}")).map(drop)
}

fn record(lab: &Lab, script: &str) -> Result<Trace> {
    run(lab.record_command("trace.fxt", "--stacks -- sh -ec").arg(script))?.success()?;
    Ok(lab.trace("trace.fxt"))
}

/// Of all threads with this last name.
fn waits(report: &Report, name: &str) -> Result<Vec<Waits>> {
    let threads = report.threads.iter().filter(|thread| thread.name.as_deref() == Some(name));
    let lists: Result<Vec<_>> = threads.map(|thread| report.waits(thread)).collect();
    Ok(lists?.into_iter().flatten().collect())
}

/// The user stacks of its sleeps, with the number of sleeps in each.
fn sleeps(report: &Report, name: &str) -> Result<Vec<String>> {
    let mut waits = waits(report, name)?;
    waits.retain(|waits| waits.kernel.text().contains("nanosleep"));
    let each = |waits: &Waits| vec![waits.user.text(); waits.count as usize];
    let mut texts: Vec<_> = waits.iter().flat_map(each).collect();
    texts.sort();
    Ok(texts)
}

/// A wait and its waker have whole, demangled stacks, and a timer has no user stack.
#[test]
fn both_sides_of_a_wait_are_named() -> Result<()> {
    let lab = Lab::new()?;
    build(&lab, "first", "")?;
    let trace = record(&lab, "./first pipe")?;

    let waits = waits(&trace.report()?, "first")?;
    let find = |user| waits.iter().find(|it| it.user.text() == user).context(format!("{waits:#?}"));
    let (read, sleep) = (find("consume main")?, find("place::first wait_here main")?);
    assert_eq!(read.waker_user.text(), "produce main");
    assert!(read.kernel.text().contains("pipe_read") && !read.user.cut_short);
    assert!(read.waker_kernel.text().contains("pipe_write"));
    assert!(sleep.waker_kernel.text().contains("hrtimer") && sleep.waker_user.frames.is_empty());
    assert!(trace.text("report", "")?.contains("place::first < wait_here < main"));
    Perfetto::load_cleanly(&trace.path).map(drop)
}

/// Programs and libraries that follow each other at the same addresses each get their own names.
#[test]
fn exec_and_reloading_never_mix_names() -> Result<()> {
    let lab = Lab::new()?;
    let (program, library) = ("-no-pie", "-shared -fPIC");
    for (name, flags) in [("one", program), ("two", program), ("aaa", library), ("bbb", library)] {
        build(&lab, name, flags)?;
    }
    let report = record(&lab, "./one wait exec:two load:./aaa load:./bbb wait")?.report()?;
    let expected = ["aaa", "bbb", "one", "two"].map(|it| format!("place::{it} wait_here main"));
    assert_eq!(sleeps(&report, "two")?, expected);
    Ok(())
}

/// A program is named although its file and its mount namespace end with it.
#[test]
fn a_vanished_mount_namespace_is_named() -> Result<()> {
    let lab = Lab::new()?;
    build(&lab, "inner", "")?;
    build(&lab, "decoy", "")?;
    let script = "mkdir bin; cp decoy bin/inner
        unshare -m sh -ec 'mount -t tmpfs none bin; mv inner bin; exec bin/inner wait wait wait'";
    let report = record(&lab, script)?.report()?;
    assert_eq!(sleeps(&report, "inner")?, ["place::inner wait_here main"; 3]);
    Ok(())
}

/// A program that ran before the recording keeps its names after another takes its path.
#[test]
fn a_replaced_program_is_named() -> Result<()> {
    let lab = Lab::new()?;
    build(&lab, "old", "")?;
    build(&lab, "next", "")?;
    let old = Process::spawn(&mut lab.command(lab.path("old"), "input wait"))?;
    lab.shell("mv next old")?;
    let recording = lab.start_recording("trace.fxt", "--stacks")?;
    old.wait()?.success()?;
    lab.shell("./old wait")?;
    let expected = ["place::next wait_here main", "place::old wait_here main"];
    assert_eq!(sleeps(&recording.stop()?.report()?, "old")?, expected);
    Ok(())
}

/// From a stripped program's build id and offsets, binutils finds the functions.
#[test]
fn a_stripped_frame_can_be_named_later() -> Result<()> {
    let lab = Lab::new()?;
    build(&lab, "whole", "")?;
    let report = record(&lab, "strip whole -o bare; ./bare wait")?.report()?;

    let waits = waits(&report, "bare")?;
    let sleep =
        waits.iter().find(|it| it.kernel.text().contains("nanosleep")).context("no sleep")?;
    let notes = lab.shell("readelf -n whole")?;
    assert!(sleep.user.frames.len() >= 3);
    for (frame, function) in sleep.user.frames.iter().zip(["place::whole()", "wait_here", "main"]) {
        assert_eq!((&frame.function, frame.module.as_deref()), (&None, Some("bare")));
        assert!(notes.contains(frame.build_id.as_ref().context("no build id")?));
        // In this program's layout, a file offset is also the address that the symbols assume.
        let named = lab.shell(&format!("addr2line -Cfe whole {:x}", frame.offset.unwrap_or(0)))?;
        assert_eq!(named.lines().next(), Some(function));
    }
    Ok(())
}

/// A hidden caller leaves a mark, and a broken or overlong chain is cut short, with no garbage.
#[test]
fn missing_frames_are_marked() -> Result<()> {
    let lab = Lab::new()?;
    build(&lab, "gaps", "")?;
    let waits = waits(&record(&lab, "./gaps libc scramble deep")?.report()?, "gaps")?;

    let deep = format!("place::gaps wait_here{}", " recurse".repeat(62));
    for (text, cut_short) in
        [("syscall ? above_libc main", false), ("scramble", true), (&deep, true)]
    {
        let found = waits.iter().find(|waits| waits.user.text() == text);
        assert_eq!(found.map(|waits| waits.user.cut_short), Some(cut_short), "{text}: {waits:#?}");
    }
    Ok(())
}

/// A flood of long waits gets no more stacks than the budget allows, and the rest are counted.
#[test]
fn a_flood_is_held_to_the_budget() -> Result<()> {
    let flood = Lab::new()?.flood_with_waits("--threads 200 -d 1s")?;
    assert!(flood.sleeps > flood.budget, "the flood was too weak to tell: {flood:?}");
    flood.check()
}

/// A timer's stacks are not told apart by where they interrupted a busy thread.
#[test]
fn a_bystander_does_not_split_a_row() -> Result<()> {
    let lab = Lab::new()?;
    let _busy = Process::spawn(&mut lab.command("taskset", "1 dd if=/dev/urandom of=/dev/null"))?;
    let report = record(&lab, "workload sleeper --cpus 0 --period 3ms -d 300ms")?.report()?;
    let mut waits = waits(&report, "sleeper")?;
    waits.retain(|waits| waits.waker_kernel.text().contains("hrtimer"));
    assert!((1..6).contains(&waits.len()), "{waits:#?}");
    Ok(())
}
