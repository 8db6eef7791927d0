//! What happens before a trace, throughout it, or to the machine itself.

use anyhow::Result;
use schedtrace_tests::Lab;

use super::details::*;
use super::stage::*;

/// On an idle machine idle is no thread, idle workers are asleep, and the recorder stays quiet.
#[test]
fn an_idle_machine_looks_idle() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, _) = lab.record("trace.fxt", "-d 1s")?;
    let report = sound_report(&trace)?;
    let text = trace.text("report", "")?;

    assert!(report.threads.iter().all(|thread| thread.tid != 0));
    let total = &report.rest["total"];
    for name in ["runnable_ns", "uninterruptible_ns"] {
        assert!(number(&total[name]) < report.duration_ns, "{name}\n{text}");
    }
    // Feedback would make thousands.
    assert!(number(&total["switches"]) < report.duration_ns / MILLISECOND, "{text}");
    let cpus = list(&report.rest["cpus"]);
    let idle: u64 = cpus.iter().map(|cpu| number(&cpu["idle_ns"])).sum();
    assert!(cpus.iter().all(|cpu| cpu["unknown_ns"] == 0), "{text}");
    assert!(idle > report.duration_ns / 2, "{text}");
    assert!(report.thread_named("schedtrace-ring")?.running_ns < Some(idle), "{text}");
    let mut idle_workers = 0;
    for thread in &report.threads {
        check_known(&report, thread)?;
        let is_idle = waits(thread, |wait| wait["state"] == "I") > 0;
        idle_workers += u32::from(is_idle && thread.sleeping_ns == Some(report.duration_ns));
    }
    assert!(idle_workers > 5, "{text}");
    Ok(())
}

/// Threads that sleep or spin throughout are there, and two that share a CPU wait for each other.
#[test]
fn threads_that_outlast_the_trace_fill_it() -> Result<()> {
    let lab = Lab::new()?;
    let (_sleeper, sleeper) = start_workload(&lab, "asleep", "sleeper")?;
    let rivals = [Actor::meek_spinner("rival", 0)?, Actor::meek_spinner("rival", 0)?];
    let alone = Actor::spinner("alone", 1)?;
    let (trace, _) = lab.record("trace.fxt", "-d 600ms")?;
    let (rivals, alone) = (rivals.map(|rival| rival.tid), alone.stop()?);
    let report = sound_report(&trace)?;

    let whole = report.duration_ns;
    let sleeper = report.thread(sleeper)?;
    assert_eq!((sleeper.sleeping_ns, sleeper.switches), (Some(whole), Some(0)));
    let times = |tid| {
        let thread = report.thread(tid)?;
        let (running, waiting) = (thread.running_ns.unwrap_or(0), thread.runnable_ns.unwrap_or(0));
        assert!(running > 0 && running + waiting == whole, "{thread:?}");
        anyhow::Ok((running, waiting))
    };
    times(alone)?;
    let (first, second) = (times(rivals[0])?, times(rivals[1])?);
    assert!(first.1 >= second.0 && second.1 >= first.0, "{first:?}, {second:?}");
    Ok(())
}

/// A CPU that is offline at the start, or goes offline later, is recorded once it is back.
#[test]
fn hotplug_leaves_gaps_and_no_false_runs_on_many_cpus() -> Result<()> {
    let (lab, last) = (Lab::new()?, last_cpu()?);
    let offline = || Setting::new("/sys/devices/system/cpu/cpu1/online", "0");
    let hole = offline()?;
    let recording = lab.start_recording("trace.fxt", "")?;
    drop(hole);
    let spinner = Actor::spinner("evicted", 1)?;
    let hole = offline()?;
    let spinner = spinner.stop()?;
    let start = std::time::Instant::now();
    pause(400);
    let offline_ns = start.elapsed().as_nanos() as u64;
    drop(hole);
    pause(300);
    let other = if last == 1 { 0 } else { last };
    let (truth, _held) =
        lab.run_workload_and_hold(&format!("ping-pong --rounds 100 --cpus 1,{other}"))?;
    let trace = recording.stop()?;

    let report = sound_report(&trace)?;
    let text = trace.text("report", "")?;
    for thread in &truth.threads {
        assert_eq!(report.thread(thread.tid)?.switches, Some(thread.switches), "{text}");
    }
    let gaps = list(&report.rest["gaps"]);
    assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap["cpu"] == 1), "{gaps:?}");
    assert!(number(&report.rest["cpus"][1]["unknown_ns"]) >= offline_ns, "{text}");
    assert_eq!(report.thread(spinner)?.name.as_deref(), Some("evicted"));
    assert!(report.thread_named("migration/1")?.running_ns < Some(offline_ns), "{text}");
    trace.submit_to_perfetto()
}
