//! The rules of the stream, which the reader guarantees whatever it is given.

use std::collections::HashSet;

use crate::timeline::*;

#[derive(Default)]
struct Lifetimes(Vec<bool>);

impl Lifetimes {
    fn declare(&mut self, id: impl DenseId) {
        if id.index() == self.0.len() {
            self.0.push(true);
        }
        self.refer(id);
    }

    fn refer(&self, id: impl DenseId) {
        assert_eq!(self.0.get(id.index()), Some(&true), "id {} is not alive", id.index());
    }

    fn exit(&mut self, id: impl DenseId) {
        self.refer(id);
        self.0[id.index()] = false;
    }
}

pub fn assert_rules(events: &[Event]) {
    let [mut threads, mut processes, mut counters] = std::array::from_fn(|_| Lifetimes::default());
    let mut syscalls = HashSet::new();
    let cpu = |cpu: Cpu| assert!(cpu.index() < Cpu::LIMIT);
    assert!(events.iter().filter_map(Event::ts).is_sorted());
    for (index, event) in events.iter().enumerate() {
        assert_eq!(matches!(event, Event::Start(_)), index == 0);
        let syscall = |id: Option<SyscallId>| assert!(id.is_none_or(|id| syscalls.contains(&id)));
        match *event {
            Event::Start(ref info) => info.cpus.iter().copied().for_each(cpu),
            Event::End(_) => assert_eq!(index, events.len() - 1),
            Event::Process(ref info) => {
                info.parent.into_iter().for_each(|parent| processes.refer(parent));
                processes.declare(info.upid);
            }
            Event::Thread(ref info) => {
                processes.refer(info.upid);
                threads.declare(info.utid);
            }
            Event::Counter(ref info) => counters.declare(info.id),
            Event::Syscall { id, .. } => _ = syscalls.insert(id),
            Event::Switch(switch) => {
                cpu(switch.cpu);
                syscall(switch.syscall);
                for occupant in [switch.prev, switch.next] {
                    if let Occupant::Thread(thread) = occupant {
                        threads.refer(thread);
                    }
                }
            }
            Event::Wake(wake) => {
                cpu(wake.cpu);
                threads.refer(wake.thread);
                if let Waker::Thread(waker) = wake.waker {
                    threads.refer(waker);
                }
            }
            Event::Snapshot(snapshot) => {
                cpu(snapshot.cpu);
                syscall(snapshot.syscall);
                threads.refer(snapshot.thread);
            }
            Event::Enqueue { thread, cpu: to, .. } | Event::Migrate { thread, to, .. } => {
                cpu(to);
                threads.refer(thread);
            }
            Event::Throttle { thread, .. }
            | Event::Signal { thread, .. }
            | Event::Retract { thread, .. }
            | Event::WaitStack { thread, .. } => threads.refer(thread),
            Event::Audit(ref audit) => threads.refer(audit.thread),
            Event::Exit { thread, .. } => threads.exit(thread),
            Event::ProcessExit { process, .. } => processes.exit(process),
            Event::Gap { cpu: on, .. } | Event::GapEnd { cpu: on, .. } => {
                on.into_iter().for_each(cpu)
            }
            Event::Sample(sample) => {
                counters.refer(sample.counter);
                match sample.owner {
                    Owner::Thread(thread) => threads.refer(thread),
                    Owner::Process(process) => processes.refer(process),
                    Owner::Cpu(owner) => cpu(owner),
                    _ => {}
                }
            }
            Event::Glimpse(Glimpse { thread, .. }) => threads.refer(thread),
            Event::Usage(ref usage) => threads.refer(usage.thread),
            Event::Trigger(ref trigger) => {
                trigger.stall.and_then(|it| it.thread).into_iter().for_each(|it| threads.refer(it))
            }
            Event::Irq { .. } | Event::Cgroup(_) | Event::Stack(_) => {}
        }
    }
}
