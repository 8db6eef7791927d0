//! Which thread is which, and when each begins and ends.

use std::ffi::CStr;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result, ensure};
use schedtrace_tests::{Lab, Report, Truth, guest, run};
use serde_json::Value;

use super::details::*;
use super::stage::*;

/// Starts two programs in turn, with few pids to go round. Returns each one's pid and name.
fn recycle_pids(lab: &Lab) -> Result<Vec<(u32, &'static str)>> {
    // After a wrap, the kernel starts from 300.
    let _small = Setting::new("/proc/sys/kernel/pid_max", "315")?;
    std::fs::write("/proc/sys/kernel/ns_last_pid", "299")?;
    let start = |name| {
        let mut child = lab.command(name, "").spawn()?;
        child.wait()?;
        Ok((child.id(), name))
    };
    ["true", "false"].repeat(12).into_iter().map(start).collect()
}

/// The kernel starts a thread to poll such a ring, and no `fork` is involved.
fn polled_io_uring() -> Result<OwnedFd> {
    const FLAGS_WORD: usize = 2;
    const IORING_SETUP_SQPOLL: u32 = 2;
    let mut parameters = [0u32; 30];
    parameters[FLAGS_WORD] = IORING_SETUP_SQPOLL;
    parameters[FLAGS_WORD + 2] = 1; // The milliseconds for which it polls.
    // SAFETY: the array is as large as `io_uring_params`.
    let ring = unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, &raw mut parameters) };
    ensure!(ring >= 0, std::io::Error::last_os_error());
    // SAFETY: the descriptor is new.
    Ok(unsafe { OwnedFd::from_raw_fd(ring as i32) })
}

fn rename_and_exit(name: &'static CStr) -> Result<u32> {
    let actor = Actor::start("first name", 0, move |_| {
        pause(5);
        rustix::thread::set_name(name)?;
        pause(5);
        Ok(())
    });
    actor?.join()
}

/// Recycled pids, odd names, io_uring's threads and a slow exit each give the right lifetimes.
#[test]
fn lifetimes_are_whole_and_apart() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let names = [
        (c"second name", "second name"),
        (c"a) R 1 (b", "a) R 1 (b"),
        (c"\x1b[2J\n\x07", "\x1b[2J\n\x07"),
        (c"caf\xe9", r"caf\xe9"),
    ];
    let renamed: Vec<u32> =
        names.iter().map(|name| rename_and_exit(name.0)).collect::<Result<_>>()?;
    let ring = polled_io_uring()?;
    // The last close of a disk writes its dirty pages, and here that happens within `exit`.
    let disk = guest::SLOW_DISK;
    lab.shell(&format!(
        "printf lingerer > /proc/self/comm; exec 3> {disk}; /bin/dd if=/dev/zero bs=4096 count=1 >&3; exit"
    ))?;
    drop(ring);
    let programs = recycle_pids(&lab)?;
    let trace = recording.stop()?;

    let report = sound_report(&trace)?;
    let named = |name: &'static str| {
        let threads = report.threads.iter();
        threads.filter(move |thread| thread.name.as_ref().is_some_and(|own| own.starts_with(name)))
    };
    for (tid, (_, name)) in renamed.into_iter().zip(names) {
        assert_eq!(report.thread_named(name)?.tid, tid);
    }
    let text = trace.text("report", "--all")?;
    assert!(text.chars().all(|character| character == '\n' || !character.is_control()), "{text:?}");

    let poller = named("iou-sqp").chain(named("io_uring-sq")).next().context("no poller")?;
    assert!(poller.switches > Some(0) && poller.observed_ns < report.duration_ns, "{poller:?}");
    check_known(&report, poller)?;

    let lingerer = report.thread_named("lingerer")?;
    let in_exit = waits(lingerer, |wait| wait["io_wait"] == true && wait["syscall"].is_null());
    assert!(in_exit > 0, "{lingerer:?}");

    let found = report.threads.iter().filter_map(|thread| {
        let name = thread.name.as_deref().filter(|name| ["true", "false"].contains(name))?;
        Some((thread.tid, name))
    });
    assert_eq!(found.collect::<Vec<_>>(), programs);
    assert!(programs[1..].iter().any(|(pid, _)| *pid == programs[0].0), "no pid came round");
    trace.submit_to_perfetto()
}

/// Ids and times are those of the recorder's namespaces, and a thread outside has a name but no id.
#[test]
fn namespaces_give_their_own_ids_and_times() -> Result<()> {
    const CLONE_NEWTIME: libc::c_int = 0x80;
    let lab = Lab::new()?;
    let outsider = Actor::start("outsider", 0, |goes_on| {
        while goes_on() {
            pause(50);
        }
        Ok(())
    })?;
    let mut command = lab.command("sh", "-ec");
    // Only a child enters the namespaces.
    command.arg(
        "(mount -t proc proc /proc
          schedtrace record -a --counters last_cpu --interval 50ms -o trace.fxt \
          -- workload bursts --cpus 0 -d 2s; exit); exit",
    );
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(|| {
            libc::unshare(libc::CLONE_NEWNS | libc::CLONE_NEWPID | CLONE_NEWTIME);
            std::fs::write("/proc/self/timens_offsets", "monotonic 1000000 0")
        });
    }
    let truth: Truth = run(&mut command)?.success()?.stdout.parse()?;
    outsider.stop()?;

    let trace = lab.trace("trace.fxt");
    let mut json: Value = trace.json("report", "")?;
    let (outside, inside): (Vec<_>, Vec<_>) =
        list(&json["threads"]).iter().cloned().partition(|thread| thread["tid"].is_null());
    json["threads"] = inside.into();
    let report: Report = serde_json::from_value(json)?;
    check_soundness(&report)?;

    let own = truth.thread("bursts")?;
    let thread = report.thread(own.tid)?;
    assert_eq!((thread.name.as_deref(), thread.pid), (Some("bursts"), Some(own.pid)));
    assert!(thread.switches >= Some(own.switches), "{thread:?}");
    check_known(&report, thread)?;
    assert!(own.start_ns > 1_000_000_000 * MILLISECOND && report.start_ns < own.start_ns);
    assert!(own.end_ns < report.start_ns + report.duration_ns);
    let counters = list(&thread.rest["counters"]);
    let last_cpu = counters.iter().find(|counter| counter["name"] == "thread.last_cpu");
    assert_eq!(last_cpu.context("it was not sampled")?["last"], 0);
    let outsider = outside.iter().find(|thread| thread["name"] == "outsider");
    assert!(number(&outsider.context("no outsider")?["running_ns"]) > 0);
    trace.submit_to_perfetto()
}
