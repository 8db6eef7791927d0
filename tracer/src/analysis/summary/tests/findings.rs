use super::*;

const US: u64 = 1000;

/// For `millis` on two CPUs, `worker-N` wakes every 10 ms on CPU 0 and runs for 1 ms. With a
/// neighbour, which has CPU 0 otherwise, it first waits for 4 ms.
pub(crate) fn periodic(millis: u64, number: u32, neighbour: Option<&str>) -> Script {
    let mut s = Script::new(2);
    (0..number).for_each(|_| _ = s.thread("bystander"));
    let worker = s.thread(&format!("worker-{number}"));
    let neighbour = neighbour.map(|name| s.thread(name));
    s.found(worker, State::Sleeping, false);
    let between = neighbour.map_or(Occupant::Idle, Occupant::Thread);
    s.switch(0, State::Preempted, between);
    let wait = if neighbour.is_some() { 4 * MS } else { 60 * US };
    for start in (0..millis * MS).step_by(10 * MS as usize) {
        s.at(start).wake(worker, 0, Waker::Timer).at(start + wait).run(0, worker);
        s.at(start + wait + MS).switch(0, State::Sleeping, between);
    }
    s.at(millis * MS);
    s
}

/// The kinds and costs in milliseconds, which the recorder's summary must give too.
fn found(events: &[Event]) -> Vec<(FindingKind, u64)> {
    let [full, brief] = [SummaryBuilder::default(), SummaryBuilder::brief()].map(|builder| {
        let findings = summarise(builder, events).findings;
        findings.iter().map(|it| (it.kind, it.cost_ns.0 / MS)).collect::<Vec<_>>()
    });
    assert_eq!(full, brief);
    full
}

fn holders(finding: &Finding) -> Vec<(String, u64)> {
    let name = |held: &Held| match &held.holder {
        Holder::Threads(threads) => String::from_utf8_lossy(&threads.name.0).into(),
        other => format!("{other:?}"),
    };
    finding.held_by.iter().map(|held| (name(held), held.duration_ns.0 / MS)).collect()
}

/// Sleep, and the time that an idle CPU takes to wake, are no findings.
#[test]
fn a_healthy_trace_has_none() {
    assert_eq!(found(&periodic(1000, 0, None).end()), []);
}

/// The holder is named, and affinity is blamed only if it kept the thread from an idle CPU.
#[test]
fn contention_names_the_holder() {
    let mut s = periodic(1000, 0, Some("hog"));
    let mut pinned = periodic(1000, 0, Some("hog"));
    let events = s.end();
    assert_eq!(found(&events), [(FindingKind::CpuContention, 400)]);
    let finding = &full(&events).findings[0];
    assert_eq!(holders(finding), [("hog".into(), 400)]);
    assert_eq!(finding.beside_idle_ns, Some(Nanos(400 * MS)));
    pinned.redeclare(Utid(0), |info| info.context.affinity = Some("0".into()));
    assert_eq!(found(&pinned.end()), [(FindingKind::Affinity, 400)]);
}

/// Neither the recorder nor a thread that asked to come last is a victim, and the recorder is no culprit.
#[test]
fn some_threads_may_wait() {
    let changes: [fn(&mut ThreadInfo); 2] =
        [|info| info.recorder = true, |info| info.context.policy = Some(5)];
    let mut recorded = periodic(1000, 0, Some("hog"));
    for event in &mut recorded.events {
        if let Event::Thread(info) = event {
            info.recorder = info.utid == Utid(1);
        }
    }
    assert_eq!(found(&recorded.end()), []);
    for change in changes {
        assert_eq!(found(&periodic(1000, 0, Some("hog")).redeclare(Utid(0), change).end()), []);
    }
}

/// Another run of schedtrace, such as a long `query`, is a neighbour like any other.
#[test]
fn a_name_does_not_make_a_recorder() {
    let events = periodic(1000, 0, Some("schedtrace")).end();
    assert_eq!(holders(&full(&events).findings[0]), [("schedtrace".into(), 400)]);
}

