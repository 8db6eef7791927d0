//! Plays another program's scheduling records in order of time. Where they contradict each other,
//! the time in doubt becomes unknown.

use std::collections::BTreeSet;

use super::*;
use crate::fxt::values::plain_state;
use crate::timeline::*;

/// How far to look, among steps of one timestamp, for the one that must come first.
const TIE_REACH: usize = 64;

impl Foreign {
    pub fn replay(mut self, outcome: &mut ReadOutcome, each: &mut dyn FnMut(&Event)) -> Result<()> {
        let mut steps = std::mem::take(&mut self.steps);
        steps.sort_by_key(|step| step.ts);
        let has_loss = outcome.fault.is_some() || outcome.skipped.contains_key(BUFFERS_FILLED_UP);
        mark_sequels(&mut steps, has_loss);
        let Some(now) = steps.first().map(|step| step.ts).or(self.earliest_other) else {
            return Ok(());
        };
        let cpus: BTreeSet<_> = steps.iter().map(|step| step.cpu).collect();
        let cpus = cpus.into_iter().collect();
        let info = TraceInfo { ts: now, scope: "unknown".into(), cpus, ..TraceInfo::default() };
        each(&Event::Start(Box::new(info)));

        let mut replay = Replay {
            file: &self,
            outcome,
            each,
            now,
            utids: HashMap::default(),
            upids: HashMap::default(),
            threads: Vec::new(),
            cpus: vec![Occupant::Unknown; Cpu::LIMIT],
        };
        for index in 0..steps.len() {
            replay.break_tie(&mut steps[index..]);
            replay.step(steps[index]);
            limits::FOREIGN_OBJECTS.check(replay.threads.len())?;
        }
        // Threads that never ran still have names, and other records that refer to them.
        let scheduled: foldhash::HashSet<_> = steps.iter().flat_map(|s| [s.from, s.to]).collect();
        let rest: BTreeSet<_> = self.threads.keys().filter(|k| !scheduled.contains(k)).collect();
        for &koid in rest {
            replay.thread(koid);
        }
        Ok(())
    }
}

fn mark_sequels(steps: &mut [Step], has_loss: bool) {
    let mut next_outgoing = vec![None; Cpu::LIMIT];
    for step in steps.iter_mut().rev().filter(|step| step.switch.is_some()) {
        step.sequel = match next_outgoing[step.cpu.index()].replace(step.from) {
            Some(next) if next != step.to => Sequel::Contradicts,
            None if has_loss => Sequel::Lost,
            _ => Sequel::Agrees,
        };
    }
}

struct Replay<'a> {
    file: &'a Foreign,
    outcome: &'a mut ReadOutcome,
    each: &'a mut dyn FnMut(&Event),
    now: Timestamp,
    utids: HashMap<Koid, Utid>,
    upids: HashMap<Koid, Upid>,
    /// By utid: its state, and the CPU that it last ran on.
    threads: Vec<(State, Cpu)>,
    cpus: Vec<Occupant>,
}

