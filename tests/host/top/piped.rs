//! Plain text.

use procfs::CurrentSI;
use schedtrace_tests::{Signal, Truth};

use super::*;

/// On each source, the refreshes add up to the kernel's running time and CPU wait, and what the
/// source cannot see is unknown.
#[test]
fn refreshes_add_up_on_every_source() -> Result<()> {
    let lab = Lab::new()?;
    let stolen_ms = || anyhow::Ok(procfs::KernelStats::current()?.total.steal_ms().unwrap_or(0));
    for source in ["ebpf", "perf", "proc"] {
        let workload = "workload spinner --threads 2 --cpus 1 -d 1200ms";
        let (arguments, stolen) =
            (format!("top --source {source} -d 0.3 -- {workload}"), stolen_ms()?);
        let finished = run(&mut lab.schedtrace(&arguments))?.success()?;
        let (text, stolen) = (&finished.stdout, (stolen_ms()? - stolen) as f64 / 1e3);
        let truth = finished.stderr.lines().filter(|line| line.starts_with('{'));
        let truth: Truth = truth.collect::<Vec<_>>().join("\n").parse()?;
        assert!(
            !text.contains('\x1b') && text.contains(&format!(", {source}, command workload\n")),
            "{text}"
        );
        for thread in &truth.threads {
            let (mut ran, mut waited, mut count) = (0.0, 0.0, 0);
            for (seconds, refresh) in refreshes(text) {
                let Some(row) = rows(refresh, thread.tid).next() else { continue };
                ran += seconds * row.running.unwrap_or(0.0) / 100.0;
                waited += seconds * row.wait.unwrap_or(0.0) / 100.0;
                count += 1;
                assert!(source == "ebpf" || (row.throttled, row.io) == (None, None), "{text}");
            }
            let allowed = (thread.end_ns - thread.start_ns) as f64 / 1e9 / 8.0 + stolen;
            for (shown, counted) in [(ran, thread.running_ns), (waited, thread.runnable_ns)] {
                let error = (shown - counted as f64 / 1e9).abs();
                assert!(count > 1 && error <= allowed, "{shown} s for {thread:?}\n{text}");
            }
        }
        assert_eq!(text.contains("% its own pool"), source != "proc", "{text}");
    }
    Ok(())
}

/// Without privileges it says what it settled for, and the count, grouping and filter hold.
#[test]
fn needs_no_privileges() -> Result<()> {
    let lab = Lab::new()?;
    let spinner = Process::spawn(&mut lab.workload("spinner --threads 2 -d 1h"))?;
    let top = format!("schedtrace top -n 2 -d 200ms --by Process --sort cpu -F {}", spinner.pid());
    let finished = run(&mut lab.command("setpriv", &format!("--bounding-set -all {top}")))?;
    let finished = finished.success()?;
    assert!(finished.stderr.contains("because eBPF needs privileges"), "{finished:?}");
    let tables: Vec<_> = finished.stdout.split("CULPRIT\n").skip(1).collect();
    assert_eq!(tables.len(), 2, "{finished:?}");
    let words: Vec<_> = tables[1].split_whitespace().collect();
    assert_eq!(words[..3], [&spinner.pid().to_string(), "workload", "3"], "{finished:?}");
    assert_eq!(tables[1].trim_end().lines().count(), 1, "{finished:?}");
    Ok(())
}

/// Events that overflow a ring while `top` is stopped are counted, then and afterwards.
#[test]
fn loss_is_told() -> Result<()> {
    let lab = Lab::new()?;
    let top = Process::spawn(&mut lab.schedtrace("top -d 200ms --rows 1 --buffer-size 256KiB"))?;
    top.wait_for("a refresh", |top| Ok(top.stdout()?.contains("CULPRIT")))?;
    top.signal(Signal::STOP)?;
    lab.run_workload("ping-pong --cpus 0 --rounds 20000")?;
    top.signal(Signal::CONT)?;
    let is_told = |text: &str| text.contains("; LOST ") && text.contains(" events earlier\n");
    top.wait_for("the loss", |top| Ok(is_told(&top.stdout()?)))
}

/// It ends quietly when its reader leaves, and a mistake gets one line.
#[test]
fn ends_quietly_or_in_one_line() -> Result<()> {
    let lab = Lab::new()?;
    let pipeline = "(schedtrace top --source proc -d 0.1 2>&3; echo $? >&3) | head -1 > /dev/null";
    assert_eq!(lab.shell(&format!("exec 3>&1; {pipeline}"))?, "0\n");
    for (arguments, cause) in [
        ("-d 1ms", "at least 100ms"),
        ("-n 0", "above zero"),
        ("--sort size", "possible values"),
        ("-p 999999999", "no process"),
        ("--source proc --stacks", "needs eBPF"),
    ] {
        let finished = run(&mut lab.schedtrace(&format!("top {arguments}")))?;
        assert!(!finished.status.success() && finished.stdout.is_empty(), "{finished:?}");
        assert!(
            finished.stderr.lines().count() == 1 && finished.stderr.contains(cause),
            "{finished:?}"
        );
    }
    Ok(())
}
