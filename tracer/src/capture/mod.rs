//! From the kernel to a stream of `Event`s.

pub mod cgroups;
pub mod ebpf;
pub mod launch;
mod merge;
mod names;
mod normaliser;
pub mod scope;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use crate::counters;
use crate::timeline::{Event, Switch, Wake};
use scope::Scope;

#[derive(Clone, Default)]
pub struct Options {
    pub scope: Scope,
    pub counters: counters::Config,
    pub enqueue: bool,
    pub stacks: bool,
    /// For each CPU.
    pub buffer_size: Option<ByteSize>,
    pub btf: Option<PathBuf>,
}

impl Options {
    /// Whether most recordings on this machine have that notice, and the user asked for nothing
    /// that it denies.
    pub fn is_routine(&self, notice: &str) -> bool {
        self.counters.is_routine(notice)
    }
}

/// Where a source's events go.
pub trait EventSink {
    fn emit(&mut self, event: Event);
    /// The two frequent events have a way in of their own, which a sink can make quicker.
    fn switch(&mut self, switch: Switch) {
        self.emit(Event::Switch(switch));
    }
    fn wake(&mut self, wake: Wake) {
        self.emit(Event::Wake(wake));
    }
    /// While this is false, a source leaves its records in the kernel, where they cost counted loss
    /// and no memory.
    fn has_room(&mut self) -> bool;
    /// It will never have room again.
    fn is_closed(&self) -> bool;
}

/// A running capture, which owns its sink. The trace starts as it is made.
pub trait Capture {
    type Sink: EventSink;

    fn sink(&mut self) -> &mut Self::Sink;
    /// How often `poll` must be called.
    fn period(&self) -> Duration;
    fn poll(&mut self) -> Result<()>;
    /// Ends the stream with `Event::End`. It waits only briefly for a sink that has no room.
    fn finish(self, reason: String) -> Result<Self::Sink>;
}
