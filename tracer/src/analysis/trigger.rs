//! What made `watch` write a trace, as `report`, `why` and `watch` itself publish it.

use serde::Serialize;

use crate::timeline::*;

/// A signal has only a kind and a time.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Triggered {
    pub kind: TriggerKind,
    pub ts: Timestamp,
    pub thread: Option<Victim>,
    /// Of the wait, which can be before the trace's.
    pub start_ns: Option<Timestamp>,
    pub duration_ns: Option<Nanos>,
    /// The wait's start or end was not seen.
    pub at_least: Option<bool>,
    pub limit_ns: Option<Nanos>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Victim {
    pub tid: Option<Tid>,
    pub pid: Option<Pid>,
    pub name: Name,
}

impl Triggered {
    pub fn new(trigger: &Trigger, thread: Option<Victim>) -> Self {
        let stall = trigger.stall;
        Self {
            kind: trigger.kind,
            ts: trigger.ts,
            thread,
            start_ns: stall.map(|stall| stall.start),
            duration_ns: stall.map(|stall| stall.length),
            at_least: stall.map(|stall| stall.clipped),
            limit_ns: stall.map(|stall| stall.limit),
        }
    }
}

impl Victim {
    pub fn new(thread: &ThreadInfo, catalog: &Catalog) -> Self {
        let pid = catalog.pid_of(thread);
        Self { tid: thread.tid, pid, name: thread.name.clone() }
    }
}
