//! Replays of what a kernel can do but cannot be made to do on demand.

use bytemuck::Zeroable;
use schedtrace_common::*;

use super::identity::cpu_list;
use super::*;
use crate::capture::scope::Scope;
use crate::timeline::testing::Observed;

const IDLE: u64 = 0;

impl EventSink for Vec<Event> {
    fn emit(&mut self, event: Event) {
        self.push(event);
    }
}

/// Two CPUs, on which task `n` has the key, the tid and the pid `n`.
struct Kernel {
    normaliser: Normaliser<Vec<Event>>,
    now: u64,
}

fn record(kind: RecordKind, task: u64) -> TaskRecord {
    TaskRecord {
        kind,
        task: TaskKey(task),
        process: ProcessKey { signal: task, tgid: task },
        tid: task as u32,
        pid: task as u32,
        start_time: task,
        priority: 120,
        facts: TaskRecord::LEADER,
        syscall: RawSyscall::UNKNOWN,
        sched_group: 7,
        ..Zeroable::zeroed()
    }
}

fn asleep(task: u64) -> TaskRecord {
    TaskRecord { state: TASK_INTERRUPTIBLE, ..record(RecordKind::FOUND, task) }
}

fn running(task: u64, cpu: u16) -> TaskRecord {
    TaskRecord {
        facts: TaskRecord::LEADER | TaskRecord::ON_CPU,
        cpu,
        ..record(RecordKind::FOUND, task)
    }
}

impl Kernel {
    fn new(pids: &[u32], tasks: &[TaskRecord]) -> Self {
        let scope = Scope { pids: pids.iter().copied().map(Pid).collect(), ..Scope::default() };
        let sees = Visibility { throttling: true, ..Visibility::default() };
        let host = Host {
            info: TraceInfo {
                scoped: scope.is_narrow(),
                sees,
                cpus: vec![Cpu(0), Cpu(1)],
                ..TraceInfo::default()
            },
            possible_cpus: 2,
            own_pid: Pid(999),
            surveys_all_tasks: true,
            throttles_tasks: false,
            watches_run_queues: false,
            has_run_delay: true,
            irq_name: |_| Some("disk".into()),
        };
        let options = Options { scope, ..Options::default() };
        let mut kernel = Self { normaliser: Normaliser::new(host, options, Vec::new()), now: 0 };
        kernel.survey(tasks, 0);
        kernel
    }

    fn at(&mut self, now: u64) -> &mut Self {
        self.now = now;
        self
    }

    fn note(&mut self, note: Note) -> &mut Self {
        self.normaliser.note(Timestamp(self.now), note, false);
        self
    }

    fn task(&mut self, record: TaskRecord) -> &mut Self {
        self.note(Note::Task(TaskRecord { time: self.now, ..record }.into()))
    }

    fn survey(&mut self, tasks: &[TaskRecord], lost: u64) -> &mut Self {
        assert!(self.normaliser.take_resync_request());
        self.note(Note::Resync);
        tasks.iter().for_each(|task| _ = self.task(*task));
        let lost = LossCounts { by_cpu: vec![lost, 0], shared: 0 };
        self.note(Note::Surveyed(Surveyed { online: vec![Cpu(0), Cpu(1)], lost }.into()))
    }

    fn slot(&mut self, cpu: u16, event: SlotEvent) -> &mut Self {
        let (ts, slot) = (Timestamp(self.now), Slot::new(self.now, event));
        self.normaliser.slots(&[Released { ts, cpu: Cpu(cpu), slot }]);
        self
    }

    fn racing_switch(
        &mut self,
        cpu: u16,
        prev: u64,
        prev_state: OffCpu,
        next: u64,
        being_woken: bool,
    ) -> &mut Self {
        let (prev, next, syscall) = (TaskKey(prev), TaskKey(next), RawSyscall::UNKNOWN);
        self.slot(
            cpu,
            SlotEvent::Switch(RawSwitch {
                prev,
                next,
                prev_state,
                being_woken,
                syscall,
                next_priority: 120,
            }),
        )
    }

    fn switch(&mut self, cpu: u16, prev: u64, prev_state: OffCpu, next: u64) -> &mut Self {
        self.racing_switch(cpu, prev, prev_state, next, false)
    }

    /// `current`, on CPU 1, wakes a task of CPU 0.
    fn wake_in(&mut self, context: WakeContext, current: u64, task: u64) -> &mut Self {
        let (task, current) = (TaskKey(task), TaskKey(current));
        self.slot(1, SlotEvent::Waking(RawWaking { task, current, cpu: 0, on_cpu: false, context }))
    }

