//! Turns perf's records into events. A thread that leaves a CPU to wait is unknown until it has one
//! again, since nothing tells when it woke.

mod threads;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Reach, Record, Rings};
use crate::capture::EventSink;
use crate::capture::proc::{Adoption, Identity, Place, Roster, TaskId, is_in_first_pid_namespace};
use crate::timeline::*;

#[derive(Default)]
pub struct Switches {
    pub adoptions: Vec<Adoption>,
    reach: Option<Reach>,
    followed: FxHashSet<Tid>,
    /// In an inner pid namespace, tid 0 is any outsider as well as an idle CPU.
    knows_idle: bool,
    cpus: Vec<CpuView>,
    open_gaps: usize,
    last_gap_end: Timestamp,
    /// A thread can be sighted, or switch, for a moment after its exit.
    exits: FxHashMap<Tid, Timestamp>,
    only_sampled: FxHashSet<Utid>,
}

#[derive(Clone, Copy, Default)]
struct CpuView {
    holder: Holder,
    /// How many threads in scope it has preempted, and not got back.
    waiting: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Holder {
    Thread(Tid),
    Idle,
    #[default]
    Unknown,
}

impl Switches {
    pub fn new(rings: Option<&Rings>) -> Self {
        let Some(rings) = rings else { return Self::default() };
        let cpus = rings.last_cpu().map_or(0, |cpu| cpu.index() + 1);
        Self {
            reach: Some(rings.reach),
            followed: rings.followed.clone(),
            knows_idle: is_in_first_pid_namespace(),
            cpus: vec![CpuView::default(); cpus],
            ..Self::default()
        }
    }

    pub fn record<S: EventSink>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        cpu: Cpu,
        record: Record,
    ) {
        match record {
            Record::Switch { prev, is_preempted, next } => {
                self.confirm(roster, ts, cpu, prev);
                self.switch(roster, ts, cpu, is_preempted, Some(next));
            }
            Record::Out { prev, is_preempted } => {
                self.confirm(roster, ts, cpu, prev);
                self.switch(roster, ts, cpu, is_preempted, None);
            }
            Record::In(next) => {
                if let Holder::Thread(tid) = self.cpus[cpu.index()].holder {
                    self.retract(roster, ts, tid);
                }
                self.switch(roster, ts, cpu, false, Some(next));
            }
            Record::Fork { child, creator } => self.fork(roster, ts, child, creator),
            Record::Rename { id, name } => self.rename(roster, ts, cpu, id, name),
            Record::Exit(id) => match roster.threads.get_mut(&id.tid) {
                // On a whole CPU its last switch is still to come.
                Some(member)
                    if self.reach == Some(Reach::Cpus)
                        && member.ledger.place() == Place::On(cpu) =>
                {
                    member.is_exiting = true;
                }
                _ => self.end(roster, ts, id.tid),
            },
            Record::Gap => {
                let is_hidden = |place| !matches!(place, Place::On(other) if other != cpu);
                let hidden = roster.threads.iter().filter(|(_, it)| is_hidden(it.ledger.place()));
                for tid in hidden.map(|(tid, _)| *tid).collect::<Vec<_>>() {
                    self.lose(roster, ts, tid);
                }
                self.edge(roster, ts, cpu, Holder::Unknown);
                self.open_gaps += 1;
                roster.sink.emit(Event::Gap { ts, cpu: Some(cpu) });
            }
            Record::Lost(lost) => {
                (self.open_gaps, self.last_gap_end) = (self.open_gaps.saturating_sub(1), ts);
                roster.sink.emit(Event::GapEnd { ts, cpu: Some(cpu), lost });
            }
        }
    }

