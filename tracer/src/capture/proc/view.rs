//! How much of the machine /proc lets us see.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::thread::CapabilitySet;

/// Whether /proc is mounted with `hidepid`, and we are not exempt. The first process is root's.
pub fn hides_processes() -> bool {
    fs::read("/proc/1/stat").is_err()
}

pub fn is_in_first_pid_namespace() -> bool {
    const PROC_PID_INIT_INO: u64 = 0xEFFF_FFFC;
    fs::metadata("/proc/self/ns/pid").is_ok_and(|it| it.ino() == PROC_PID_INIT_INO)
}

/// Reading a thread's system call takes the right to attach a debugger, and Yama logs each refusal.
pub fn may_trace(root: &Path, only_descendants: bool) -> bool {
    let rule = fs::read_to_string(root.join("sys/kernel/yama/ptrace_scope")).unwrap_or_default();
    let held = rustix::thread::capabilities(None).map(|held| held.effective);
    let is_privileged = held.is_ok_and(|held| held.contains(CapabilitySet::SYS_PTRACE));
    match rule.trim() {
        "" | "0" => true,
        "1" => is_privileged || only_descendants,
        "2" => is_privileged,
        _ => false,
    }
}
