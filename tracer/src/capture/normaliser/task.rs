//! What the normaliser knows of one task or process.

use schedtrace_common::*;

use super::CpuView;
use super::wakeups::RawWaker;
use crate::timeline::*;

/// With its key it fills one cache line.
pub struct Task {
    /// Set once it appears in the trace.
    pub utid: Option<Utid>,
    pub in_scope: bool,
    /// Outside the scope it is only ever `Running` or `Unknown`.
    pub state: State,
    /// The CPU that it holds, waits for or last used.
    pub cpu: Cpu,
    pub priority: Priority,
    pub syscall: RawSyscall,
    /// The kernel's count, while we can keep it exact.
    pub switches: Option<u64>,
    pub stayed_put: bool,
    pub has_run: bool,
    pub role: Role,
    /// It is included in its CPU's `waiting`.
    counted: bool,
    /// Whether `detail`'s `early_waker` and `throttled_by` hold.
    has_early_waker: bool,
    is_throttled: bool,
    pub detail: Box<Detail>,
}

/// What the hot path does not need.
pub struct Detail {
    /// The latest one, with the ids that reaping clears kept.
    pub record: TaskRecord,
    pub described: Option<ThreadInfo>,
    pub audited: bool,
    /// When a wakeup last seemed to have overtaken its sleep.
    pub woken_early_at: Option<Timestamp>,
    /// The resync in which a record last told of it.
    pub resync: u64,
    /// Its switch count as the open gap began, if it was blocked then.
    pub blocked_with: Option<u64>,
    /// Its kernel stack from a survey, until there is a trace to put it in.
    pub held_stack: Option<Box<StackRecord>>,
    early_waker: RawWaker,
    throttled_by: u64,
}

/// Kernel threads that only stand in for an interrupt.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    IrqHandler(IrqLine),
    SoftirqRunner,
}

pub struct Process {
    pub upid: Option<Upid>,
    pub pid: Option<Pid>,
    pub name: Name,
    pub parent: ProcessKey,
    pub threads: u32,
    /// It is a target, or descends from one.
    pub followed: bool,
}

pub fn name_of(comm: &[u8; 16]) -> Name {
    comm.split(|byte| *byte == 0).next().unwrap_or_default().into()
}

impl Role {
    pub fn of(record: &TaskRecord) -> Self {
        let name = name_of(&record.name);
        let line =
            || str::from_utf8(name.0.strip_prefix(b"irq/")?).ok()?.split('-').next()?.parse().ok();
        if record.flags & PF_KTHREAD == 0 {
            Self::Plain
        } else if name.0.starts_with(b"ksoftirqd/") || name.0.starts_with(b"ktimers/") {
            Self::SoftirqRunner
        } else {
            line().map_or(Self::Plain, |line| Self::IrqHandler(IrqLine(line)))
        }
    }
}

#[inline]
pub fn state_of(off_cpu: OffCpu) -> State {
    match off_cpu {
        OffCpu::Runnable => State::Runnable,
        OffCpu::Preempted => State::Preempted,
        OffCpu::Sleeping => State::Sleeping,
        OffCpu::Uninterruptible => State::Uninterruptible,
        OffCpu::UninterruptibleIo => State::UninterruptibleIo,
        OffCpu::Stopped => State::Stopped,
        OffCpu::Traced => State::Traced,
        OffCpu::Idle => State::Idle,
        OffCpu::Parked => State::Parked,
        OffCpu::Zombie => State::Zombie,
        OffCpu::Dead => State::Dead,
    }
}

pub fn found_state(record: &TaskRecord) -> State {
    if record.state & TASK_DEAD != 0 {
        State::Dead
    } else if record.has(TaskRecord::ON_CPU) {
        State::Running
    } else if record.state == 0 || record.state & TASK_WAKING != 0 {
        State::Runnable
    } else if record.has(TaskRecord::QUEUED) {
        // It lost its CPU between announcing a sleep and starting it.
        State::Preempted
    } else {
        state_of(OffCpu::decode(record.state, || record.has(TaskRecord::IN_IOWAIT), || 0))
    }
}

impl Task {
    pub fn new(record: &TaskRecord) -> Self {
        Self {
            utid: None,
            in_scope: false,
            state: State::Unknown,
            cpu: Cpu(record.cpu),
            priority: Priority(record.priority),
            syscall: RawSyscall::UNKNOWN,
            switches: None,
            stayed_put: false,
            has_run: false,
            role: Role::Plain,
            counted: false,
            has_early_waker: false,
            is_throttled: false,
            detail: Box::new(Detail {
                record: *record,
                described: None,
                audited: false,
                woken_early_at: None,
                resync: 0,
                blocked_with: None,
                held_stack: None,
                early_waker: RawWaker::Other(Waker::Unknown),
                throttled_by: 0,
            }),
        }
    }

    /// A thread in scope changes state only here, so that each CPU's count of waiters stays true.
    #[inline]
    pub(super) fn set_state(&mut self, state: State, cpu: Cpu, cpus: &mut [CpuView]) {
        if self.counted {
            cpus[self.cpu.index()].waiting -= 1;
        }
        self.counted = self.in_scope && state.waits_for_cpu();
        if self.counted {
            cpus[cpu.index()].waiting += 1;
        } else {
            self.is_throttled = false;
        }
        (self.state, self.cpu, self.stayed_put) = (state, cpu, false);
    }

    #[inline]
    pub fn throttled_by(&self) -> Option<u64> {
        if self.is_throttled { Some(self.detail.throttled_by) } else { None }
    }

    /// Returns whether that is a change.
    pub fn throttle(&mut self, by: Option<u64>) -> bool {
        let is_change = self.throttled_by() != by;
        (self.is_throttled, self.detail.throttled_by) = (by.is_some(), by.unwrap_or(0));
        is_change
    }

    /// Someone tries to wake it before it has gone to sleep.
    pub fn note_early_waker(&mut self, waker: RawWaker) {
        (self.has_early_waker, self.detail.early_waker) = (true, waker);
    }

    #[inline]
    pub fn take_early_waker(&mut self) -> Option<RawWaker> {
        if std::mem::take(&mut self.has_early_waker) { Some(self.detail.early_waker) } else { None }
    }

    /// The id under which news of its state goes into the trace.
    #[inline]
    pub fn traced(&self) -> Option<Utid> {
        self.utid.filter(|_| self.in_scope)
    }
}
