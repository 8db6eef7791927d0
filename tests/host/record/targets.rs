//! Whom a recording follows, and what ends it.

use std::fs;

use schedtrace_tests::{Signal, run};

use super::*;

fn names_in_scope(report: &Report) -> Vec<&str> {
    let threads = report.threads.iter().filter(|thread| thread.in_scope);
    let mut names: Vec<_> = threads.filter_map(|thread| thread.name.as_deref()).collect();
    names.sort_unstable();
    names
}

/// `-p` follows a process's old and new children, and ends when the process does.
#[test]
fn a_pid_is_followed_until_it_exits() -> Result<()> {
    let lab = Lab::new()?;
    let text = format!("sleep 600 & echo; read; workload {SHORT_PING_PONG}; exit");
    let target = Process::spawn(&mut script(&lab, &text))?;
    target.wait_for("its first child", |target| Ok(!target.stdout()?.is_empty()))?;
    let recording = lab.start_recording("trace.fxt", &format!("-p {}", target.pid()))?;
    target.wait()?.success()?;
    recording.process.wait()?.success()?;

    let report = recording.trace.report()?;
    assert_whole(&report, "target exited");
    let expected = ["bash", "ping-pong-0", "ping-pong-1", "sleep", "workload"];
    assert_eq!(names_in_scope(&report), expected);
    Ok(())
}

/// Pids come as `pgrep` and `pidof` print them, and a thread's id stands for its process.
#[test]
fn pids_are_read_as_typed() -> Result<()> {
    let lab = Lab::new()?;
    let (truth, _first) = lab.run_workload_and_hold("sleeper -d 1ms --name first")?;
    let (_, second) = lab.run_workload_and_hold("sleeper -d 1ms --name second")?;
    let (tid, a, b) = (truth.threads[0].tid, truth.threads[0].pid, second.pid());
    for pids in [
        format!("-p {a} -p {b}"),
        format!("-p {a},{b}"),
        format!("-p {a} {b}"),
        format!("-p '{a}\n{b}'"),
        format!("-p {tid},{b},{a}"),
    ] {
        lab.shell(&format!("schedtrace record --force -o trace.fxt {pids} -d 10ms"))?;
        let report = lab.trace("trace.fxt").report()?;
        assert_whole(&report, "duration reached");
        assert_eq!(names_in_scope(&report), ["first", "second", "workload", "workload"], "{pids}");
        assert_eq!(report.rest["scope"], format!("pid {}, pid {}", a.min(b), a.max(b)));
    }
    Ok(())
}

/// A command is traced from its creation, keeps stdout and our priority, and gives its status.
#[test]
fn a_command_runs_as_from_a_shell() -> Result<()> {
    let lab = Lab::new()?;
    let finished = run(lab.record_command("trace.fxt", "-- sh -c").arg("nice; exit 7"))?;
    assert_eq!((finished.status.code(), finished.stdout), (Some(7), lab.shell("nice")?));
    assert!(finished.stderr.ends_with("Next: schedtrace report trace.fxt\n"));

    let report = lab.trace("trace.fxt").report()?;
    assert_whole(&report, "command exited");
    assert_eq!(names_in_scope(&report), ["nice", "sh"]);
    let wakers = report.thread_named("sh")?.rest["woken_by"].as_array().unwrap();
    assert!(wakers.iter().any(|waker| waker["name"] == "schedtrace"), "its creation is missing");

    let killed = run(lab.record_command("killed.fxt", "-- sh -c").arg("kill -KILL $$"))?;
    assert_eq!(killed.status.code(), Some(128 + 9));
    Ok(())
}

/// With the trace on stdout, a command's output goes to stderr.
#[test]
fn a_command_does_not_write_into_the_trace() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("schedtrace record -o - -- echo hello 2> log | cat > trace.fxt")?;
    assert_whole(&lab.trace("trace.fxt").report()?, "command exited");
    assert!(fs::read_to_string(lab.path("log"))?.contains("\nhello\n"));
    Ok(())
}

/// With `-a`, a command only sets the duration.
#[test]
fn all_keeps_the_whole_system() -> Result<()> {
    let lab = Lab::new()?;
    let report = lab.record("trace.fxt", "-a -- sleep 0.2")?.0.report()?;
    assert_whole(&report, "command exited");
    assert!(report.thread(std::process::id())?.in_scope && report.duration_ns >= 200_000_000);
    Ok(())
}

/// `-d` ends the recording, and leaves a command to finish.
#[test]
fn a_duration_ends_only_the_recording() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "-d 300ms -- cat")?;
    let waits = |process: &Process| Ok(process.stderr()?.contains("waiting for the command"));
    recording.process.wait_for("the recording's end", waits)?;
    let report = recording.trace.report()?;
    assert_whole(&report, "duration reached");
    assert!((300_000_000..2_000_000_000).contains(&report.duration_ns), "{}", report.duration_ns);
    recording.process.wait()?.success().map(drop)
}

/// Each signal ends the trace whole, however often it comes, and is passed on to a command.
#[test]
fn signals_stop_cleanly() -> Result<()> {
    let lab = Lab::new()?;
    for (signal, name) in
        [(Signal::INT, "SIGINT"), (Signal::TERM, "SIGTERM"), (Signal::HUP, "SIGHUP")]
    {
        let recording = lab.start_recording("trace.fxt", "--force")?;
        for _ in 0..5 {
            recording.process.signal(signal)?;
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        recording.process.wait()?.success()?;
        assert_whole(&recording.trace.report()?, name);

        let recording = lab.start_recording("trace.fxt", "--force -- sleep 600")?;
        assert_eq!(recording.process.stop(signal)?.status.code(), Some(128 + signal.as_raw()));
        assert_whole(&recording.trace.report()?, name);
    }
    Ok(())
}

/// Under `nohup`, a hangup does not stop the recording.
#[test]
fn nohup_is_respected() -> Result<()> {
    let lab = Lab::new()?;
    let mut command = lab.command("nohup", "schedtrace record -o trace.fxt -d 300ms");
    let recording = schedtrace_tests::Recording::start(&mut command, lab.trace("trace.fxt"))?;
    recording.process.stop(Signal::HUP)?.success()?;
    assert_whole(&recording.trace.report()?, "duration reached");
    Ok(())
}
