//! The fixed strings of our files: names of notes, arguments and values.

use std::sync::LazyLock;

macro_rules! keys {
    ($($key:ident,)*) => {
        /// Its text is its name in snake case. A file defines each, so their order is free.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Key { $($key,)* }

        const KEYS: &[(Key, &str)] = &[$((Key::$key, stringify!($key)),)*];
    };
}

keys! {
    // Arguments that other readers know.
    IncomingWeight, OutgoingWeight, Weight, Waker, Process,
    // Notes.
    Start, Online, Enqueue, Migrate, Throttle, Snapshot, Retract, WaitStack, Exit, ProcessExit, Gap,
    GapEnd, Counter, Syscall, Irq, Cgroup, Frame, Stack, Audit, Stat, Notice, End, Signal,
    // Further arguments.
    Affinity, BootOffsetNs, BuildId, Cpu, Created, Cumulative, CutShort, Derived, Description, Edge,
    Function, FunctionHex, Host, Id, InScope, Kernel, KernelThread, Line, Lost, Module, ModuleHex,
    Name, NameHex, Nice, Offset, Parent, Path, PathHex, PeriodNs, Pid, Policy, Reason, Recorder,
    Role, RunningNs, RuntimeNs, Scope, Scoped, Sees, Source, State, StayedPut, String, Switches,
    Text, Thread, Tid, Ts, Unit, Value, Version, WaitingNs, WallOffsetNs,
    // Further values and categories.
    Running, Runnable, Preempted, Waking, Sleeping, Uninterruptible, UninterruptibleIo, Stopped,
    Traced, Dead, Zombie, Idle, Parked, Unknown, User, WakerKernel, WakerUser, Ebpf, Foreign,
    System, Softirq, Throttled,
    // Only in traces without wakeups.
    Perf, Proc, Glimpse, Usage, StartNs, EndNs, SleepingNs, Preemptions, SampledRunnable,
    SampledSleeping, SampledUninterruptible, SampledStopped, SampledRunning, SampledCpuWait, Percent,
    // Only in traces from `watch`.
    Trigger, Kind, CpuWait, DurationNs, LimitNs, Clipped,
}

static TEXTS: LazyLock<Vec<String>> =
    LazyLock::new(|| KEYS.iter().map(|(_, name)| snake_case(name)).collect());

impl Key {
    pub const COUNT: u16 = KEYS.len() as u16;

    pub fn all() -> impl Iterator<Item = (Self, &'static str)> {
        KEYS.iter().zip(&*TEXTS).map(|((key, _), text)| (*key, text.as_str()))
    }

    pub fn from_text(text: &[u8]) -> Option<Self> {
        Self::all().find(|(_, known)| known.as_bytes() == text).map(|(key, _)| key)
    }
}

/// The string index that the encoder gives it.
impl From<Key> for u16 {
    #[inline(always)]
    fn from(key: Key) -> Self {
        key as u16 + 1
    }
}

fn snake_case(name: &str) -> String {
    let mut text = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !text.is_empty() {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}
