//! Threads and processes. Perfetto knows them by number alone, so a number must be freed before its
//! next lifetime starts.

use foldhash::HashSet;

use super::compact::Comm;
use super::ftrace::Task;
use super::proto::*;
use super::{Writer, tracks};
use crate::text::escape;
use crate::timeline::*;

/// The kernel's `PID_MAX_LIMIT`.
const FIRST_MADE_UP: u32 = 1 << 22;
/// A number is freed this long after its exit, when the last events that name it have passed.
const FREE_DELAY: Nanos = Nanos(10);

pub struct ShownThread {
    pub task: Task,
    pub in_scope: bool,
    /// What Perfetto takes it to be doing.
    pub state: State,
    /// The tracker has lost sight of it, which it reports only once some time has passed.
    pub is_lost: bool,
    /// Its latest event in the export.
    pub latest: Option<Timestamp>,
    /// The CPU, if that event was a switch.
    pub latest_on: Option<Cpu>,
    pid: u32,
    declared_at: Timestamp,
}

pub struct ShownProcess {
    pid: u32,
    declared_at: Timestamp,
    real_pid: Option<Pid>,
    name: Name,
    named_at: Timestamp,
    has_main_thread: bool,
}

#[derive(Default)]
pub struct Numbers {
    in_use: HashSet<u32>,
    made_up: u32,
    last_freed: Option<Timestamp>,
}

impl Numbers {
    /// The real number if it can be had, or else one that Linux never gives.
    fn claim(&mut self, real: Option<u32>) -> u32 {
        let mut number = real.filter(|&number| number <= i32::MAX as u32).unwrap_or(0);
        while number == 0 || !self.in_use.insert(number) {
            number = FIRST_MADE_UP + self.made_up;
            self.made_up += 1;
        }
        number
    }

    /// `ts`, or just after the latest free.
    fn after_frees(&self, ts: Timestamp) -> Timestamp {
        self.last_freed.map_or(ts, |freed| ts.max(freed + Nanos(1)))
    }
}

impl ShownThread {
    /// Dates its next event. Perfetto keeps the order of events with one timestamp only among one
    /// CPU's switches, so any other must come a nanosecond later.
    #[inline]
    pub fn date(&self, ts: Timestamp, switch_on: Option<Cpu>) -> Timestamp {
        match self.latest {
            Some(latest) if latest >= ts => {
                let stays_in_order = switch_on.is_some() && switch_on == self.latest_on;
                latest + Nanos(u64::from(!stays_in_order))
            }
            _ => ts,
        }
    }

    #[inline]
    pub fn enter(&mut self, state: State, ts: Timestamp, switch_on: Option<Cpu>) {
        (self.state, self.latest, self.latest_on) = (state, Some(ts), switch_on);
        self.is_lost = false;
    }

    #[inline]
    pub fn running_on(&self) -> Option<Cpu> {
        self.latest_on.filter(|_| self.state == State::Running)
    }
}

