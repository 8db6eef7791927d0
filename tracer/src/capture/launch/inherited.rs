//! The signal settings and limits that this process started with, which its command gets back.

use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::{io, ptr};

use libc::c_int;
use nix::sys::signal::SigSet;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

use crate::invoker::Invoker;

const RAISED: [Resource; 2] = [Resource::Nofile, Resource::Memlock];
const FIRST_PRIVATE_DESCRIPTOR: c_int = 3;

struct Inherited {
    /// Each signal with `SIG_IGN` or `SIG_DFL`: no handler survives `exec`.
    dispositions: Vec<(c_int, libc::sighandler_t)>,
    mask: SigSet,
    limits: [Rlimit; RAISED.len()],
}

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor sees how it was.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_AT_START: extern "C" fn() = {
    extern "C" fn remember() {
        Inherited::get();
    }
    remember
};

/// Allows as many open files and as much locked memory as we may have. Whatever then runs short
/// reports it.
pub fn raise_limits() {
    for (resource, Rlimit { maximum, .. }) in RAISED.into_iter().zip(Inherited::get().limits) {
        let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
    // Before Linux 5.11, eBPF maps count as locked memory.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });
}

pub(super) fn restore_in_child(command: &mut Command, invoker: Invoker) {
    let inherited = Inherited::get();
    let restore = move || {
        // All that we open is close-on-exec. What we were given passes on, as make's job server
        // needs, unless it was given to root.
        if matches!(invoker, Invoker::Sudo(_)) {
            close_descriptors_on_exec();
        }
        inherited.restore()?;
        invoker.assume()
    };
    // SAFETY: the closure only makes system calls. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(restore) };
}

impl Inherited {
    fn get() -> &'static Self {
        static INHERITED: OnceLock<Inherited> = OnceLock::new();
        INHERITED.get_or_init(|| Self {
            dispositions: (1..=libc::SIGRTMAX())
                .filter_map(|signal| Some((signal, disposition(signal)?)))
                .collect(),
            mask: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
            limits: RAISED.map(getrlimit),
        })
    }

    fn restore(&self) -> io::Result<()> {
        for (resource, limit) in RAISED.into_iter().zip(self.limits) {
            // Only a hard limit that was lowered from outside can refuse, and then it should hold.
            let _ = setrlimit(resource, limit);
        }
        for &(signal, disposition) in &self.dispositions {
            // SAFETY: the disposition is `SIG_IGN` or `SIG_DFL`, so it runs no code.
            unsafe { libc::signal(signal, disposition) };
        }
        Ok(self.mask.thread_set_mask()?)
    }
}

/// `None` for the signals that the C library keeps for itself.
fn disposition(signal: c_int) -> Option<libc::sighandler_t> {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: without a new action the call only fills `action`, which is valid when zeroed too.
    let action = unsafe {
        (libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) == 0)
            .then(|| action.assume_init())
    }?;
    Some(if action.sa_sigaction == libc::SIG_IGN { libc::SIG_IGN } else { libc::SIG_DFL })
}

/// Closing them outright would cut the pipe on which a failed `exec` is reported.
fn close_descriptors_on_exec() {
    // SAFETY: these calls set a flag on descriptors, open or not, and touch no memory.
    unsafe {
        let (first, flag) = (FIRST_PRIVATE_DESCRIPTOR, libc::CLOSE_RANGE_CLOEXEC);
        // The flag is new in Linux 5.11.
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, flag) != 0 {
            let limit = Inherited::get().limits[0].current.unwrap_or(u64::MAX);
            for descriptor in first..limit.min(1 << 16) as c_int {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
}
