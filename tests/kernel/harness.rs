//! What the other tests take for granted in a guest.

use std::time::Instant;

use anyhow::Result;
use schedtrace_tests::{Lab, guest};

/// The guest has its unprivileged user, a disk that keeps data, and one that is slow.
#[test]
fn guest_has_its_user_and_disks() -> Result<()> {
    let lab = Lab::new()?;
    assert_eq!(lab.shell("su user -c 'id -u'")?.trim(), guest::USER_ID.to_string());

    let disk = guest::SCRATCH_DISK;
    assert_eq!(lab.shell(&format!("echo kept > {disk}; sync; head -c 4 {disk}"))?, "kept");

    let start = Instant::now();
    lab.shell(&format!("dd if={} of=/dev/null bs=4096 count=20 iflag=direct", guest::SLOW_DISK))?;
    assert!(start.elapsed() >= 20 * guest::SLOW_DISK_LATENCY);
    Ok(())
}

/// A workload can be pinned to the last CPU, and the kernel keeps its schedstat.
#[test]
fn workload_runs_on_many_cpus() -> Result<()> {
    let last = std::thread::available_parallelism()?.get() - 1;
    let truth = Lab::new()?.run_workload(&format!("bursts --cpus {last} -d 100ms"))?;
    let least_ns = truth.figure("bursts")? as u64 * 3_000_000;
    assert!(least_ns > 0 && truth.thread("bursts")?.running_ns >= least_ns, "{truth:?}");
    Ok(())
}
