//! A recorder that is killed, paused or cannot write.

use std::fs::{self, File};
use std::thread::sleep;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use schedtrace_tests::{Finished, Loaded, Signal, Trace, run, wait_until};

use super::*;

const SECOND: u64 = 1_000_000_000;
/// A stop waits 3 s for an output that takes nothing.
const LONGEST_STOP: Duration = Duration::from_secs(10);

/// The file opens, holds switches, and says that it is cut.
fn assert_readable_but_cut(trace: &Trace) -> Result<Report> {
    let report = trace.report()?;
    assert!(!report.complete && report.rest["total"]["switches"].as_u64() > Some(10));
    assert!(trace.text("report", "")?.contains("INCOMPLETE"));
    Ok(report)
}

/// After the line that announces the recording, there is one that names the cause.
#[track_caller]
fn assert_failed_for(finished: &Finished, cause: &str) {
    let lines: Vec<_> = finished.stderr.lines().skip_while(|it| !it.contains("Ctrl-C")).collect();
    assert!(finished.status.code() == Some(1) && lines.len() == 2, "{finished:?}");
    assert!(lines[1].contains(cause), "{finished:?}");
}

/// After SIGKILL even a quiet trace lacks under a second, and nothing stays in the kernel.
#[test]
fn sigkill_costs_under_a_second() -> Result<()> {
    let lab = Lab::new()?;
    let target = Process::spawn(&mut lab.workload("sleeper --period 20ms -d 10m"))?;
    let scope = format!("-p {}", target.pid());
    let recordings = FORMATS.map(|file| lab.start_recording(file, &scope));
    sleep(Duration::from_millis(1500));
    for recording in recordings {
        let recording = recording?;
        let loaded = Loaded::by(&recording.process)?;
        assert!(loaded.remaining()? > 5);
        let killed_ns = Duration::try_from(clock_gettime(ClockId::Monotonic))?.as_nanos() as u64;
        recording.process.stop(Signal::KILL)?;

        let report = assert_readable_but_cut(&recording.trace)?;
        assert!(report.start_ns + report.duration_ns + SECOND > killed_ns);
        wait_until("the kernel to free all", || Ok(loaded.remaining()? == 0))?;
    }
    Ok(())
}

/// An output that fails ends the recording with its cause, and what it took opens.
#[test]
fn a_failing_output_is_an_error() -> Result<()> {
    let lab = Lab::new()?;
    let storm = storm(&lab)?;
    let record = format!("schedtrace record -p {}", storm.pid());
    for (text, cause) in [
        (format!("{record} -o /dev/full"), "the disk is full"),
        (format!("set -o pipefail; {record} -o - | head -c 300001 > cut.fxt"), "closed the pipe"),
        (format!("ulimit -f 301; {record} -o cut.fxt.zst"), "cut.fxt.zst holds what was written"),
    ] {
        assert_failed_for(&run(&mut script(&lab, &text))?, cause);
    }
    assert_readable_but_cut(&lab.trace("cut.fxt"))?;
    assert_readable_but_cut(&lab.trace("cut.fxt.zst")).map(drop)
}

/// A recorder that is stopped for 2 s counts its loss, knows nothing of the gap, and recovers.
#[test]
fn a_paused_recorder_leaves_an_honest_gap() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "--buffer-size 192KiB")?;
    let mut server = lab.workload("server --threads 80 -d 2500ms --cpus 0 --hold");
    let server = Process::spawn(&mut server)?;
    sleep(Duration::from_millis(300));
    recording.process.signal(Signal::STOP)?;
    sleep(Duration::from_secs(2));
    recording.process.signal(Signal::CONT)?;
    server.wait_for("its truth", |server| Ok(server.stdout()?.ends_with("\n\n")))?;
    wait_until("the gap's end", || Ok(recording.trace.report()?.lost_events > 0))?;
    let (later, _held) = lab.run_workload_and_hold(SHORT_PING_PONG)?;
    let trace = recording.stop()?;

    let (report, truth) = (trace.report()?, server.stdout()?.parse::<Truth>()?);
    assert!(report.complete);
    assert_eq!(report.rest["self_check"]["verdict"], "agree");
    assert_same_switches(&report, &later);
    let mut missing = 0;
    for thread in &truth.threads {
        missing += thread.switches - report.thread(thread.tid)?.switches.unwrap();
    }
    assert!(missing > 1000 && report.lost_events >= missing, "{missing} {}", report.lost_events);

    let gap = report.rest["gaps"].as_array().unwrap().iter().find(|gap| gap["cpu"] == 0).unwrap();
    let [start, length] = ["start_ns", "duration_ns"].map(|key| gap[key].as_u64().unwrap());
    assert!(length > SECOND / 2, "{gap}");
    let from = start - report.start_ns;
    let within: Report =
        trace.json("report", &format!("--from {from}ns --to {}ns", from + length))?;
    for thread in &truth.threads {
        // Switches are seen again a little before the gap ends.
        let traced = within.thread(thread.tid)?;
        let (unknown, running) = (traced.unknown_ns.unwrap(), traced.running_ns.unwrap());
        assert!(unknown + running == length && running < length / 10, "{traced:?}");
    }
    let middle = start + length / 2;
    let spanning: u64 = Perfetto::load_cleanly(&trace.path)?.value(&format!(
        "SELECT count(*) FROM thread_state JOIN thread USING (utid) \
         WHERE name GLOB 'server-*' AND state IS NOT NULL AND {middle} BETWEEN ts AND ts + dur"
    ))?;
    assert_eq!(spanning, 0);
    Ok(())
}

