//! Turns sightings into events, and keeps the threads and processes that have been declared.

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::{Identity, Sighting};
use super::ledger::{Ledger, Place};
use crate::capture::names::syscall_name;
use crate::capture::{EventSink, Options};
use crate::counters::{Changes, Target};
use crate::timeline::*;

pub struct Member {
    pub utid: Utid,
    pub identity: Identity,
    pub in_scope: bool,
    pub priority: Option<Priority>,
    pub ledger: Ledger,
    /// Its switches reach us.
    pub is_watched: bool,
    pub is_exiting: bool,
    pub renamed_at: Timestamp,
    /// The glimpse that stands.
    pub shown: Option<(State, Option<SyscallId>, Option<StackId>)>,
}

struct Process {
    upid: Upid,
    name: Name,
    threads: usize,
}

pub struct Roster<S> {
    pub sink: S,
    pub options: Options,
    pub threads: FxHashMap<Tid, Box<Member>>,
    /// When the last whole sweep began. A thread that it did not tell of had not run since.
    pub quiet_until: Timestamp,
    /// The threads in scope that were seen to be new.
    pub births: u64,
    /// For the sampler of counters: whom to read, and whom to forget.
    pub ran: FxHashMap<Tid, Target>,
    pub ended: Vec<Owner>,
    pub changes: Changes,
    processes: FxHashMap<Pid, Process>,
    living: FxHashSet<Owner>,
    declared: (usize, usize),
    syscalls: FxHashSet<SyscallId>,
    functions: FxHashMap<Name, StackId>,
    throttling_counters: [CounterId; 2],
}

impl<S: EventSink> Roster<S> {
    /// Starts the trace.
    pub fn new(info: TraceInfo, options: Options, sees_throttling: bool, mut sink: S) -> Self {
        sink.emit(Event::Start(info.into()));
        let mut counters = options.counters.selection.declarations();
        let ids = [0, 1].map(|offset| CounterId::from_index(counters.len() + offset));
        let throttling = [
            (CounterInfo::THROTTLED_TIME, "ns", "Time that its quota withheld, summed over CPUs."),
            (CounterInfo::THROTTLED_PERIODS, "count", "Periods in which its quota ran out."),
        ];
        let declare = |(id, (name, unit, description)): (_, (&str, &str, &str))| CounterInfo {
            id,
            name: name.into(),
            unit: unit.into(),
            cumulative: true,
            description: description.into(),
        };
        counters.extend(ids.into_iter().zip(throttling).filter(|_| sees_throttling).map(declare));
        counters.into_iter().for_each(|info| sink.emit(Event::Counter(info.into())));
        Self {
            sink,
            changes: Changes::new(&options.counters.selection),
            options,
            threads: FxHashMap::default(),
            quiet_until: Timestamp(0),
            births: 0,
            ran: FxHashMap::default(),
            ended: Vec::new(),
            processes: FxHashMap::default(),
            living: FxHashSet::default(),
            declared: (0, 0),
            syscalls: FxHashSet::default(),
            functions: FxHashMap::default(),
            throttling_counters: ids,
        }
    }

    /// Declares a thread, or what is new of it.
    pub fn declare(&mut self, ts: Timestamp, identity: &Identity, in_scope: bool) -> &mut Member {
        let tid = identity.id.tid;
        let known = self.threads.get(&tid);
        if known.is_none_or(|it| it.identity != *identity || it.in_scope != in_scope) {
            let upid = self.declare_process(ts, identity, known.is_none());
            let member = self.threads.entry(tid).or_insert_with(|| {
                let utid = Utid::from_index(self.declared.0);
                self.declared.0 += 1;
                self.living.insert(Owner::Thread(utid));
                Box::new(Member {
                    utid,
                    identity: identity.clone(),
                    in_scope,
                    priority: None,
                    ledger: Ledger::new(utid, ts),
                    is_watched: false,
                    is_exiting: false,
                    renamed_at: Timestamp(0),
                    shown: None,
                })
            });
            (member.identity, member.in_scope) = (identity.clone(), in_scope);
            let Identity { name, kernel_thread, context, .. } = identity.clone();
            let (utid, tid) = (member.utid, Some(tid));
            let recorder = identity.id.pid == Pid(std::process::id());
            let info = ThreadInfo {
                ts,
                utid,
                upid,
                tid,
                name,
                in_scope,
                kernel_thread,
                recorder,
                context,
            };
            self.sink.emit(Event::Thread(info.into()));
        }
        self.threads.get_mut(&tid).expect("it has been declared")
    }

    fn declare_process(&mut self, ts: Timestamp, thread: &Identity, is_new_thread: bool) -> Upid {
        let (pid, name) = (thread.id.pid, &thread.name);
        let parent = thread.parent.and_then(|parent| Some(self.processes.get(&parent)?.upid));
        let process = self.processes.entry(pid).or_insert_with(|| {
            let upid = Upid::from_index(self.declared.1);
            self.declared.1 += 1;
            self.living.insert(Owner::Process(upid));
            Process { upid, name: name.clone(), threads: 0 }
        });
        if process.threads == 0 || (thread.id.tid.0 == pid.0 && process.name != *name) {
            process.name = name.clone();
            let info =
                ProcessInfo { ts, upid: process.upid, pid: Some(pid), name: name.clone(), parent };
            self.sink.emit(Event::Process(info.into()));
        }
        process.threads += usize::from(is_new_thread);
        process.upid
    }

