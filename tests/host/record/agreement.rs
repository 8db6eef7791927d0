//! A recording against Perfetto, the kernel's counters, and other recordings of the same run.

use std::collections::BTreeMap;
use std::fs::{self, File};

use schedtrace_tests::{Recording, Trace};
use serde_json::Value;

use super::*;

/// A slice that no switch ends, at an edge of the trace, has no end state.
fn assert_perfetto_agrees(trace: &Trace) -> Result<()> {
    let rows: Vec<(u32, u64, u64)> = Perfetto::load_cleanly(&trace.path)?.rows(
        "SELECT tid, sum(dur), count(end_state) FROM sched JOIN thread USING (utid) \
         WHERE dur >= 0 AND tid BETWEEN 1 AND 1 << 22 GROUP BY utid",
    )?;
    let theirs: BTreeMap<_, _> = rows.into_iter().map(|row| (row.0, (row.1, row.2))).collect();
    let report = trace.report()?;
    assert!(report.threads.iter().filter(|thread| thread.switches > Some(50)).count() >= 2);
    for thread in &report.threads {
        let (running, switches) = theirs.get(&thread.tid).copied().unwrap_or_default();
        assert_eq!(thread.running_ns, Some(running), "{thread:?}");
        assert!(!thread.in_scope || thread.switches == Some(switches), "{switches}: {thread:?}");
    }
    Ok(())
}

/// Perfetto has each thread's running time and switches, for the system and for a command.
#[test]
fn perfetto_agrees_on_every_thread() -> Result<()> {
    let lab = Lab::new()?;
    let _rival = Process::spawn(&mut lab.workload("bursts -d 10m --cpus 0"))?;
    for (file, scope) in [("system.fxt.gz", "-a"), ("command.fxt", "")] {
        let command = "workload server --threads 8 --sleep 2ms -d 500ms --cpus 0,1";
        let (trace, _) = lab.record(file, &format!("{scope} -- {command}"))?;
        assert_perfetto_agrees(&trace)?;
    }
    let records = count_fxt_records(&lab.path("command.fxt"))?;
    assert!(records["ContextSwitchRecord"] > 100 && records["ThreadWakeupRecord"] > 100);
    Ok(())
}

fn counter_total(owner: &Value, name: &str) -> u64 {
    let counters = owner.as_array().into_iter().flatten();
    counters.filter(|it| it["name"] == name).filter_map(|it| it["total"].as_u64()).sum()
}

/// Alone and beside a spinner, running time and CPU wait are within 2% of wall time of schedstat.
#[test]
fn times_match_schedstat() -> Result<()> {
    let lab = Lab::new()?;
    for rival in ["sleeper", "spinner"] {
        let _rival = Process::spawn(&mut lab.workload(&format!("{rival} -d 10m --cpus 1")))?;
        let recording = lab.start_recording(rival, "")?;
        let (truth, _held) = lab.run_workload_and_hold("bursts -d 1500ms --cpus 1")?;
        let report = recording.stop()?.report()?;
        assert_same_switches(&report, &truth);

        let kernel = truth.thread("bursts")?;
        let traced = report.thread(kernel.tid)?;
        let wall = kernel.end_ns - kernel.start_ns;
        assert!(rival == "sleeper" || kernel.runnable_ns > wall / 20, "{kernel:?}");
        // A hypervisor's steal is time on a CPU, but no CPU time.
        let stolen = counter_total(&report.rest["counters"], "cpu.steal_time");
        let allowed = wall / 50 + stolen + traced.unknown_ns.unwrap();
        assert!(allowed < wall / 5, "too much is stolen or unknown: {traced:?}");
        for (ours, theirs) in
            [(traced.running_ns, kernel.running_ns), (traced.runnable_ns, kernel.runnable_ns)]
        {
            assert!(ours.unwrap().abs_diff(theirs) <= allowed, "{kernel:?}\n{traced:?}");
        }
    }
    Ok(())
}

