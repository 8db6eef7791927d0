//! Recording with less than all of root's powers.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, Uid, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use schedtrace_tests::{Lab, Recording, Report, guest, run};

use super::details::*;
use super::stage::*;
use super::wakers::read_slow_disk;

const LITTLE_MEMORY: u64 = 64 << 10;

pub fn as_user_with(
    command: &mut Command,
    held: CapabilitySet,
    memlock: Option<u64>,
) -> &mut Command {
    let drop_root = move || {
        setrlimit(Resource::Memlock, Rlimit { current: memlock, maximum: memlock })?;
        thread::set_keep_capabilities(true)?;
        thread::set_thread_uid(Uid::from_raw(guest::USER_ID))?;
        let sets = CapabilitySets { effective: held, permitted: held, inheritable: held };
        thread::set_capabilities(None, sets)?;
        Ok(held
            .iter()
            .try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))?)
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(drop_root) }
}

/// Records a thread's waits for a disk, with CAP_BPF, CAP_PERFMON and `more`. Returns the report,
/// and how many of those waits have a function's name.
pub fn record_disk_waits(lab: &Lab, more: CapabilitySet) -> Result<(Report, u64)> {
    lab.open_to_all()?;
    let mut command = lab.record_command("trace.fxt", "");
    let held = CapabilitySet::BPF | CapabilitySet::PERFMON | more;
    // Before Linux 5.11, eBPF maps count as locked memory.
    let memlock = guest::kernel_at_least(5, 11)?.then_some(LITTLE_MEMORY);
    if memlock.is_none() {
        let mut command = lab.record_command("none.fxt", "--source ebpf -d 10ms");
        let refused = run(as_user_with(&mut command, held, Some(LITTLE_MEMORY)))?;
        assert!(!refused.status.success() && refused.stderr.contains("ulimit -l"), "{refused:?}");
    }
    as_user_with(&mut command, held, memlock);
    let recording = Recording::start(&mut command, lab.trace("trace.fxt"))?;
    let reader = Actor::start("reader", 0, |_| read_slow_disk())?.join()?;
    let report = sound_report(&recording.stop()?)?;
    assert_eq!(report.source, "ebpf");
    let reader = report.thread(reader)?;
    assert!(reader.throttled_ns.is_some() && waits(reader, |wait| wait["io_wait"] == true) > 0);
    let named = waits(reader, |wait| wait["blocked_function"].is_string());
    Ok((report, named))
}

/// CAP_BPF and CAP_PERFMON are enough, and a notice says why kernel functions have no names.
#[test]
fn two_capabilities_are_enough() -> Result<()> {
    let (report, named) = record_disk_waits(&Lab::new()?, CapabilitySet::empty())?;
    assert!(named == 0 && has_notice(&report, "CAP_SYSLOG"));
    Ok(())
}
