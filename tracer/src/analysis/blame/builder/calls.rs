//! What a system call's name says of a wait in it.

use crate::timeline::SyscallId;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Call {
    /// It waits only for time to pass.
    Sleep,
    Futex,
    /// Some file systems do not mark their waits in these as I/O.
    File,
    AsyncIo,
    /// Its timeouts are on the timer wheel, which runs in a softirq on every kernel.
    Socket,
    /// It waits for any of many files.
    Events,
    /// It waits for a signal, so the sender is a true cause.
    Signal,
    /// It waits for a child process.
    Child,
    /// It goes on with a wait that a signal interrupted.
    Restart,
    /// No call, but a cgroup's freezer.
    Freezer,
    #[default]
    Other,
}

/// Parts of names. The first that matches counts.
const KINDS: [(Call, &[&str]); 10] = [
    (Call::Sleep, &["nanosleep"]),
    (Call::Futex, &["futex"]),
    (Call::File, &["sync", "read", "write"]),
    (Call::AsyncIo, &["getevents"]),
    (Call::Socket, &["recv", "send", "accept", "connect"]),
    (Call::Events, &["poll", "select"]),
    (Call::Signal, &["pause", "sigsuspend", "sigtimedwait"]),
    (Call::Child, &["wait4", "waitid", "waitpid"]),
    (Call::Restart, &["restart_syscall"]),
    (Call::Freezer, &[SyscallId::FREEZER]),
];

/// By id.
#[derive(Debug, Default)]
pub(super) struct Calls(Vec<Call>);

impl Calls {
    pub fn declare(&mut self, id: SyscallId, name: &str) {
        let found = KINDS.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
        self.0.resize(self.0.len().max(usize::from(id.0) + 1), Call::Other);
        self.0[usize::from(id.0)] = found.map_or(Call::Other, |&(call, _)| call);
    }

    #[inline]
    pub fn get(&self, id: Option<SyscallId>) -> Call {
        id.and_then(|id| self.0.get(usize::from(id.0))).copied().unwrap_or_default()
    }
}