impl Writer<'_> {
    pub(super) fn declare_process(&mut self, info: &ProcessInfo) {
        let (ts, name) = (self.numbers.after_frees(info.ts), escape::text(&info.name));
        if let Some(process) = self.processes.get_mut(info.upid) {
            if process.name != info.name {
                process.name = info.name.clone();
                process.named_at = ts.max(process.named_at + Nanos(1));
                let (ts, pid) = (process.named_at, process.pid);
                self.name_process(ts, pid, name);
            }
            return;
        }
        let pid = self.numbers.claim(info.pid.map(|pid| pid.0));
        let parent = info.parent.and_then(|parent| self.processes.get(parent));
        let named_at = self.describe_process(ts, pid, parent.map_or(0, |parent| parent.pid), name);
        let process = Some(ProcessDescriptor { pid });
        let uuid = tracks::of(Owner::Process(info.upid));
        self.out.describe(ts, TrackDescriptor { uuid, process, ..Default::default() });
        let (real_pid, name) = (info.pid, info.name.clone());
        let process =
            ShownProcess { pid, declared_at: ts, real_pid, name, named_at, has_main_thread: false };
        self.processes.insert(info.upid, process);
    }

    pub(super) fn declare_thread(&mut self, info: &ThreadInfo) {
        let (ts, comm) = (self.numbers.after_frees(info.ts), Comm::new(escape::text(&info.name)));
        if let Some(thread) = self.threads.get_mut(info.utid) {
            thread.in_scope = info.in_scope;
            if thread.task.comm.text != comm.text {
                thread.task.comm = comm;
                let (task, pid) = (thread.task.clone(), thread.pid);
                self.describe_thread(ts, tracks::of(Owner::Thread(info.utid)), &task, pid);
            }
            return;
        }
        let Some(process) = self.processes.get_mut(info.upid) else { return };
        let (real, pid) = (info.tid.map(|tid| tid.0), process.pid);
        let is_main = !process.has_main_thread && real == process.real_pid.map(|pid| pid.0);
        process.has_main_thread |= is_main;
        let task = Task { tid: if is_main { pid } else { self.numbers.claim(real) }, comm };
        self.describe_thread(ts, tracks::of(Owner::Thread(info.utid)), &task, pid);
        let (in_scope, state, latest) = (info.in_scope, State::Unknown, self.numbers.last_freed);
        let thread = ShownThread {
            task,
            in_scope,
            state,
            is_lost: false,
            latest,
            latest_on: None,
            pid,
            declared_at: ts,
        };
        self.threads.insert(info.utid, thread);
    }

    pub(super) fn exit(&mut self, utid: Utid, ts: Timestamp) {
        if self.threads.get(utid).is_some_and(|thread| !thread.state.has_exited()) {
            self.lose(utid, ts);
        }
        let Some(thread) = self.threads.remove(utid) else { return };
        self.tracks.forget(Owner::Thread(utid));
        // To Perfetto a process ends with its main thread, so that one waits for the others.
        if thread.task.tid != thread.pid {
            self.free(thread.task.tid, thread.date(ts, None).max(ts + FREE_DELAY));
        }
    }

    pub(super) fn process_exit(&mut self, upid: Upid, ts: Timestamp) {
        let Some(process) = self.processes.remove(upid) else { return };
        self.tracks.forget(Owner::Process(upid));
        self.free(process.pid, (ts + FREE_DELAY).max(process.named_at));
    }

    /// Before this moment, the owner's number can still be that of an earlier lifetime.
    pub(super) fn declared_at(&self, owner: Owner) -> Timestamp {
        let declared_at = match owner {
            Owner::Thread(utid) => self.threads.get(utid).map(|thread| thread.declared_at),
            Owner::Process(upid) => self.processes.get(upid).map(|process| process.declared_at),
            _ => None,
        };
        declared_at.unwrap_or_default()
    }

    /// A thread for what is none. The UI labels a run by its process, so that has a telling name.
    pub(super) fn stand_in(&mut self, process: &'static str, name: String) -> Task {
        let ts = self.start;
        let pid = self.stand_in_pids.get(process).copied().unwrap_or_else(|| {
            let pid = self.numbers.claim(None);
            self.describe_process(ts, pid, 0, process.into());
            self.stand_in_pids.insert(process, pid);
            pid
        });
        let task = Task { tid: self.numbers.claim(None), comm: Comm::new(name) };
        self.describe_thread(ts, tracks::of_stand_in(task.tid), &task, pid);
        task
    }

    fn free(&mut self, pid: u32, ts: Timestamp) {
        // All are in one list, where a thread stays ahead of its process.
        let ts = ts.max(self.numbers.last_freed.unwrap_or_default());
        self.tracepoint(ts, pid, Tracepoint::Free(SchedProcessFree { pid }));
        self.numbers.in_use.remove(&pid);
        self.numbers.last_freed = Some(ts);
    }

    /// Returns when it was named. Perfetto wants a command line with a parent, and we have none.
    fn describe_process(&mut self, ts: Timestamp, pid: u32, ppid: u32, name: String) -> Timestamp {
        let process = Process { pid, ppid, cmdline: vec![String::new()] };
        self.out.at(ts, Data::ProcessTree(ProcessTree { process }));
        self.name_process(ts + Nanos(1), pid, name);
        ts + Nanos(1)
    }

    fn name_process(&mut self, ts: Timestamp, pid: u32, newcomm: String) {
        self.tracepoint(ts, pid, Tracepoint::Rename(TaskRename { pid, newcomm }));
    }

    fn describe_thread(&mut self, ts: Timestamp, uuid: u64, task: &Task, pid: u32) {
        let thread = ThreadDescriptor { pid, tid: task.tid, thread_name: task.comm.text.clone() };
        self.out.describe(ts, TrackDescriptor { uuid, thread: Some(thread), ..Default::default() });
    }
}