/// Counters have the kernel's totals, in `report` and on Perfetto's tracks, which name their units.
#[test]
fn counters_have_units_and_the_kernels_totals() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "--interval 20ms")?;
    let (truth, held) = lab.run_workload_and_hold("bursts -d 500ms")?;
    let resident = procfs::process::Process::new(held.pid() as i32)?.statm()?.resident;
    let trace = recording.stop()?;

    let (report, kernel) = (trace.report()?, truth.thread("bursts")?);
    let mut perfetto = Perfetto::load_cleanly(&trace.path)?;
    let mut track = |name: &str, owner: u32| {
        let rows = format!(
            "FROM counter JOIN counter_track t ON t.id = track_id WHERE name = '{name}:{owner}'"
        );
        perfetto.rows::<(u64, u64)>(&format!("SELECT count(*), CAST(max(value) AS INT) {rows}"))
    };
    let counters = &report.thread(kernel.tid)?.rest["counters"];
    for (name, unit, total) in [
        ("thread.running", "ns", kernel.running_ns),
        ("thread.cpu_wait", "ns", kernel.runnable_ns),
        ("thread.voluntary_switches", "count", kernel.switches - kernel.involuntary_switches),
        ("thread.involuntary_switches", "count", kernel.involuntary_switches),
    ] {
        assert_eq!(counter_total(counters, name), total, "{name}");
        assert_eq!(track(&format!("{name}:{unit}"), kernel.tid)?[0].1, total, "{name}");
    }
    assert!(track("thread.running:ns", kernel.tid)?[0].0 > 3, "nothing was sampled in between");
    let (traced, bytes) =
        (track("process.resident:bytes", kernel.pid)?[0].1, resident * procfs::page_size());
    assert!((bytes / 2..bytes * 2).contains(&traced), "{traced}, not {bytes}");
    Ok(())
}

/// Four recorders at once, one to each kind of output, all hold the same run.
#[test]
fn recorders_at_once_agree_in_every_format() -> Result<()> {
    let lab = Lab::new()?;
    let mut recordings = Vec::new();
    for file in FORMATS {
        recordings.push(lab.start_recording(file, "")?);
    }
    let mut piped = script(&lab, "exec schedtrace record -o - > piped.fxt");
    recordings.push(Recording::start(&mut piped, lab.trace("piped.fxt"))?);
    let (truth, _held) = lab.run_workload_and_hold(SHORT_PING_PONG)?;
    for recording in recordings {
        let report = recording.stop()?.report()?;
        assert_whole(&report, "SIGINT");
        assert_same_switches(&report, &truth);
    }

    lab.shell("gzip -dc trace.fxt.gz > gz.fxt")?;
    fs::write(lab.path("zst.fxt"), zstd::decode_all(File::open(lab.path("trace.fxt.zst"))?)?)?;
    for (packed, plain) in [("trace.fxt.gz", "gz.fxt"), ("trace.fxt.zst", "zst.fxt")] {
        // A report names its file, so the plain one takes the other's place.
        let before = lab.trace(packed).text("report", "")?;
        fs::rename(lab.path(plain), lab.path(packed))?;
        assert_eq!(lab.trace(packed).text("report", "")?, before);
    }
    Ok(())
}

/// Beside a ping-pong, an idle target's file is under 1% of the system's.
#[test]
fn a_scoped_file_follows_its_target() -> Result<()> {
    let lab = Lab::new()?;
    let (_, idle) = lab.run_workload_and_hold("sleeper -d 1ms")?;
    let system = lab.start_recording("system.fxt", "")?;
    let scoped = lab.start_recording("scoped.fxt", &format!("-p {}", idle.pid()))?;
    lab.run_workload("ping-pong --rounds 50000 --cpus 0")?;
    let (system, scoped) = (system.stop()?, scoped.stop()?);
    assert!(scoped.report()?.thread_named("sleeper")?.in_scope);
    assert!(fs::metadata(scoped.path)?.len() * 100 < fs::metadata(system.path)?.len());
    Ok(())
}

/// The self-check passes rapid switchers, and fails them once some events are cut out of the file.
#[test]
fn the_self_check_notices_missing_events() -> Result<()> {
    const SCHEDULING: u8 = 8;
    let lab = Lab::new()?;
    for (file, cpus, rounds) in [("one.fxt", "0", 20_000), ("two.fxt", "0,1", 300)] {
        let workload = format!("-- workload ping-pong --rounds {rounds} --cpus {cpus}");
        let (trace, _) = lab.record(file, &workload)?;
        let check = &trace.report()?.rest["self_check"];
        assert_eq!((&check["verdict"], &check["threads_checked"]), (&"agree".into(), &3.into()));

        let bytes = fs::read(&trace.path)?;
        let (mut rest, mut kept, mut events) = (&bytes[..], Vec::new(), 0);
        while let [low, high, ..] = *rest {
            let words = usize::from(u16::from_le_bytes([low, high]) >> 4);
            let record = rest.split_off(..8 * words).unwrap();
            events += usize::from(low & 0xf == SCHEDULING);
            if low & 0xf != SCHEDULING || !(400..440).contains(&events) {
                kept.extend(record);
            }
        }
        fs::write(&trace.path, kept)?;
        assert_eq!(trace.report()?.rest["self_check"]["verdict"], "disagree");
        assert!(trace.text("report", "")?.contains("DISAGREES"));
    }
    Ok(())
}
