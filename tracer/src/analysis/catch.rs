//! What came of a trigger, as `watch --json` prints it.

use serde::{Serialize, Serializer};

use super::blame::{Cause, Details, Kind};
use super::{Triggered, Victim};
use crate::timeline::{Name, Nanos, Timestamp};

#[derive(Debug, Serialize)]
pub struct Catch {
    /// Of the trigger, in UTC.
    pub time: String,
    #[serde(skip)]
    pub wall_offset_ns: i64,
    #[serde(flatten)]
    pub trigger: Triggered,
    /// `None` for a signal, and for a wait that is not in the trace.
    #[serde(serialize_with = "serialize_cause")]
    pub cause: Option<Cause>,
    /// Further waits that passed their limits in this trace, and in the cool-down before it.
    pub other_waits: u64,
    pub skipped_waits: u64,
    pub lost_events: u64,
    pub trace_start_ns: Timestamp,
    pub trace_duration_ns: Nanos,
    pub file: Option<String>,
    /// Why there is no file.
    pub error: Option<String>,
}

/// Flat, for log pipelines, and without the live stream's ids, which no file has.
fn serialize_cause<S: Serializer>(cause: &Option<Cause>, out: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Flat<'a> {
        kind: Kind,
        duration_ns: Nanos,
        thread: Option<Victim>,
        cgroup: Option<&'a Name>,
        threads: Option<u64>,
        name: Option<&'a Name>,
        #[serde(flatten)]
        details: &'a Details,
    }
    let flat = cause.as_ref().map(|Cause { part, .. }| {
        let (group, first) = (part.group.as_ref(), part.group.as_ref().map(|it| &it.first));
        Flat {
            kind: part.kind,
            duration_ns: part.duration_ns,
            thread: first.map(|it| Victim { tid: it.tid, pid: it.pid, name: it.name.clone() }),
            cgroup: first.and_then(|it| it.cgroup.as_ref()),
            threads: group.map(|it| it.count),
            name: group.and_then(|it| it.name.as_ref()),
            details: &part.details,
        }
    });
    flat.serialize(out)
}
