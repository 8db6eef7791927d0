//! What the live view makes of starvation, a quota and a slow disk.

use anyhow::Result;
use schedtrace_tests::top::{TopRow, rows};
use schedtrace_tests::{Lab, Process, guest};

use super::cgroup::Hierarchy;
use super::stage::*;

fn wait_for_row(top: &Process, tid: u32, holds: impl Fn(TopRow) -> bool) -> Result<()> {
    let shown = top.wait_for("a row", |top| Ok(rows(&top.stdout()?, tid).any(&holds)));
    shown.map_err(|error| {
        error.context(format!("of {tid} in\n{}", top.stdout().unwrap_or_default()))
    })
}

/// Events and samples both show a thread while it gets no CPU at all, and the quota of another.
#[test]
fn one_kernel_shows_waits_that_go_on() -> Result<()> {
    let lab = Lab::new()?;
    let hierarchy = Hierarchy::v2()?;
    let pod = hierarchy.create("pod")?;
    pod.limit(5, 50)?;
    let _unlimited = Setting::new("/proc/sys/kernel/sched_rt_runtime_us", "-1")?;
    let (capped, capped_tid) = start_workload(&lab, "capped", "spinner --cpus 0")?;
    pod.adopt(capped.pid())?;
    let disk = format!("sync-writes {} --cpus 0", guest::SLOW_DISK);
    let (writer, writer_tid) = start_workload(&lab, "writer", &disk)?;
    let (victim, victim_tid) = start_workload(&lab, "victim", "spinner --cpus 1")?;
    let (hog, hog_tid) = start_workload(&lab, "hog", "spinner --cpus 1")?;
    let scope = [&capped, &writer, &victim].map(|it| it.pid().to_string()).join(",");
    let start = |source| {
        let arguments = format!("1 schedtrace top -d 500ms --source {source} -p {scope}");
        Process::spawn(&mut lab.command("taskset", &arguments))
    };
    let [ebpf, proc] = [start("ebpf")?, start("proc")?];

    wait_for_row(&ebpf, writer_tid, |row| row.io > Some(50.0) && row.line.contains("% I/O in "))?;
    let is_throttled =
        |row: TopRow| row.throttled > Some(50.0) && row.line.ends_with("% quota /pod");
    wait_for_row(&ebpf, capped_tid, is_throttled)?;
    wait_for_row(&proc, capped_tid, |row| row.line.ends_with("likely quota /pod"))?;

    // It is dropped first, since ending a capture can wait for every CPU.
    let _hog = hog;
    let parameters = libc::sched_param { sched_priority: 1 };
    // SAFETY: the pointer is to a live local, which the kernel only reads.
    let status = unsafe { libc::sched_setscheduler(hog_tid as i32, libc::SCHED_FIFO, &parameters) };
    assert_eq!(status, 0);
    let culprit = format!("100% hog ({hog_tid})");
    for (top, culprit) in [(&ebpf, &*culprit), (&proc, "?")] {
        let starves = |row: TopRow| (row.running, row.wait) == (Some(0.0), Some(100.0));
        wait_for_row(top, victim_tid, |row| row.line.ends_with(culprit) && starves(row))?;
    }
    Ok(())
}
