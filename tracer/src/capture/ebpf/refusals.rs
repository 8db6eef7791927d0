//! Says why the kernel will not run the programs, and what to do about it.

use std::io::ErrorKind;

use anyhow::{Result, anyhow, ensure};
use procfs::KernelVersion;
use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;

pub fn check_capabilities() -> Result<()> {
    let held = rustix::thread::capabilities(None)?.effective;
    ensure!(
        held.contains(CapabilitySet::SYS_ADMIN)
            || held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON),
        "eBPF needs root, or CAP_BPF with CAP_PERFMON; run it with sudo"
    );
    Ok(())
}

/// The verifier's log runs to thousands of lines, so only `-v` shows it.
pub fn explain_refusal(error: anyhow::Error) -> anyhow::Error {
    log::debug!("{error:#}");
    let lockdown = std::fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    let hint = match cause.map(std::io::Error::kind) {
        _ if cause.and_then(std::io::Error::raw_os_error) == Some(libc::EMFILE) => {
            "too many files are open; raise `ulimit -n`"
        }
        _ if lockdown.contains("[confidentiality]") => {
            "kernel lockdown forbids reading kernel memory"
        }
        Some(ErrorKind::NotFound) => "the kernel lacks that tracepoint",
        _ => "-v shows why",
    };
    anyhow!("{error}: {hint}")
}

/// Before Linux 5.11 maps count as locked memory, and too little of it reads as no permission.
pub fn explain_memory_limit(error: anyhow::Error) -> anyhow::Error {
    let cause = error.root_cause().downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    let is_old = KernelVersion::current().is_ok_and(|own| own < KernelVersion::new(5, 11, 0));
    if is_old
        && cause == Some(ErrorKind::PermissionDenied)
        && getrlimit(Resource::Memlock).current.is_some()
    {
        anyhow!("this kernel counts their maps as locked memory; raise `ulimit -l`, or use sudo")
    } else {
        error
    }
}

pub fn refusal(name: &str) -> String {
    format!("the kernel refused the eBPF program for {name}")
}
