//! Threads as they are created, sighted, renamed, lost from sight and ended.

use super::*;
use crate::text::units::counted;

impl Switches {
    /// A thread that has never switched shows its CPU in this way alone.
    pub fn seen<S: EventSink>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        tid: Tid,
        runs_on: Option<Cpu>,
    ) {
        let Some(member) = roster.threads.get_mut(&tid).filter(|_| self.reach.is_some()) else {
            return;
        };
        member.is_watched |= self.reach == Some(Reach::Cpus) || self.followed.remove(&tid);
        if !member.is_watched {
            self.only_sampled.insert(member.utid);
            return;
        }
        let is_certain = self.open_gaps == 0 && self.last_gap_end <= roster.quiet_until;
        let is_free =
            |cpu: &Cpu| self.cpus.get(cpu.index()).is_some_and(|it| it.holder == Holder::Unknown);
        if let Some(cpu) = runs_on.filter(is_free)
            && is_certain
            && member.ledger.place() == Place::Unseen
        {
            self.edge(roster, ts, cpu, Holder::Thread(tid));
        }
    }

    pub fn is_on(&self) -> bool {
        self.reach.is_some()
    }

    pub fn exit_of(&self, tid: Tid) -> Option<Timestamp> {
        self.exits.get(&tid).copied()
    }

    pub fn forget_exits_before(&mut self, ts: Timestamp) {
        self.exits.retain(|_, exit| *exit >= ts);
    }

    pub fn end<S: EventSink>(&mut self, roster: &mut Roster<S>, ts: Timestamp, tid: Tid) {
        self.lose(roster, ts, tid);
        roster.exit(ts, tid);
        self.followed.remove(&tid);
        if self.reach.is_some() {
            self.exits.insert(tid, ts);
        }
    }

    /// From here on, switches do not tell where the thread is.
    pub fn lose<S: EventSink>(&mut self, roster: &mut Roster<S>, ts: Timestamp, tid: Tid) {
        if let Some(Place::On(cpu)) = roster.threads.get(&tid).map(|it| it.ledger.place()) {
            self.edge(roster, ts, cpu, Holder::Unknown);
        }
        self.place(roster, ts, Holder::Thread(tid), Place::Unseen);
    }

    pub fn notice(&self) -> Option<String> {
        let threads = counted(self.only_sampled.len() as u64, "thread");
        (!self.only_sampled.is_empty()).then(|| {
            format!(
                "{threads} had only samples, and no switches: perf follows only this user's \
                 threads and what they create, as far as `ulimit -n` allows."
            )
        })
    }

    pub(super) fn fork<S: EventSink>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        id: TaskId,
        creator: TaskId,
    ) {
        let (scope, is_process) = (&roster.options.scope, id.pid != creator.pid);
        let is_command =
            scope.command.is_some() && is_process && creator.pid.0 == std::process::id();
        let is_narrow = scope.is_narrow();
        let model = roster.threads.get(&creator.tid).filter(|it| it.in_scope);
        let priority = model.and_then(|it| it.priority);
        let model = match model {
            _ if id.tid.0 == 0 => return,
            Some(member) => Some(member.identity.clone()),
            None if is_command || !is_narrow => {
                Identity::read(&roster.options.counters.root, creator)
            }
            None => None,
        };
        // A sweep can find a thread an instant before its record is written.
        if roster.threads.get(&id.tid).is_some_and(|it| it.ledger.placed_at() >= roster.quiet_until)
        {
            return;
        }
        self.end(roster, ts, id.tid);
        self.exits.remove(&id.tid);
        let Some(model) = model else { return };
        let parent = if is_process { Some(creator.pid) } else { model.parent };
        let member = roster.declare_new(ts, &Identity { id, parent, ..model });
        (member.is_watched, member.priority) = (true, priority);
        member.ledger.enter(ts, if self.open_gaps == 0 { Place::Created } else { Place::Unseen });
        if is_process && is_narrow {
            self.adoptions.push(Adoption { pid: id.pid, parent: creator.pid });
        }
    }

    pub(super) fn rename<S: EventSink>(
        &mut self,
        roster: &mut Roster<S>,
        ts: Timestamp,
        cpu: Cpu,
        id: TaskId,
        name: Name,
    ) {
        // A second thread that calls `exec` takes the tid of the first, which has exited.
        if let Holder::Thread(old) = self.cpus[cpu.index()].holder
            && !roster.threads.contains_key(&id.tid)
            && id.tid.0 == id.pid.0
            && roster.threads.get(&old).is_some_and(|it| it.identity.id.pid == id.pid)
            && let Some(member) = roster.threads.remove(&old)
        {
            roster.threads.insert(id.tid, member);
            self.cpus[cpu.index()].holder = Holder::Thread(id.tid);
        }
        if let Some(member) = roster.threads.get(&id.tid) {
            let (identity, in_scope) =
                (Identity { id, name, ..member.identity.clone() }, member.in_scope);
            roster.declare(ts, &identity, in_scope).renamed_at = ts;
        }
    }
}
