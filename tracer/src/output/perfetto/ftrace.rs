//! One CPU's ftrace events, gathered into bundles.

use std::mem;
use std::rc::Rc;

use foldhash::HashMap;
use prost::encoding::encode_varint;

use super::packets::Packets;
use super::proto::*;
use crate::timeline::{Cpu, Priority, State, Timestamp};

const EVENTS_PER_BUNDLE: usize = 4096;
/// The format has no way to leave a priority out.
pub const DEFAULT_PRIORITY: Priority = Priority(120);
const TRACE_FLAG_HARDIRQ: u64 = 0x08;

/// A thread as ftrace events name it.
#[derive(Clone)]
pub struct Task {
    pub tid: u32,
    pub comm: Rc<String>,
}

pub struct Waking {
    pub ts: Timestamp,
    pub task: Task,
    pub target: Cpu,
}

pub struct Ftrace {
    bundle: Box<FtraceEventBundle>,
    events: usize,
    last_switch: Timestamp,
    last_waking: Timestamp,
    /// By a name's address, its place in the bundle's table. Holding the name keeps the address.
    comms: HashMap<*const String, (u64, Rc<String>)>,
}

impl Ftrace {
    pub fn new(cpu: Cpu) -> Self {
        let (cpu, ftrace_clock) = (cpu.0.into(), FTRACE_CLOCK_MONO_RAW);
        Self {
            bundle: Box::new(FtraceEventBundle { cpu, ftrace_clock, ..Default::default() }),
            events: 0,
            last_switch: Timestamp(0),
            last_waking: Timestamp(0),
            comms: HashMap::default(),
        }
    }

    pub fn cpu(&self) -> Cpu {
        Cpu(self.bundle.cpu as u16)
    }

    /// Perfetto takes the outgoing thread from the CPU's switch before. It draws nothing for a
    /// CPU's first switch.
    #[inline]
    pub fn switch(
        &mut self,
        ts: Timestamp,
        prev_state: State,
        next: &Task,
        priority: Priority,
        out: &mut Packets,
    ) {
        let comm = self.intern(&next.comm);
        let columns = &mut self.bundle.compact_sched;
        encode_varint(step(&mut self.last_switch, ts), &mut columns.switch_timestamp);
        encode_varint(state_bits(prev_state), &mut columns.switch_prev_state);
        encode_varint(next.tid.into(), &mut columns.switch_next_pid);
        encode_varint(i64::from(priority.0) as u64, &mut columns.switch_next_prio);
        encode_varint(comm, &mut columns.switch_next_comm_index);
        self.count(out);
    }

    /// Perfetto takes the CPU's thread for the waker.
    #[inline]
    pub fn waking(&mut self, waking: &Waking, in_interrupt: bool, out: &mut Packets) {
        let comm = self.intern(&waking.task.comm);
        let flags = if in_interrupt { TRACE_FLAG_HARDIRQ } else { 0 };
        let columns = &mut self.bundle.compact_sched;
        encode_varint(step(&mut self.last_waking, waking.ts), &mut columns.waking_timestamp);
        encode_varint(waking.task.tid.into(), &mut columns.waking_pid);
        encode_varint(waking.target.0.into(), &mut columns.waking_target_cpu);
        encode_varint(DEFAULT_PRIORITY.0 as u64, &mut columns.waking_prio);
        encode_varint(comm, &mut columns.waking_comm_index);
        encode_varint(flags, &mut columns.waking_common_flags);
        self.count(out);
    }

    /// The long form names its waker, but Perfetto leaves its `irq_context` unknown.
    pub fn waking_by(&mut self, waker: u32, waking: &Waking, out: &mut Packets) {
        let (pid, comm) = (waking.task.tid, waking.task.comm.to_string());
        let event = SchedWaking { comm, pid, target_cpu: waking.target.0.into() };
        self.event(waking.ts, waker, Tracepoint::Waking(event), out);
    }

    pub fn event(&mut self, ts: Timestamp, pid: u32, event: Tracepoint, out: &mut Packets) {
        self.bundle.event.push(FtraceEvent { timestamp: ts.0, pid, event: Some(event) });
        self.count(out);
    }

    pub fn note_loss(&mut self, out: &mut Packets) {
        self.bundle.lost_events = true;
        self.count(out);
    }

    #[inline(never)]
    pub fn flush(&mut self, out: &mut Packets) {
        if self.events > 0 {
            let full = mem::replace(self, Self::new(self.cpu()));
            out.untimed(Data::FtraceEvents(full.bundle));
        }
    }

    #[inline]
    fn count(&mut self, out: &mut Packets) {
        self.events += 1;
        if self.events == EVENTS_PER_BUNDLE {
            self.flush(out);
        }
    }

    #[inline]
    fn intern(&mut self, comm: &Rc<String>) -> u64 {
        let table = &mut self.bundle.compact_sched.intern_table;
        let add = || {
            table.push(comm.to_string());
            (table.len() as u64 - 1, comm.clone())
        };
        self.comms.entry(Rc::as_ptr(comm)).or_insert_with(add).0
    }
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
