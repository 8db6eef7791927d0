//! The records of `perf_event_open` that we ask for.

use perf_event_open_sys::bindings::*;

use crate::capture::proc::TaskId;
use crate::timeline::{Name, Pid, Tid};

/// Its ids are 0 for an idle CPU or a thread in an outer pid namespace, and -1 once it is reaped.
pub enum Record {
    /// On a whole CPU.
    Switch {
        prev: TaskId,
        is_preempted: bool,
        next: TaskId,
    },
    /// Of a followed thread.
    In(TaskId),
    Out {
        prev: TaskId,
        is_preempted: bool,
    },
    Fork {
        child: TaskId,
        creator: TaskId,
    },
    Rename {
        id: TaskId,
        name: Name,
    },
    Exit(TaskId),
    /// Records are missing from here, until `Lost` says how many.
    Gap,
    Lost(u64),
}

/// The record and its time. Each ends with the ids of the running thread, and the time.
pub fn parse(kind: u32, misc: u32, body: &[u8]) -> Option<(u64, Record)> {
    let word = |at: usize| Some(u32::from_ne_bytes(*body.get(at..)?.first_chunk()?));
    let long = |at: usize| Some(u64::from_ne_bytes(*body.get(at..)?.first_chunk()?));
    let id = |pid, tid| Some(TaskId { pid: Pid(word(pid)?), tid: Tid(word(tid)?) });
    let trailer = body.len().checked_sub(16)?;
    let current = id(trailer, trailer + 4)?;
    let is_out = misc & PERF_RECORD_MISC_SWITCH_OUT != 0;
    let is_preempted = misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0;
    let record = match kind {
        // The incoming half repeats it.
        PERF_RECORD_SWITCH_CPU_WIDE if is_out => {
            Record::Switch { prev: current, is_preempted, next: id(0, 4)? }
        }
        PERF_RECORD_SWITCH if is_out => Record::Out { prev: current, is_preempted },
        PERF_RECORD_SWITCH => Record::In(current),
        PERF_RECORD_FORK => Record::Fork { child: id(0, 8)?, creator: current },
        PERF_RECORD_EXIT => Record::Exit(id(0, 8)?),
        PERF_RECORD_COMM => {
            let name = body.get(8..trailer)?.split(|&byte| byte == 0).next()?.into();
            Record::Rename { id: id(0, 4)?, name }
        }
        PERF_RECORD_LOST => Record::Lost(long(8)?),
        _ => return None,
    };
    Some((long(trailer + 8)?, record))
}
