//! Every type of record. Each borrows from the bytes that it was parsed from.

use super::*;

#[derive(Clone, Debug, PartialEq)]
pub enum Record<'a> {
    Magic,
    ProviderInfo {
        id: u32,
        name: &'a [u8],
    },
    ProviderSection {
        id: u32,
    },
    /// Event 0 says that a buffer filled up, and records were dropped.
    ProviderEvent {
        id: u32,
        event: u8,
    },
    Initialization {
        ticks_per_second: u64,
    },
    String {
        index: u16,
        value: &'a [u8],
    },
    Thread {
        index: u8,
        thread: Thread,
    },
    Event(EventRecord<'a>),
    Blob {
        name: StrRef<'a>,
        blob_type: u8,
        payload: &'a [u8],
    },
    UserspaceObject(UserspaceObject<'a>),
    KernelObject(KernelObject<'a>),
    ContextSwitch(ContextSwitch<'a>),
    ThreadWakeup(ThreadWakeup<'a>),
    LegacyContextSwitch(LegacyContextSwitch),
    Log {
        ticks: u64,
        thread: ThreadRef,
        message: &'a [u8],
    },
    Profiler {
        ticks: u64,
        thread: ThreadRef,
        data: Profile<'a>,
    },
    LargeBlob(LargeBlob<'a>),
    /// A type or subtype from a later specification.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EventRecord<'a> {
    pub kind: EventKind,
    pub ticks: u64,
    pub thread: ThreadRef,
    pub category: StrRef<'a>,
    pub name: StrRef<'a>,
    pub arguments: Arguments<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Instant,
    Counter { id: u64 },
    DurationBegin,
    DurationEnd,
    DurationComplete { end_ticks: u64 },
    AsyncBegin { id: u64 },
    AsyncInstant { id: u64 },
    AsyncEnd { id: u64 },
    FlowBegin { id: u64 },
    FlowStep { id: u64 },
    FlowEnd { id: u64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct UserspaceObject<'a> {
    pub pointer: u64,
    /// Only its process counts. An inline one has thread 0.
    pub process: ThreadRef,
    pub name: StrRef<'a>,
    pub arguments: Arguments<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelObject<'a> {
    pub object_type: ObjectType,
    pub koid: Koid,
    pub name: StrRef<'a>,
    pub arguments: Arguments<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContextSwitch<'a> {
    pub ticks: u64,
    pub cpu: u16,
    pub outgoing_state: ThreadState,
    pub outgoing: Koid,
    pub incoming: Koid,
    pub arguments: Arguments<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ThreadWakeup<'a> {
    pub ticks: u64,
    pub cpu: u16,
    pub thread: Koid,
    pub arguments: Arguments<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LegacyContextSwitch {
    pub ticks: u64,
    pub cpu: u16,
    pub outgoing_state: ThreadState,
    pub outgoing: ThreadRef,
    pub incoming: ThreadRef,
    pub outgoing_priority: u8,
    pub incoming_priority: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile<'a> {
    Module {
        id: u16,
        name: &'a [u8],
        build_id: &'a [u8],
    },
    Mapping {
        module: u16,
        flags: u8,
        start: u64,
        len: u64,
        module_address: u64,
    },
    /// One little-endian word a frame.
    Backtrace(&'a [u8]),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LargeBlob<'a> {
    pub category: StrRef<'a>,
    pub name: StrRef<'a>,
    /// Ticks, thread and arguments.
    pub metadata: Option<(u64, ThreadRef, Arguments<'a>)>,
    pub payload: &'a [u8],
}
