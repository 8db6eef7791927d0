//! The `perf` and `proc` sources, beside eBPF and the kernel's own counters.

use std::time::Duration;

use anyhow::{Context, Result};
use procfs::CurrentSI;
use schedtrace_tests::judge::Perfetto;
use schedtrace_tests::{Lab, Process, Recording, Report, Signal, ThreadReport, run};

const SOURCES: [&str; 3] = ["ebpf", "perf", "proc"];
const FLAT_OUT: &str = "ping-pong --cpus 0";
/// eBPF starts a wait as the waker sets to work, and the kernel only once the thread is queued.
const WAKING_NS: u64 = 2000;

fn start(lab: &Lab, source: &str, arguments: &str) -> Result<Recording> {
    lab.start_recording(&format!("{source}.fxt"), &format!("--force --source {source} {arguments}"))
}

/// Time that the hypervisor took. It is in a traced run, and not in the kernel's CPU time.
fn stolen_ns() -> Result<u64> {
    Ok(procfs::KernelStats::current()?.total.steal_ms().unwrap_or(0) * 1_000_000)
}

fn notices(report: &Report) -> String {
    report.rest["notices"].to_string()
}

/// Running time, and CPU wait with any throttling.
fn times(thread: &ThreadReport) -> [u64; 2] {
    let [running, runnable, throttled] =
        [thread.running_ns, thread.runnable_ns, thread.throttled_ns].map(Option::unwrap_or_default);
    [running, runnable + throttled]
}

/// Three recordings of one run agree on running time and CPU wait within 3% of wall time.
#[test]
fn the_sources_agree() -> Result<()> {
    let lab = Lab::new()?;
    for workload in [
        "spinner",
        "bursts --cpus 0 --burst 1ms --sleep 2ms",
        "spinner --threads 2 --cpus 0",
        "sleeper",
        "ping-pong --cpus 0 --work 100us",
        FLAT_OUT,
        "churn --children 500 --rate 500",
    ] {
        let scope = format!("-p {}", std::process::id());
        let recordings = SOURCES.map(|source| start(&lab, source, &scope));
        let stolen = stolen_ns()?;
        let (truth, _held) = lab.run_workload_and_hold(&format!("{workload} -d 1s"))?;
        let stolen = stolen_ns()? - stolen;
        let [ebpf, perf, proc] = recordings.map(|recording| recording?.stop()?.report());
        let (ebpf, others) = (ebpf?, [perf?, proc?]);
        for thread in &truth.threads {
            let (wall, expected) = (thread.end_ns - thread.start_ns, ebpf.thread(thread.tid)?);
            for report in &others {
                let (source, found) = (&report.source, report.thread(thread.tid)?);
                let worst =
                    times(found).into_iter().zip(times(expected)).map(|(a, b)| a.abs_diff(b));
                let worst = worst.max().unwrap_or(0);
                println!("{workload}: {source} is {:.2}% off", 100.0 * worst as f64 / wall as f64);
                let waking = if workload == FLAT_OUT { thread.switches * WAKING_NS } else { 0 };
                let allowed = wall * 3 / 100 + waking + stolen + expected.unknown_ns.unwrap_or(0);
                assert!(
                    worst <= allowed,
                    "{workload} by {source}: {:?} {:?}",
                    times(found),
                    times(expected)
                );
                assert_eq!(found.switches, Some(thread.switches), "{workload} by {source}");
                assert_eq!((found.throttled_ns, found.uninterruptible_ns), (None, None));
                let rest = found.sleeping_ns.context("no sleep")? + found.unknown_ns.unwrap_or(0);
                assert_eq!(times(found).iter().sum::<u64>() + rest, found.observed_ns);
            }
        }
    }
    Ok(())
}

