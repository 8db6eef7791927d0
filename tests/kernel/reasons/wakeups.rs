//! Wakeups that race with the sleep that they end.

use std::sync::atomic::AtomicU32;

use anyhow::Result;
use rustix::thread::futex;
use schedtrace_tests::{Lab, Report, Truth, run};

use super::details::*;
use super::stage::*;

/// Each sleep of a ping-pong has a wakeup, nearly all by the partner, and no switch is missing.
fn check_ping_pong(report: &Report, truth: &Truth) -> Result<()> {
    for (own, partner) in truth.threads.iter().zip(truth.threads.iter().rev()) {
        let thread = report.thread(own.tid)?;
        assert_eq!(thread.switches, Some(own.switches));
        check_known(report, thread)?;
        // Its creation is a wakeup too, and its last sleep has none.
        let (sleeps, all) = (waits(thread, |_| true), wakeups(thread, |_| true));
        assert!(all == sleeps || thread.unknown_ns > Some(0), "{thread:?}");
        assert!(all > 50, "{thread:?}");
        let by_partner = wakeups(thread, |waker| waker["tid"] == partner.tid);
        assert!(by_partner * 10 >= all * 8, "{thread:?}");
        assert_eq!(wakeups(thread, |waker| waker["kind"] == "unknown"), 0, "{thread:?}");
    }
    Ok(())
}

/// Floods a futex waiter with signals, which cancel many of its sleeps. Returns its tid.
fn flood_with_signals(from_cpu: usize) -> Result<u32> {
    let waiter = Actor::start("signalled", 0, |goes_on| {
        let timeout = futex::Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
        while goes_on() {
            let _ = futex::wait(&AtomicU32::new(0), futex::Flags::PRIVATE, 0, Some(&timeout));
        }
        Ok(())
    })?;
    let tid = waiter.tid;
    let sender = Actor::start("signaller", from_cpu, move |goes_on| {
        // The delay varies, so that signals meet the waiter at every point of its loop.
        for delay in (0..200).cycle().take_while(|_| goes_on()) {
            interrupt(tid);
            (0..delay * 20).for_each(|step| _ = std::hint::black_box(step));
        }
        Ok(())
    })?;
    pause(400);
    sender.stop()?;
    waiter.stop()
}

/// Early wakeups, cancelled sleeps, tiny sleeps and delayed dequeues each leave the right states.
#[test]
fn races_leave_no_time_unknown_on_many_cpus() -> Result<()> {
    let (lab, last) = (Lab::new()?, last_cpu()?);
    let recording = lab.start_recording("trace.fxt", "")?;
    let (ping_pong, _held) =
        lab.run_workload_and_hold(&format!("ping-pong --rounds 1000 --cpus 0,{last}"))?;

    let napper = Actor::start("napper", 0, |_| {
        rustix::thread::set_current_timer_slack(1.try_into().ok())?;
        (0..1000).for_each(|step| std::thread::sleep(std::time::Duration::from_nanos(step * 50)));
        Ok(())
    })?;
    let napper = napper.join()?;

    let spinner = Actor::spinner("spinner", 0)?;
    let signalled = flood_with_signals(last)?;
    // A thread that has had more than its share stays on the run queue as it sleeps.
    let burster = Actor::start("burster", 0, |_| {
        for _ in 0..10 {
            let start = std::time::Instant::now();
            while start.elapsed().as_millis() < 8 {}
            pause(20);
        }
        Ok(())
    })?;
    let burster = burster.join()?;
    spinner.stop()?;
    let trace = recording.stop()?;

    let report = sound_report(&trace)?;
    check_ping_pong(&report, &ping_pong)?;
    for tid in [napper, signalled, burster] {
        check_known(&report, report.thread(tid)?)?;
    }
    // A wakeup that finds its thread running starts no wait, so each wait has a switch before it.
    let napper = report.thread(napper)?;
    assert!(Some(number(&napper.rest["cpu_wait"]["count"])) <= napper.switches, "{napper:?}");
    assert!(report.thread(signalled)?.switches > Some(20));
    let burster = report.thread(burster)?;
    assert!(burster.sleeping_ns > Some(10 * 15 * MILLISECOND), "{burster:?}");
    trace.submit_to_perfetto()
}

/// `--enqueue` puts a flight before each wait that a wakeup starts, and changes no waker or count.
#[test]
fn enqueue_keeps_the_wakers() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "--enqueue")?;
    let (truth, _held) = lab.run_workload_and_hold("ping-pong --rounds 500 --cpus 0,1")?;
    let trace = recording.stop()?;
    let report = sound_report(&trace)?;
    check_ping_pong(&report, &truth)?;

    let thread = report.thread(truth.threads[0].tid)?;
    let sql = format!(
        "SELECT count(*) FROM thread_state JOIN thread USING (utid) WHERE tid = {} AND state = 'W'",
        thread.tid
    );
    let rows = run(lab.schedtrace("query trace.fxt --format csv").arg(sql))?.success()?.stdout;
    let flights: u64 = rows.lines().last().unwrap_or_default().parse()?;
    assert!(flights * 10 >= wakeups(thread, |_| true) * 9, "{flights}: {thread:?}");
    trace.submit_to_perfetto()
}