    fn wake(&mut self, current: u64, task: u64) -> &mut Self {
        self.wake_in(WakeContext::default(), current, task)
    }

    fn events(&self) -> &[Event] {
        &self.normaliser.sink
    }

    fn lifetimes(&self, tid: u32) -> Vec<Utid> {
        let mut found: Vec<Utid> = (self.events().iter())
            .filter_map(|event| match event {
                Event::Thread(info) if info.tid == Some(Tid(tid)) => Some(info.utid),
                _ => None,
            })
            .collect();
        found.dedup();
        found
    }

    /// Such as `S 0-10, R 10-15`, up to the present. A `*` marks throttling, and by which group.
    fn timeline(&self, tid: u32) -> String {
        let end = End {
            ts: Timestamp(self.now),
            reason: String::new(),
            stats: Vec::new(),
            notices: Vec::new(),
        };
        let observed = Observed::of(&[self.events(), &[Event::End(end.into())]].concat());
        let intervals = observed
            .thread(self.lifetimes(tid)[0])
            .filter(|interval| interval.end > interval.start);
        let drawn = intervals.map(|interval| {
            let quota = interval.throttled_by.map(|group| format!("*{group}")).unwrap_or_default();
            format!("{}{quota} {}-{}", interval.state.letters(), interval.start.0, interval.end.0)
        });
        drawn.collect::<Vec<_>>().join(", ")
    }

    fn wakers(&self) -> Vec<Waker> {
        let wakes = self
            .events()
            .iter()
            .filter_map(|event| if let Event::Wake(wake) = event { Some(wake) } else { None });
        wakes.map(|wake| wake.waker).collect()
    }
}

/// A waker that overtakes the switch still ends that sleep, and the slice before it stays whole.
#[test]
fn an_early_wakeup_is_kept_for_its_sleep() {
    let mut kernel = Kernel::new(&[], &[running(1, 0), running(2, 1)]);
    kernel.at(10).wake(2, 1).at(12).racing_switch(0, 1, OffCpu::Sleeping, IDLE, true);
    kernel.at(20).switch(0, IDLE, OffCpu::Runnable, 1).at(30);
    assert_eq!(kernel.timeline(1), "Running 0-12, R 12-20, Running 20-30");
    assert_eq!(kernel.wakers(), [Waker::Thread(kernel.lifetimes(2)[0])]);
}

/// A wakeup that cancelled a sleep does not end the next one.
#[test]
fn a_spent_wakeup_ends_no_sleep() {
    let mut kernel = Kernel::new(&[], &[running(1, 0), running(2, 1)]);
    kernel.at(10).wake(2, 1).at(12).switch(0, 1, OffCpu::Sleeping, IDLE).at(30);
    assert_eq!(kernel.timeline(1), "Running 0-12, S 12-30");
}

/// A later wakeup shows that the holder of a sleeper's lock was no waker, so no CPU wait began.
#[test]
fn a_held_lock_starts_no_false_wait() {
    let mut kernel = Kernel::new(&[], &[running(1, 0), running(2, 1)]);
    kernel.at(10).wake(2, 1).at(12).racing_switch(0, 1, OffCpu::Sleeping, IDLE, true);
    kernel.at(5_000_000).wake(2, 1).at(5_000_009);
    assert_eq!(kernel.timeline(1), "Running 0-12, ? 12-5000000, R 5000000-5000009");
}

/// Without its wakeup, nobody knows how much of the time was sleep.
#[test]
fn a_sleep_whose_wakeup_was_missed_is_unknown() {
    let mut kernel = Kernel::new(&[], &[asleep(1)]);
    kernel.at(20).switch(0, IDLE, OffCpu::Runnable, 1).at(30);
    assert_eq!(kernel.timeline(1), "? 0-20, Running 20-30");
}

/// A CPU that changed hands unseen is charged to neither thread.
#[test]
fn a_missed_switch_is_unknown_for_both_threads() {
    let mut kernel = Kernel::new(&[], &[running(1, 0), asleep(2)]);
    kernel.at(20).switch(0, 2, OffCpu::Sleeping, IDLE).at(30);
    assert_eq!([kernel.timeline(1), kernel.timeline(2)], ["? 0-30", "? 0-20, S 20-30"]);
}

