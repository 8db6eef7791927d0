//! Perfetto's `CompactSched`: switches and wakeups as columns, with a table of their threads' names.
//!
//! Events wait as rows, and become columns only when their bundle is full. With hundreds of CPUs,
//! the columns and tables of all would not stay in the cache.

use std::cell::Cell;
use std::mem;
use std::rc::Rc;

use prost::encoding::{self, encode_varint};

use crate::prefetch::prefetch;
use crate::timeline::{Cpu, Priority, State, Timestamp};

/// The format has no way to leave a priority out.
pub const DEFAULT_PRIORITY: Priority = Priority(120);
const TRACE_FLAG_HARDIRQ: u64 = 0x08;
/// About as many are encoded while memory answers.
const ROWS_AHEAD: usize = 16;

/// A thread's name.
pub struct Comm {
    pub text: String,
    /// Its place in the table that is being made.
    place: Cell<Option<u32>>,
}

pub struct Row {
    pub ts: Timestamp,
    pub tid: u32,
    pub comm: Rc<Comm>,
    pub kind: Kind,
}

pub enum Kind {
    Switch { prev_state: State, priority: Priority },
    Waking { target: Cpu, in_interrupt: bool },
}

/// By their numbers. Each but the table is a packed list of integers.
#[derive(Clone, Copy)]
enum Field {
    SwitchTimestamp = 1,
    SwitchPrevState,
    SwitchNextPid,
    SwitchNextPrio,
    InternTable,
    SwitchNextCommIndex,
    WakingTimestamp,
    WakingPid,
    WakingTargetCpu,
    WakingPrio,
    WakingCommIndex,
    WakingCommonFlags,
}

impl Comm {
    pub fn new(text: String) -> Rc<Self> {
        Rc::new(Self { text, place: Cell::new(None) })
    }
}

/// Empties `rows` into one message.
pub fn encode(rows: &mut Vec<Row>) -> Vec<u8> {
    use Field::*;
    let mut fields: [Vec<u8>; WakingCommonFlags as usize + 1] = Default::default();
    let (mut last_switch, mut last_waking, mut names) = (Timestamp(0), Timestamp(0), 0);
    for (at, Row { ts, tid, comm, kind }) in rows.iter().enumerate() {
        rows.get(at + ROWS_AHEAD).inspect(|later| prefetch(&*later.comm));
        let place = comm.place.get().unwrap_or_else(|| {
            let table = &mut fields[InternTable as usize];
            encoding::string::encode(InternTable as u32, &comm.text, table);
            names += 1;
            names - 1
        });
        comm.place.set(Some(place));
        let mut add = |field: Field, value: u64| match u8::try_from(value) {
            Ok(byte @ ..0x80) => fields[field as usize].push(byte),
            _ => encode_varint(value, &mut fields[field as usize]),
        };
        match *kind {
            Kind::Switch { prev_state, priority } => {
                add(SwitchTimestamp, step(&mut last_switch, *ts));
                add(SwitchPrevState, state_bits(prev_state));
                add(SwitchNextPid, (*tid).into());
                add(SwitchNextPrio, i64::from(priority.0) as u64);
                add(SwitchNextCommIndex, place.into());
            }
            Kind::Waking { target, in_interrupt } => {
                add(WakingTimestamp, step(&mut last_waking, *ts));
                add(WakingPid, (*tid).into());
                add(WakingTargetCpu, target.0.into());
                add(WakingPrio, DEFAULT_PRIORITY.0 as u64);
                add(WakingCommIndex, place.into());
                add(WakingCommonFlags, if in_interrupt { TRACE_FLAG_HARDIRQ } else { 0 });
            }
        }
    }
    rows.drain(..).for_each(|row| row.comm.place.set(None));

    let mut message = Vec::new();
    for (number, bytes) in (0..).zip(&fields).filter(|(_, bytes)| !bytes.is_empty()) {
        match number == InternTable as u32 {
            true => message.extend_from_slice(bytes),
            false => encoding::bytes::encode(number, bytes, &mut message),
        }
    }
    message
}

/// Perfetto adds these up as signed numbers, so one may go back.
#[inline]
fn step(last: &mut Timestamp, ts: Timestamp) -> u64 {
    ts.0.wrapping_sub(mem::replace(last, ts).0)
}

/// The bits of Linux 4.4, which Perfetto assumes of a trace that names no kernel.
#[inline]
fn state_bits(state: State) -> u64 {
    match state {
        State::Runnable | State::Waking => 0,
        State::Sleeping => 0x1,
        State::Uninterruptible | State::UninterruptibleIo => 0x2,
        State::Stopped => 0x4,
        State::Traced => 0x8,
        State::Dead => 0x10,
        State::Zombie => 0x20,
        State::Parked => 0x200,
        State::Idle => 0x402,
        State::Running | State::Preempted => 0x800,
        // Perfetto has no unknown state, short of an import error. No kernel reports `KN`, and
        // Perfetto gives it no meaning.
        State::Unknown => 0x480,
    }
}