/// A starved thread with nice 19 is a finding, but after those that did not ask to wait.
#[test]
fn nice_19_comes_last() {
    let mut s = Script::new(1);
    let [batch, worker, hog] = ["batch", "worker", "hog"].map(|name| s.thread(name));
    s.redeclare(batch, |info| info.context.nice = Some(19));
    s.run(0, batch).run(0, worker).run(0, hog).at(300 * MS);
    s.switch(0, State::Sleeping, Occupant::Thread(worker));
    let events = s.at(1000 * MS).end();
    assert_eq!(found(&events), [300, 1000].map(|cost| (FindingKind::CpuContention, cost)));
    let text = crate::output::report(&full(&events), Some(10));
    assert!(text.contains("2. batch (100) waited 1.00s") && text.contains("nice 19,"), "{text}");
}

/// One long wait is split among its holders, however many switches it spans, and though they exited.
#[test]
fn a_spike_is_shared_out() {
    let mut s = Script::new(1);
    let [victim, ping, pong, last] = ["victim", "ball-0", "ball-1", "last"].map(|it| s.thread(it));
    s.found(victim, State::Sleeping, false).at(1000 * MS).wake(victim, 0, Waker::Timer);
    for turn in 0..600 {
        let next = Occupant::Thread([ping, pong][turn as usize % 2]);
        s.at(1000 * MS + turn * 100 * US).switch(0, State::Unknown, next);
    }
    s.at(1060 * MS).switch(0, State::Dead, Occupant::Thread(last));
    s.push(|ts| Event::Exit { ts, thread: ping }).push(|ts| Event::Exit { ts, thread: pong });
    s.at(1080 * MS).switch(0, State::Sleeping, Occupant::Thread(victim)).leave(0, State::Sleeping);
    let findings = full(&s.at(10_000 * MS).end()).findings;
    assert_eq!(holders(&findings[0]), [("ball-*".into(), 60), ("last".into(), 20)]);
    assert!(findings.len() == 1 && findings[0].victims.as_ref().unwrap().worst_hit.is_spike);
}

/// Two threads that pass work to and fro are a storm, and not each other's noisy neighbours.
#[test]
fn a_storm_is_one_finding() {
    let mut s = Script::new(1);
    let pair = ["ball-0", "ball-1"].map(|name| s.thread(name));
    s.redeclare(pair[1], |info| info.upid = Upid(0));
    for turn in 0..10_000 {
        let next = pair[turn as usize % 2];
        s.at(turn * 10 * US).wake(next, 0, Waker::Unknown).at(turn * 10 * US + 5 * US);
        s.switch(0, State::Sleeping, Occupant::Thread(next));
    }
    assert_eq!(found(&s.end()), [(FindingKind::WakeupStorm, 99)]);
}

/// Lives of a millisecond are judged together, though most of their waits are never sampled.
#[test]
fn short_lives_are_judged_as_a_pool() {
    let jobs = |wait: u64| {
        let mut s = Script::new(1);
        let parent = s.thread("parent");
        for start in (0..1000 * MS).step_by(MS as usize) {
            let thread = s.at(start).run(0, parent).thread("job");
            s.wake(thread, 0, Waker::Thread(parent)).at(start + wait);
            s.switch(0, State::Unknown, Occupant::Thread(thread))
                .at(start + MS)
                .leave(0, State::Dead);
            s.push(|ts| Event::Exit { ts, thread });
        }
        full(&s.end()).findings
    };
    assert!(jobs(50 * US).is_empty());
    let finding = &jobs(300 * US)[0];
    assert_eq!(
        (finding.victims.as_ref().unwrap().thread_count, finding.observed_ns),
        (1000, Nanos(1000 * MS))
    );
    assert!(finding.cost_ns.0.abs_diff(300 * MS) < 5 * MS, "{finding:?}");
}

