//! `watch`. The planted stall, quotas and the unit are in `kernel/watch.rs`.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use schedtrace_tests::judge::Perfetto;
use schedtrace_tests::{Catch, Lab, Process, Signal, Watch, Why, run, wait_until};

/// A thread at nice 19 that shares CPU 1 with one at nice -20, and so waits for seconds at a time.
const STARVATION: &str = "nice -n -20 workload spinner --name hog --cpus 1 -d 1h &
                          exec nice -n 19 workload spinner --name victim --cpus 1 -d 1h";

/// Returns the victim's process, whose child the hog's is, and the victim's tid.
fn starve(lab: &Lab) -> Result<(Process, i32)> {
    let process = Process::spawn(lab.command("sh", "-c").arg(STARVATION))?;
    let mut tid = None;
    wait_until("the victim", || {
        let tasks = procfs::process::Process::new(process.pid() as i32)?.tasks()?;
        tid = tasks.flat_map(|task| task?.stat()).find(|it| it.comm == "victim").map(|it| it.pid);
        Ok(tid.is_some())
    })?;
    Ok((process, tid.context("the wait has ended")?))
}

/// A wait that has not ended triggers, but only once its thread has left SCHED_IDLE. Every reader
/// finds the trigger in the trace.
#[test]
fn a_starved_thread_triggers_unless_it_is_idle() -> Result<()> {
    let lab = Lab::new()?;
    let (starving, victim) = starve(&lab)?;
    let watch = format!("-p {} --over 400ms --after 50ms --cooldown 0", starving.pid());
    lab.shell(&format!("chrt --idle -p 0 {victim}"))?;
    let watch = lab.start_watch(&format!("{watch} --count 1"))?;
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(lab.list("traces")?, [""; 0]);
    lab.shell(&format!("chrt --other -p 0 {victim}"))?;
    let catches = Catch::all(&watch.process.wait()?.success()?.stdout)?;
    drop(starving);

    let [catch] = &catches[..] else { panic!("{catches:#?}") };
    assert_eq!((&*catch.kind, catch.victim()), ("cpu_wait", Some("victim")));
    let trace = catch.trace(&lab)?;
    assert_eq!(trace.path.metadata()?.permissions().mode() & 0o777, 0o600);
    let why: Why = trace.json("why", "")?;
    assert_eq!(why.threads[0].tid, victim as u32);
    assert_eq!(why.cause.thread.context("no culprit")?.name, "hog");
    let report = trace.report()?;
    assert_eq!(report.rest["trigger"]["duration_ns"].as_u64(), catch.duration_ns);
    assert_eq!(report.thread(victim as u32)?.rest["policy"], "other");
    let sql = "SELECT tid FROM metadata JOIN thread ON utid = int_value WHERE metadata.name = 'trigger_utid'";
    let rows = run(lab.schedtrace("query --format csv").arg(&trace.path).arg(sql))?.success()?;
    assert_eq!(rows.stdout.lines().last(), Some(&*victim.to_string()));
    let marks: Vec<(u64, u64, String)> = Perfetto::load_cleanly(&trace.path)?.rows(
        "SELECT ts, dur, thread.name FROM slice JOIN thread_track ON track_id = thread_track.id \
         JOIN thread USING (utid) WHERE slice.name = 'trigger' ORDER BY ts",
    )?;
    let (start_ns, duration_ns) = catch.start_ns.zip(catch.duration_ns).context("no wait")?;
    assert_eq!(
        marks,
        [(start_ns, duration_ns, "<trigger>".into()), (catch.ts, 0, "victim".into())]
    );
    Ok(())
}

/// With no stall there is no file, and the command's output and status are its own.
#[test]
fn no_stall_no_file() -> Result<()> {
    let lab = Lab::new()?;
    let mut command = lab.schedtrace("watch --over 2s -o traces -- sh -c");
    let finished =
        run(command.arg("workload server --threads 20 -d 500ms > truth; echo done; exit 7"))?;
    assert_eq!((finished.status.code(), &*finished.stdout), (Some(7), "done\n"));
    assert!(finished.stderr.contains("wrote 0 traces"), "{}", finished.stderr);
    assert_eq!(lab.list("traces")?, [""; 0]);
    Ok(())
}