/// `proc` gives the kernel's exact totals, and Perfetto gets marked samples but no switch.
#[test]
fn proc_invents_no_switch() -> Result<()> {
    let lab = Lab::new()?;
    let recording = start(&lab, "proc", "--interval 20ms")?;
    let (truth, _held) = lab.run_workload_and_hold("bursts --burst 1ms --sleep 4ms -d 400ms")?;
    std::thread::sleep(Duration::from_millis(100));
    let trace = recording.stop()?;

    let (report, truth) = (trace.report()?, &truth.threads[0]);
    let thread = report.thread(truth.tid)?;
    assert_eq!(thread.switches, Some(truth.switches));
    assert!(
        thread.running_ns.context("no time")?.abs_diff(truth.running_ns) < truth.running_ns / 20
    );
    assert!(thread.rest["woken_by"].is_null() && thread.rest["cpu_wait"].is_null());
    let sleep = &thread.rest["blocked_in"][0];
    assert!(sleep["sampled"] == true && sleep["syscall"] == "clock_nanosleep", "{sleep}");
    assert!(trace.text("report", "")?.contains("estimated from samples"));
    let why: serde_json::Value = trace.json("why", "bursts")?;
    let parts = why["breakdown"].as_array().context("no breakdown")?;
    let running = parts.iter().find(|part| part["kind"] == "running").context("no running")?;
    assert_eq!(running["duration_ns"].as_u64(), thread.running_ns);
    assert!(parts.iter().all(|part| part["thread"].is_null()), "{why}");
    let mut query = lab.schedtrace("query proc.fxt --format csv");
    query.arg(format!(
        "SELECT sum(switches) FROM thread_usage JOIN thread USING (utid) WHERE tid = {}",
        truth.tid
    ));
    let answer = run(&mut query)?.success()?;
    assert_eq!(answer.stdout.lines().nth(1), Some(&*truth.switches.to_string()));
    assert!(answer.stderr.contains("`thread_state` are empty"), "{answer:?}");

    let mut perfetto = Perfetto::load_cleanly(&trace.path)?;
    let real = "SELECT count(*) FROM sched JOIN thread USING (utid) WHERE name != '<unknown>'";
    assert_eq!(perfetto.value::<u64>(real)?, 0);
    let slices = format!(
        "SELECT count(*) FROM slice JOIN thread_track ON track_id = thread_track.id \
         JOIN thread USING (utid) WHERE tid = {} AND slice.name = 'sampled_sleeping'",
        truth.tid
    );
    assert!(perfetto.value::<u64>(&slices)? > 0);
    let shares = format!(
        "SELECT count(*) FROM counter JOIN track ON track_id = track.id \
         WHERE name = 'sampled_running:percent:{}' AND value > 0",
        truth.tid
    );
    assert!(perfetto.value::<u64>(&shares)? > 2);
    Ok(())
}

/// `perf` shows Perfetto every run, names who preempted a target, and calls no time asleep.
#[test]
fn perf_shows_runs_and_no_sleep() -> Result<()> {
    let lab = Lab::new()?;
    let _hog = Process::spawn(&mut lab.workload("spinner --name crowder --cpus 0 -d 1m"))?;
    let (trace, finished) =
        lab.record("trace.fxt", "--source perf -- workload bursts --burst 20ms --cpus 0 -d 300ms")?;
    let truth: schedtrace_tests::Truth = finished.stdout.parse()?;
    let (report, truth) = (trace.report()?, &truth.threads[0]);
    let hog = report.thread_named("crowder")?;
    assert!(!hog.in_scope && hog.running_ns > Some(0));
    assert!(trace.text("why", "bursts")?.contains("crowder"));

    let mut perfetto = Perfetto::load_cleanly(&trace.path)?;
    let mut rows = |condition: &str| {
        let from = "thread_state JOIN thread USING (utid)";
        perfetto.value::<u64>(&format!(
            "SELECT count(*) FROM {from} WHERE tid = {} AND {condition}",
            truth.tid
        ))
    };
    // Its exit takes a few more.
    assert!((truth.switches..truth.switches + 9).contains(&rows("state = 'Running'")?));
    assert!(rows("state = 'R'")? >= truth.involuntary_switches);
    assert_eq!(rows("state IN ('S', 'W')")?, 0);
    Ok(())
}

