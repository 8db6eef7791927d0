//! From the kernel to a stream of `Event`s.

pub(crate) mod cgroups;
pub(crate) mod checkup;
pub mod ebpf;
pub(crate) mod launch;
pub mod merge;
mod names;
pub mod normaliser;
mod perf;
mod proc;
mod sampled;
pub(crate) mod scope;
pub(crate) mod source;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use rustix::time::ClockId;

use crate::timeline::*;
use crate::{clock, counters};
use scope::Scope;

#[derive(Clone, Default)]
pub struct Options {
    pub scope: Scope,
    /// `None` takes the best that works.
    pub source: Option<Source>,
    pub counters: counters::Config,
    pub enqueue: bool,
    pub stacks: bool,
    /// For each CPU.
    pub buffer_size: Option<ByteSize>,
    pub btf: Option<PathBuf>,
}

impl Options {
    /// All of a trace's opening but its time.
    fn describe(&self, source: Source, sees: Visibility) -> Result<TraceInfo> {
        let system = rustix::system::uname();
        Ok(TraceInfo {
            ts: Timestamp::default(),
            source,
            sees,
            scope: self.scope.describe(),
            scoped: self.scope.is_narrow(),
            cpus: online_cpus()?,
            host: Some(system.nodename().to_string_lossy().into()),
            kernel: Some(system.release().to_string_lossy().into()),
            boot_offset_ns: Some(clock::offset_to(ClockId::Boottime)),
            wall_offset_ns: Some(clock::offset_to(ClockId::Realtime)),
        })
    }
}

fn online_cpus() -> Result<Vec<Cpu>> {
    let cpus = aya::util::online_cpus()
        .map_err(|(path, error)| anyhow::Error::new(error).context(path))?;
    Ok(cpus.into_iter().map(|cpu| Cpu(cpu as u16)).collect())
}

/// Definitions to which no later event will refer, unless they are made anew.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unneeded {
    Cgroup(CgroupId),
    StacksBelow(StackId),
}

/// What a trace's `End` would say so far.
#[derive(Default)]
pub struct Health {
    pub stats: Vec<(String, u64)>,
    pub notices: Vec<String>,
}

/// Where a source's events go.
pub trait EventSink {
    fn emit(&mut self, event: Event);
    /// The frequent events have a way in of their own, which a sink can make quicker.
    fn switch(&mut self, switch: Switch) {
        self.emit(Event::Switch(switch));
    }
    fn wake(&mut self, wake: Wake) {
        self.emit(Event::Wake(wake));
    }
    fn migrate(&mut self, ts: Timestamp, thread: Utid, to: Cpu) {
        self.emit(Event::Migrate { ts, thread, to });
    }
    /// Events of this thread are about to come, so its data is worth fetching into the cache.
    fn expect(&self, _thread: Utid) {}
    /// For a sink that lives for weeks. Returns whether it is one.
    fn forget(&mut self, _unneeded: Unneeded) -> bool {
        false
    }
    /// While this is false, a source leaves its records in the kernel, where they cost counted loss
    /// and no memory.
    fn has_room(&mut self) -> bool {
        true
    }
    /// It will never have room again.
    fn is_closed(&self) -> bool {
        false
    }
}

/// A running capture, which owns its sink. The trace starts as it is made.
pub trait Capture {
    type Sink: EventSink;

    fn sink(&mut self) -> &mut Self::Sink;
    /// How often `poll` must be called.
    fn period(&self) -> Duration;
    fn poll(&mut self) -> Result<()>;
    /// The sink has had the events up to this moment, which trails the present.
    fn reached(&self) -> Timestamp;
    /// For a source that samples: when the last sweep began that the sink has had whole.
    fn swept(&self) -> Option<Timestamp> {
        None
    }
    fn health(&self) -> Health;
    /// Brings each thread's policy, nice value and affinity up to date. No event tells of a change.
    fn describe_threads(&mut self) -> Result<()>;
    /// Ends the stream with `Event::End`. It waits only briefly for a sink that has no room.
    fn finish(self, reason: String) -> Result<Self::Sink>;
}
