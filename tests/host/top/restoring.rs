//! The terminal is given back, however `top` ends or stops.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use rustix::termios::{Action, LocalModes, tcflow, tcgetattr};

use super::*;

const QUICK: &str = "--source proc -d 100ms";

fn device(terminal: &Terminal) -> Result<File> {
    let path = terminal.variable("pane_tty")?;
    Ok(File::options().read(true).custom_flags(libc::O_NOCTTY).open(path)?)
}

/// Waits for the shell, and has it show the last status. It does not mend the terminal after an exit.
fn expect_restored(terminal: &Terminal, status: u8) -> Result<()> {
    terminal.wait_until("the prompt", |screen| screen.trim_end().ends_with(Terminal::PROMPT))?;
    assert_eq!([terminal.variable("alternate_on")?, terminal.variable("cursor_flag")?], ["0", "1"]);
    terminal.enter("echo status $? $(stty -g | cmp - modes && echo as before).")?;
    let screen = terminal.wait_until("the status", |screen| screen.contains("\nstatus "))?;
    assert!(screen.contains(&format!("\nstatus {status} as before.")), "{screen}");
    Ok(())
}

fn open(lab: &Lab) -> Result<Terminal<'_>> {
    let terminal = Terminal::open(lab)?;
    terminal.enter("stty -g > modes")?;
    Ok(terminal)
}

/// Keys, signals and the target's exit all leave the screen, the cursor and the modes as they were.
#[test]
fn after_every_exit() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = open(&lab)?;
    for key in ["q", "F10", "C-c"] {
        start_top(&lab, &terminal, QUICK)?;
        terminal.press(key)?;
        expect_restored(&terminal, 0)?;
    }
    for signal in ["TERM", "HUP", "INT", "QUIT"] {
        let pid = start_top(&lab, &terminal, QUICK)?;
        lab.shell(&format!("kill -{signal} {pid}"))?;
        expect_restored(&terminal, 0)?;
    }
    let target = Process::spawn(&mut lab.workload("sleeper -d 1h"))?;
    start_top(&lab, &terminal, &format!("{QUICK} -p {}", target.pid()))?;
    drop(target);
    terminal.wait_for("schedtrace: target exited")?;
    expect_restored(&terminal, 0)
}

/// A command's output goes to a file, its status is kept, and quitting interrupts it.
#[test]
fn after_a_command() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = open(&lab)?;
    let script =
        "trap 'exit 7' INT; echo out; echo error >&2; touch ready; while sleep 0.05; do :; done";
    std::fs::write(lab.path("script"), script)?;
    start_top(&lab, &terminal, &format!("{QUICK} -- sh script"))?;
    wait_until("the command", || Ok(lab.path("ready").exists()))?;
    terminal.press("q")?;
    terminal.wait_for("the command's output is in schedtrace-")?;
    expect_restored(&terminal, 7)?;
    assert_eq!(lab.shell("cat schedtrace-*.log")?, "out\nerror\n");
    Ok(())
}

/// A terminal that tells no size gets the usual one, and one without keys gets plain text.
#[test]
fn on_lesser_terminals() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = open(&lab)?;
    terminal.enter(&format!("setsid --wait schedtrace top {QUICK} -n 1 --rows 1 < /dev/null"))?;
    terminal.wait_for("CPU busy%")?;
    expect_restored(&terminal, 0)?;
    terminal.enter("stty rows 0 columns 0; clear; echo no size")?;
    terminal.wait_until("a blank screen", |screen| screen.starts_with("no size"))?;
    start_top(&lab, &terminal, QUICK)?;
    terminal.wait_for("q Quit").map(drop)
}

/// Ctrl-Z and SIGTSTP give the terminal back, and after `fg` the view is whole and hears keys.
#[test]
fn while_suspended() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = open(&lab)?;
    let pid = start_top(&lab, &terminal, QUICK)?;
    for is_typed in [true, false] {
        match is_typed {
            true => terminal.press("C-z")?,
            false => drop(lab.shell(&format!("kill -TSTP {pid}"))?),
        }
        terminal.wait_for("Stopped")?;
        expect_restored(&terminal, 128 + libc::SIGTSTP as u8)?;
        terminal.enter("clear; fg")?;
        terminal.wait_until("the view", |it| it.contains("CULPRIT") && it.contains("q Quit"))?;
    }
    terminal.press("q")?;
    expect_restored(&terminal, 0)
}

/// While the terminal takes no output the drain goes on, and SIGTERM still ends `top`.
#[test]
fn a_blocked_terminal_blocks_no_drain() -> Result<()> {
    let lab = Lab::new()?;
    let terminal = open(&lab)?;
    let pid = start_top(&lab, &terminal, "--source ebpf -d 100ms")?;
    let (device, drain) = (device(&terminal)?, thread_of(pid, "schedtrace-ring")?);
    tcflow(&device, Action::OOff)?;
    let syscall = format!("/proc/{pid}/task/{}/syscall", thread_of(pid, "schedtrace-tty")?.tid);
    let writing = format!("{} ", libc::SYS_write);
    let is_blocked = || Ok(std::fs::read_to_string(&syscall)?.starts_with(&writing));
    wait_until("a blocked write", is_blocked)?;
    let rests = || drain.status()?.voluntary_ctxt_switches.context("no switch count");
    let before = rests()?;
    wait_until("several refreshes' worth of drains", || Ok(rests()? > before + 12))?;
    assert!(is_blocked()?);

    lab.shell(&format!("kill -TERM {pid}"))?;
    wait_until("its end", || Ok(drain.stat().is_err() && !is_blocked().unwrap_or(false)))?;
    assert!(tcgetattr(&device)?.local_modes.contains(LocalModes::ISIG));
    Ok(tcflow(&device, Action::OOn)?)
}
