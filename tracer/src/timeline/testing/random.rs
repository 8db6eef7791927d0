//! Random streams that keep every rule of `Event`, and between them use every variant.

use proptest::collection::vec;
use proptest::prelude::*;

use super::Script;
use crate::timeline::*;

/// With a hole, as after hotplug.
const CPUS: [u16; 3] = [0, 1, 5];
const NAMES: [&[u8]; 6] = [b"worker", b"a) b", b"\x1b[2J\n", b"\xff\xfe", b"", "日本語".as_bytes()];
const LEFT_AS: [State; 10] = [
    State::Sleeping,
    State::Preempted,
    State::Uninterruptible,
    State::UninterruptibleIo,
    State::Stopped,
    State::Traced,
    State::Idle,
    State::Parked,
    State::Dead,
    State::Zombie,
];
const SYSCALL: SyscallId = SyscallId(202);
const IRQ: IrqLine = IrqLine(24);
const CGROUP: CgroupId = CgroupId(7);

/// A whole stream, from `Start` to `End`.
pub(crate) fn stream() -> impl Strategy<Value = Vec<Event>> {
    (any::<u32>(), vec(any::<u64>(), 0..300)).prop_map(|(flags, steps)| {
        let mut machine = Machine::boot(Dice(flags.into()));
        steps.into_iter().for_each(|step| machine.step(&mut Dice(step)));
        machine.stop()
    })
}

/// Spends one random number on several choices.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        let roll = self.0 % limit;
        self.0 /= limit;
        roll
    }

    fn flip(&mut self) -> bool {
        self.below(2) == 1
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    fn maybe<T>(&mut self, value: T) -> Option<T> {
        self.flip().then_some(value)
    }
}

/// A thread as the stream has shown it so far.
#[derive(Clone, Copy)]
struct Task {
    utid: Utid,
    upid: Upid,
    state: State,
    in_scope: bool,
}

struct Machine {
    script: Script,
    enqueue: bool,
    scoped: bool,
    tasks: Vec<Task>,
    threads_declared: u32,
    processes_declared: u32,
    gaps: Vec<Option<Cpu>>,
}

impl Machine {
    fn boot(mut dice: Dice) -> Self {
        let (enqueue, scoped) = (dice.flip(), dice.flip());
        let mut script = Script::with(0, |info| {
            info.ts = Timestamp(1_000_000_000);
            info.cpus = CPUS.map(Cpu).into();
            (info.sees.enqueue, info.scoped) = (enqueue, scoped);
            info.scope = if scoped { "pid 100" } else { "system" }.into();
            (info.host, info.kernel) = (dice.maybe("db1".into()), dice.maybe("6.12.1".into()));
            info.boot_offset_ns = dice.maybe(-5);
            info.wall_offset_ns = dice.maybe(1_800_000_000_000_000_000);
        });
        script.push(|_| Event::Syscall { id: SYSCALL, name: "futex".into() });
        script.push(|_| Event::Irq { line: IRQ, name: "nvme0q1".into() });
        for (id, name, unit) in [(0, "faults", "count"), (1, "resident", "bytes")] {
            let (name, unit, description) = (name.into(), unit.into(), format!("The {name}."));
            let info =
                CounterInfo { id: CounterId(id), name, unit, cumulative: id == 0, description };
            script.push(|_| Event::Counter(Box::new(info)));
        }
        let (tasks, gaps) = (Vec::new(), Vec::new());
        Self { script, enqueue, scoped, tasks, threads_declared: 0, processes_declared: 0, gaps }
    }

