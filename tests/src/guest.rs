//! What a QEMU guest offers to the tests that run in it.

use anyhow::Result;

/// The word on the kernel's command line that marks a disposable guest.
pub const MARKER: &str = "schedtrace_guest";
/// The folder whose files `cargo xtask` takes out of the guest.
pub const OUT: &str = "/out";
/// An empty virtio disk of 256 MiB.
pub const SCRATCH_DISK: &str = "/dev/vdb";
/// A virtio disk that reads as zeros and takes [`SLOW_DISK_LATENCY`] for each request.
pub const SLOW_DISK: &str = "/dev/vdc";
pub const SLOW_DISK_LATENCY: std::time::Duration = std::time::Duration::from_millis(20);
/// The uid and gid of the account `user`.
pub const USER_ID: u32 = 1000;

/// Whether this process runs in a guest that `cargo xtask` booted.
pub fn is_inside() -> bool {
    procfs::cmdline().is_ok_and(|words| words.iter().any(|word| word == MARKER))
}

/// Whether the running kernel is at least `major.minor`.
pub fn kernel_at_least(major: u8, minor: u8) -> Result<bool> {
    Ok(procfs::KernelVersion::current()? >= procfs::KernelVersion::new(major, minor, 0))
}
