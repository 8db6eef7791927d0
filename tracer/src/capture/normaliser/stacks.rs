//! Numbers the stacks of waits, and hands each new one on to be named.

use rustc_hash::FxHashMap;
use schedtrace_common::{RecordKind, StackRecord};

use super::{EventSink, Normaliser};
use crate::capture::names::Request;
use crate::timeline::*;

/// Bounds the memory for telling stacks apart. Further ones are counted and left out.
const MAX_DISTINCT_STACKS: usize = 100_000;

#[derive(Default)]
pub struct Interner {
    /// By address space, which is 0 for the kernel's, and frames.
    ids: FxHashMap<(u64, Box<[u64]>), StackId>,
    pub over_limit: u64,
}

impl<S: EventSink> Normaliser<S> {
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
        let frames =
            record.frames.get(..record.frame_count as usize).filter(|frames| !frames.is_empty());
        let (Some(thread), Some(frames)) = (task.traced(), frames) else { return };
        let role = match record.kind {
            RecordKind::KERNEL_STACK => StackRole::Kernel,
            RecordKind::USER_STACK => StackRole::User,
            RecordKind::WAKER_KERNEL_STACK => StackRole::WakerKernel,
            _ => StackRole::WakerUser,
        };
        let stack = if matches!(role, StackRole::User | StackRole::WakerUser) {
            let owner = self
                .tasks
                .get(&record.owner)
                .and_then(|task| self.processes.get(&task.detail.record.process));
            let owner = owner.and_then(|process| Some((process.address_space, process.pid?)));
            owner.and_then(|(space, pid)| {
                self.intern(space, frames, |id, frames| Request::UserStack { id, pid, frames })
            })
        } else {
            self.intern(0, frames, |id, frames| Request::KernelStack { id, frames })
        };
        if let Some(stack) = stack {
            self.sink.emit(Event::WaitStack { ts, thread, role, stack });
        }
    }

    fn intern(
        &mut self,
        space: u64,
        frames: &[u64],
        request: impl FnOnce(StackId, Box<[u64]>) -> Request,
    ) -> Option<StackId> {
        let (ids, key) = (&mut self.stacks.ids, (space, Box::from(frames)));
        if let Some(id) = ids.get(&key) {
            return Some(*id);
        }
        if ids.len() >= MAX_DISTINCT_STACKS {
            self.stacks.over_limit += 1;
            return None;
        }
        let id = StackId(ids.len() as u32);
        ids.insert(key, id);
        self.errands.names.push(request(id, frames.into()));
        Some(id)
    }
}