/// Each layout of `preempt_count`, and each kind of softirq, gives the true waker.
#[test]
fn interrupts_are_never_credited_to_the_current_thread() {
    use WakeContext as C;
    let mut kernel = Kernel::new(&[], &[running(1, 0), running(2, 1)]);
    let thread = Waker::Thread(kernel.lifetimes(2)[0]);
    let cases = [
        (C::COUNT_MIDDLE | C::TIMER, 0, 0, Waker::Timer),
        (C::COUNT_MIDDLE, 0, 25, Waker::Irq(IrqLine(24))),
        (C::COUNT_MIDDLE | C::SOFTIRQ | C::OWN_SOFTIRQ, 3, 0, Waker::Interrupt),
        (C::SOFTIRQ, 3, 0, Waker::Softirq(Softirq(3))),
        (C::SOFTIRQ | C::OWN_SOFTIRQ, 3, 0, thread),
        (C::SOFTIRQ | C::OWN_SOFTIRQ, 8, 0, Waker::Timer),
        (C::SOFTIRQ | C::OWN_SOFTIRQ, 9, 0, Waker::Softirq(Softirq(9))),
        (C::COUNT_HIGH, 0, 0, Waker::Interrupt),
        // The kernel has now shown that its middle bits only count disabled interrupts.
        (C::COUNT_MIDDLE, 0, 0, thread),
    ];
    for (flags, softirq_vector, irq_line, _) in cases {
        kernel.switch(0, 1, OffCpu::Sleeping, IDLE).wake_in(
            C { flags, softirq_vector, irq_line },
            2,
            1,
        );
        kernel.switch(0, IDLE, OffCpu::Runnable, 1);
    }
    assert_eq!(kernel.wakers(), cases.map(|case| case.3));
}

/// Only a switch count that has not moved bridges a gap, and a thread seen running elsewhere runs on.
#[test]
fn a_gap_is_unknown_unless_a_thread_provably_stayed_put() {
    let mut kernel =
        Kernel::new(&[], &[asleep(1), asleep(2), running(3, 0), running(4, 1), asleep(5)]);
    kernel.at(10).slot(0, SlotEvent::Overflow);
    kernel
        .at(50)
        .survey(
            &[asleep(1), TaskRecord { switches: 9, ..asleep(2) }, running(3, 0), running(4, 1)],
            77,
        )
        .at(60);
    assert_eq!(kernel.timeline(1), "S 0-60");
    assert_eq!(kernel.timeline(2), "S 0-10, ? 10-50, S 50-60");
    assert_eq!(kernel.timeline(3), "Running 0-10, ? 10-50, Running 50-60");
    assert_eq!(kernel.timeline(4), "Running 0-60");
    assert_eq!(kernel.timeline(5), "S 0-10, ? 10-50");
    assert!(kernel.events().contains(&Event::GapEnd {
        ts: Timestamp(50),
        cpu: Some(Cpu(0)),
        lost: 77
    }));
}

/// A survey that further loss has spoilt closes no gap.
#[test]
fn loss_during_a_survey_keeps_the_gap_open() {
    let mut kernel = Kernel::new(&[], &[asleep(1)]);
    kernel.at(10).slot(0, SlotEvent::Overflow);
    assert!(kernel.normaliser.take_resync_request());
    kernel.at(20).note(Note::Resync).task(asleep(1)).slot(0, SlotEvent::Overflow);
    kernel
        .note(Note::Surveyed(Surveyed { online: Vec::new(), lost: LossCounts::default() }.into()));
    kernel.at(40).survey(&[TaskRecord { switches: 3, ..asleep(1) }], 5).at(50);
    assert_eq!(kernel.timeline(1), "S 0-10, ? 10-40, S 40-50");
}

/// A reused address starts a new lifetime even if the old one's exit was lost, and a late record
/// of the old one changes nothing.
#[test]
fn a_reused_address_is_a_new_lifetime() {
    let mut kernel = Kernel::new(&[], &[asleep(1), running(2, 1)]);
    kernel.at(10).task(TaskRecord {
        start_time: 10,
        current: TaskKey(2),
        ..record(RecordKind::CREATED, 1)
    });
    let before = kernel.events().len();
    let stale =
        TaskRecord { name: *b"old\0\0\0\0\0\0\0\0\0\0\0\0\0", ..record(RecordKind::CHANGED, 1) };
    kernel.normaliser.note(Timestamp(10), Note::Task(stale.into()), true);
    assert_eq!((kernel.lifetimes(1).len(), kernel.events().len()), (2, before));
}

/// A /proc read that comes after the exit may be of the tid's next owner.
#[test]
fn a_sample_after_an_exit_is_dropped() {
    let mut kernel = Kernel::new(&[], &[running(1, 0)]);
    let owner = Owner::Thread(kernel.normaliser.take_sampling_targets()[0].thread);
    let sample =
        |value| Note::Sample(Sample { ts: Timestamp(0), counter: CounterId(0), owner, value });
    kernel.at(5).note(sample(1)).at(10).switch(0, 1, OffCpu::Dead, IDLE).at(15).note(sample(2));
    let values = kernel.events().iter().filter_map(|event| {
        if let Event::Sample(sample) = event { Some(sample.value) } else { None }
    });
    assert_eq!(values.collect::<Vec<_>>(), [1]);
}

