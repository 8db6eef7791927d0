//! Numbers the stacks of waits, and hands each new one on to be named.

use rustc_hash::FxHashMap;
use schedtrace_common::{RecordKind, StackRecord, TaskKey, WakeContext};

use super::task::Role;
use super::{EventSink, Normaliser};
use crate::capture::Unneeded;
use crate::capture::names::{Mappings, StackRequest, UserStack};
use crate::timeline::*;

/// Bounds the memory for telling stacks apart. Further ones are counted and left out.
const MAX_DISTINCT_STACKS: usize = 100_000;
/// A sink that can forget stacks starts afresh with this many, and so never meets that limit.
const STACKS_PER_ROUND: usize = 20_000;

/// The first word of a stack's key.
#[derive(Clone, Copy)]
enum Origin {
    Kernel,
    User,
}

#[derive(Default)]
pub struct Stacks {
    /// Without it there are no user stacks.
    pub mappings: Option<Mappings>,
    /// By origin and addresses. A user stack has a file and an offset for each address, so that
    /// processes share it, and a reused address cannot pass for the old one.
    ids: FxHashMap<Box<[u64]>, StackId>,
    next_id: u32,
    key: Vec<u64>,
    pub over_limit: u64,
    pub dropped: u64,
}

impl Stacks {
    pub(super) fn process_ended(&self, ts: Timestamp, pid: Option<Pid>) {
        if let Some((mappings, pid)) = self.mappings.as_ref().zip(pid) {
            mappings.forget(ts, pid);
        }
    }

    pub(super) fn cpus_changed(&self, ts: Timestamp) {
        self.mappings.iter().for_each(|mappings| mappings.start_over(ts));
    }

    /// Also tells whether the stack is new.
    fn id(&mut self, origin: Origin, words: impl Iterator<Item = u64>) -> Option<(StackId, bool)> {
        self.key.clear();
        self.key.push(origin as u64);
        self.key.extend(words);
        if let Some(id) = self.ids.get(&self.key[..]) {
            return Some((*id, false));
        }
        if self.ids.len() >= MAX_DISTINCT_STACKS {
            self.over_limit += 1;
            return None;
        }
        let id = StackId(self.next_id);
        self.next_id += 1;
        self.ids.insert(self.key[..].into(), id);
        Some((id, true))
    }
}

impl<S: EventSink> Normaliser<S> {
    pub fn follow_mappings(&mut self, mappings: Mappings) {
        self.stacks.mappings = Some(mappings);
    }

    pub(super) fn stack(&mut self, ts: Timestamp, record: &StackRecord) {
        let Some(task) = self.tasks.get_mut(&record.task).filter(|task| task.state.is_blocked())
        else {
            return;
        };
        if !self.live {
            if record.kind == RecordKind::KERNEL_STACK {
                task.detail.held_stack = Some(Box::new(*record));
            }
            return;
        }
        let frames = record.frames.get(..record.frame_count.into()).filter(|it| !it.is_empty());
        let (Some(thread), Some(frames)) = (task.traced(), frames) else { return };
        let next = StackId(self.stacks.next_id);
        if self.stacks.ids.len() >= STACKS_PER_ROUND
            && self.sink.forget(Unneeded::StacksBelow(next))
        {
            self.stacks.ids.clear();
        }
        let (role, stack) = match record.kind {
            RecordKind::KERNEL_STACK => (StackRole::Kernel, self.kernel_stack(frames)),
            RecordKind::USER_STACK => (StackRole::User, self.user_stack(ts, record.owner, frames)),
            RecordKind::WAKER_KERNEL_STACK => {
                let is_interrupt = self.is_bystanders(record);
                let own = if is_interrupt { record.interrupt_frames } else { record.frame_count };
                (StackRole::WakerKernel, self.kernel_stack(&frames[..own.into()]))
            }
            _ if self.is_bystanders(record) => return,
            _ => (StackRole::WakerUser, self.user_stack(ts, record.owner, frames)),
        };
        if let Some(stack) = stack {
            self.sink.emit(Event::WaitStack { ts, thread, role, stack });
        }
    }

    /// Whether an interrupt was the waker, as `waking` is about to decide.
    fn is_bystanders(&mut self, record: &StackRecord) -> bool {
        let (flags, softirq_vector) = (record.wake_flags, record.softirq_vector);
        self.interrupts.classify(WakeContext { flags, softirq_vector, irq_line: 0 }).is_some()
            || self.tasks.get(&record.task).is_some_and(|task| task.role == Role::SoftirqRunner)
    }

    fn kernel_stack(&mut self, addresses: &[u64]) -> Option<StackId> {
        if !self.host.info.sees.blocked_functions {
            return None;
        }
        if addresses.is_empty() {
            self.stacks.dropped += 1;
            return None;
        }
        let (id, is_new) = self.stacks.id(Origin::Kernel, addresses.iter().copied())?;
        if is_new {
            let addresses = addresses.into();
            self.errands.stacks.push(StackRequest::Kernel { id, addresses });
        }
        Some(id)
    }

    fn user_stack(&mut self, ts: Timestamp, owner: TaskKey, addresses: &[u64]) -> Option<StackId> {
        let locate = || {
            let pid = self.processes.get(&self.tasks.get(&owner)?.detail.record.process)?.pid?;
            Some(self.stacks.mappings.as_ref()?.locate(ts, pid, addresses))
        };
        let Some(locations) = locate().filter(|locations| !locations.is_empty()) else {
            self.stacks.dropped += 1;
            return None;
        };
        let words = locations.iter().flat_map(|it| [it.binary.key(), it.offset]);
        let (id, is_new) = self.stacks.id(Origin::User, words)?;
        if is_new {
            self.errands.stacks.push(StackRequest::User(UserStack { id, locations }));
        }
        Some(id)
    }
}