    pub fn declare_new(&mut self, ts: Timestamp, identity: &Identity) -> &mut Member {
        self.births += 1;
        let member = self.declare(ts, identity, true);
        member.ledger.start_from_zero();
        member
    }

    pub fn see(&mut self, ts: Timestamp, sighting: &Sighting) {
        let Sighting { ref identity, state, counts, syscall, .. } = *sighting;
        let function = sighting.function.as_ref().map(|name| self.function(name));
        if let Some(id) = syscall.filter(|&id| self.syscalls.insert(id)) {
            self.sink.emit(Event::Syscall { id, name: syscall_name(id) });
        }
        let quiet_until = self.quiet_until;
        let member = self.declare(ts, identity, true);
        let (thread, is_first) =
            (member.utid, member.priority.replace(sighting.priority).is_none());
        let usages = member.ledger.read(ts, counts, state, quiet_until);
        // A sample is of no use once a switch has overtaken it.
        let is_current =
            member.ledger.place() != Place::Off || member.ledger.placed_at() <= sighting.began;
        let found = Some((state, syscall, function));
        if is_current && !state.has_exited() && std::mem::replace(&mut member.shown, found) != found
        {
            self.sink.emit(Event::Glimpse(Glimpse { ts, thread, state, syscall, function }));
        }
        let has_run = !is_first || usages[1].is_some();
        usages.into_iter().flatten().for_each(|usage| self.sink.emit(Event::Usage(usage.into())));

        let (tid, pid, name) = (identity.id.tid, identity.id.pid, &identity.name);
        if self.options.counters.excludes(Some(tid), name) {
            return;
        }
        for (counter, value) in self.options.counters.selection.pick(&counts) {
            let sample = Sample { ts, counter, owner: Owner::Thread(thread), value };
            if self.changes.admit(&sample) {
                self.sink.emit(Event::Sample(sample));
            }
        }
        if let Some(process) = self.processes.get(&pid).filter(|_| has_run) {
            let target = Target { thread, process: process.upid, tid, pid, name: name.clone() };
            self.ran.insert(tid, target);
        }
    }

    fn function(&mut self, name: &Name) -> StackId {
        if let Some(&id) = self.functions.get(name) {
            return id;
        }
        let id = StackId(self.functions.len() as u32);
        self.functions.insert(name.clone(), id);
        let frames = vec![Frame { function: Some(name.clone()), ..Frame::default() }];
        self.sink.emit(Event::Stack(Stack { id, frames, cut_short: true }.into()));
        id
    }

    /// A sample that was read after its owner's exit may be of the next owner of that tid.
    pub fn sample(&mut self, sample: Sample) {
        let is_task = matches!(sample.owner, Owner::Thread(_) | Owner::Process(_));
        if (!is_task || self.living.contains(&sample.owner)) && self.changes.admit(&sample) {
            self.sink.emit(Event::Sample(sample));
        }
    }

    pub fn throttled(&mut self, ts: Timestamp, cgroup: CgroupId, time: Nanos, periods: u64) {
        for (counter, value) in self.throttling_counters.into_iter().zip([time.0, periods]) {
            self.sample(Sample {
                ts,
                counter,
                owner: Owner::Cgroup(cgroup),
                value: value.cast_signed(),
            });
        }
    }

    /// Writes what can be said of a thread that will not be read again.
    pub fn settle(&mut self, ts: Timestamp, tid: Tid) {
        let member = self.threads.get_mut(&tid);
        if let Some(usage) = member.and_then(|it| it.ledger.close(ts, self.quiet_until)) {
            self.sink.emit(Event::Usage(usage.into()));
        }
    }

    pub fn leave(&mut self, ts: Timestamp, tid: Tid) {
        self.settle(ts, tid);
        self.ran.remove(&tid);
        if let Some(identity) = self.threads.get(&tid).map(|member| member.identity.clone()) {
            self.declare(ts, &identity, false).shown = None;
        }
    }

    pub fn exit(&mut self, ts: Timestamp, tid: Tid) {
        self.settle(ts, tid);
        self.ran.remove(&tid);
        let Some(member) = self.threads.remove(&tid) else { return };
        self.sink.emit(Event::Exit { ts, thread: member.utid });
        self.forget(Owner::Thread(member.utid));
        let pid = member.identity.id.pid;
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.threads -= 1;
        if process.threads == 0 {
            let process = process.upid;
            self.processes.remove(&pid);
            self.sink.emit(Event::ProcessExit { ts, process });
            self.forget(Owner::Process(process));
        }
    }

    fn forget(&mut self, owner: Owner) {
        self.living.remove(&owner);
        self.changes.forget(owner);
        self.ended.push(owner);
    }
}
