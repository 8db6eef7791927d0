//! What Perfetto takes each CPU to be running, and the CPUs that the export makes up.

use super::Writer;
use super::compact::{Comm, DEFAULT_PRIORITY};
use super::ftrace::{Ftrace, Task, Waking};
use super::packets::Packets;
use super::proto::Tracepoint;
use crate::timeline::*;

/// Perfetto takes CPU numbers below 1024. The made-up ones start here.
pub const MAX_CPUS: usize = 960;
/// Takes the empty runs by which a thread changes state off any CPU.
const SPARE_CPU: Cpu = Cpu(1023);
const MAX_INTERRUPTS: usize = SPARE_CPU.0 as usize - MAX_CPUS - 1;
const MAX_HELD_WAKINGS: usize = 1 << 14;
const UNKNOWN: &str = "<unknown>";

pub struct ShownCpu {
    pub ftrace: Ftrace,
    pub occupant: Occupant,
    pub since: Timestamp,
    /// Occupies it while it is not observed.
    pub unknown: Task,
    /// Made by the occupant. They wait for the end of its run, which can be retracted.
    wakings: Vec<Waking>,
    waker: u32,
}

/// Perfetto credits an interrupt's wakeup to the thread that it landed on. So each interrupt lands
/// on a CPU of its own, which has no slices, and a thread that is named after it.
pub struct Interrupt {
    pub ftrace: Ftrace,
    pub task: Task,
}

impl ShownCpu {
    #[inline]
    pub fn hold(&mut self, waker: u32, waking: Waking, out: &mut Packets) {
        self.waker = waker;
        self.wakings.push(waking);
        if self.wakings.len() == MAX_HELD_WAKINGS {
            self.release_wakings(Timestamp::MAX, out);
        }
    }

    #[inline]
    pub fn release_wakings(&mut self, run_end: Timestamp, out: &mut Packets) {
        for waking in self.wakings.drain(..) {
            if self.since < waking.ts && waking.ts < run_end {
                self.ftrace.waking(waking, false, out);
            } else {
                self.ftrace.waking_by(self.waker, &waking, out);
            }
        }
    }
}

pub fn idle_task() -> Task {
    Task { tid: 0, comm: Comm::new("swapper".into()) }
}

impl Writer<'_> {
    /// `None` past the limit. A CPU is unknown from the trace's start until its first switch.
    #[inline]
    pub(super) fn cpu(&mut self, cpu: Cpu) -> Option<&mut ShownCpu> {
        if !matches!(self.cpus.get(cpu.index()), Some(Some(_))) {
            self.open_cpu(cpu);
        }
        self.cpus.get_mut(cpu.index())?.as_mut()
    }

    #[cold]
    fn open_cpu(&mut self, cpu: Cpu) {
        if cpu.index() >= MAX_CPUS {
            self.cpu_past_limit = Some(cpu);
            return;
        }
        let (unknown, mut ftrace) = (self.stand_in(UNKNOWN, UNKNOWN.into()), Ftrace::new(cpu));
        for ts in [self.before_start(), self.start] {
            ftrace.switch(ts, State::Sleeping, &unknown, DEFAULT_PRIORITY, &mut self.out);
        }
        let (occupant, since, wakings) = (Occupant::Unknown, self.start, Vec::new());
        self.cpus.resize_with(self.cpus.len().max(cpu.index() + 1), || None);
        self.cpus[cpu.index()] =
            Some(ShownCpu { ftrace, occupant, since, unknown, wakings, waker: 0 });
    }

    pub(super) fn before_start(&self) -> Timestamp {
        self.start - Nanos(1)
    }

    /// Puts a thread that is on no CPU into `state`. Only a switch can do that, so it runs for no
    /// time. That happens on a real CPU before and after the trace, and else on the spare one.
    #[cold]
    pub(super) fn show_state(&mut self, utid: Utid, state: State, ts: Timestamp) {
        let before_start = self.before_start();
        let Some(thread) = self.threads.get_mut(utid) else { return };
        let mut date = thread.date(ts, None);
        let (ftrace, resumes) = match self.cpus.iter_mut().flatten().next() {
            Some(cpu) if thread.latest.is_none() && ts == self.start && before_start < ts => {
                date = before_start;
                (&mut cpu.ftrace, &cpu.unknown)
            }
            Some(cpu) if self.has_ended => {
                date = date.max(cpu.since);
                (&mut cpu.ftrace, &self.idle)
            }
            _ => {
                let open = || {
                    let mut spare = Ftrace::new(SPARE_CPU);
                    spare.switch(before_start, state, &self.idle, DEFAULT_PRIORITY, &mut self.out);
                    spare
                };
                (self.spare_cpu.get_or_insert_with(open), &self.idle)
            }
        };
        ftrace.switch(date, State::Runnable, &thread.task, DEFAULT_PRIORITY, &mut self.out);
        ftrace.switch(date, state, resumes, DEFAULT_PRIORITY, &mut self.out);
        thread.enter(state, date, None);
    }

    /// For a waker that is no thread, or not known.
    pub(super) fn wake_from_outside(&mut self, mut waker: Waker, waking: Waking) {
        if !self.interrupts.contains_key(&waker) {
            if self.interrupts.len() >= MAX_INTERRUPTS - 1 && waker != Waker::Unknown {
                waker = Waker::Interrupt;
            }
            self.open_interrupt(waker);
        }
        let Some(Interrupt { ftrace, task }) = self.interrupts.get_mut(&waker) else { return };
        match waker {
            Waker::Unknown => ftrace.waking_by(task.tid, &waking, &mut self.out),
            _ => ftrace.waking(waking, true, &mut self.out),
        }
    }

    #[cold]
    fn open_interrupt(&mut self, waker: Waker) {
        if self.interrupts.contains_key(&waker) {
            return;
        }
        let process = if waker == Waker::Unknown { UNKNOWN } else { "<interrupts>" };
        let task = self.stand_in(process, format!("<{}>", self.names.waker(waker)));
        let mut ftrace = Ftrace::new(Cpu(SPARE_CPU.0 - 1 - self.interrupts.len() as u16));
        let ts = self.before_start();
        ftrace.switch(ts, State::Runnable, &task, DEFAULT_PRIORITY, &mut self.out);
        self.interrupts.insert(waker, Interrupt { ftrace, task });
    }

    /// For an event whose CPU does not matter.
    pub(super) fn tracepoint(&mut self, ts: Timestamp, pid: u32, event: Tracepoint) {
        self.any_cpu.event(ts, pid, event, &mut self.out);
    }

    pub(super) fn flush_cpus(&mut self) {
        let real = self.cpus.iter_mut().flatten().map(|cpu| &mut cpu.ftrace);
        let interrupts = self.interrupts.values_mut().map(|interrupt| &mut interrupt.ftrace);
        let mut all: Vec<_> = real.chain(interrupts).chain(&mut self.spare_cpu).collect();
        all.sort_by_key(|ftrace| ftrace.cpu);
        all.into_iter().chain([&mut self.any_cpu]).for_each(|ftrace| ftrace.flush(&mut self.out));
    }
}
