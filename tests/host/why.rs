//! Slowdowns with a planted cause. Those that need a quota, a slow disk or a real-time thread are
//! in `kernel/why.rs`.

use anyhow::{Context, Result};
use schedtrace_tests::{Lab, Process, Trace, Truth, Why};

/// Records workloads that run side by side. They outrank the machine's other work, which would
/// otherwise be a true cause too.
fn record(lab: &Lab, workloads: &[&str]) -> Result<(Trace, Truth)> {
    let recording = lab.start_recording("trace.fxt", "")?;
    // With autogroups, a nice value counts only within a session, so each gets a session of its own.
    let script = |it| format!("echo -20 > /proc/self/autogroup; exec nice -n -20 workload {it}");
    let start = |it| Process::spawn(lab.command("setsid", "--wait sh -c").arg(script(it)));
    let mut lines = String::new();
    for process in workloads.iter().map(start).collect::<Result<Vec<_>>>()? {
        lines += &process.wait()?.success()?.stdout;
    }
    Ok((recording.stop()?, lines.parse()?))
}

/// The spinner is blamed for the victim's run-queue wait, by the kernel's count.
#[test]
fn spinner_on_the_same_cpu() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, truth) =
        record(&lab, &["spinner --cpus 1 -d 1200ms", "bursts --cpus 1 --burst 20ms --sleep 1ms"])?;
    let (victim, spinner) = (truth.thread("bursts")?, truth.thread("spinner")?);
    trace.why_thread(victim)?.expect_cause("cpu_wait", Some(spinner.tid), victim.runnable_ns)
}

/// The holder's timer is blamed for as long as it held the lock.
#[test]
fn lock_holder_that_sleeps() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, truth) = record(&lab, &["sleeping-holder"])?;
    let holder = truth.thread("holder")?;
    let slept_ns = truth.figure("held_ns")? as u64 - holder.runnable_ns;
    trace.why_thread(truth.thread("waiter")?)?.expect_cause("timer", Some(holder.tid), slept_ns)
}

/// The hog is blamed, though it shares neither lock nor CPU with the waiter. The command that
/// zooms in on the worst delay shows it again.
#[test]
fn lock_holder_starved_by_a_third_thread() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, truth) = record(&lab, &["starved-holder --cpus 0,1,1"])?;
    let (waiter, hog) = (truth.thread("waiter")?, truth.thread("hog")?);
    let starved_ns = truth.thread("holder")?.runnable_ns;
    trace.why_thread(waiter)?.expect_cause("cpu_wait", Some(hog.tid), starved_ns)?;

    let text = trace.text("why", &waiter.tid.to_string())?;
    assert!(text.contains("waiter waited for holder, and hog ("), "{text}");
    assert!(text.contains("holder may run only on CPU 1") && text.lines().count() < 24, "{text}");
    let command = text.lines().find_map(|line| Some(&line[line.find("schedtrace why")?..]));
    let zoomed = lab.shell(&format!("{} --json", command.context("no command zooms in")?))?;
    let zoomed: Why = serde_json::from_str(&zoomed)?;
    let whole: Why = trace.json("why", &waiter.tid.to_string())?;
    let worst = whole.longest_waits.first().unwrap_or(&whole.worst_delays[0]);
    assert_eq!(zoomed.cause.blames(), worst.blames());
    if whole.longest_waits.is_empty() {
        assert_eq!(zoomed.worst_delays[0].ts, worst.ts);
    }
    let lead_ns = worst.ts.and_then(|ts| ts.checked_sub(zoomed.start_ns));
    assert!(lead_ns.is_some_and(|lead| lead <= worst.duration_ns / 50), "{zoomed:#?}");
    zoomed.expect_near(zoomed.wall_ns, worst.duration_ns)
}