/// An outsider is shown exactly while a target waits for its CPU, and one that never matters is absent.
#[test]
fn a_scoped_trace_shows_outsiders_only_where_they_delay_a_target() {
    let mut kernel =
        Kernel::new(&[1], &[asleep(1), running(2, 0), running(3, 1), asleep(4), asleep(5)]);
    kernel.at(5).switch(0, 2, OffCpu::Preempted, 5).at(6).switch(0, 5, OffCpu::Sleeping, 2);
    kernel.at(10).wake(3, 1).at(20).switch(0, 2, OffCpu::Preempted, 4).at(25).switch(
        0,
        4,
        OffCpu::Sleeping,
        1,
    );
    kernel.at(30).switch(0, 1, OffCpu::Sleeping, 2).at(40);
    assert_eq!(kernel.timeline(1), "S 0-10, R 10-25, Running 25-30, S 30-40");
    assert_eq!(kernel.timeline(2), "Running 10-20, ? 20-40");
    assert_eq!(kernel.timeline(4), "Running 20-25, ? 25-40");
    assert_eq!(kernel.wakers(), [Waker::Thread(kernel.lifetimes(3)[0])]);
    assert_eq!(kernel.lifetimes(5), []);
}

/// A queued sibling is throttled without switching, and the quota is the ancestor's that ran out.
#[test]
fn throttling_reaches_queued_threads_and_names_the_limited_ancestor() {
    let mut kernel = Kernel::new(&[], &[record(RecordKind::FOUND, 1)]);
    let change = |group, above, starts| SlotEvent::GroupThrottle { group, above, cpu: 0, starts };
    kernel.at(10).slot(0, change(6, 1, true)).slot(0, change(7, 6, true));
    kernel.at(30).slot(1, change(7, 6, false)).slot(1, change(6, 1, false));
    kernel.at(35).switch(0, IDLE, OffCpu::Runnable, 1).at(40);
    assert_eq!(kernel.timeline(1), "R 0-10, R*6 10-30, R 30-35, Running 35-40");
}

/// Under two quotas, the wait goes to the one that still holds, whichever lets go first.
#[test]
fn nested_quotas_hand_over() {
    let change = |group, above, starts| SlotEvent::GroupThrottle { group, above, cpu: 0, starts };
    let mut kernel = Kernel::new(&[], &[record(RecordKind::FOUND, 1)]);
    let outer =
        |kernel: &mut Kernel| _ = kernel.slot(0, change(6, 1, true)).slot(0, change(7, 6, true));
    outer(kernel.slot(0, change(7, 6, true)));
    kernel.at(10).slot(0, change(7, 6, false)).slot(0, change(6, 1, false));
    outer(kernel.at(20));
    kernel.at(30).slot(0, change(7, 6, false)).at(40);
    assert_eq!(kernel.timeline(1), "R*7 0-10, R*7 10-30, R*6 30-40");
}

/// A thread that slept as its group was found throttled is throttled once it wakes.
#[test]
fn a_throttle_found_at_the_start_holds_sleepers_too() {
    let facts = TaskRecord::LEADER | TaskRecord::THROTTLED;
    let mut kernel =
        Kernel::new(&[], &[TaskRecord { facts, limited_group: 6, ..asleep(1) }, running(2, 1)]);
    kernel.at(10).wake(2, 1).at(20);
    assert_eq!(kernel.timeline(1), "S 0-10, R*6 10-20");
}

#[test]
fn affinity_is_written_as_the_kernel_lists_it() {
    assert_eq!(cpu_list(&[0b1000_1111, 0b0000_0101], 12).as_deref(), Some("0-3,7-8,10"));
    assert_eq!(cpu_list(&[0xff], 16), None);
}

/// Cgroups that come and go leave nothing behind, and one that stays in use is named only once.
#[test]
fn unused_cgroups_are_forgotten() {
    let mut kernel = Kernel::new(&[], &[TaskRecord { cgroup: 1, ..asleep(1) }, asleep(2)]);
    for cgroup in 2..5000 {
        kernel.task(TaskRecord { cgroup, ..asleep(2) }).normaliser.forget_unused_cgroups();
    }
    let requests = &kernel.normaliser.errands.names;
    let forgotten = requests.iter().filter(|it| matches!(it, Request::Forget(_))).count();
    assert!((4400..5000).contains(&forgotten) && !requests.contains(&Request::Forget(1)));
    assert_eq!(requests.iter().filter(|it| **it == Request::Cgroup(1)).count(), 1);
}
