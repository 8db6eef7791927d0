//! Recording from a terminal.

use std::fs;

use schedtrace_tests::{Terminal, wait_until};

use super::*;

const PROGRESS: &str = " switches, ";

/// Progress shows until Ctrl-C, and then one screen holds the file, the summary and the next step.
#[test]
fn progress_gives_way_to_one_screen() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = Terminal::open(&lab)?;
    terminal.enter("schedtrace record -o trace.fxt")?;
    terminal.wait_for(PROGRESS)?;
    terminal.press("C-c")?;
    let ending = format!("\nNext: schedtrace report trace.fxt\n{}", Terminal::PROMPT);
    let screen = terminal.wait_for(&ending)?;
    for text in ["schedtrace: wrote", "stopped: SIGINT"] {
        assert!(screen.contains(text), "{screen}");
    }
    assert!(!screen.contains(PROGRESS) && !screen.contains("\nNote"), "{screen}");
    assert_whole(&lab.trace("trace.fxt").report()?, "SIGINT");
    Ok(())
}

/// A terminal that Ctrl-S holds up does not hold up the recording.
#[test]
fn a_blocked_terminal_blocks_no_recording() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = Terminal::open(&lab)?;
    terminal.enter("schedtrace record -o trace.fxt -d 1.5s")?;
    terminal.wait_for(PROGRESS)?;
    terminal.press("C-s")?;
    wait_until("the trace's end", || {
        Ok(lab.trace("trace.fxt").report().is_ok_and(|it| it.complete))
    })?;
    assert!(!terminal.screen()?.contains("Next:"));
    terminal.press("C-q")?;
    terminal.wait_for("stopped: duration reached").map(drop)
}

/// A command hears one SIGINT, whether it was typed or sent to the recorder alone.
#[test]
fn a_command_is_interrupted_once() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = Terminal::open(&lab)?;
    let counts = "trap 'echo >> heard' INT; echo ready; until [ -e done ]; do sleep 0.01; done";
    fs::write(lab.path("counts"), format!("echo $PPID > recorder; {counts}"))?;
    terminal.enter("schedtrace record -o trace.fxt -- sh counts; echo status $?")?;
    terminal.wait_for("ready")?;
    terminal.press("C-c")?;
    terminal.wait_for("waiting for the command")?;
    assert_eq!(fs::read(lab.path("heard"))?.len(), 1);
    lab.shell("kill -INT $(cat recorder)")?;
    wait_until("the second SIGINT", || Ok(fs::read(lab.path("heard"))?.len() == 2))?;
    lab.shell("touch done")?;
    terminal.wait_for("status 0").map(drop)
}

/// A terminal that goes away leaves a whole trace.
#[test]
fn a_hangup_keeps_the_trace() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = Terminal::open(&lab)?;
    terminal.enter("schedtrace record -o trace.fxt -d 3m")?;
    terminal.wait_for(PROGRESS)?;
    drop(terminal);
    let trace = lab.trace("trace.fxt");
    wait_until("the trace's end", || Ok(trace.report().is_ok_and(|report| report.complete)))?;
    assert_whole(&trace.report()?, "SIGHUP");
    Ok(())
}
