//! Who ended a wait, and what it was in.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use anyhow::Result;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use schedtrace_tests::{Lab, guest};
use serde_json::Value;

use super::cgroup::Hierarchy;
use super::details::*;
use super::stage::*;

const ROUNDS: u64 = 10;
/// Far enough apart that no two reads share a page.
const STRIDE: usize = 1 << 20;

pub fn read_slow_disk() -> Result<()> {
    #[repr(align(4096))]
    struct Block([u8; 4096]);
    let disk = File::options().read(true).custom_flags(libc::O_DIRECT).open(guest::SLOW_DISK)?;
    Ok((0..ROUNDS).try_for_each(|_| disk.read_exact_at(&mut Block([0; 4096]).0, 0))?)
}

fn fault_on_slow_disk() -> Result<()> {
    let (disk, length) = (File::open(guest::SLOW_DISK)?, ROUNDS as usize * STRIDE);
    // SAFETY: the mapping is new, and is read only within its length.
    unsafe {
        let start = mmap(std::ptr::null_mut(), length, ProtFlags::READ, MapFlags::SHARED, disk, 0)?;
        madvise(start, length, Advice::Random)?;
        (0..length).step_by(STRIDE).for_each(|at| _ = start.cast::<u8>().add(at).read_volatile());
        Ok(munmap(start, length)?)
    }
}

/// Returns the tids of the client and the server.
fn talk_over_loopback() -> Result<[u32; 2]> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut near = TcpStream::connect(listener.local_addr()?)?;
    let mut far = listener.accept()?.0;
    let server = Actor::start("server", 1, move |_| {
        while far.read(&mut [0])? > 0 {
            pause(2);
            far.write_all(&[0])?;
        }
        Ok(())
    })?;
    let client = Actor::start("client", 0, move |_| {
        for _ in 0..5 * ROUNDS {
            near.write_all(&[0])?;
            near.read_exact(&mut [0])?;
        }
        Ok(())
    })?;
    Ok([client.join()?, server.join()?])
}

/// With a spinner on every CPU, timers and disks are named as wakers, and loopback TCP keeps its thread.
#[test]
fn interrupts_are_named_and_bystanders_are_not() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let bystanders = [Actor::meek_spinner("bystander", 0)?, Actor::meek_spinner("bystander", 1)?];
    let sleeper = Actor::start("sleeper", 0, |_| {
        (0..5 * ROUNDS).for_each(|_| pause(3));
        Ok(())
    })?;
    let reader = Actor::start("reader", 1, |_| read_slow_disk())?.join()?;
    let sleeper = sleeper.join()?;
    let faulter = Actor::start("faulter", 0, |_| fault_on_slow_disk())?.join()?;
    let [client, server] = talk_over_loopback()?;
    let trace = recording.stop()?;
    let bystanders = bystanders.map(|bystander| bystander.tid);

    let report = sound_report(&trace)?;
    for tid in [sleeper, reader, faulter, client, server] {
        let thread = report.thread(tid)?;
        let blamed = wakeups(thread, |waker| bystanders.iter().any(|tid| waker["tid"] == *tid));
        assert_eq!(blamed, 0, "{thread:?}");
    }
    let has_syscalls = guest::kernel_at_least(5, 15)?;
    assert_eq!(has_notice(&report, "system call"), !has_syscalls);
    let is_in = |wait: &Value, syscall: &str| {
        if has_syscalls { wait["syscall"] == syscall } else { wait["syscall"].is_null() }
    };

    // A paused CPU can miss a wait altogether, so half of them must do.
    let sleeper = report.thread(sleeper)?;
    let sleeps = waits(sleeper, |wait| wait["state"] == "S" && is_in(wait, "clock_nanosleep"));
    let by_timer = wakeups(sleeper, |waker| waker["kind"] == "timer");
    assert!(sleeps >= 5 * ROUNDS / 2 && by_timer + 2 >= sleeps, "{sleeper:?}");

    for (tid, syscall) in [(reader, "pread64"), (faulter, "page fault")] {
        let thread = report.thread(tid)?;
        let for_disk = waits(thread, |wait| {
            let function = wait["blocked_function"].as_str().unwrap_or("schedule");
            wait["io_wait"] == true && is_in(wait, syscall) && !function.contains("schedule")
        });
        let by_disk = wakeups(thread, |waker| {
            (waker["kind"] == "irq" && waker["name"].to_string().contains("virtio"))
                || (waker["kind"] == "softirq" && waker["name"] == "BLOCK")
        });
        assert!(for_disk >= ROUNDS / 2 && by_disk >= for_disk, "{thread:?}");
    }

    let client = report.thread(client)?;
    let replies = waits(client, |wait| wait["state"] == "S" && is_in(wait, "recvfrom"));
    let by_server = wakeups(client, |waker| waker["tid"] == server);
    assert!(replies >= 5 * ROUNDS / 2 && by_server * 10 >= replies * 8, "{client:?}");

    let text = trace.text("report", "--all")?;
    assert!(text.contains("timer") && text.contains("(I/O)"), "{text}");
    assert!(text.contains("page fault") == has_syscalls, "{text}");
    trace.submit_to_perfetto()
}

/// Policy, nice value, affinity and cgroup are the latest, and a frozen spinner is in the freezer.
#[test]
fn context_follows_changes() -> Result<()> {
    let lab = Lab::new()?;
    let hierarchy = Hierarchy::v2()?;
    let group = hierarchy.create("context")?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let (process, tid) = start_workload(&lab, "subject", "spinner --cpus 0")?;
    group.adopt(process.pid())?;
    lab.shell(&format!("renice -n 7 -p {tid}; taskset -p 2 {tid}"))?;
    // SAFETY: the kernel only reads the parameters.
    let status = unsafe {
        libc::sched_setscheduler(
            tid as i32,
            libc::SCHED_BATCH,
            &libc::sched_param { sched_priority: 0 },
        )
    };
    assert_eq!(status, 0);
    for frozen in ["1", "0"].repeat(3) {
        group.write("cgroup.freeze", frozen)?;
        pause(50);
    }
    let report = sound_report(&recording.stop()?)?;

    let thread = report.thread(tid)?;
    let context =
        ["policy", "nice", "affinity", "cgroup"].map(|name| thread.rest[name].to_string());
    assert_eq!(context, [r#""batch""#, "7", r#""1""#, r#""/context""#]);
    assert!(thread.sleeping_ns > Some(0), "{thread:?}");
    let sleeps_in = |name| waits(thread, |wait| wait["state"] == "S" && wait["syscall"] == name);
    assert_eq!(sleeps_in("page fault"), 0);
    assert_eq!(sleeps_in("cgroup freezer") > 0, guest::kernel_at_least(5, 15)?, "{thread:?}");
    Ok(())
}
