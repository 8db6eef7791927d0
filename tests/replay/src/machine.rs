//! A busy machine of any size, seeded, which fills rings as the eBPF programs do.
//!
//! Every thread is as likely to run as any other, which is the worst case for the caches.

use std::collections::VecDeque;

use bytemuck::Zeroable;
use fastrand::Rng;
use schedtrace::capture::merge::{Merge, Ring};
use schedtrace::capture::normaliser::Note;
use schedtrace::prefetch::prefetch;
use schedtrace::timeline::{Nanos, Timestamp};
use schedtrace_common::*;

const THREADS_PER_PROCESS: u32 = 20;
const FIRST_TID: u32 = 100;
/// The mean time between two switches of one CPU.
const TURN_NS: u64 = 125_000;
const SERVICES: [&str; 8] = ["api", "db", "cache", "queue", "search", "proxy", "batch", "log"];
const FUTEX: RawSyscall = RawSyscall(libc::SYS_futex as u16);
const FSYNC: RawSyscall = RawSyscall(libc::SYS_fsync as u16);

#[derive(Clone, Default)]
pub struct Slots(VecDeque<Slot>);

impl Ring for Slots {
    fn peek(&self, ahead: usize) -> Option<Slot> {
        self.0.get(ahead).copied()
    }

    fn advance(&mut self) {
        self.0.pop_front();
        // As the real ring does.
        if let Some(Slot([time, ..])) = self.0.get(4) {
            prefetch(time);
        }
    }

    fn free_read_slots(&mut self) {}
}

#[derive(Clone, Copy)]
struct Thread {
    cpu: u16,
    blocked: Option<OffCpu>,
}

#[derive(Clone, Default)]
struct RunQueue {
    current: Option<u32>,
    waiting: VecDeque<u32>,
}

pub struct Machine {
    pub now: Timestamp,
    pub rings: Vec<Slots>,
    pub events: u64,
    pub switches: u64,
    threads: Vec<Thread>,
    queues: Vec<RunQueue>,
    waiting: usize,
    random: Rng,
}

impl Machine {
    pub fn new(cpus: u16, threads: u32) -> Self {
        let mut random = Rng::with_seed(1);
        let asleep = |_| Thread { cpu: random.u16(..cpus), blocked: Some(OffCpu::Sleeping) };
        Self {
            now: Timestamp(1_000_000_000),
            rings: vec![Slots::default(); cpus.into()],
            events: 0,
            switches: 0,
            threads: (0..threads).map(asleep).collect(),
            queues: vec![RunQueue::default(); cpus.into()],
            waiting: 0,
            random,
        }
    }

    pub fn survey(&self, merge: &mut Merge<Note>) {
        for (number, thread) in (0..).zip(&self.threads) {
            merge.add(self.now, Note::Task(self.found(number, thread).into()));
        }
    }

    pub fn run_for(&mut self, period: Nanos, most_switches: u64) {
        let end = self.now + period;
        while self.now < end && self.switches < most_switches {
            let cpu = self.random.u16(..self.queues.len() as u16);
            // Wakeups keep about one thread waiting for each CPU.
            if self.waiting < self.queues.len() {
                self.wake_one(cpu);
            }
            self.switch(cpu);
        }
    }

