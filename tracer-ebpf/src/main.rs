//! schedtrace's eBPF programs. One object serves every kernel and architecture: the recorder finds
//! the layouts in BTF and passes them in `SETTINGS`.

#![no_std]
#![no_main]

/// Reads one member of `SETTINGS`.
macro_rules! setting {
    ($($member:ident).+) => {
        $crate::kernel::read_setting(&$crate::kernel::SETTINGS.$($member).+)
    };
}

mod cpu;
mod interrupts;
mod kernel;
mod lifecycle;
mod sched;
mod stacks;
mod task_record;
mod throttling;

/// The kernel lends its tracing helpers only to programs under a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses any program that can get here.
    loop {}
}
