//! Signals for a thread that looks now and then.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub struct Flag(Arc<AtomicBool>);

impl Flag {
    /// How often to look.
    pub const PERIOD: Duration = Duration::from_millis(100);

    /// From now on, these signals raise it in place of their default action.
    pub fn on(signals: &[libc::c_int]) -> io::Result<Self> {
        let flag = Arc::<AtomicBool>::default();
        for &signal in signals {
            let flag = flag.clone();
            // SAFETY: the handler only stores to an atomic.
            unsafe { signal_hook_registry::register(signal, move || flag.store(true, Relaxed)) }?;
        }
        Ok(Self(flag))
    }

    pub fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}
