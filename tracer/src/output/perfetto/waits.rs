//! What a state's letter cannot say: the blocked function, and slices for stacks, throttling,
//! samples and unknown time.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::proto::*;
use super::{Writer, tracks};
use crate::output::summary::stacks::frame;
use crate::text::escape;
use crate::timeline::*;

/// Past this, the oldest goes without the names that it lacks.
pub const MAX_WAITING: usize = 1 << 16;

#[derive(Default)]
pub struct Waits {
    /// A stack or cgroup can be named after its use. All wait in one line, which keeps their order.
    unnamed: VecDeque<Wait>,
    interned: HashSet<StackId>,
}

struct Wait {
    interval: Interval,
    tid: u32,
    /// A moment at which Perfetto shows the thread in this uninterruptible wait.
    blocked_at: Option<Timestamp>,
}

pub fn argument(name: &str, value: Value) -> DebugAnnotation {
    DebugAnnotation { name: name.into(), value: Some(value) }
}

impl Writer<'_> {
    #[inline(never)]
    pub(super) fn explain(&mut self, interval: &Interval) {
        let is_unknown = interval.state == State::Unknown;
        if is_unknown {
            self.lose(interval.thread, interval.start);
        }
        let start = interval.start.max(self.declared_at(Owner::Thread(interval.thread)));
        let Some(thread) = self.threads.get_mut(interval.thread) else { return };
        // An outsider is unknown whenever it does not run, and so is any sleeper to `perf`.
        let is_usual = !thread.in_scope || self.names.0.trace.sees.only_totals;
        if is_unknown && is_usual && interval.sampled.is_none() {
            return;
        }
        let is_blocked = interval.state.is_uninterruptible() && thread.state.is_uninterruptible();
        let blocked_at = is_blocked.then(|| thread.date(start, None));
        if let Some(ts) = blocked_at {
            thread.enter(thread.state, ts, None);
        }
        let interval = Interval { start, ..*interval };
        self.waits.unnamed.push_back(Wait { interval, tid: thread.task.tid, blocked_at });
        self.write_named_waits(MAX_WAITING);
    }

    /// Leaves at most `keep` in the line.
    pub(super) fn write_named_waits(&mut self, keep: usize) {
        loop {
            let (catalog, is_crowded) = (&self.names.0, self.waits.unnamed.len() > keep);
            let is_ready = |Wait { interval, .. }: &mut Wait| {
                is_crowded
                    || (interval.stacks.iter().flatten().all(|id| catalog.stacks.contains_key(id))
                        && interval.throttled_by.is_none_or(|id| catalog.cgroups.contains_key(&id)))
            };
            let Some(wait) = self.waits.unnamed.pop_front_if(is_ready) else { return };
            self.write_wait(&wait);
        }
    }

    fn write_wait(&mut self, &Wait { ref interval, tid, blocked_at }: &Wait) {
        let stacks = interval.stacks.map(|id| self.intern_stack(id?));
        let function = interval.stack(StackRole::Kernel).and_then(|id| self.names.function(id));
        if let Some(ts) = blocked_at {
            let caller = stacks[StackRole::Kernel as usize].filter(|_| function.is_some());
            let io_wait = interval.state == State::UninterruptibleIo;
            let reason = SchedBlockedReason { pid: tid, caller, io_wait };
            self.tracepoint(ts, tid, Tracepoint::BlockedReason(reason));
        }

        let catalog = &self.names.0;
        let syscall = interval.syscall.and_then(|id| catalog.syscalls.get(&id));
        let name = match interval.sampled {
            Some(State::Stopped | State::Traced) => "sampled_stopped".into(),
            Some(found) if found.is_uninterruptible() => "sampled_uninterruptible".into(),
            Some(found) if found.is_blocked() => "sampled_sleeping".into(),
            Some(_) => "sampled_runnable".into(),
            None if interval.state == State::Unknown => "unknown".into(),
            None if interval.throttled_by.is_some() => "throttled".into(),
            None if stacks == [None; 4] => return,
            None => function.or(syscall.map(|it| it.to_string())).unwrap_or("blocked".into()),
        };
        let cgroup = interval.throttled_by.and_then(|id| catalog.cgroups.get(&id));
        let texts = [
            ("syscall", syscall.map(|name| name.to_string())),
            ("cgroup", cgroup.map(|cgroup| escape::text(&cgroup.path))),
        ];
        let roles = ["kernel_stack", "user_stack", "waker_kernel_stack", "waker_user_stack"];
        let arguments = (texts.into_iter().map(|(name, text)| (name, text.map(Value::Text))))
            .chain(roles.into_iter().zip(stacks.map(|iid| iid.map(Value::Interned))))
            .filter_map(|(name, value)| Some(argument(name, value?)))
            .collect();
        let track = tracks::of(Owner::Thread(interval.thread));
        self.slice(track, interval.start..interval.end, name, arguments);
    }

    pub(super) fn slice(
        &mut self,
        track_uuid: u64,
        time: std::ops::Range<Timestamp>,
        name: String,
        debug_annotations: Vec<DebugAnnotation>,
    ) {
        if time.is_empty() {
            return;
        }
        let event = |r#type| TrackEvent { r#type, track_uuid, ..Default::default() };
        let begin = TrackEvent { name: Some(name), debug_annotations, ..event(TYPE_SLICE_BEGIN) };
        self.out.at(time.start, Data::TrackEvent(begin));
        self.out.at(time.end, Data::TrackEvent(event(TYPE_SLICE_END)));
    }

    /// One number stands for the stack's text, and for its first function.
    fn intern_stack(&mut self, id: StackId) -> Option<u64> {
        let (stack, iid) = (self.names.0.stacks.get(&id)?, u64::from(id.0) + 1);
        if self.waits.interned.insert(id) {
            let cut = stack.cut_short.then(|| "(cut short)".into());
            let frames = stack.frames.iter().map(frame).chain(cut);
            let text = frames.collect::<Vec<_>>().join("\n");
            self.out.untimed(Data::Interned(InternedData {
                kernel_symbol: self.names.function(id).map(|str| InternedString { iid, str }),
                debug_annotation_string_value: Some(InternedString { iid, str: text }),
            }));
        }
        Some(iid)
    }
}