    fn step(&mut self, dice: &mut Dice) {
        let action = dice.below(32);
        self.script.now = self.script.now + Nanos(dice.pick(&[0, 1, 700, 45_000, 3_000_000]));
        let (ts, cpu) = (self.script.now, Cpu(dice.pick(&CPUS)));
        if self.tasks.is_empty() || action < 2 {
            return self.spawn(dice, cpu);
        }
        let index = dice.below(self.tasks.len() as u64) as usize;
        let Task { utid: thread, upid, state, in_scope } = self.tasks[index];
        let in_sight = in_scope && self.gaps.is_empty();
        let event = match action {
            2..=11 if !self.gaps.contains(&Some(cpu)) => return self.switch(dice, cpu, index),
            12..=18 if in_sight && (state.is_blocked() || state == State::Unknown) => {
                self.tasks[index].state =
                    if self.enqueue { State::Waking } else { State::Runnable };
                Event::Wake(Wake { ts, thread, cpu, waker: self.waker(dice), created: false })
            }
            12..=20 if in_sight && state == State::Waking => {
                self.tasks[index].state = State::Runnable;
                Event::Enqueue { ts, thread, cpu }
            }
            19..=21 if in_sight && state != State::Running => {
                Event::Migrate { ts, thread, to: cpu }
            }
            22 | 23 if in_sight && state.waits_for_cpu() => {
                Event::Throttle { ts, thread, by: dice.maybe(CGROUP) }
            }
            22..=24 if in_sight && state.is_blocked() => {
                let (role, stack) = (dice.pick(&StackRole::ALL), StackId(dice.below(3) as u32));
                Event::WaitStack { ts, thread, role, stack }
            }
            25 if in_sight && state != State::Unknown && dice.flip() => {
                self.tasks[index].state = State::Unknown;
                self.script.retract(thread);
                return;
            }
            26 => return self.redeclare(dice, index),
            27 if dice.flip() => return self.open_gap(dice.maybe(cpu)),
            28 => {
                let (irq, softirq) = (Owner::Irq(IRQ), Owner::Softirq(Softirq(3)));
                let (thread, process) = (Owner::Thread(thread), Owner::Process(upid));
                let (cpu, cgroup) = (Owner::Cpu(cpu), Owner::Cgroup(CGROUP));
                let owner = dice.pick(&[thread, process, Owner::System, cpu, softirq, irq, cgroup]);
                let (counter, value) = match dice.flip() {
                    true => (CounterId(0), ts.0 as i64),
                    false => (CounterId(1), dice.pick(&[0, -3, 4096, i64::MAX])),
                };
                Event::Sample(Sample { ts, counter, owner, value })
            }
            29 if in_scope => {
                let (switches, running) = (ts.0 / 1_000_000, Nanos(ts.0 / 2));
                let waiting = dice.maybe(Nanos(ts.0 / 4));
                Event::Audit(Box::new(Audit { ts, thread, switches, running, waiting }))
            }
            _ => return self.close_gap(dice),
        };
        self.script.events.push(event);
    }

    fn waker(&self, dice: &mut Dice) -> Waker {
        let thread = Waker::Thread(dice.pick(&self.tasks).utid);
        let (irq, softirq) = (Waker::Irq(IRQ), Waker::Softirq(Softirq(3)));
        dice.pick(&[thread, thread, Waker::Timer, irq, softirq, Waker::Interrupt, Waker::Unknown])
    }

    fn spawn(&mut self, dice: &mut Dice, cpu: Cpu) {
        let (ts, utid) = (self.script.now, Utid(self.threads_declared));
        self.threads_declared += 1;
        let creator = (!self.tasks.is_empty()).then(|| dice.pick(&self.tasks));
        let (name, has_id) = (Name::from(dice.pick(&NAMES)), dice.below(8) > 0);
        let upid = creator.filter(|_| dice.flip()).map(|task| task.upid).unwrap_or_else(|| {
            let upid = Upid(self.processes_declared);
            self.processes_declared += 1;
            let (pid, parent) = (has_id.then_some(Pid(100 + utid.0)), creator.map(|t| t.upid));
            let info = ProcessInfo { ts, upid, pid, name: name.clone(), parent };
            self.script.push(|_| Event::Process(Box::new(info)));
            upid
        });
        let in_scope = !self.scoped || dice.below(3) > 0;
        let (tid, kernel_thread) = (has_id.then_some(Tid(100 + utid.0)), dice.below(4) == 0);
        let context = context(dice);
        let recorder = utid.0 % 7 == 6;
        let info =
            ThreadInfo { ts, utid, upid, tid, name, in_scope, kernel_thread, recorder, context };
        self.script.push(|_| Event::Thread(Box::new(info)));
        let mut task = Task { utid, upid, state: State::Unknown, in_scope };
        if in_scope && self.gaps.is_empty() {
            if let Some(creator) = creator.filter(|_| dice.flip()) {
                let waker = Waker::Thread(creator.utid);
                self.script
                    .push(|ts| Event::Wake(Wake { ts, thread: utid, cpu, waker, created: true }));
                task.state = State::Runnable;
            } else {
                task.state = self.snapshot(dice, task);
            }
        }
        self.tasks.push(task);
    }

    /// Returns the state in which the thread was found.
    fn snapshot(&mut self, dice: &mut Dice, task: Task) -> State {
        let stayed_put = task.state.is_blocked() && dice.flip();
        let any_state = dice.pick(&[State::Sleeping, State::Runnable, State::UninterruptibleIo]);
        let state = if stayed_put { task.state } else { any_state };
        let syscall = dice.maybe(SYSCALL).filter(|_| state.is_blocked());
        let (thread, cpu) = (task.utid, Cpu(dice.pick(&CPUS)));
        self.script
            .push(|ts| Event::Snapshot(Snapshot { ts, thread, state, cpu, syscall, stayed_put }));
        state
    }

    fn redeclare(&mut self, dice: &mut Dice, index: usize) {
        let task = &mut self.tasks[index];
        task.in_scope ^= self.scoped && dice.flip();
        if !task.in_scope && task.state != State::Running {
            task.state = State::Unknown;
        }
        self.script.redeclare(task.utid, |info| {
            (info.name, info.context) = (dice.pick(&NAMES).into(), context(dice));
            info.in_scope = task.in_scope;
        });
    }

