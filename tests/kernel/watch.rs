//! `watch`, where it needs a real-time thread, a quota, a disk or a user of its own.

use std::fs::File;
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::thread::CapabilitySet;
use schedtrace_tests::{Catch, Lab, Process, Signal, Truth, Watch, Why, guest};

use crate::reasons::privileges::as_user_with;

const UNIT: &str = include_str!("../../packaging/schedtrace-watch.service");
const MILLISECOND: u64 = 1_000_000;

/// A planted stall of 30 ms in a minute of load gives one trace, which covers the time around it.
/// Any other trace must be of a stall that the workload's own clock saw too.
#[test]
fn one_kernel_one_stall_in_a_minute() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("mkfifo cue")?;
    let workload = Process::spawn(&mut lab.workload("stall cue --cpus 1,1,0,0,0,0,0,0,0,0"))?;
    let mut cue = File::options().write(true).open(lab.path("cue"))?;
    let _churn = Process::spawn(&mut lab.workload("churn --rate 5 --children 1000 --cpus 0"))?;
    let pid = workload.pid();
    let watch = lab.start_watch(&format!("-p {pid} --over 20ms --before 3s --cooldown 0"))?;
    sleep(Duration::from_secs(50));
    cue.write_all(b"!")?;
    sleep(Duration::from_secs(10));
    let catches = watch.stop()?;
    drop(cue);
    let truth: Truth = workload.wait()?.success()?.stdout.parse()?;

    let late_ticks: f64 = truth.threads.iter().filter_map(|it| it.figures.get("late_ticks")).sum();
    println!("{} traces, and {late_ticks} late ticks", catches.len());
    assert!(catches.len() <= late_ticks as usize, "{catches:#?}");
    assert_eq!(lab.list("traces")?.len(), catches.len());
    let start_ns = truth.figure("stall_start_ns")? as u64;
    let stall = start_ns..start_ns + truth.figure("stall_ns")? as u64;
    let planted: Vec<_> = catches.iter().filter(|catch| stall.contains(&catch.ts)).collect();
    let [catch] = planted[..] else { panic!("the stall is at {stall:?}: {catches:#?}") };

    let culprit = ("cpu_wait", Some(truth.thread("hog")?.tid));
    assert_eq!((catch.victim(), catch.at_least), (Some("victim"), Some(false)));
    assert_eq!(catch.cause.as_ref().context("no cause")?.blames(), culprit);
    let error_ns = catch.duration_ns.unwrap_or(0).abs_diff(stall.end - stall.start);
    assert!(error_ns < 3 * MILLISECOND, "the stall is at {stall:?}: {catch:#?}");

    let trace = catch.trace(&lab)?;
    let report = trace.report()?;
    assert!(report.complete && report.lost_events == 0);
    assert_eq!(Some(report.start_ns + 3000 * MILLISECOND), catch.start_ns);
    assert!(report.start_ns + report.duration_ns >= stall.end + 990 * MILLISECOND);
    assert!(report.thread_named("ticker-0")?.switches > Some(100));
    let why: Why = trace.json("why", "")?;
    assert_eq!((why.threads[0].tid, why.cause.blames()), (truth.thread("victim")?.tid, culprit));
    trace.submit_to_perfetto()
}

fn setting(name: &str) -> Result<&'static str> {
    let value = UNIT.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    value.with_context(|| format!("the unit has no {name}"))
}

/// The unit's command line and capabilities are enough to catch throttling and a slow disk, with the
/// kernel function's name. A full disk then costs one trace, and not the watch.
#[test]
fn one_kernel_unit_catches_a_quota_and_a_disk() -> Result<()> {
    let lab = Lab::new()?;
    lab.open_to_all()?;
    lab.shell(
        "mkdir traces; mount -t tmpfs -o size=16m,mode=777 traces traces
         cd /sys/fs/cgroup; echo +cpu > cgroup.subtree_control
         mkdir watch; echo 10000 200000 > watch/cpu.max",
    )?;
    let outcome = catch_as_the_unit(&lab);
    lab.shell("umount traces; rmdir /sys/fs/cgroup/watch")?;
    outcome
}

fn catch_as_the_unit(lab: &Lab) -> Result<()> {
    let names = setting("AmbientCapabilities")?;
    assert_eq!(names, setting("CapabilityBoundingSet")?);
    let capability = |name: &str| CapabilitySet::from_name(name.strip_prefix("CAP_")?);
    let held = names.split(' ').map(capability).collect::<Option<_>>().context("no such name")?;
    let options = setting("Environment")?.trim_matches('"').trim_start_matches("OPTIONS=");
    let arguments = (setting("ExecStart")?.trim_start_matches("/usr/bin/schedtrace "))
        .replace("${STATE_DIRECTORY}", "traces")
        .replace("$OPTIONS", options);
    // Emulated CPUs cause waits of their own, so the scope is narrow.
    let more = "--throttled 100ms --uninterruptible 15ms --after 0 --cooldown 0 --json \
                --cgroup /watch";
    let mut command = lab.schedtrace(&format!("{arguments} {more}"));
    let watch = Watch::start(lab, as_user_with(&mut command, held, None))?;

    // A trace is named after its first long wait, which can be another one, such as the move into
    // the cgroup. So a job is repeated until a trace is of its own wait.
    let provoke = |job: &str, is_wanted: fn(&Catch) -> bool| {
        for _ in 0..20 {
            lab.shell(&format!(
                "echo $$ > /sys/fs/cgroup/watch/cgroup.procs; sleep 1; exec {job}"
            ))?;
            sleep(Duration::from_secs(1));
            if let Some(catch) = watch.catches()?.into_iter().find(is_wanted) {
                return Ok(catch);
            }
        }
        bail!("`{job}` caused none of {:#?}", watch.catches()?)
    };
    let catch = provoke("workload spinner -d 300ms", |catch| catch.kind == "throttled")?;
    assert_eq!(catch.cause.as_ref().context("no cause")?.kind, "throttled");
    assert!(catch.trace(lab)?.text("why", "")?.contains("/watch"));

    lab.shell("echo max > /sys/fs/cgroup/watch/cpu.max")?;
    let read = format!("dd if={} of=/dev/null bs=4k count=1 iflag=direct", guest::SLOW_DISK);
    let catch = provoke(&read, |it| it.kind == "uninterruptible" && it.victim() == Some("dd"))?;
    let why: serde_json::Value = catch.trace(lab)?.json("why", "")?;
    assert!(why["cause"]["kind"] == "io" && why["cause"]["blocked_function"].is_string(), "{why}");
    catch.trace(lab)?.submit_to_perfetto()?;

    let mut seen = 0;
    let mut ask_for_trace = || {
        watch.process.signal(Signal::USR1)?;
        loop {
            seen += 1;
            match watch.wait_for_catch(seen) {
                Ok(catch) if catch.kind != "signal" => {}
                found => return found,
            }
        }
    };
    lab.shell("cat /dev/zero > traces/ballast || true")?;
    assert_eq!(ask_for_trace()?.error.as_deref(), Some("the disk is full"));
    lab.shell("rm traces/ballast")?;
    assert!(ask_for_trace()?.trace(lab)?.report()?.complete);
    let finished = watch.process.stop(Signal::TERM)?;
    assert!(finished.status.code() == Some(1) && finished.stderr.contains("could not be written"));
    assert!(lab.list("traces")?.iter().all(|name| name.ends_with(".fxt")));
    Ok(())
}