/// Records a storm into a pipe that nobody reads, until the recorder's memory has stopped growing.
fn stall(lab: &Lab, storm: &Process) -> Result<(Process, File)> {
    lab.shell("mkfifo pipe")?;
    let arguments = format!("--buffer-size 1MiB -p {}", storm.pid());
    let recorder = Process::spawn(&mut lab.record_command("pipe", &arguments))?;
    let pipe = File::open(lab.path("pipe"))?;
    let switches = || {
        let tasks = procfs::process::Process::new(storm.pid() as i32)?.tasks()?;
        tasks.map(|task| Ok(task?.schedstat()?.pcount)).sum::<Result<u64>>()
    };
    recorder.wait_for("its start", |recorder| Ok(recorder.stderr()?.contains("Ctrl-C")))?;
    let mut sizes = Vec::new();
    for _ in 0..2 {
        // These make 17 MB of trace, twice what the output's queue holds.
        let goal = switches()? + 200_000;
        wait_until("the storm", || Ok(switches()? > goal))?;
        sizes.push(heap_bytes(&recorder)?);
    }
    assert!(sizes[1] < sizes[0] + (2 << 20) && sizes[1] < 50 << 20, "{sizes:?}");
    Ok((recorder, pipe))
}

/// An output that takes nothing neither grows memory nor blocks a stop.
#[test]
fn a_stalled_output_does_not_block_a_stop() -> Result<()> {
    let lab = Lab::new()?;
    let storm = storm(&lab)?;
    let (recorder, _pipe) = stall(&lab, &storm)?;
    let asked = std::time::Instant::now();
    let finished = recorder.stop(Signal::TERM)?;
    assert!(asked.elapsed() < LONGEST_STOP);
    assert_failed_for(&finished, "the output has taken nothing");
    Ok(())
}

/// An output that stalls for a while costs counted loss.
#[test]
fn a_stalled_output_costs_counted_loss() -> Result<()> {
    let lab = Lab::new()?;
    let storm = storm(&lab)?;
    let (recorder, mut pipe) = stall(&lab, &storm)?;
    recorder.signal(Signal::TERM)?;
    std::io::copy(&mut pipe, &mut File::create(lab.path("trace.fxt"))?)?;
    assert!(recorder.wait()?.success()?.stdout.contains("LOST"));
    let report = lab.trace("trace.fxt").report()?;
    assert!(report.complete && report.lost_events > 100_000, "{}", report.lost_events);
    assert_ne!(report.rest["self_check"]["verdict"], "disagree");
    Ok(())
}

/// With the smallest rings, a storm costs counted loss, and `-d` still ends the recording.
#[test]
fn a_storm_costs_counted_loss() -> Result<()> {
    let lab = Lab::new()?;
    let _storm = storm(&lab)?;
    let (trace, finished) = lab.record("trace.fxt", "--buffer-size 3KiB -d 2s")?;
    assert!(finished.elapsed < LONGEST_STOP && finished.peak_rss_bytes < 100 << 20, "{finished:?}");
    let report = trace.report()?;
    assert!(report.complete && report.lost_events > 1000);
    for text in ["LOST", "UNKNOWN"] {
        assert!(finished.stdout.contains(text), "{finished:?}");
    }
    assert_ne!(report.rest["self_check"]["verdict"], "disagree");
    assert!(fs::metadata(&trace.path)?.len() < 100 << 20);
    Ok(())
}