/// Of many short processes, `perf` has each by name, and `proc` says how many it missed.
#[test]
fn short_processes_are_seen_or_counted() -> Result<()> {
    let lab = Lab::new()?;
    let record = |source: &str| {
        let arguments = format!("--force --source {source} -- workload churn --children 300");
        let report = lab.record("trace.fxt", &arguments)?.0.report()?;
        let is_child =
            |it: &&ThreadReport| it.name.as_ref().is_some_and(|it| it.starts_with("churn-"));
        anyhow::Ok((report.threads.iter().filter(is_child).count() as u64, report))
    };
    assert_eq!(record("perf")?.0, 300);
    let (_, report) = record("proc")?;
    let missed = report.rest["stats"]["threads_missed_at_most"].as_u64().context("no count")?;
    assert!(missed + report.threads.len() as u64 >= 302 && missed > 0);
    assert!(notices(&report).contains("came and went between samples"));
    Ok(())
}

/// With 2,000 threads and 1,024 open files none is lost, and a sweep that is too slow says so.
#[test]
fn few_open_files_lose_no_thread() -> Result<()> {
    let lab = Lab::new()?;
    let (truth, held) = lab.run_workload_and_hold("server --threads 2000 -d 1ms")?;
    for source in ["perf", "proc"] {
        let options = format!("--source {source} -p {} --interval 1ms -d 1500ms", held.pid());
        lab.shell(&format!("ulimit -n 1024; schedtrace record --force -o trace.fxt {options}"))?;
        let report = lab.trace("trace.fxt").report()?;
        for thread in &truth.threads {
            let found = report.thread(thread.tid)?;
            assert!(found.sleeping_ns > Some(found.observed_ns / 2), "{found:?}");
        }
        assert!(notices(&report).contains("apart, not 1.00ms"), "{}", notices(&report));
    }
    Ok(())
}

/// When perf's ring overflows, the loss is told, and the kernel's counters fill the gap.
#[test]
fn perf_survives_loss() -> Result<()> {
    let lab = Lab::new()?;
    let recording = start(&lab, "perf", "--buffer-size 16KiB")?;
    let (truth, _held) = lab.run_workload_and_hold("ping-pong --cpus 0 -d 500ms")?;
    let trace = recording.stop()?;
    let report = trace.report()?;
    assert!(report.lost_events > 0 && report.rest["gaps"][0].is_object());
    for thread in &truth.threads {
        let found = report.thread(thread.tid)?.switches.context("no switches")?;
        assert!(found.abs_diff(thread.switches) < thread.switches / 10, "{found} {thread:?}");
    }
    Ok(())
}

/// Each signal ends a trace whole, and is passed on to the command.
#[test]
fn signals_stop_every_source() -> Result<()> {
    let lab = Lab::new()?;
    for source in ["perf", "proc"] {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let Recording { process, trace } = start(&lab, source, "-- sleep 600")?;
            assert_eq!(process.stop(signal)?.status.code(), Some(128 + signal.as_raw()));
            let report = trace.report()?;
            assert!(report.complete && report.source == source);
        }
    }
    Ok(())
}

/// What a source cannot honour is refused in one line, before anything is replaced or started.
#[test]
fn options_that_need_ebpf_are_refused() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("echo precious > old")?;
    for (options, cause) in [
        ("--source proc --stacks", "--stacks needs eBPF"),
        ("--source perf --enqueue", "--enqueue needs eBPF"),
        ("--source proc --buffer-size 1MiB", "no use for --buffer-size"),
        ("--stacks", "--stacks works only with eBPF"),
    ] {
        let arguments =
            format!("--bounding-set -all schedtrace record --force -o old {options} -- touch ran");
        let finished = run(&mut lab.command("setpriv", &arguments))?;
        assert!(!finished.status.success() && finished.stderr.lines().count() == 1);
        assert!(finished.stderr.contains(cause), "{finished:?}");
        assert_eq!(lab.shell("ls; cat old")?, "old\nprecious\n");
    }
    Ok(())
}