    /// Makes `prev`, which is about to leave the CPU, its holder.
    fn confirm<S: EventSink>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        cpu: Cpu,
        prev: TaskId,
    ) {
        if let Holder::Thread(tid) = self.cpus[cpu.index()].holder {
            if tid == prev.tid || prev.tid.0 == u32::MAX {
                return;
            }
            self.retract(roster, ts, tid);
        }
        if let holder @ Holder::Thread(tid) = self.holder(roster, ts, prev, false) {
            self.retract(roster, ts, tid);
            self.edge(roster, ts, cpu, holder);
        }
    }

    fn switch<S: EventSink>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        cpu: Cpu,
        is_preempted: bool,
        next: Option<TaskId>,
    ) {
        let holder = self.cpus[cpu.index()].holder;
        let (mut prev_state, mut place, mut exited) = (State::Unknown, Place::Unseen, None);
        if let Holder::Thread(tid) = holder
            && let Some(member) = roster.threads.get_mut(&tid)
        {
            member.ledger.count_switch(is_preempted);
            exited = member.is_exiting.then_some(tid);
            if member.in_scope && is_preempted {
                prev_state = State::Preempted;
            }
            if member.in_scope && self.open_gaps == 0 {
                place = if is_preempted { Place::Preempted(cpu) } else { Place::Off };
            }
        }
        let prev = self.place(roster, ts, holder, place);
        let is_wanted = self.cpus[cpu.index()].waiting > 0;
        let next = next.map_or(Holder::Unknown, |next| self.holder(roster, ts, next, is_wanted));
        if let Holder::Thread(tid) = next {
            match roster.threads[&tid].ledger.place() {
                Place::On(_) => self.retract(roster, ts, tid),
                Place::Preempted(left) if left != cpu => {
                    let thread = roster.threads[&tid].utid;
                    roster.sink.emit(Event::Migrate { ts, thread, to: cpu });
                    self.stop_wanting(roster, ts, left);
                }
                _ => {}
            }
        }
        if (holder, next) != (Holder::Unknown, Holder::Unknown) {
            let switch = self.hand_over(roster, ts, cpu, prev, next);
            roster.sink.switch(Switch { prev_state, edge: false, ..switch });
        }
        exited.into_iter().for_each(|tid| self.end(roster, ts, tid));
    }

    /// A thread that the CPU preempted has found another, so its holder may be in nobody's way.
    fn stop_wanting<S: EventSink>(&mut self, roster: &mut Roster<S>, ts: Timestamp, cpu: Cpu) {
        let CpuView { holder, waiting } = self.cpus[cpu.index()];
        let is_target = matches!(holder, Holder::Thread(tid) if roster.threads.get(&tid).is_some_and(|it| it.in_scope));
        if waiting == 1 && !is_target && roster.options.scope.is_narrow() {
            self.edge(roster, ts, cpu, Holder::Unknown);
        }
    }

    /// An outsider is named only on a CPU that a thread in scope wants back.
    fn holder<S: EventSink>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        id: TaskId,
        is_wanted: bool,
    ) -> Holder {
        let known = roster.threads.get(&id.tid);
        if known.is_some_and(|member| member.in_scope) {
            return Holder::Thread(id.tid);
        }
        let is_system_wide = !roster.options.scope.is_narrow();
        match id.tid.0 {
            _ if self.reach != Some(Reach::Cpus) || !(is_system_wide || is_wanted) => {
                Holder::Unknown
            }
            0 if self.knows_idle => Holder::Idle,
            0 | u32::MAX => Holder::Unknown,
            _ if known.is_some() => Holder::Thread(id.tid),
            _ if self.exits.contains_key(&id.tid) => Holder::Unknown,
            _ => match Identity::read(&roster.options.counters.root, id) {
                Some(identity) => {
                    roster.declare(ts, &identity, is_system_wide);
                    Holder::Thread(id.tid)
                }
                None => {
                    self.exits.insert(id.tid, ts);
                    Holder::Unknown
                }
            },
        }
    }

    fn edge<S: EventSink>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        cpu: Cpu,
        next: Holder,
    ) {
        let holder = self.cpus[cpu.index()].holder;
        if holder != next {
            let prev = self.place(roster, ts, holder, Place::Unseen);
            let switch = self.hand_over(roster, ts, cpu, prev, next);
            roster.sink.switch(switch);
        }
    }

    fn hand_over<S>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        cpu: Cpu,
        prev: Occupant,
        next: Holder,
    ) -> Switch {
        self.cpus[cpu.index()].holder = next;
        let priority = match next {
            Holder::Thread(tid) => roster.threads.get(&tid).and_then(|member| member.priority),
            _ => None,
        };
        Switch::edge(ts, cpu, prev, self.place(roster, ts, next, Place::On(cpu)), priority)
    }

    fn place<S>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        holder: Holder,
        place: Place,
    ) -> Occupant {
        let member = match holder {
            Holder::Thread(tid) if let Some(member) = roster.threads.get_mut(&tid) => member,
            Holder::Idle => return Occupant::Idle,
            _ => return Occupant::Unknown,
        };
        if let Place::Preempted(cpu) = member.ledger.place() {
            self.cpus[cpu.index()].waiting -= 1;
        }
        match place {
            Place::Preempted(cpu) => self.cpus[cpu.index()].waiting += 1,
            Place::On(_) => {
                (member.is_watched, member.shown) = (true, None);
                member.ledger.has_short_runs = self.reach == Some(Reach::Threads);
            }
            _ => {}
        }
        member.ledger.enter(ts, place);
        Occupant::Thread(member.utid)
    }

    /// The thread proves not to be where we thought.
    fn retract<S: EventSink>(&mut self, roster: &mut Roster<S>, ts: Timestamp, tid: Tid) {
        let Some(member) = roster.threads.get_mut(&tid) else { return };
        match member.ledger.place() {
            Place::On(cpu) => self.cpus[cpu.index()].holder = Holder::Unknown,
            Place::Preempted(cpu) => self.cpus[cpu.index()].waiting -= 1,
            _ => return member.ledger.retract(),
        }
        member.ledger.retract();
        roster.sink.emit(Event::Retract { ts, thread: member.utid });
    }
}