/// Checks that the last of a relay's processes is blamed for its CPU time.
fn relay(arguments: &str) -> Result<(Why, Truth)> {
    let lab = Lab::new()?;
    let (trace, truth) = record(&lab, &[arguments])?;
    let (client, server) = (truth.thread("client")?, truth.thread("server")?);
    let why = trace.why(client.tid, client.start_ns..client.figures["served_until_ns"] as u64)?;
    let time_of = |kind, tid| why.breakdown.iter().map(|it| it.time_of((kind, tid))).sum::<u64>();
    // A server that preempts its client runs while that waits for the CPU.
    let blamed = time_of("running", Some(server.tid)) + time_of("cpu_wait", Some(server.tid));
    // Lost events and hidden switches make any thread's time rightly unknown.
    let tids = truth.threads.iter().map(|thread| Some(thread.tid)).chain([None]);
    let unknown: u64 = tids.map(|tid| time_of("unknown", tid)).sum();
    assert!(blamed > server.running_ns / 4, "{why:#?}");
    // The kernel's count leaves out what a hypervisor steals, and the server's clock does not.
    let most = server.running_ns.max(server.figures["busy_ns"] as u64);
    why.expect_near(blamed, blamed.clamp(server.running_ns.saturating_sub(unknown), most))?;
    if unknown < blamed / 2 {
        assert_eq!(why.cause.blames().1, Some(server.tid), "{why:#?}");
    }
    Ok((why, truth))
}

/// The chain leads through the middle process to the last.
#[test]
fn chain_of_three_processes() -> Result<()> {
    let (why, truth) = relay("relay client proxy server")?;
    assert_eq!(why.breakdown[0].blames(), ("blocked", Some(truth.thread("proxy")?.tid)));
    Ok(())
}

/// The server is the cause, and not the softirq that delivers its reply.
#[test]
fn client_of_a_busy_server_over_tcp() -> Result<()> {
    relay("relay --tcp client server").map(drop)
}

/// A sleeper's own timer is the cause, and the spinner on its CPU is not.
#[test]
fn sleeper_beside_an_innocent_spinner() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, truth) = record(&lab, &["spinner --cpus 1", "sleeper --cpus 1 --period 100ms"])?;
    let sleeper = truth.thread("sleeper")?;
    let slept_ns = sleeper.end_ns - sleeper.start_ns - sleeper.running_ns - sleeper.runnable_ns;
    trace.why_thread(sleeper)?.expect_cause("timer", None, slept_ns)
}

/// A pool that is asked about by name has itself to blame.
#[test]
fn pool_larger_than_its_cpus() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, truth) = record(&lab, &["pool --cpus 1 --name why-test-pool"])?;
    let end_ns = truth.threads.iter().map(|thread| thread.end_ns).max().context("no threads")?;
    let why = trace.why("why-test-pool", 0..end_ns)?;
    assert_eq!(why.threads.len(), truth.threads.len());
    why.expect_cause("cpu_wait", None, truth.threads.iter().map(|it| it.runnable_ns).sum())
}

/// Each CPU's occupant is charged for the time before or after the move.
#[test]
fn wait_during_which_the_victim_migrates() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, truth) = record(&lab, &["migration --cpus 0,0,1"])?;
    let (first, second) = (truth.thread("hog-a")?, truth.thread("hog-b")?);
    let (start, moved) = (truth.figure("met_ns")? as u64, truth.figure("moved_ns")? as u64);
    let nomad = truth.thread("nomad")?;
    let end = second.end_ns.min(nomad.end_ns);
    let why = trace.why(nomad.tid, start..end)?;
    why.expect_cause("cpu_wait", Some(second.tid), end - moved)?;
    assert_eq!(why.breakdown[1].blames(), ("cpu_wait", Some(first.tid)));
    why.expect_near(why.breakdown[1].duration_ns, moved - start)
}

/// A trace of the client alone names the server, and does not guess what it did.
#[test]
fn chain_that_leaves_the_scope() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("mkfifo replies")?;
    let server = "exec > replies; for reply in 1 2 3 4 5; do sleep 0.1; echo; done";
    let server = Process::spawn(lab.command("sh", "-c").arg(server))?;
    let (trace, _) = lab.record("trace.fxt", "-- cat replies")?;
    let why: Why = trace.json("why", "cat")?;
    assert_eq!(why.cause.blames(), ("unknown", Some(server.pid())), "{why:#?}");
    assert_eq!(why.cause.reason.as_deref(), Some("out_of_scope"));
    assert!(trace.text("why", "cat")?.contains("record with -a"));
    let refusal = lab.shell(&format!("! schedtrace why trace.fxt {} 2>&1", server.pid()))?;
    assert!(refusal.contains("sh was not recorded"), "{refusal}");
    Ok(())
}
