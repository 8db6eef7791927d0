//! The latest word on everything that a stream has declared.

use std::collections::BTreeMap;

use super::*;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub trace: TraceInfo,
    pub processes: IdMap<Upid, Box<ProcessInfo>>,
    pub threads: IdMap<Utid, Box<ThreadInfo>>,
    pub counters: IdMap<CounterId, Box<CounterInfo>>,
    pub syscalls: BTreeMap<SyscallId, Box<str>>,
    pub irqs: BTreeMap<IrqLine, Box<str>>,
    pub cgroups: BTreeMap<CgroupId, Box<CgroupInfo>>,
    pub stacks: BTreeMap<StackId, Box<Stack>>,
    pub trigger: Option<Trigger>,
}

impl Catalog {
    #[inline]
    pub fn pid_of(&self, thread: &ThreadInfo) -> Option<Pid> {
        self.processes.get(thread.upid)?.pid
    }

    /// Keeps what the event declares, if anything.
    pub fn declare(&mut self, event: &Event) {
        match event {
            Event::Start(info) => self.trace = (**info).clone(),
            Event::Process(info) => drop(self.processes.insert(info.upid, info.clone())),
            Event::Thread(info) => drop(self.threads.insert(info.utid, info.clone())),
            Event::Counter(info) => drop(self.counters.insert(info.id, info.clone())),
            Event::Syscall { id, name } => drop(self.syscalls.insert(*id, name.clone())),
            Event::Irq { line, name } => drop(self.irqs.insert(*line, name.clone())),
            Event::Cgroup(info) => drop(self.cgroups.insert(info.id, info.clone())),
            Event::Stack(stack) => drop(self.stacks.insert(stack.id, stack.clone())),
            Event::Trigger(trigger) => self.trigger = Some(**trigger),
            _ => {}
        }
    }

    /// Drops the thread or process that the event ends, if any.
    pub fn forget(&mut self, event: &Event) {
        match *event {
            Event::Exit { thread, .. } => drop(self.threads.remove(thread)),
            Event::ProcessExit { process, .. } => drop(self.processes.remove(process)),
            _ => {}
        }
    }

    /// The opening of a stream that starts at `ts` and declares all of this.
    pub fn declarations(&self, ts: Timestamp) -> Vec<Event> {
        let mut events = vec![Event::Start(Box::new(TraceInfo { ts, ..self.trace.clone() }))];
        events.extend(self.counters.iter().map(|(_, info)| Event::Counter(info.clone())));
        events.extend(
            self.syscalls.iter().map(|(&id, name)| Event::Syscall { id, name: name.clone() }),
        );
        events
            .extend(self.irqs.iter().map(|(&line, name)| Event::Irq { line, name: name.clone() }));
        events.extend(self.cgroups.values().cloned().map(Event::Cgroup));
        events.extend(self.stacks.values().cloned().map(Event::Stack));
        events.extend(self.processes.iter().map(|(upid, info)| {
            let is_declared =
                |&parent: &Upid| parent < upid && self.processes.get(parent).is_some();
            let parent = info.parent.filter(is_declared);
            Event::Process(Box::new(ProcessInfo { ts, parent, ..(**info).clone() }))
        }));
        events.extend(
            (self.threads.iter())
                .map(|(_, info)| Event::Thread(Box::new(ThreadInfo { ts, ..(**info).clone() }))),
        );
        events
    }
}
