//! `export --to perfetto`, judged by Perfetto's trace processor.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use schedtrace_tests::judge::{Agreement, Perfetto};
use schedtrace_tests::{Lab, Process, Signal, Trace, run};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tracer/fixtures/version-1.fxt.zst");

/// Fails unless Perfetto and `query` agree on at least `rows` rows.
fn agree(lab: &Lab, trace: &Trace, rows: usize) -> Result<Perfetto> {
    let agreement = Agreement::check(&lab.binary("schedtrace"), &trace.path)?;
    assert!(agreement.rows >= rows, "only {} rows", agreement.rows);
    Ok(agreement.perfetto)
}

fn record_script(lab: &Lab, options: &str, script: &str) -> Result<Trace> {
    let mut record = lab.record_command("trace.fxt", &format!("--force {options} -- sh -ec"));
    run(record.arg(script))?.success()?;
    Ok(lab.trace("trace.fxt"))
}

/// Each of these has rows in Perfetto.
fn assert_finds(perfetto: &mut Perfetto, sources: &[&str]) -> Result<()> {
    for source in sources {
        assert!(perfetto.value::<u64>(&format!("SELECT count(*) FROM {source}"))? > 0, "{source}");
    }
    Ok(())
}

const WORKLOADS: &str = "
    workload ping-pong --rounds 500 --cpus 0,1 & workload ping-pong --name local --rounds 500 --cpus 0
    workload server -d 100ms; workload churn --children 50; workload exec -- sleep 0.01
    workload migration --cpus 0,0,1 -d 100ms; printf 'two words' > /proc/$$/comm; wait";

/// The whole system under varied load has the same states, runs, wakers, names and counters.
#[test]
fn a_busy_system_agrees_row_for_row() -> Result<()> {
    let lab = Lab::new()?;
    let mut perfetto = agree(&lab, &record_script(&lab, "-a --interval 50ms", WORKLOADS)?, 10_000)?;
    assert_finds(
        &mut perfetto,
        &[
            "thread_state WHERE state = 'R+'",
            "thread_state WHERE state = 'I' AND dur > 0",
            "thread_state WHERE irq_context = 0 AND waker_id NOT NULL",
            "thread_state JOIN thread ON thread.utid = waker_utid WHERE irq_context AND name = '<timer>'",
            "thread_counter_track WHERE name = 'thread.cpu_wait' AND unit = 'ns'",
            "process_counter_track WHERE name = 'process.resident' AND unit = 'bytes'",
            "track c JOIN track p ON p.id = c.parent_id WHERE p.name = 'CPU 1'",
            "process c JOIN process p ON p.upid = c.parent_upid WHERE p.name = 'two words'",
            "thread WHERE name = 'churn-49' AND end_ts NOT NULL",
        ],
    )?;
    let wall: i64 = perfetto.value("SELECT to_realtime(trace_end()) / 1000000000")?;
    let age = std::time::UNIX_EPOCH.elapsed()?.as_secs() as i64 - wall;
    assert!((0..600).contains(&age), "{age} s");
    Ok(())
}

/// So does a scoped trace with `--enqueue` and stacks, whose unobserved CPUs are not idle.
#[test]
fn a_scoped_trace_agrees_row_for_row() -> Result<()> {
    let lab = Lab::new()?;
    let _outsider = Process::spawn(&mut lab.workload("bursts --name outsider --cpus 0 -d 10m"))?;
    let script = format!("{WORKLOADS}; workload sleeper --period 50ms -d 300ms");
    let mut perfetto = agree(&lab, &record_script(&lab, "--enqueue --stacks", &script)?, 10_000)?;
    assert_finds(
        &mut perfetto,
        &[
            "sched JOIN thread USING (utid) WHERE name = '<unknown>' AND dur > 1000000",
            "thread_state JOIN thread USING (utid) WHERE name = 'outsider' AND state = 'KN'",
            "slice JOIN thread_track t ON t.id = track_id JOIN thread USING (utid)
             WHERE thread.name = 'sleeper' AND extract_arg(slice.arg_set_id, 'debug.syscall') GLOB '*sleep'
             AND extract_arg(slice.arg_set_id, 'debug.user_stack') NOT NULL",
        ],
    )
}

/// So does a trace with loss, in which Perfetto shows the gap and knows nothing of it.
#[test]
fn a_trace_with_loss_agrees_row_for_row() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "--buffer-size 192KiB")?;
    recording.process.signal(Signal::STOP)?;
    lab.run_workload("ping-pong --rounds 20000 --cpus 0")?;
    recording.process.signal(Signal::CONT)?;
    sleep(Duration::from_millis(300));
    lab.run_workload("ping-pong --rounds 200 --cpus 0")?;
    let mut perfetto = agree(&lab, &recording.stop()?, 5000)?;
    assert_finds(
        &mut perfetto,
        &[
            "slice WHERE name = 'gap' AND extract_arg(arg_set_id, 'debug.lost') > 1000",
            "slice WHERE name = 'unknown'",
        ],
    )
}

