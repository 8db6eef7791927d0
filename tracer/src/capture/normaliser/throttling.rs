//! Which waits are a CPU quota's doing, and whose quota it is.

use rustc_hash::{FxHashMap, FxHashSet};
use schedtrace_common::TaskKey;

use super::{EventSink, Normaliser};
use crate::capture::names::{Request, cgroup_id};
use crate::timeline::*;

const FIRST_FAIR_PRIORITY: Priority = Priority(100);
/// A quota can be changed, so one that bites is read again this often.
const QUOTA_LIFE: Nanos = Nanos::from_millis(1000);

/// Groups are cgroup ids.
#[derive(Default)]
pub struct Quotas {
    members: FxHashMap<u64, FxHashSet<TaskKey>>,
    holds: FxHashMap<(u64, Cpu), Hold>,
    /// Groups that one quota has let go and another still holds. The kernel releases a subtree from
    /// the bottom up, so whose quota that is shows only once their ancestors have had their turn.
    still_held: Vec<(u64, Cpu)>,
    read_at: FxHashMap<u64, Timestamp>,
}

#[derive(Clone, Copy)]
enum Hold {
    /// `depth` quotas hold the group back: its own and its ancestors'.
    Seen { depth: u32, parent: u64 },
    /// Its start was not probed.
    Found { cause: u64 },
}

impl Quotas {
    pub fn join(&mut self, task: TaskKey, group: u64) {
        self.members.entry(group).or_default().insert(task);
    }

    pub fn leave(&mut self, task: TaskKey, group: u64) {
        if self
            .members
            .get_mut(&group)
            .is_some_and(|members| members.remove(&task) && members.is_empty())
        {
            self.members.remove(&group);
            self.read_at.remove(&group);
        }
    }

    #[inline]
    pub fn any_in_force(&self) -> bool {
        !self.holds.is_empty()
    }

    pub fn forget_holds(&mut self) {
        self.holds.clear();
        self.still_held.clear();
    }

    pub fn forget(&mut self, group: u64) {
        self.read_at.remove(&group);
    }

    /// Nothing else ends a hold that was only found, once its group's last task has gone.
    pub fn forget_empty_holds(&mut self) {
        self.holds.retain(|(group, _), hold| {
            matches!(hold, Hold::Seen { .. }) || self.members.contains_key(group)
        });
    }

    /// The nearest group, from `group` up, whose own quota is used up.
    fn cause(&self, group: u64, cpu: Cpu) -> Option<u64> {
        match *self.holds.get(&(group, cpu))? {
            Hold::Found { cause } => Some(cause),
            Hold::Seen { depth, parent } => match self.holds.get(&(parent, cpu)) {
                Some(Hold::Seen { depth: above, .. }) if *above >= depth && parent != group => {
                    self.cause(parent, cpu)
                }
                _ => Some(group),
            },
        }
    }
}

impl<S: EventSink> Normaliser<S> {
    /// The kernel walks a subtree from the top down when it throttles, and so does this.
    pub(super) fn group_throttle(
        &mut self,
        ts: Timestamp,
        group: u64,
        above: u64,
        cpu: Cpu,
        starts: bool,
    ) {
        let quotas = &mut self.quotas;
        let before = match quotas.holds.remove(&(group, cpu)) {
            Some(Hold::Seen { depth, .. }) => depth,
            _ => 0,
        };
        let depth = if starts { before + 1 } else { before.saturating_sub(1) };
        if depth > 0 {
            let hold = if self.host.watches_run_queues {
                Hold::Found { cause: if above != 0 { above } else { group } }
            } else {
                Hold::Seen { depth, parent: above }
            };
            quotas.holds.insert((group, cpu), hold);
        }
        self.review_group(ts, group, cpu);
        if !starts {
            let mut still_held = std::mem::take(&mut self.quotas.still_held);
            for (group, _) in still_held.iter().filter(|held| held.1 == cpu) {
                self.review_group(ts, *group, cpu);
            }
            still_held.retain(|held| *held != (group, cpu));
            still_held.extend((depth > 0).then_some((group, cpu)));
            self.quotas.still_held = still_held;
        }
    }

    fn review_group(&mut self, ts: Timestamp, group: u64, cpu: Cpu) {
        let is_queued_there = |key: &&TaskKey| {
            self.tasks.get(key).is_some_and(|task| task.cpu == cpu && task.state.waits_for_cpu())
        };
        let members = self.quotas.members.get(&group).into_iter().flatten();
        for key in members.filter(is_queued_there).copied().collect::<Vec<_>>() {
            self.review_throttle(ts, key);
        }
    }

    /// The kernel says that the quota of `cause` holds this task back, or would if it woke.
    pub(super) fn task_throttled(&mut self, ts: Timestamp, key: TaskKey, group: u64, cause: u64) {
        let Some(task) = self.tasks.get_mut(&key) else { return };
        let (cpu, waits) = (task.cpu, task.state.waits_for_cpu());
        // An unwatched hold ends only when one of its threads runs.
        if !waits && self.host.watches_run_queues {
            return;
        }
        self.errands.saw_quota = true;
        // Switching a controller on moves tasks between groups, and no tracepoint tells.
        let known = std::mem::replace(&mut task.detail.record.sched_group, group);
        if known != group {
            self.quotas.leave(key, known);
            self.quotas.join(key, group);
        }
        let cause = if cause != 0 { cause } else { group };
        let hold = self.quotas.holds.entry((group, cpu)).or_insert(Hold::Found { cause });
        if let Hold::Found { cause: known } = hold {
            *known = cause;
        }
        if waits {
            self.set_throttle(ts, key, self.quotas.cause(group, cpu));
        }
    }

    /// For a task that has reached a run queue, or whose group's holds have changed.
    pub(super) fn review_throttle(&mut self, ts: Timestamp, key: TaskKey) {
        let Some(task) = self.tasks.get(&key).filter(|task| task.state.waits_for_cpu()) else {
            return;
        };
        // Where tasks are throttled one by one, each runs on until the kernel says otherwise.
        let can_be_held = if self.host.throttles_tasks {
            task.throttled_by().is_some()
        } else {
            task.priority >= FIRST_FAIR_PRIORITY
        };
        let cause = self.quotas.cause(task.detail.record.sched_group, task.cpu);
        self.set_throttle(ts, key, cause.filter(|_| can_be_held));
    }

    /// A throttled run queue runs nothing, so this proves that we missed its release.
    pub(super) fn ran_while_throttled(&mut self, key: TaskKey, cpu: Cpu) {
        if let Some(task) = self.tasks.get(&key).filter(|_| !self.host.throttles_tasks) {
            self.quotas.holds.remove(&(task.detail.record.sched_group, cpu));
        }
    }

    fn set_throttle(&mut self, ts: Timestamp, key: TaskKey, cause: Option<u64>) {
        let Some(task) = self.tasks.get_mut(&key) else { return };
        if task.throttle(cause)
            && let Some(thread) = task.traced().filter(|_| self.live)
        {
            self.publish_throttle(ts, thread, cause);
        }
    }

    pub(super) fn publish_throttle(&mut self, ts: Timestamp, thread: Utid, cause: Option<u64>) {
        if let Some(group) = cause
            && self.quotas.read_at.get(&group).is_none_or(|read| ts - *read > QUOTA_LIFE)
        {
            self.quotas.read_at.insert(group, ts);
            self.named_cgroups.insert(group);
            self.errands.names.push(Request::Cgroup(group));
        }
        self.sink.emit(Event::Throttle { ts, thread, by: cause.map(cgroup_id) });
    }
}
