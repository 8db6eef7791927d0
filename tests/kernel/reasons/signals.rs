//! Telling a signal from the wakeup that a thread waits for. The flag for it moves between kernels.

use std::io::{Read, Write, pipe};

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