impl Replay<'_> {
    /// If the first step's thread leaves another CPU at the same moment, brings that step forward.
    fn break_tie(&self, steps: &mut [Step]) {
        let first = steps[0];
        let Some(utid) = self.utids.get(&first.to) else { return };
        let (State::Running, cpu) = self.threads[utid.index()] else { return };
        let mut ties = steps.iter().take(TIE_REACH).take_while(|step| step.ts == first.ts);
        if let Some(index) = ties.position(|step| step.switch.is_some() && step.cpu == cpu)
            && steps[index].from == first.to
        {
            steps[..=index].rotate_right(1);
        }
    }

    fn step(&mut self, step: Step) {
        self.now = step.ts;
        match step.switch {
            Some(state) => self.switch(step, plain_state(state)),
            None => self.wake(step),
        }
        if step.sequel == Sequel::Lost {
            self.hand_over(step.cpu, State::Unknown, Occupant::Unknown, true);
        }
    }

    fn wake(&mut self, step: Step) {
        let Some(thread) = self.thread(step.to) else { return };
        let waker = self.thread(step.from).filter(|waker| *waker != thread);
        let waker = waker.map_or(Waker::Unknown, Waker::Thread);
        let state = &mut self.threads[thread.index()].0;
        if state.is_blocked() || *state == State::Unknown {
            *state = State::Runnable;
            (self.each)(&Event::Wake(Wake {
                ts: step.ts,
                thread,
                cpu: step.cpu,
                waker,
                created: false,
            }));
        } else {
            self.outcome.count("wakeups_of_awake_threads", 1);
        }
    }

    fn switch(&mut self, step: Step, state: State) {
        let cpu = step.cpu;
        let prev = self.thread(step.from).map_or(Occupant::Idle, Occupant::Thread);
        let mut next = self.thread(step.to).map_or(Occupant::Idle, Occupant::Thread);
        if self.cpus[cpu.index()] != prev {
            if let Occupant::Thread(thread) = self.cpus[cpu.index()] {
                self.retract(thread, MISSING_SWITCHES);
            }
            if let Occupant::Thread(thread) = prev {
                self.retract(thread, MISSING_SWITCHES);
            }
            self.hand_over(cpu, State::Unknown, prev, true);
        }
        match next {
            // An idle stretch cannot be retracted later.
            Occupant::Idle if step.sequel == Sequel::Contradicts => next = Occupant::Unknown,
            _ if next == prev => return,
            Occupant::Thread(thread) => match self.threads[thread.index()].0 {
                State::Running => self.retract(thread, MISSING_SWITCHES),
                state if state.waits_for_cpu() => {}
                _ => self.retract(thread, "missing_wakeups"),
            },
            _ => {}
        }
        let Occupant::Thread(thread) = prev else {
            return self.hand_over(cpu, State::Unknown, next, next == Occupant::Unknown);
        };
        self.hand_over(cpu, state, next, false);
        if state == State::Dead {
            self.utids.remove(&step.from);
            (self.each)(&Event::Exit { ts: step.ts, thread });
        }
    }

    fn hand_over(&mut self, cpu: Cpu, prev_state: State, next: Occupant, edge: bool) {
        let prev = std::mem::replace(&mut self.cpus[cpu.index()], next);
        for (occupant, state) in [(prev, prev_state), (next, State::Running)] {
            if let Occupant::Thread(thread) = occupant {
                self.threads[thread.index()] = (state, cpu);
            }
        }
        // A weight is no Linux priority, so the priority is unknown.
        let (ts, syscall, next_priority) = (self.now, None, None);
        let switch = Switch { ts, cpu, prev, prev_state, syscall, next, next_priority, edge };
        (self.each)(&Event::Switch(switch));
    }

    fn retract(&mut self, thread: Utid, reason: &'static str) {
        let (state, cpu) = &mut self.threads[thread.index()];
        match std::mem::replace(state, State::Unknown) {
            State::Unknown => return,
            State::Running => self.cpus[cpu.index()] = Occupant::Unknown,
            _ => {}
        }
        self.outcome.count(reason, 1);
        (self.each)(&Event::Retract { ts: self.now, thread });
    }

    /// Declares the thread if it is new. `None` for an idle thread.
    fn thread(&mut self, koid: Koid) -> Option<Utid> {
        if let Some(&utid) = self.utids.get(&koid) {
            return Some(utid);
        }
        let described = self.file.threads.get(&koid).filter(|t| koid != NOBODY && !t.is_idle)?;
        let (utid, upid) = (Utid::from_index(self.threads.len()), self.process(described.process));
        self.utids.insert(koid, utid);
        self.threads.push((State::Unknown, Cpu(0)));
        (self.each)(&Event::Thread(Box::new(ThreadInfo {
            ts: self.now,
            utid,
            upid,
            tid: koid.0.try_into().ok().map(Tid),
            name: described.name.clone(),
            in_scope: true,
            kernel_thread: false,
            recorder: false,
            context: Context::default(),
        })));
        Some(utid)
    }

    /// Threads of no known process share one without a pid.
    fn process(&mut self, koid: Koid) -> Upid {
        let upid = Upid::from_index(self.upids.len());
        *self.upids.entry(koid).or_insert_with(|| {
            let pid = koid.0.try_into().ok().filter(|_| koid != NOBODY).map(Pid);
            let name = self.file.processes.get(&koid).cloned().unwrap_or_default();
            let info = ProcessInfo { ts: self.now, upid, pid, name, parent: None };
            (self.each)(&Event::Process(Box::new(info)));
            upid
        })
    }
}

const MISSING_SWITCHES: &str = "missing_switches";
