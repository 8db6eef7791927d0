//! A short recording that uses every kind of event.

use crate::timeline::*;

pub fn start() -> Event {
    Event::Start(Box::new(TraceInfo {
        ts: Timestamp(1000),
        source: Source::Ebpf,
        sees: Visibility { uninterruptible: true, throttling: true, ..Visibility::default() },
        scope: "pid 7".into(),
        scoped: true,
        cpus: vec![Cpu(0), Cpu(1)],
        host: Some(String::new()),
        kernel: Some("6.1.0".into()),
        boot_offset_ns: Some(-5),
        wall_offset_ns: Some(i64::MAX),
    }))
}

pub fn process(ts: u64, upid: u32, pid: Option<u32>) -> Event {
    let (ts, parent) = (Timestamp(ts), upid.checked_sub(1).map(Upid));
    let name = Name::from(&b"serv\xffer"[..]);
    Event::Process(Box::new(ProcessInfo { ts, upid: Upid(upid), pid: pid.map(Pid), name, parent }))
}

pub fn thread(ts: u64, utid: u32, tid: Option<u32>, name: &[u8]) -> Event {
    Event::Thread(Box::new(ThreadInfo {
        ts: Timestamp(ts),
        utid: Utid(utid),
        upid: Upid(0),
        tid: tid.map(Tid),
        name: name.into(),
        in_scope: true,
        kernel_thread: utid == 2,
        recorder: utid == 1,
        context: Context {
            policy: Some(0),
            nice: Some(-20),
            affinity: Some("0-1".into()),
            cgroup: Some(CgroupId(9)),
        },
    }))
}

pub fn switch(ts: u64, cpu: u16, (prev, prev_state): (Occupant, State), next: Occupant) -> Event {
    Event::Switch(Switch {
        ts: Timestamp(ts),
        cpu: Cpu(cpu),
        prev,
        prev_state,
        syscall: prev_state.is_blocked().then_some(SyscallId(u16::MAX)),
        next,
        next_priority: matches!(next, Occupant::Thread(_)).then_some(Priority(120)),
        edge: prev_state == State::Unknown && [prev, next].contains(&Occupant::Unknown),
    })
}

pub fn wake(ts: u64, utid: u32, waker: Waker) -> Event {
    Event::Wake(Wake { ts: Timestamp(ts), thread: Utid(utid), cpu: Cpu(0), waker, created: false })
}

pub fn syscall() -> Event {
    Event::Syscall { id: SyscallId(u16::MAX), name: "futex".into() }
}

pub fn end(ts: u64) -> Event {
    let (stats, notices) = (vec![("late".into(), u64::MAX)], vec!["é".into(), String::new()]);
    Event::End(Box::new(End { ts: Timestamp(ts), reason: "SIGINT".into(), stats, notices }))
}

