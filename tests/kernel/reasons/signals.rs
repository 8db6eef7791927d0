//! Telling a signal from the wakeup that a thread waits for. The flag for it moves between kernels.

use std::io::{Read, Write, pipe};
use std::process::Command;

use anyhow::Result;
use schedtrace_tests::{Lab, Why};

use super::stage::*;

/// Signals interrupt most of a read, yet all of it is charged to the thread that writes at last.
#[test]
fn a_signals_sender_is_not_blamed() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let (mut output, mut input) = pipe()?;
    let reader = Actor::start("reader", 0, move |_| Ok(output.read_exact(&mut [0])?))?;
    let writer = Actor::start("writer", 1, move |goes_on| {
        while goes_on() {
            pause(50);
        }
        Ok(input.write_all(&[0])?)
    })?;
    for _ in 0..3 {
        pause(300);
        interrupt(reader.tid);
    }
    pause(100);
    let (writer, reader) = (writer.stop()?, reader.join()?);

    let why: Why = recording.stop()?.json("why", &reader.to_string())?;
    let waits = why.breakdown.iter().filter(|part| part.blames() == ("blocked", Some(writer)));
    assert!(waits.map(|part| part.duration_ns).sum::<u64>() > why.wall_ns / 4 * 3, "{why:#?}");
    Ok(())
}

/// The kernel counts a parent in `vfork` as frozen, yet it waits for its child.
#[test]
fn vfork_is_no_freeze() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let spawner = Actor::start("spawner", 0, |_| {
        (0..5).try_for_each(|_| Ok(Command::new("/bin/true").status().map(drop)?))
    })?;
    let spawner = spawner.join()?.to_string();

    let why: serde_json::Value = recording.stop()?.json("why", &spawner)?;
    let parts = why["breakdown"].as_array().into_iter().flatten();
    assert!(parts.clone().any(|it| it["kind"] == "blocked" && it["state"] == "D"), "{why:#}");
    assert!(!parts.clone().any(|it| it["kind"] == "stopped"), "{why:#}");
    Ok(())
}