/// A guest's recording has the same I/O waits, and shows its throttling for as long as `query` does.
#[test]
fn the_fixture_agrees_row_for_row() -> Result<()> {
    let lab = Lab::new()?;
    let trace = lab.trace(FIXTURE);
    let mut perfetto = agree(&lab, &trace, 1000)?;
    assert_finds(&mut perfetto, &["thread_state WHERE io_wait AND blocked_function NOT NULL"])?;
    let throttled: u64 = perfetto.value(
        "SELECT sum(dur) FROM slice
         WHERE name = 'throttled' AND extract_arg(arg_set_id, 'debug.cgroup') GLOB '/*'",
    )?;
    let ours = trace.report()?.threads.iter().filter_map(|thread| thread.throttled_ns).sum::<u64>();
    assert_eq!(throttled, ours);
    Ok(())
}

/// A trace from `watch` agrees too, and has its trigger inside the wait that set it off.
#[test]
fn a_trigger_is_marked_on_its_thread() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell(
        "schedtrace watch --over 5ms --after 50ms --count 1 -o traces -- workload pool --cpus 0 -d 500ms
         mv traces/*.fxt* caught",
    )?;
    let mut perfetto = agree(&lab, &lab.trace("caught"), 10)?;
    assert_finds(
        &mut perfetto,
        &[
            "slice JOIN track ON track.id = track_id WHERE slice.name = 'trigger' AND track.name = 'Recording'",
            "instant JOIN thread_track t ON t.id = track_id JOIN thread_state s USING (utid)
             WHERE instant.name = 'trigger' AND state GLOB 'R*' AND state != 'Running'
             AND instant.ts BETWEEN s.ts AND s.ts + s.dur",
        ],
    )
}

/// `perf` gives its runs, and `proc` only samples. Neither shows a sleep that it did not see.
#[test]
fn sampled_sources_show_only_what_they_saw() -> Result<()> {
    let lab = Lab::new()?;
    let script = "workload bursts --burst 2ms --sleep 8ms -d 400ms";
    for (source, rows) in [("perf", 20), ("proc", 0)] {
        let trace = record_script(&lab, &format!("--source {source} --interval 20ms"), script)?;
        let mut perfetto = agree(&lab, &trace, rows)?;
        assert_finds(&mut perfetto, &["slice WHERE name = 'sampled_sleeping'"])?;
        let shares = "SELECT count(*) FROM thread_counter_track WHERE name = 'sampled_running'";
        assert_eq!(perfetto.value::<u64>(shares)? > 0, source == "proc");
    }
    Ok(())
}

/// The output is private, replaces only what it may, and is the same by every route.
#[test]
fn the_output_is_safe() -> Result<()> {
    let lab = Lab::new()?;
    fs::copy(FIXTURE, lab.path("in.fxt.zst"))?;
    fs::write(lab.path("notes.txt"), "no trace at all")?;
    lab.shell(
        "schedtrace export in.fxt.zst --to perfetto -o out
         schedtrace export - --to Perfetto -o - < in.fxt.zst | cmp - out
         schedtrace export in.fxt.zst --to perfetto -o out.gz; gunzip < out.gz | cmp - out
         ln in.fxt.zst link; cp out before",
    )?;
    assert_eq!(fs::metadata(lab.path("out"))?.permissions().mode() & 0o777, 0o600);
    for (arguments, cause) in [
        ("in.fxt.zst -o out", "--force replaces it"),
        ("in.fxt.zst -o link --force", "is the trace itself"),
        ("- -o in.fxt.zst --force < link", "is the trace itself"),
        ("in.fxt.zst -o - >> link", "is the trace itself"),
        ("notes.txt -o out --force", "cannot read notes.txt"),
        ("missing.fxt -o new", "cannot read missing.fxt"),
        ("in.fxt.zst -o /dev/full", "cannot write /dev/full: No space"),
    ] {
        let script = format!("schedtrace export --to perfetto {arguments}");
        let finished = run(lab.command("sh", "-c").arg(script))?;
        assert_eq!((finished.status.code(), finished.stderr.lines().count()), (Some(1), 1));
        assert!(finished.stderr.contains(cause), "{finished:?}");
    }
    lab.shell(&format!("cmp out before; cmp in.fxt.zst {FIXTURE}; test ! -e new"))?;

    lab.shell("head -c 40000 in.fxt.zst > cut.fxt.zst")?;
    let finished =
        run(&mut lab.schedtrace("export cut.fxt.zst --to perfetto -o cut"))?.success()?;
    assert!(finished.stderr.contains("cut short"), "{finished:?}");
    agree(&lab, &lab.trace("cut.fxt.zst"), 100).map(drop)
}
