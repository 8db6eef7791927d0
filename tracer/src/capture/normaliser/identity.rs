//! Lifetimes: which task is which, when each begins and ends, and how the trace describes it.

use schedtrace_common::*;

use super::task::{Process, Role, Task, found_state, name_of};
use super::wakeups::RawWaker;
use super::{EventSink, Normaliser};
use crate::capture::names::{Request, cgroup_id};
use crate::timeline::*;

impl<S: EventSink> Normaliser<S> {
    pub(super) fn task_record(&mut self, ts: Timestamp, record: &TaskRecord, late: bool) {
        let (key, kind) = (record.task, record.kind);
        let is_lifetime_edge = kind == RecordKind::CREATED || kind == RecordKind::EXITED;
        if !is_lifetime_edge && record.state & (TASK_NEW | TASK_DEAD) != 0 {
            return;
        }
        let known = self.tasks.get(&key).map(|task| &task.detail.record);
        let is_same = known.is_some_and(|known| is_same_lifetime(known, record));
        if late
            && !is_lifetime_edge
            && !known.is_some_and(|known| is_same && known.time <= record.time)
        {
            // Its task may have ended meanwhile, or a newer record has been applied.
            return;
        }
        if !is_same {
            // The address has a new owner, so the old one's exit was lost.
            self.end_task(ts, key);
            self.add_task(record);
        }
        self.update(ts, record);
        match kind {
            RecordKind::CREATED => self.created(ts, record),
            RecordKind::FOUND => {
                self.adopt_state(ts, record);
                self.account_in_survey(ts, key);
            }
            RecordKind::PROCESS_MOVED => self.move_siblings(ts, record),
            _ => {}
        }
    }

    fn add_task(&mut self, record: &TaskRecord) {
        let followed = self.inherits_following(record);
        let process = self.processes.entry(record.process).or_insert_with(|| Process {
            upid: None,
            pid: (record.pid != 0).then_some(Pid(record.pid)),
            name: name_of(&record.process_name),
            parent: record.parent,
            threads: 0,
            followed,
        });
        process.threads += 1;
        self.tasks.insert(record.task, Task::new(record));
        self.quotas.join(record.task, record.sched_group);
    }

    /// Takes over all that the record says but the task's state.
    pub(super) fn update(&mut self, ts: Timestamp, record: &TaskRecord) {
        let Some(task) = self.tasks.get_mut(&record.task) else { return };
        let old = std::mem::replace(&mut task.detail.record, *record);
        if record.kind == RecordKind::EXITED {
            // By now it may have been reaped, or have handed its tid to a thread that calls exec.
            let kept = &mut task.detail.record;
            (kept.tid, kept.pid, kept.cgroup, kept.sched_group) =
                (old.tid, old.pid, old.cgroup, old.sched_group);
            kept.facts = old.facts;
        } else if record.tid == 0 {
            // Reaping clears the ids that a namespace gives.
            (task.detail.record.tid, task.detail.record.pid) = (old.tid, old.pid);
        }
        task.role = Role::of(record);
        task.detail.resync = self.gaps.resyncs;
        if old.sched_group != task.detail.record.sched_group {
            self.quotas.leave(record.task, old.sched_group);
            self.quotas.join(record.task, record.sched_group);
            self.review_throttle(ts, record.task);
        }

        let name = name_of(&record.name);
        if let Some(process) = self.processes.get_mut(&record.process)
            && record.has(TaskRecord::LEADER)
            && process.name != name
        {
            process.name = name;
            if process.upid.is_some() {
                self.describe_process(ts, record.process);
            }
        }
        self.review_membership(ts, record.task);
    }

    fn created(&mut self, ts: Timestamp, record: &TaskRecord) {
        let Some(task) = self.tasks.get_mut(&record.task) else { return };
        task.switches = Some(0);
        if task.state == State::Unknown {
            self.account(ts, record.task);
            self.wake(ts, record.task, Cpu(record.cpu), RawWaker::Task(record.current), true);
        }
    }

    /// Believes the record's state, unless an event has told of it.
    pub(super) fn adopt_state(&mut self, ts: Timestamp, record: &TaskRecord) {
        let Some(task) =
            self.tasks.get_mut(&record.task).filter(|task| task.state == State::Unknown)
        else {
            return;
        };
        let (state, cpu) = (found_state(record), Cpu(record.cpu));
        if state == State::Running {
            // If the CPU is known, its last switch says better than a flag that lingers.
            if self.cpus[cpu.index()].current.is_none_or(|current| current == record.task) {
                self.find_on_cpu(ts, cpu, record.task);
            }
        } else if task.in_scope || !self.started {
            task.set_state(state, cpu, &mut self.cpus);
            task.syscall = record.syscall;
            task.switches = (state.is_blocked() && record.switches != TaskRecord::UNSTEADY)
                .then_some(record.switches);
            task.stayed_put = task.switches.is_some() && task.switches == task.detail.blocked_with;
            if self.live {
                self.publish_state(ts, record.task);
                self.show_cpu(ts, cpu);
            }
            if record.has(TaskRecord::THROTTLED) {
                self.task_throttled(ts, record.task, record.sched_group, record.limited_group);
            }
        }
    }