/// SIGUSR1 saves a trace on every source, even if Ctrl-C cuts it short. The cap holds across runs,
/// and spares what is not ours.
#[test]
fn a_signal_saves_a_trace_on_every_source() -> Result<()> {
    let lab = Lab::new()?;
    let stranger = "schedtrace-watch-20200101-000000-00000000.fxt";
    lab.shell(&format!("mkdir traces; touch traces/{stranger}"))?;
    let ticker = Process::spawn(&mut lab.workload("sleeper --period 1ms -d 1h"))?;
    for source in ["ebpf", "perf", "proc"] {
        let scope = format!("-p {} --source {source}", ticker.pid());
        let watch = lab.start_watch(&format!("{scope} --signal-only --after 1h --max-files 2"))?;
        std::thread::sleep(std::time::Duration::from_millis(300));
        watch.process.signal(Signal::USR1)?;
        let [catch] = &watch.stop()?[..] else { panic!("{source} did not save one trace") };
        let report = catch.trace(&lab)?.report()?;
        assert!(report.complete && report.rest["end_reason"] == "SIGINT");
        assert_eq!((&*report.source, &report.rest["trigger"]["kind"]), (source, &"signal".into()));
        assert!(report.thread_named("sleeper")?.switches > Some(0));
    }
    let names = lab.list("traces")?;
    assert!(names.len() == 3 && names[0] == stranger, "{names:?}");
    Ok(())
}

/// While traces are written the recording goes on, so that the next has every switch. With too
/// little memory or room, a trace says what it kept.
#[test]
fn it_carries_on_without_a_gap() -> Result<()> {
    let lab = Lab::new()?;
    let watch = lab.start_watch("--signal-only --after 0 --before 1h")?;
    let workload = Process::spawn(&mut lab.workload("ping-pong --rounds 20000 --cpus 0 --hold"))?;
    watch.process.signal(Signal::USR1)?;
    watch.wait_for_catch(1)?;
    workload.wait_for("its truth", |process| Ok(process.stdout()?.ends_with("\n\n")))?;
    watch.process.signal(Signal::USR1)?;
    let report = watch.wait_for_catch(2)?.trace(&lab)?.report()?;
    for thread in workload.stdout()?.parse::<schedtrace_tests::Truth>()?.threads {
        assert_eq!(report.thread(thread.tid)?.switches, Some(thread.switches));
    }
    watch.stop()?;

    for option in ["--memory", "--max-size"] {
        let watch =
            lab.start_watch(&format!("--signal-only --after 0 --before 1h {option} 1MiB"))?;
        lab.run_workload("ping-pong --rounds 20000 --cpus 0")?;
        watch.process.signal(Signal::USR1)?;
        let trace = watch.wait_for_catch(1)?.trace(&lab)?;
        assert!(trace.text("report", "")?.contains(&format!("{option} had room for only")));
        assert!(trace.path.metadata()?.len() < 2 << 20 && trace.report()?.complete);
    }
    Ok(())
}

/// A stdout that is closed or full stops neither the traces nor the exit.
#[test]
fn a_dead_stdout_does_no_harm() -> Result<()> {
    let lab = Lab::new()?;
    let full = "exec 3<> pipe; dd if=/dev/zero of=pipe oflag=nonblock 2> dd.log || true; exec >&3";
    for (folder, script) in [("closed", "true < pipe & exec > pipe; wait"), ("full", full)] {
        lab.shell("rm -f pipe; mkfifo pipe")?;
        let watch = format!("schedtrace watch --signal-only --after 0 --before 1ms -o {folder}");
        let watch =
            Watch::start(&lab, lab.command("sh", "-c").arg(format!("{script}; exec {watch}")))?;
        for count in 1..=2 {
            watch.process.signal(Signal::USR1)?;
            let traces = || Ok(lab.list(folder)?.iter().filter(|it| it.ends_with(".fxt")).count());
            wait_until("a trace", || traces().map(|found| found == count))?;
        }
        watch.stop()?;
    }
    Ok(())
}

/// Each mistake gets one line that names it, before anything is watched.
#[test]
fn mistakes_are_refused() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("touch file")?;
    for (arguments, expected) in [
        ("-o traces", "say what to watch for"),
        ("--over 20ms", "--output"),
        ("--over 0 -o traces", "more than zero"),
        ("--over 20 -o traces", "20ms"),
        ("--over 20ms -o file", "not a folder"),
        ("--over 20ms -o traces --count 0", "above zero"),
        ("--over 20ms -o traces --memory 10", "at least 1.0 MiB"),
        ("--over 20ms -o traces --source proc", "cannot see such waits"),
        ("--throttled 20ms -o traces --source perf", "cannot see such waits"),
    ] {
        let finished = run(&mut lab.schedtrace(&format!("watch -d 1ms {arguments}")))?;
        let is_clear = finished.stderr.lines().count() == 1 && finished.stderr.contains(expected);
        assert!(!finished.status.success() && is_clear, "{finished:?}");
    }
    Ok(())
}
