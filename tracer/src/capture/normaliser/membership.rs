//! Who is in scope.

use schedtrace_common::{ProcessKey, RecordKind, TASK_DEAD, TASK_NEW, TaskKey, TaskRecord};

use super::{EventSink, Normaliser};
use crate::timeline::*;

impl<S: EventSink> Normaliser<S> {
    /// Whether a process that is first seen in this record is followed.
    pub(super) fn inherits_following(&self, record: &TaskRecord) -> bool {
        // With CLONE_PARENT, the creator is not the parent.
        let creator =
            self.tasks.get(&record.current).filter(|_| record.kind == RecordKind::CREATED);
        self.passes_on_following(
            creator.map_or(record.parent, |creator| creator.detail.record.process),
        ) && record.pid != self.host.own_pid.0
    }

    fn passes_on_following(&self, parent: ProcessKey) -> bool {
        self.processes.get(&parent).is_some_and(|parent| {
            let starts_command = self.started && self.options.scope.command.is_some();
            parent.followed || (starts_command && parent.pid == Some(self.host.own_pid))
        })
    }

    /// A survey lists tasks in no useful order, so descent is settled once it is complete.
    pub(super) fn follow_descendants(&mut self) {
        loop {
            let joining = self.processes.iter().filter(|(_, process)| {
                // Later, a pid may belong to someone else.
                let is_target = !self.started
                    && process.pid.is_some_and(|pid| self.options.scope.pids.contains(&pid));
                !process.followed
                    && process.pid != Some(self.host.own_pid)
                    && (is_target || self.passes_on_following(process.parent))
            });
            let joining: Vec<ProcessKey> = joining.map(|(key, _)| *key).collect();
            if joining.is_empty() {
                return;
            }
            for key in joining {
                self.processes.entry(key).and_modify(|process| process.followed = true);
            }
        }
    }

    /// Decides whether the task is in scope, and tells the trace what has changed.
    pub(super) fn review_membership(&mut self, ts: Timestamp, key: TaskKey) {
        let Some(task) = self.tasks.get_mut(&key) else { return };
        let record = task.detail.record;
        let followed = self.processes.get(&record.process).is_some_and(|process| process.followed);
        let in_cgroup =
            record.has(TaskRecord::IN_SCOPE_CGROUP) && record.pid != self.host.own_pid.0;
        let in_scope = !self.host.info.scoped || followed || in_cgroup;
        let changed = std::mem::replace(&mut task.in_scope, in_scope) != in_scope;
        let cpu = task.cpu;
        if changed {
            let state =
                if in_scope || task.state == State::Running { task.state } else { State::Unknown };
            task.set_state(state, cpu, &mut self.cpus);
            task.detail.audited = false;
        }
        if in_scope || task.utid.is_some() {
            self.describe(ts, key);
        }
        if changed && self.live && record.kind != RecordKind::CREATED {
            self.errands.mutes.push((key, 0));
            if record.state & (TASK_NEW | TASK_DEAD) == 0 {
                self.adopt_state(ts, &record);
            }
            self.show_cpu(ts, cpu);
        }
    }

    /// The kernel reports a process's move to another cgroup for its leader alone.
    pub(super) fn move_siblings(&mut self, ts: Timestamp, leader: &TaskRecord) {
        if self.processes.get(&leader.process).is_none_or(|process| process.threads < 2) {
            return;
        }
        let records = self.tasks.iter().map(|(_, task)| task.detail.record);
        let siblings: Vec<_> = records
            .filter(|old| old.process == leader.process && old.task != leader.task)
            .collect();
        for old in siblings {
            let facts = (old.facts & !TaskRecord::IN_SCOPE_CGROUP)
                | (leader.facts & TaskRecord::IN_SCOPE_CGROUP);
            self.errands.survey |= facts != old.facts;
            let (cgroup, sched_group) = (leader.cgroup, leader.sched_group);
            // The old record's state is stale, so it is given as that of a task that is not there yet.
            let state = TASK_NEW;
            self.update(
                ts,
                &TaskRecord { kind: leader.kind, facts, cgroup, sched_group, state, ..old },
            );
        }
    }
}