    fn switch(&mut self, dice: &mut Dice, cpu: Cpu, index: usize) {
        let Task { utid, state, .. } = self.tasks[index];
        let can_run = matches!(state, State::Runnable | State::Preempted | State::Unknown)
            || (state != State::Running && !self.gaps.is_empty());
        let next = if can_run { Occupant::Thread(utid) } else { Occupant::Idle };
        let prev = self.script.occupant(cpu.0);
        if prev == next {
            return;
        }
        if prev == Occupant::Unknown {
            if can_run && state != State::Unknown {
                self.script.edge(cpu.0, Occupant::Idle);
                return;
            }
            self.script.edge(cpu.0, next);
        } else {
            let leaver = self.tasks.iter_mut().find(|task| Occupant::Thread(task.utid) == prev);
            let common = dice.below(3) > 0;
            let mut left_as = dice.pick(if common { &LEFT_AS[..2] } else { &LEFT_AS });
            match leaver {
                Some(task) if task.in_scope => {
                    let in_sight = self.gaps.is_empty() || left_as.has_exited();
                    task.state = if in_sight { left_as } else { State::Unknown };
                }
                Some(task) => (task.state, left_as) = (State::Unknown, State::Unknown),
                None => left_as = State::Unknown,
            }
            let priority = Priority(dice.pick(&[120, 139, 0, -1]));
            self.script.switch(cpu.0, left_as, next).amend(|switch| {
                switch.syscall = dice.maybe(SYSCALL).filter(|_| left_as.is_blocked());
                switch.next_priority = can_run.then_some(priority);
            });
        }
        if can_run {
            self.tasks[index].state = State::Running;
        }
        if let Some(dead) = self.tasks.iter().position(|task| task.state.has_exited()) {
            let Task { utid: thread, upid: process, .. } = self.tasks.remove(dead);
            self.script.push(|ts| Event::Exit { ts, thread });
            if self.tasks.iter().all(|task| task.upid != process) {
                self.script.push(|ts| Event::ProcessExit { ts, process });
            }
        }
    }

    fn open_gap(&mut self, cpu: Option<Cpu>) {
        if self.gaps.contains(&cpu) {
            return;
        }
        self.gaps.push(cpu);
        self.script.push(|ts| Event::Gap { ts, cpu });
        let occupant = cpu.map_or(Occupant::Unknown, |cpu| self.script.occupant(cpu.0));
        if let Some(cpu) = cpu.filter(|_| occupant != Occupant::Unknown) {
            self.script.edge(cpu.0, Occupant::Unknown);
        }
        for task in &mut self.tasks {
            if task.state.waits_for_cpu() || occupant == Occupant::Thread(task.utid) {
                task.state = State::Unknown;
            }
        }
    }

    fn close_gap(&mut self, dice: &mut Dice) {
        let Some(cpu) = self.gaps.pop() else { return };
        self.script.push(|ts| Event::GapEnd { ts, cpu, lost: dice.below(1000) });
        for index in 0..self.tasks.len() {
            let task = self.tasks[index];
            if self.gaps.is_empty() && task.in_scope && task.state != State::Running {
                let dice = &mut Dice(dice.0.rotate_right(index as u32 * 3));
                self.tasks[index].state = self.snapshot(dice, task);
            }
        }
    }

    /// Defines a cgroup and two stacks after their use, and the third stack never.
    fn stop(mut self) -> Vec<Event> {
        while !self.gaps.is_empty() {
            self.close_gap(&mut Dice(0x5eed));
        }
        let quota = Quota { runtime: Nanos::from_millis(10), period: Nanos::from_millis(100) };
        let cgroup = CgroupInfo { id: CGROUP, path: "/app.slice".into(), quota: Some(quota) };
        self.script.push(|_| Event::Cgroup(Box::new(cgroup)));
        let named = Frame { function: Some("io_schedule".into()), ..Frame::default() };
        let (module, build_id) = (Some("libc.so.6".into()), Some("0a1b".into()));
        let bare = Frame { function: None, module, build_id, offset: Some(0x1234) };
        for (id, frames) in [(0, vec![named.clone()]), (1, vec![bare, named])] {
            let stack = Stack { id: StackId(id), frames, cut_short: id == 1 };
            self.script.push(|_| Event::Stack(Box::new(stack)));
        }
        let mut events = self.script.end();
        if let Some(Event::End(end)) = events.last_mut() {
            end.stats.push((End::EVENTS_MISSED.into(), 2));
            end.notices.push("Kernel function names are hidden.".into());
        }
        events
    }
}

fn context(dice: &mut Dice) -> Context {
    let (policy, nice) = (dice.pick(&[0, 1]), dice.pick(&[0, -20]));
    let known = Context {
        policy: Some(policy),
        nice: Some(nice),
        affinity: Some("0-1,5".into()),
        cgroup: Some(CGROUP),
    };
    dice.maybe(known).unwrap_or_default()
}
