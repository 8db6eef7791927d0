//! The kernel's own figures for each thread: audits, counter samples, and whom to sample next.

use schedtrace_common::{RecordKind, TaskKey, TaskRecord};

use super::task::name_of;
use super::{EventSink, Normaliser};
use crate::counters::{Target, TaskCounts};
use crate::timeline::*;

impl<S: EventSink> Normaliser<S> {
    pub(super) fn account_in_survey(&mut self, ts: Timestamp, key: TaskKey) {
        if self.closing
            || (self.live && self.tasks.get(&key).is_some_and(|task| !task.detail.audited))
        {
            self.account(ts, key);
        }
    }

    pub(super) fn account_at_exit(&mut self, ts: Timestamp, key: TaskKey) {
        if self.tasks.get(&key).is_some_and(|task| task.detail.record.kind == RecordKind::EXITED) {
            self.account(ts, key);
        }
    }

    /// Writes the figures in the task's latest record, which must be of this moment.
    pub(super) fn account(&mut self, ts: Timestamp, key: TaskKey) {
        let Some((thread, task)) =
            self.tasks.get_mut(&key).and_then(|task| Some((task.traced()?, task)))
        else {
            return;
        };
        let record = &task.detail.record;
        let waiting_ns = self.host.has_run_delay.then_some(record.waiting_ns);
        if self.live && record.switches != TaskRecord::UNSTEADY {
            task.detail.audited = true;
            let (switches, running, waiting) =
                (record.switches, Nanos(record.running_ns), waiting_ns.map(Nanos));
            self.sink.emit(Event::Audit(Audit { ts, thread, switches, running, waiting }.into()));
        }
        if self
            .options
            .counters
            .excludes((record.tid != 0).then_some(Tid(record.tid)), &name_of(&record.name))
        {
            return;
        }
        let counts = TaskCounts {
            running_ns: record.running_ns,
            waiting_ns,
            voluntary_switches: record.voluntary_switches,
            involuntary_switches: record.involuntary_switches,
            minor_faults: record.minor_faults,
            major_faults: record.major_faults,
        };
        for (counter, value) in self.options.counters.selection.pick(&counts) {
            let sample = Sample { ts, counter, owner: Owner::Thread(thread), value };
            if self.changes.admit(&sample) {
                self.sink.emit(Event::Sample(sample));
            }
        }
    }

    /// A sample that was read after its owner's exit may be of the next owner of that tid.
    pub(super) fn sample(&mut self, sample: Sample) {
        let is_alive = match sample.owner {
            Owner::Thread(_) | Owner::Process(_) => self.sampled.contains(&sample.owner),
            _ => true,
        };
        if self.started && is_alive && self.changes.admit(&sample) {
            self.sink.emit(Event::Sample(sample));
        }
    }

    pub(super) fn forget_samples(&mut self, owner: Owner) {
        self.changes.forget(owner);
        if self.sampled.remove(&owner) {
            self.errands.ended.push(owner);
        }
    }

    /// The threads in scope that have run since the last call.
    pub fn take_sampling_targets(&mut self) -> Vec<Target> {
        let running = self.cpus.iter().filter_map(|view| view.current);
        self.ran.extend(running.filter(|key| {
            self.tasks.get_mut(key).is_some_and(|task| !std::mem::replace(&mut task.has_run, true))
        }));
        let targets = self.ran.drain(..).filter_map(|key| {
            // The key may have a new owner, which is then listed again if it has run.
            let task = self.tasks.get_mut(&key).filter(|task| task.has_run)?;
            task.has_run = false;
            let (thread, info) = (task.traced()?, task.detail.described.as_ref()?);
            let (process, pid) = (info.upid, Pid(task.detail.record.pid));
            let target = Target { thread, process, tid: info.tid?, pid, name: info.name.clone() };
            self.sampled.extend([Owner::Thread(thread), Owner::Process(process)]);
            Some(target)
        });
        targets.collect()
    }

    /// Keeps the list of threads that ran from growing with dead ones while the sampler is busy.
    pub fn prune_sampling_targets(&mut self) {
        if self.ran.len() > 2 * self.tasks.len() {
            self.ran =
                self.tasks.iter().filter(|(_, task)| task.has_run).map(|(key, _)| *key).collect();
        }
    }
}
