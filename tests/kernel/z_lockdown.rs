//! Kernel lockdown cannot be undone, so this module is named to run last.

use anyhow::Result;
use rustix::thread::CapabilitySet;
use schedtrace_tests::{Lab, run};

use crate::reasons::privileges::record_disk_waits;

/// Three capabilities give function names under integrity lockdown, and confidentiality lockdown
/// is named as why eBPF fails, and perf is used.
#[test]
fn lockdown_works_or_is_named() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("mount -t securityfs security /sys/kernel/security")?;
    let lock_down = |level| std::fs::write("/sys/kernel/security/lockdown", level);

    lock_down("integrity")?;
    let (_, named) = record_disk_waits(&lab, CapabilitySet::SYSLOG)?;
    assert!(named > 0);

    lock_down("confidentiality")?;
    let refused = run(&mut lab.record_command("none.fxt", "--source ebpf -d 100ms"))?;
    assert!(!refused.status.success() && refused.stderr.contains("lockdown"), "{refused:?}");
    assert!(refused.stderr.lines().count() == 1 && !lab.path("none.fxt").exists(), "{refused:?}");
    crate::sources::assert_lockdown_gives_perf(&lab)
}
