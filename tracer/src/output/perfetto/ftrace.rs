//! One CPU's ftrace events, gathered into bundles.

use std::mem;
use std::rc::Rc;

use super::compact::{self, Comm, Kind, Row};
use super::packets::Packets;
use super::proto::*;
use crate::timeline::{Cpu, Priority, State, Timestamp};

const EVENTS_PER_BUNDLE: usize = 4096;

/// A thread as ftrace events name it.
#[derive(Clone)]
pub struct Task {
    pub tid: u32,
    pub comm: Rc<Comm>,
}

pub struct Waking {
    pub ts: Timestamp,
    pub task: Task,
    pub target: Cpu,
}

pub struct Ftrace {
    pub cpu: Cpu,
    compact: Vec<Row>,
    others: Vec<FtraceEvent>,
    has_loss: bool,
    events: usize,
}

impl Ftrace {
    pub fn new(cpu: Cpu) -> Self {
        Self { cpu, compact: Vec::new(), others: Vec::new(), has_loss: false, events: 0 }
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
        let kind = Kind::Switch { prev_state, priority };
        self.compact.push(Row { ts, tid: next.tid, comm: next.comm.clone(), kind });
        self.count(out);
    }

    /// Perfetto takes the CPU's thread for the waker.
    #[inline]
    pub fn waking(&mut self, waking: Waking, in_interrupt: bool, out: &mut Packets) {
        let Waking { ts, task: Task { tid, comm }, target } = waking;
        self.compact.push(Row { ts, tid, comm, kind: Kind::Waking { target, in_interrupt } });
        self.count(out);
    }

    /// The long form names its waker, but Perfetto leaves its `irq_context` unknown.
    pub fn waking_by(&mut self, waker: u32, waking: &Waking, out: &mut Packets) {
        let (pid, comm) = (waking.task.tid, waking.task.comm.text.clone());
        let event = SchedWaking { comm, pid, target_cpu: waking.target.0.into() };
        self.event(waking.ts, waker, Tracepoint::Waking(event), out);
    }

    pub fn event(&mut self, ts: Timestamp, pid: u32, event: Tracepoint, out: &mut Packets) {
        self.others.push(FtraceEvent { timestamp: ts.0, pid, event: Some(event) });
        self.count(out);
    }

    pub fn note_loss(&mut self, out: &mut Packets) {
        self.has_loss = true;
        self.count(out);
    }

    #[inline(never)]
    pub fn flush(&mut self, out: &mut Packets) {
        if mem::take(&mut self.events) > 0 {
            out.untimed(Data::FtraceEvents(Box::new(FtraceEventBundle {
                cpu: self.cpu.0.into(),
                event: mem::take(&mut self.others),
                lost_events: mem::take(&mut self.has_loss),
                compact_sched: compact::encode(&mut self.compact),
                ftrace_clock: FTRACE_CLOCK_MONO_RAW,
            })));
        }
    }

    #[inline]
    fn count(&mut self, out: &mut Packets) {
        self.events += 1;
        if self.events == EVENTS_PER_BUNDLE {
            self.flush(out);
        }
    }
}
