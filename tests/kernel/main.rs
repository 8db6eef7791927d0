//! Tests that run as root inside each QEMU guest: `cargo xtask kernel-test`.
//!
//! They have busybox and our two binaries, and may change anything, provided that they undo it for
//! the next test. Those with `many_cpus` in their path also run in a guest with 16 CPUs, and
//! those with `one_kernel` in a single guest.

mod faults;
mod harness;
mod reasons;
mod record;
mod sources;
mod stacks;
mod watch;
mod why;
mod z_lockdown;

/// Runs before `main`, so that no test can take a real machine's CPUs offline.
#[used]
// SAFETY: the section holds pointers to C functions, and this is one.
#[unsafe(link_section = ".init_array")]
static GUARD: extern "C" fn() = {
    extern "C" fn refuse_outside_guest() {
        if !schedtrace_tests::guest::is_inside() {
            eprintln!("these tests run only in a guest: use `cargo xtask kernel-test`");
            std::process::exit(1);
        }
    }
    refuse_outside_guest
};