    /// Most threads wake one of their own process. A disk ends an uninterruptible wait.
    fn wake_one(&mut self, cpu: u16) {
        let count = self.threads.len() as u32;
        let current = self.queues[usize::from(cpu)].current;
        let target = match current.filter(|_| self.random.u8(..10) < 7) {
            Some(own) => own - own % THREADS_PER_PROCESS + self.random.u32(..THREADS_PER_PROCESS),
            None => self.random.u32(..count),
        } % count;
        let thread = &mut self.threads[target as usize];
        let Some(state) = thread.blocked.take() else { return };
        let interrupt = WakeContext { flags: WakeContext::COUNT_HIGH, ..WakeContext::default() };
        let context = match state {
            OffCpu::UninterruptibleIo => WakeContext { irq_line: 25, ..interrupt },
            _ if current.is_some() && self.random.u8(..10) > 0 => WakeContext::default(),
            _ => WakeContext { flags: interrupt.flags | WakeContext::TIMER, ..interrupt },
        };
        let (task, from) = (key(Some(target)), thread.cpu);
        let waking = RawWaking { task, current: key(current), cpu: from, on_cpu: false, context };
        self.push(cpu, SlotEvent::Waking(waking));

        let other = self.random.u16(..self.queues.len() as u16);
        let load = |cpu: u16| self.queues[usize::from(cpu)].waiting.len();
        let to = if load(other) < load(from) { other } else { from };
        if to != from {
            self.threads[target as usize].cpu = to;
            self.push(cpu, SlotEvent::Migrate { task, to });
        }
        self.queues[usize::from(to)].waiting.push_back(target);
        self.waiting += 1;
    }

    fn switch(&mut self, cpu: u16) {
        let queue = &mut self.queues[usize::from(cpu)];
        let next = queue.waiting.pop_front();
        let prev = std::mem::replace(&mut queue.current, next);
        self.waiting -= usize::from(next.is_some());
        let (prev_state, syscall) = match (prev, self.random.u8(..100)) {
            (None, _) if next.is_none() => return,
            (None, _) => (OffCpu::Runnable, RawSyscall::UNKNOWN),
            (Some(prev), ..10) if next.is_some() => {
                queue.waiting.push_back(prev);
                self.waiting += 1;
                (OffCpu::Preempted, RawSyscall::UNKNOWN)
            }
            (Some(_), 10) => (OffCpu::UninterruptibleIo, FSYNC),
            (Some(_), _) => (OffCpu::Sleeping, FUTEX),
        };
        if let Some(prev) = prev.filter(|_| !prev_state.is_runnable()) {
            self.threads[prev as usize].blocked = Some(prev_state);
        }
        let (prev, next) = (key(prev), key(next));
        let switch =
            RawSwitch { prev, next, prev_state, being_woken: false, syscall, next_priority: 120 };
        self.switches += 1;
        self.now = self.now + Nanos(self.random.u64(..=2 * TURN_NS / self.queues.len() as u64));
        self.push(cpu, SlotEvent::Switch(switch));
    }

    fn push(&mut self, cpu: u16, event: SlotEvent) {
        self.now = self.now + Nanos(1);
        self.events += 1;
        self.rings[usize::from(cpu)].0.push_back(Slot::new(self.now.0, event));
    }

    fn found(&self, number: u32, thread: &Thread) -> TaskRecord {
        let (process, member) = (number / THREADS_PER_PROCESS, number % THREADS_PER_PROCESS);
        let service = SERVICES[process as usize % SERVICES.len()];
        let pid = FIRST_TID + number - member;
        let own_name = if member == 0 { service.into() } else { format!("{service}-{member}") };
        TaskRecord {
            kind: RecordKind::FOUND,
            time: self.now.0,
            task: key(Some(number)),
            process: ProcessKey { signal: pid.into(), tgid: pid.into() },
            tid: FIRST_TID + number,
            pid,
            start_time: number.into(),
            state: TASK_INTERRUPTIBLE,
            cpu: thread.cpu,
            syscall: FUTEX,
            priority: 120,
            facts: if member == 0 { TaskRecord::LEADER } else { 0 },
            name: comm(&own_name),
            process_name: comm(service),
            affinity: [0xff; AFFINITY_BYTES],
            ..Zeroable::zeroed()
        }
    }
}

/// Tasks lie about as far apart as in the kernel's slab.
fn key(thread: Option<u32>) -> TaskKey {
    thread.map_or(TaskKey::IDLE, |number| TaskKey::from_address((u64::from(number) + 1) * 9_792))
}

fn comm(name: &str) -> [u8; 16] {
    std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0))
}