pub fn story() -> Vec<Event> {
    let [a, b, c] = [0, 1, 2].map(|utid| Occupant::Thread(Utid(utid)));
    let (idle, unknown) = ((Occupant::Idle, State::Unknown), (Occupant::Unknown, State::Unknown));
    let at = Timestamp;
    let snapshot = |ts, utid, state, stayed_put| {
        let (thread, syscall) = (Utid(utid), Some(SyscallId(u16::MAX)));
        Event::Snapshot(Snapshot { ts: at(ts), thread, state, cpu: Cpu(1), syscall, stayed_put })
    };
    let counter = |id, name: &str, unit: &str| {
        let (name, unit, description) = (name.into(), unit.into(), "What it counts".into());
        let id = CounterId(id);
        Event::Counter(Box::new(CounterInfo { id, name, unit, cumulative: true, description }))
    };
    let frame = Frame {
        function: Some("io_schedule".into()),
        module: Some(Name::from(&b"\x80"[..])),
        build_id: Some("ab12".into()),
        offset: Some(1 << 40),
    };
    let (frames, quota) =
        (vec![frame, Frame::default()], Quota { runtime: Nanos(1), period: Nanos(2) });
    let mut events = vec![
        start(),
        syscall(),
        counter(0, "cpu_time", "ns"),
        counter(1, "state", ""),
        process(1000, 0, Some(7)),
        process(1000, 1, None),
        thread(1000, 0, Some(7), b"main"),
        thread(1000, 1, Some(8), b"\xc3\x28\0"),
        thread(1000, 2, None, b""),
        switch(1000, 0, unknown, a),
        switch(1100, 1, unknown, Occupant::Idle),
        snapshot(1100, 1, State::Sleeping, false),
        snapshot(1100, 2, State::Idle, false),
        wake(1200, 1, Waker::Thread(Utid(0))),
        Event::Enqueue { ts: at(1210), thread: Utid(1), cpu: Cpu(0) },
        Event::Migrate { ts: at(1220), thread: Utid(1), to: Cpu(1) },
        Event::Throttle { ts: at(1230), thread: Utid(1), by: Some(CgroupId(9)) },
        Event::Throttle { ts: at(1290), thread: Utid(1), by: None },
        Event::Cgroup(Box::new(CgroupInfo {
            id: CgroupId(9),
            path: "/a".into(),
            quota: Some(quota),
        })),
        switch(1300, 1, idle, b),
        switch(1400, 0, (a, State::UninterruptibleIo), Occupant::Idle),
        Event::WaitStack {
            ts: at(1500),
            thread: Utid(0),
            role: StackRole::Kernel,
            stack: StackId(3),
        },
        Event::Stack(Box::new(Stack { id: StackId(3), frames, cut_short: true })),
        wake(1500, 0, Waker::Irq(IrqLine(24))),
        Event::Irq { line: IrqLine(24), name: "nvme0q1".into() },
        switch(1600, 0, idle, a),
        switch(1700, 0, (a, State::Sleeping), Occupant::Idle),
        Event::Gap { ts: at(1800), cpu: Some(Cpu(0)) },
        switch(1800, 0, idle, Occupant::Unknown),
        Event::GapEnd { ts: at(1900), cpu: Some(Cpu(0)), lost: 5 },
        snapshot(1900, 0, State::Sleeping, false),
        snapshot(1900, 2, State::Idle, true),
        switch(1900, 0, unknown, Occupant::Idle),
        wake(2000, 2, Waker::Softirq(Softirq(3))),
        switch(2100, 0, idle, c),
        Event::Signal { ts: at(2200), thread: Utid(2) },
        Event::Retract { ts: at(2200), thread: Utid(2) },
        wake(2300, 0, Waker::Timer),
        switch(2400, 0, unknown, a),
        switch(2500, 0, (a, State::Dead), Occupant::Idle),
        Event::Exit { ts: at(2500), thread: Utid(0) },
        thread(2500, 1, Some(7), b"after exec"),
        thread(2500, 3, Some(8), b"second 8"),
        Event::Wake(Wake {
            ts: at(2500),
            thread: Utid(3),
            cpu: Cpu(0),
            waker: Waker::Thread(Utid(1)),
            created: true,
        }),
    ];
    let owners = [
        Owner::Thread(Utid(1)),
        Owner::Process(Upid(1)),
        Owner::System,
        Owner::Cpu(Cpu(1)),
        Owner::Softirq(Softirq(3)),
        Owner::Irq(IrqLine(u32::MAX)),
        Owner::Cgroup(CgroupId(9)),
    ];
    events.extend(owners.into_iter().zip(0..).map(|(owner, number)| {
        let value = i64::MIN >> (number * 10);
        Event::Sample(Sample { ts: at(2600), counter: CounterId(number % 2), owner, value })
    }));
    let (running, waiting) = (Nanos(1 << 33), Some(Nanos(0)));
    events.extend([
        Event::Audit(Box::new(Audit {
            ts: at(2700),
            thread: Utid(1),
            switches: 3,
            running,
            waiting,
        })),
        Event::ProcessExit { ts: at(2700), process: Upid(1) },
        Event::Gap { ts: at(2750), cpu: None },
        switch(2800, 0, idle, Occupant::Unknown),
        switch(2800, 1, (b, State::Unknown), Occupant::Unknown),
        end(2800),
    ]);
    events
}
