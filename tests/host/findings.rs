//! Findings and `diff` on real recordings. This machine has other load, so each test follows only
//! its own workload, and goes by the kernel's account of how long that waited.

use anyhow::{Context, Result};
use schedtrace_tests::{Lab, Process, ThreadTruth, Trace};
use serde_json::Value;

/// Records `bursts` on CPU 0. Also returns its truth, and the closing screen.
fn record(lab: &Lab, file: &str, length: &str) -> Result<(Trace, ThreadTruth, String)> {
    let command = format!("-- workload bursts --name victim --cpus 0 -d {length}");
    let (trace, finished) = lab.record(file, &command)?;
    let truth = finished.stdout.parse::<schedtrace_tests::Truth>()?.threads.remove(0);
    Ok((trace, truth, finished.stderr))
}

fn neighbours(lab: &Lab) -> Result<Vec<Process>> {
    (0..4)
        .map(|_| Process::spawn(&mut lab.workload("spinner --name hog --cpus 0 -d 60s")))
        .collect()
}

fn waiting_share(truth: &ThreadTruth) -> f64 {
    truth.runnable_ns as f64 / (truth.end_ns - truth.start_ns) as f64
}

fn findings(json: &Value) -> impl Iterator<Item = &Value> {
    json["findings"].as_array().into_iter().flatten()
}

fn names_hog(holders: &Value) -> bool {
    holders.as_array().into_iter().flatten().any(|holder| holder["name"] == "hog")
}

/// The report and the closing screen name the neighbours, and cost the wait as the kernel does.
#[test]
fn contention_is_found_with_its_cause() -> Result<()> {
    let lab = Lab::new()?;
    let hogs = neighbours(&lab)?;
    let (trace, truth, screen) = record(&lab, "trace.fxt", "1s")?;
    drop(hogs);

    let report: Value = trace.json("report", "--thread victim")?;
    let finding =
        findings(&report).find(|it| it["kind"] == "cpu_contention").context("no finding")?;
    assert!(names_hog(&finding["held_by"]), "{finding:#}");
    let cost = finding["cost_ns"].as_u64().context("no cost")?;
    assert!(cost.abs_diff(truth.runnable_ns) < truth.runnable_ns / 10, "{finding:#} {truth:?}");
    assert!(
        screen.contains(&format!("victim ({}) waited", truth.tid)) && screen.contains("hog"),
        "{screen}"
    );
    let command = finding["command"].as_str().context("no command")?;
    assert!(lab.shell(command)?.contains("hog"), "{command}");
    Ok(())
}

/// A thread that only sleeps is no finding, unless the kernel says that it was kept waiting.
#[test]
fn sleep_is_no_finding() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, finished) = lab.record("trace.fxt", "-- workload sleeper -d 500ms")?;
    let truth: schedtrace_tests::Truth = finished.stdout.parse()?;
    let report: Value = trace.json("report", "--thread sleeper")?;
    let is_about_a_thread = |finding: &&Value| !finding["victims"].is_null();
    let costs = findings(&report).filter(is_about_a_thread).filter_map(|it| it["cost_ns"].as_u64());
    assert!(costs.sum::<u64>() <= truth.threads[0].runnable_ns * 2, "{:#}", report["findings"]);
    assert!(report["threads"][0]["sleeping_ns"].as_u64() > Some(400_000_000));
    Ok(())
}

/// Runs of different lengths differ only if the kernel says so, and added neighbours are named.
#[test]
fn diff_names_an_added_neighbour() -> Result<()> {
    let lab = Lab::new()?;
    let (first, first_truth, _) = record(&lab, "first.fxt", "1s")?;
    let (second, second_truth, _) = record(&lab, "second.fxt", "1500ms")?;
    let hogs = neighbours(&lab)?;
    let (noisy, ..) = record(&lab, "noisy.fxt", "2s")?;
    drop(hogs);
    let diff = |after: &Trace| first.json::<Value>("diff", &after.path.display().to_string());
    let is_victims_wait = |it: &&Value| it["name"] == "victim" && it["kind"] == "cpu_wait";

    assert_eq!(findings(&diff(&first)?).count(), 0);
    let (same, drift) =
        (diff(&second)?, waiting_share(&first_truth) - waiting_share(&second_truth));
    assert!(findings(&same).find(is_victims_wait).is_none() || drift.abs() > 0.03, "{same:#}");
    let changed = diff(&noisy)?;
    let change =
        findings(&changed).find(is_victims_wait).with_context(|| format!("{changed:#}"))?;
    assert!(names_hog(&change["blame"]), "{change:#}");
    Ok(())
}