    /// Puts the task in the trace, or brings its description there up to date.
    #[cold]
    pub(super) fn describe(&mut self, ts: Timestamp, key: TaskKey) -> Option<Utid> {
        let process = self.tasks.get(&key).filter(|_| self.started)?.detail.record.process;
        let upid =
            self.processes.get(&process)?.upid.or_else(|| self.describe_process(ts, process))?;
        let in_use = self.tasks.iter().filter_map(|(_, task)| task.utid);
        let utid = self.tasks.get(&key)?.utid.unwrap_or_else(|| self.utids.take(in_use));
        let task = self.tasks.get_mut(&key)?;
        task.utid = Some(utid);
        let record = &task.detail.record;
        let info = ThreadInfo {
            ts: Timestamp(0),
            utid,
            upid,
            tid: (record.tid != 0).then_some(Tid(record.tid)),
            name: name_of(&record.name),
            in_scope: task.in_scope,
            kernel_thread: record.flags & PF_KTHREAD != 0,
            recorder: record.pid == self.host.own_pid.0,
            context: Context {
                policy: Some(record.policy),
                nice: Some(record.nice),
                affinity: cpu_list(&record.affinity, self.host.possible_cpus),
                cgroup: (record.cgroup != 0).then(|| cgroup_id(record.cgroup)),
            },
        };
        if record.cgroup != 0 && self.named_cgroups.insert(record.cgroup) {
            self.errands.names.push(Request::Cgroup(record.cgroup));
        }
        if task.detail.described.as_ref() != Some(&info) {
            task.detail.described = Some(info.clone());
            self.sink.emit(Event::Thread(ThreadInfo { ts, ..info }.into()));
        }
        Some(utid)
    }

    /// The task's id in the trace, which this may give it.
    #[inline]
    pub(super) fn utid(&mut self, ts: Timestamp, key: TaskKey) -> Option<Utid> {
        self.tasks.get(&key)?.utid.or_else(|| self.describe(ts, key))
    }

    fn describe_process(&mut self, ts: Timestamp, key: ProcessKey) -> Option<Upid> {
        let parent =
            self.processes.get(&self.processes.get(&key)?.parent).and_then(|parent| parent.upid);
        let in_use = self.processes.values().filter_map(|process| process.upid);
        let upid = self.processes.get(&key)?.upid.unwrap_or_else(|| self.upids.take(in_use));
        let process = self.processes.get_mut(&key)?;
        process.upid = Some(upid);
        let info = ProcessInfo { ts, upid, pid: process.pid, name: process.name.clone(), parent };
        self.sink.emit(Event::Process(info.into()));
        Some(upid)
    }

    pub(super) fn end_task(&mut self, ts: Timestamp, key: TaskKey) {
        if self.tasks.get(&key).is_none() {
            return;
        }
        self.retract(ts, key);
        let Some(task) = self.tasks.remove(&key) else { return };
        let record = &task.detail.record;
        self.quotas.leave(key, record.sched_group);
        if let Some(thread) = task.utid {
            self.sink.emit(Event::Exit { ts, thread });
            self.forget_samples(Owner::Thread(thread));
        }
        let Some(process) = self.processes.get_mut(&record.process) else { return };
        process.threads -= 1;
        self.stacks.process_ended(ts, process.pid.filter(|_| process.threads == 0));
        if process.threads == 0
            && let Some(process) =
                self.processes.remove(&record.process).and_then(|process| process.upid)
        {
            self.sink.emit(Event::ProcessExit { ts, process });
            self.forget_samples(Owner::Process(process));
        }
    }
}

/// A thread that calls exec takes over its leader's start time, along with its tid.
fn is_same_lifetime(known: &TaskRecord, record: &TaskRecord) -> bool {
    let took_over = record.has(TaskRecord::LEADER) && !known.has(TaskRecord::LEADER);
    known.start_time == record.start_time || (known.process == record.process && took_over)
}

/// `None` if the machine has more CPUs than the mask holds.
pub(super) fn cpu_list(mask: &[u8], possible_cpus: usize) -> Option<Box<str>> {
    let mask = mask.get(..possible_cpus.div_ceil(8))?;
    let cpus: Vec<usize> =
        (0..possible_cpus).filter(|cpu| mask[cpu / 8] & (1 << (cpu % 8)) != 0).collect();
    let ranges = cpus.chunk_by(|left, right| left + 1 == *right).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Some(ranges.collect::<Vec<_>>().join(",").into())
}
