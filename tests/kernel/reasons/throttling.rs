//! CPU quotas.

use anyhow::{Context, Result};
use schedtrace_tests::{Lab, Process, Report};
use serde_json::Value;

use super::cgroup::{Group, Hierarchy};
use super::details::*;
use super::stage::*;

/// Of Debian's kernels.
const TICK: u64 = 4 * MILLISECOND;

fn spin_in(lab: &Lab, group: &Group, name: &str, cpu: usize) -> Result<(Process, u32)> {
    let (process, tid) = start_workload(lab, name, &format!("spinner --cpus {cpu}"))?;
    group.adopt(process.pid())?;
    Ok((process, tid))
}

fn throttling_by<'a>(report: &'a Report, path: &str) -> Result<&'a Value> {
    let all = &report.rest["throttling"];
    let entry = list(all).iter().find(|entry| entry["cgroup"] == path);
    entry.with_context(|| format!("{path} is not in {all}"))
}

/// `solo` has a CPU to itself. `pod` holds two siblings that share theirs with a hog.
fn check_quotas(lab: &Lab, hierarchy: &Hierarchy, arguments: &str) -> Result<Report> {
    let (solo, starved) = (hierarchy.create("solo")?, hierarchy.create("starved")?);
    let pod = hierarchy.create("pod")?;
    let (left, right) = (hierarchy.create("pod/left")?, hierarchy.create("pod/right")?);
    let (_starved, starved_tid) = spin_in(lab, &starved, "starved", 0)?;
    starved.limit(1, 1000)?;

    let recording = lab.start_recording("trace.fxt", arguments)?;
    let (_solo, solo_tid) = spin_in(lab, &solo, "solo", 0)?;
    let (_left, left_tid) = spin_in(lab, &left, "left", 1)?;
    let (_right, right_tid) = spin_in(lab, &right, "right", 1)?;
    let hog = Actor::spinner("hog", 1)?;
    solo.limit(10, 50)?;
    pod.limit(20, 100)?;
    pause(1500);
    solo.lift_limit()?;
    pod.lift_limit()?;
    let hog = hog.stop()?;
    starved.lift_limit()?;
    let trace = recording.stop()?;
    drop((_solo, _left, _right, _starved));

    let report = sound_report(&trace)?;
    let text = trace.text("report", "")?;
    let throttled = |tid| report.thread(tid)?.throttled_ns.context("throttling is unknown");
    let (traced, kernel) = (throttled(solo_tid)?, solo.throttled_ns()?);
    let entry = throttling_by(&report, "/solo")?;
    let late_ends =
        if has_notice(&report, "up to a tick") { number(&entry["count"]) * TICK } else { 0 };
    let allowed = kernel - kernel / 10..=kernel + kernel / 10 + late_ends;
    assert!(kernel > 0 && allowed.contains(&traced), "not {kernel} ns\n{text}");
    assert_eq!([&entry["quota_ns"], &entry["period_ns"]], [10 * MILLISECOND, 50 * MILLISECOND]);
    assert!(text.contains("10.0ms per 50.0ms") && text.contains("/solo"), "{text}");

    // Where threads are throttled one by one, the second has to wait for its turn to be.
    let kernel = pod.throttled_ns()?;
    for tid in [left_tid, right_tid] {
        assert!(throttled(tid)?.abs_diff(kernel) <= kernel / 4, "not {kernel} ns\n{text}");
        assert!(report.thread(tid)?.runnable_ns > Some(50 * MILLISECOND), "{text}");
    }
    let by_pod = number(&throttling_by(&report, "/pod")?["total_ns"]);
    assert_eq!(by_pod, throttled(left_tid)? + throttled(right_tid)?, "{text}");
    assert_eq!(throttled(hog)?, 0);

    // It was throttled as the trace began.
    let starved = report.thread(starved_tid)?;
    assert!(throttled(starved_tid)? > starved.observed_ns / 4 * 3, "{text}");
    assert_eq!(throttling_by(&report, "/starved")?["quota_ns"], MILLISECOND);
    trace.submit_to_perfetto()?;
    Ok(report)
}

/// Throttled time matches `cpu.stat`, names the cgroup whose quota it is, and leaves contention be.
#[test]
fn quotas_are_told_from_contention() -> Result<()> {
    check_quotas(&Lab::new()?, &Hierarchy::v2()?, "").map(drop)
}

/// The same holds for version 1, and with raw BTF that lacks the functions that we would probe.
#[test]
fn quotas_are_found_in_cgroup_v1_and_without_probes() -> Result<()> {
    let lab = Lab::new()?;
    let mut btf = std::fs::read("/sys/kernel/btf/vmlinux")?;
    let name = b"\0tg_unthrottle_up\0";
    let at =
        btf.windows(name.len()).rposition(|bytes| bytes == name).context("no such function")?;
    btf[at + 1] = b'x';
    std::fs::write(lab.path("raw.btf"), btf)?;
    let report = check_quotas(&lab, &Hierarchy::v1()?, "--btf raw.btf")?;
    assert!(has_notice(&report, "up to a tick"));
    Ok(())
}