/// Quotas, disks, a CPU that runs nothing, steal and memory stalls are ranked by their cost.
#[test]
fn other_causes_are_ranked() {
    let mut s = Script::new(3);
    let [limited, reader, stranded] = ["limited", "reader", "stranded"].map(|it| s.thread(it));
    s.wake(limited, 0, Waker::Timer).found(reader, State::UninterruptibleIo, false);
    s.push(|ts| Event::Throttle { ts, thread: limited, by: Some(CgroupId(1)) });
    s.wake(stranded, 2, Waker::Timer);
    let counters =
        [("cpu.steal_time", Owner::Cpu(Cpu(1)), 300), ("pressure.memory", Owner::System, 50)];
    for ((name, owner, _), id) in counters.into_iter().zip([0, 1].map(CounterId)) {
        let (name, unit, description) = (name.into(), "ns".into(), String::new());
        s.push(|_| {
            Event::Counter(Box::new(CounterInfo { id, name, unit, cumulative: true, description }))
        });
        s.push(|ts| Event::Sample(Sample { ts, counter: id, owner, value: 0 }));
    }
    s.at(70 * MS).run(2, stranded).at(200 * MS).wake(reader, 1, Waker::Interrupt).run(1, reader);
    s.at(500 * MS).run(0, limited).at(1000 * MS);
    for ((_, owner, millis), counter) in counters.into_iter().zip([0, 1].map(CounterId)) {
        s.push(|ts| Event::Sample(Sample { ts, counter, owner, value: millis * MS as i64 }));
    }
    use FindingKind::*;
    let expected =
        [(Throttling, 500), (Steal, 300), (Uninterruptible, 200), (IdleCpu, 70), (MemoryStall, 50)];
    assert_eq!(found(&s.end()), expected);
}

/// A limiter's signals and a tracer's stops cost time. A job that was put aside earlier does not, unless
/// it is the target.
#[test]
fn stops_are_findings() {
    let mut s = Script::new(1);
    let [limited, put_aside] = ["limited", "put-aside"].map(|it| s.thread(it));
    s.found(put_aside, State::Stopped, false).run(0, limited);
    for (turn, state) in (0..10).zip([State::Stopped, State::Traced].into_iter().cycle()) {
        s.at((turn * 100 + 50) * MS).switch(0, state, Occupant::Idle);
        s.at((turn * 100 + 80) * MS).wake(limited, 0, Waker::Interrupt).run(0, limited);
    }
    assert_eq!(found(&s.at(1000 * MS).end()), [(FindingKind::Stopped, 300)]);

    let mut s = Script::with(1, |trace| trace.scoped = true);
    let target = s.thread("target");
    let events = s.found(target, State::Stopped, false).at(1000 * MS).end();
    assert_eq!(found(&events), [(FindingKind::Stopped, 1000)]);
}

/// A filter narrows the threads, totals, findings and histogram, and holders keep their names.
#[test]
fn filters_choose_threads() {
    let events = periodic(1000, 7, Some("hog")).end();
    for (thread, pid) in
        [(Some("worker-7"), None), (Some("worker-*"), None), (Some("107"), None), (None, Some(107))]
    {
        let threads = thread.map(Into::into).into_iter().collect();
        let filter = Filter { threads, pids: pid.map(Pid).into_iter().collect() };
        let summary = summarise(SummaryBuilder { filter, ..SummaryBuilder::default() }, &events);
        assert_eq!(
            (summary.threads.len(), summary.total.activity.running_ns),
            (1, Nanos(100 * MS))
        );
        assert_eq!(holders(&summary.findings[0]), [("hog".into(), 400)]);
        let histogram = summary.cpu_wait_histogram.unwrap();
        assert_eq!(
            (histogram.len(), histogram[0].from_ns, histogram[0].count),
            (1, Nanos(3 * MS), 100)
        );
    }
}
