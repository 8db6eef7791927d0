//! Turns events into records.

mod declare;
mod derived;
mod notes;
mod text;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::key::Key;
use super::koid::{self, Generations};
use super::values::{Keyed, plain_state, thread_state};
use super::wire::{self, IDLE_WEIGHT, Koid, RecordWriter, Writer};
use crate::timeline::*;

/// Writes a stream of events, which starts with `Start`, into memory.
#[derive(Default)]
pub struct Encoder {
    out: Writer,
    threads: IdMap<Utid, ThreadEntry>,
    processes: IdMap<Upid, ProcessEntry>,
    generations: Generations,
    /// By CPU: who holds it, and since when.
    cpus: Vec<(Occupant, Timestamp)>,
    /// By `SyscallId`: the string index of its name.
    syscalls: Vec<Option<u16>>,
    /// The string indices of each counter's name and unit.
    counters: IdMap<CounterId, (u16, u16)>,
    /// How many strings follow the keys.
    strings: u16,
    named_stand_ins: FxHashSet<Koid>,
    open_gaps: BTreeMap<Option<Cpu>, Timestamp>,
    last_gap_end: Option<Timestamp>,
    only_samples: bool,
    started: Timestamp,
}

struct ThreadEntry {
    ids: wire::Thread,
    in_scope: bool,
    /// What other viewers take its state to be.
    shown: State,
}

struct ProcessEntry {
    koid: Koid,
    /// Its pid, until its main thread has taken its koid.
    unclaimed: Option<Pid>,
}

impl Encoder {
    #[inline(always)]
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Switch(switch) => self.switch(switch),
            Event::Wake(wake) => self.wake(wake),
            _ => self.other(event),
        }
    }

    /// Events of this thread are about to come.
    #[inline(always)]
    pub fn expect(&self, thread: Utid) {
        self.threads.expect(thread);
    }

    #[inline]
    pub fn pending_len(&self) -> usize {
        self.out.bytes.len()
    }

    /// Takes the records so far, all whole, and goes on in `empty`.
    pub fn swap(&mut self, mut empty: Vec<u8>) -> Vec<u8> {
        empty.clear();
        std::mem::replace(&mut self.out.bytes, empty)
    }

    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch) {
        let outgoing = self.occupant(switch.prev, switch.cpu, switch.prev_state);
        let incoming = self.occupant(switch.next, switch.cpu, State::Running);
        self.hand_over(switch.cpu, switch.next, switch.ts);
        let state = thread_state(switch.prev_state);
        let syscall = self.syscall_string(switch.syscall);
        let mut record =
            self.out.context_switch(switch.ts.0, switch.cpu.0, (outgoing, state), incoming);
        if switch.next == Occupant::Idle {
            record.signed(Key::IncomingWeight, IDLE_WEIGHT);
        } else if let Some(priority) = switch.next_priority {
            record.signed(Key::IncomingWeight, priority.0);
        }
        if switch.prev == Occupant::Idle {
            record.signed(Key::OutgoingWeight, IDLE_WEIGHT);
        }
        if plain_state(state) != switch.prev_state {
            record.indexed(Key::State, switch.prev_state.key());
        }
        record.optional(RecordWriter::indexed, Key::Syscall, syscall).flag(Key::Edge, switch.edge);
    }

    #[inline(always)]
    pub fn wake(&mut self, wake: &Wake) {
        let waker = match wake.waker {
            Waker::Thread(thread) => self.koid(thread),
            Waker::Timer => koid::TIMER,
            Waker::Interrupt => koid::INTERRUPT,
            Waker::Unknown => koid::UNKNOWN_WAKER,
            Waker::Irq(line) => self.irq_stand_in(line),
            Waker::Softirq(vector) => self.softirq_stand_in(vector),
        };
        let Some(thread) = self.threads.get_mut(wake.thread) else { return };
        let mut record = self.out.thread_wakeup(wake.ts.0, wake.cpu.0, thread.ids.thread);
        record.koid(Key::Waker, waker).flag(Key::Created, wake.created);
        if thread.in_scope && self.open_gaps.is_empty() && thread.shown != State::Running {
            thread.shown = State::Runnable;
        } else {
            // Perfetto ignores such a wakeup, which would start an unseen wait or shorten a run.
            record.signed(Key::Weight, IDLE_WEIGHT);
        }
    }

    #[inline(always)]
    fn occupant(&mut self, occupant: Occupant, cpu: Cpu, shown: State) -> Koid {
        match occupant {
            Occupant::Idle => koid::IDLE,
            Occupant::Thread(utid) if let Some(thread) = self.threads.get_mut(utid) => {
                thread.shown = shown;
                thread.ids.thread
            }
            _ => self.unknown_stand_in(cpu),
        }
    }

    #[inline(always)]
    fn hand_over(&mut self, cpu: Cpu, to: Occupant, ts: Timestamp) {
        if cpu.index() >= self.cpus.len() {
            self.cpus.resize(cpu.index() + 1, (Occupant::Idle, ts));
        }
        self.cpus[cpu.index()] = (to, ts);
    }

    #[inline(always)]
    fn koid(&self, thread: Utid) -> Koid {
        self.threads.get(thread).map_or(koid::UNKNOWN_WAKER, |thread| thread.ids.thread)
    }

    #[inline(always)]
    fn syscall_string(&self, syscall: Option<SyscallId>) -> Option<u16> {
        *self.syscalls.get(usize::from(syscall?.0))?
    }
}
