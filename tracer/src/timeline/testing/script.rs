//! Draws a timeline by hand.

use std::collections::BTreeMap;

use crate::timeline::*;

/// Appends events at its present time, and remembers who holds each CPU.
pub(crate) struct Script {
    pub events: Vec<Event>,
    pub now: Timestamp,
    occupants: BTreeMap<Cpu, Occupant>,
    threads: u32,
}

impl Script {
    /// A system-wide trace that starts at time 0 with its CPUs idle, and sees all but enqueues.
    pub fn new(cpus: u16) -> Self {
        Self::with(cpus, |_| {})
    }

    pub fn with(cpus: u16, adjust: impl FnOnce(&mut TraceInfo)) -> Self {
        let mut info = TraceInfo {
            source: Source::Ebpf,
            sees: Visibility {
                uninterruptible: true,
                migrations: true,
                enqueue: false,
                syscalls: true,
                blocked_functions: true,
                throttling: true,
                stacks: true,
                ..Visibility::default()
            },
            scope: "system".into(),
            cpus: (0..cpus).map(Cpu).collect(),
            ..TraceInfo::default()
        };
        adjust(&mut info);
        let (now, cpus) = (info.ts, info.cpus.clone());
        let events = vec![Event::Start(Box::new(info))];
        let mut script = Self { events, now, occupants: BTreeMap::new(), threads: 0 };
        cpus.iter().for_each(|cpu| _ = script.edge(cpu.0, Occupant::Idle));
        script
    }

    pub fn at(&mut self, ns: u64) -> &mut Self {
        self.now = Timestamp(ns);
        self
    }

    pub fn push(&mut self, make: impl FnOnce(Timestamp) -> Event) -> &mut Self {
        self.events.push(make(self.now));
        self
    }

    /// Declares a thread in a process of its own. Tids count from 100.
    pub fn thread(&mut self, name: &str) -> Utid {
        let (ts, number) = (self.now, self.threads);
        self.threads += 1;
        let (utid, upid, name) = (Utid(number), Upid(number), Name::from(name));
        let pid = Some(Pid(100 + number));
        let process = ProcessInfo { ts, upid, pid, name: name.clone(), parent: None };
        self.events.push(Event::Process(Box::new(process)));
        self.events.push(Event::Thread(Box::new(ThreadInfo {
            ts,
            utid,
            upid,
            tid: Some(Tid(100 + number)),
            name,
            in_scope: true,
            kernel_thread: false,
            recorder: false,
            context: Context::default(),
        })));
        utid
    }

    pub fn outsider(&mut self, name: &str) -> Utid {
        let thread = self.thread(name);
        if let Some(Event::Thread(info)) = self.events.last_mut() {
            info.in_scope = false;
        }
        thread
    }

    pub fn redeclare(&mut self, thread: Utid, change: impl FnOnce(&mut ThreadInfo)) -> &mut Self {
        let latest = self.events.iter().rev().find_map(|event| match event {
            Event::Thread(info) if info.utid == thread => Some(info.clone()),
            _ => None,
        });
        let mut info = latest.expect("the thread is declared");
        info.ts = self.now;
        change(&mut info);
        self.push(|_| Event::Thread(info))
    }

    pub fn occupant(&self, cpu: u16) -> Occupant {
        self.occupants.get(&Cpu(cpu)).copied().unwrap_or(Occupant::Unknown)
    }

    /// The CPU's occupant leaves in `prev_state`.
    pub fn switch(&mut self, cpu: u16, prev_state: State, next: Occupant) -> &mut Self {
        let prev = self.occupants.insert(Cpu(cpu), next).unwrap_or(Occupant::Unknown);
        let is_thread = |occupant| matches!(occupant, Occupant::Thread(_));
        self.push(|ts| {
            Event::Switch(Switch {
                ts,
                cpu: Cpu(cpu),
                prev,
                prev_state: if is_thread(prev) { prev_state } else { State::Unknown },
                syscall: None,
                next,
                next_priority: is_thread(next).then_some(Priority(120)),
                edge: false,
            })
        })
    }

    /// Changes the switch that was just added.
    pub fn amend(&mut self, change: impl FnOnce(&mut Switch)) -> &mut Self {
        let Some(Event::Switch(switch)) = self.events.last_mut() else { panic!("no switch") };
        change(switch);
        self
    }

    pub fn edge(&mut self, cpu: u16, next: Occupant) -> &mut Self {
        self.switch(cpu, State::Unknown, next).amend(|switch| switch.edge = true)
    }

    /// The thread takes the CPU, and preempts its occupant.
    pub fn run(&mut self, cpu: u16, thread: Utid) -> &mut Self {
        self.switch(cpu, State::Preempted, Occupant::Thread(thread))
    }

    /// The occupant leaves the CPU idle.
    pub fn leave(&mut self, cpu: u16, state: State) -> &mut Self {
        self.switch(cpu, state, Occupant::Idle)
    }

    pub fn wake(&mut self, thread: Utid, cpu: u16, waker: Waker) -> &mut Self {
        self.push(|ts| Event::Wake(Wake { ts, thread, cpu: Cpu(cpu), waker, created: false }))
    }

    pub fn found(&mut self, thread: Utid, state: State, stayed_put: bool) -> &mut Self {
        let cpu = Cpu(0);
        self.push(|ts| {
            Event::Snapshot(Snapshot { ts, thread, state, cpu, syscall: None, stayed_put })
        })
    }

    pub fn retract(&mut self, thread: Utid) -> &mut Self {
        self.occupants.retain(|_, occupant| *occupant != Occupant::Thread(thread));
        self.push(|ts| Event::Retract { ts, thread })
    }

    pub fn gap(&mut self, cpu: u16) -> &mut Self {
        self.push(|ts| Event::Gap { ts, cpu: Some(Cpu(cpu)) }).edge(cpu, Occupant::Unknown)
    }

    pub fn gap_end(&mut self, cpu: u16, lost: u64) -> &mut Self {
        self.push(|ts| Event::GapEnd { ts, cpu: Some(Cpu(cpu)), lost })
    }

    /// Ends the trace as the recorder does, and returns it.
    pub fn end(&mut self) -> Vec<Event> {
        for (cpu, occupant) in self.occupants.clone() {
            if occupant != Occupant::Unknown {
                self.edge(cpu.0, Occupant::Unknown);
            }
        }
        let reason = "duration reached".into();
        self.push(|ts| Event::End(Box::new(End { ts, reason, stats: vec![], notices: vec![] })));
        std::mem::take(&mut self.events)
    }
}
