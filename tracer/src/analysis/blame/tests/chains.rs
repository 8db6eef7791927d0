//! Where chains lead, and where they end.

use super::*;

/// A blocked stretch opens into its waker's doings, and the cause and worst delay lie at its end.
#[test]
fn a_starved_waker_leads_to_its_rival() {
    let blame = explain(&starved_logger(1), "worker");
    assert_eq!(
        draw(&blame.breakdown),
        "Blocked:logger 900 [CpuWait:indexer 800, Running:logger 100], Running 100"
    );
    assert_eq!(sketch(&blame.cause.part), "CpuWait:indexer 800");
    let worst = &blame.worst_delays[0];
    assert_eq!(
        (worst.ts, worst.kind, worst.duration_ns),
        (Timestamp(10), Kind::CpuWait, Nanos(80))
    );
}

/// A window that ends within a wait still knows who ended that wait.
#[test]
fn a_window_cuts_waits_but_not_chains() {
    let window = Window { from: Timestamp(150), to: Timestamp(195) };
    let blame =
        history_within(&starved_logger(1), window).explain(&Subject::Named("worker".into()));
    assert_eq!(
        draw(&blame.unwrap().breakdown),
        "Blocked:logger 45 [CpuWait:indexer 40, Running:logger 5]"
    );
}

/// Two threads that wait for each other in turn are each charged only for their own turn.
#[test]
fn ping_pong_does_not_loop() {
    let mut s = Script::new(1);
    let [ping, pong] = sleepers(&mut s, ["ping", "pong"]);
    s.wake(ping, 0, Waker::Timer).run(0, ping);
    for start in [0, 10, 20] {
        s.at(start + 2).wake(pong, 0, Waker::Thread(ping));
        s.at(start + 3).switch(0, State::Sleeping, Occupant::Thread(pong));
        s.at(start + 9).wake(ping, 0, Waker::Thread(pong));
        s.at(start + 10).switch(0, State::Sleeping, Occupant::Thread(ping));
    }
    let blame = explain(&s.end(), "ping");
    assert_eq!(
        draw(&blame.breakdown),
        "Blocked:pong 18 [Running:pong 18], Running 9, CpuWait:pong 3"
    );
}

/// Two sleepers cannot wake each other, so the time is unknown.
#[test]
fn an_impossible_cycle_is_unknown() {
    let mut s = Script::new(1);
    let [a, b] = sleepers(&mut s, ["a", "b"]);
    let events = s.at(10).wake(a, 0, Waker::Thread(b)).wake(b, 0, Waker::Thread(a)).end();
    assert_eq!(draw(&explain(&events, "a").breakdown), "Blocked:b 10 [Unknown/Source:b 10]");
}

/// The time before a waker existed goes to its creator.
#[test]
fn an_unborn_waker_leads_to_its_creator() {
    let mut s = Script::new(2);
    let [client] = sleepers(&mut s, ["client"]);
    let acceptor = s.thread("acceptor");
    s.run(0, acceptor).at(70);
    let (thread, waker) = (s.thread("handler"), Waker::Thread(acceptor));
    s.push(|ts| Event::Wake(Wake { ts, thread, cpu: Cpu(1), waker, created: true })).run(1, thread);
    let events = s.at(100).wake(client, 0, Waker::Thread(thread)).end();
    assert_eq!(
        draw(&explain(&events, "client").breakdown),
        "Blocked:handler 100 [Blocked:acceptor 70 [Running:acceptor 70], Running:handler 30]"
    );
    assert_eq!(explain(&events, "handler").wall_ns, Nanos(30));
}

/// A wait is one delay however it moves, and each CPU's occupant, or nobody, gets its share.
#[test]
fn a_migrating_wait_is_shared_out() {
    let mut s = Script::new(2);
    let [thread] = sleepers(&mut s, ["victim"]);
    let [a, b] = ["a", "b"].map(|name| s.thread(name));
    s.run(0, a).run(1, b).wake(thread, 0, Waker::Timer);
    s.at(30).push(|ts| Event::Migrate { ts, thread, to: Cpu(1) });
    let events = s.at(90).leave(1, State::Sleeping).at(100).run(1, thread).end();
    let blame = explain(&events, "victim");
    assert_eq!(draw(&blame.breakdown), "CpuWait:b 60, CpuWait:a 30, CpuWait 10");
    assert_eq!(blame.worst_delays.iter().map(|it| it.duration_ns.0).collect::<Vec<_>>(), [100]);
}

/// Whoever runs while a quota holds the thread back is innocent.
#[test]
fn throttling_blames_no_occupant() {
    let blame = explain(&crate::analysis::summary::tests::story(|_| {}), "worker");
    let of = |kind| leaves(&blame.breakdown).into_iter().filter(move |part| part.kind == kind);
    assert_eq!(of(Kind::Throttled).map(sketch).collect::<Vec<_>>(), ["Throttled 20000000"]);
    assert_eq!(of(Kind::Io).map(sketch).collect::<Vec<_>>(), ["Io 8000000"]);
    assert_eq!(of(Kind::Unwoken).map(sketch).collect::<Vec<_>>(), ["Unwoken 10000000"]);
    assert_eq!(blame.worst_delays[0].kind, Kind::Throttled);
}

/// I/O lasts until the kernel thread that completes it is woken. Only its time from then is its own.
#[test]
fn a_kworker_that_completes_io_is_not_its_cause() {
    let mut s = Script::new(2);
    let [kworker] = sleepers(&mut s, ["kworker/1:0"]);
    let [writer, hog] = ["writer", "hog"].map(|name| s.thread(name));
    s.redeclare(kworker, |info| info.kernel_thread = true);
    s.run(1, hog).run(0, writer).leave(0, State::UninterruptibleIo);
    s.at(80).wake(kworker, 1, Waker::Timer).at(95).run(1, kworker);
    let blame = explain(&s.at(100).wake(writer, 0, Waker::Thread(kworker)).end(), "writer");
    assert_eq!(
        draw(&blame.breakdown),
        "Io 80, Blocked:kworker/1:0 20 [CpuWait:hog 15, Running:kworker/1:0 5]"
    );
    let delays: Vec<_> = blame.worst_delays.iter().map(|it| (it.kind, it.duration_ns.0)).collect();
    assert_eq!(delays, [(Kind::Io, 100)]);
}

/// An `fsync` that the kernel does not mark as I/O is I/O, if a device woke the kworker that ends it.
#[test]
fn unmarked_io_is_recognised() {
    let mut s = Script::new(1);
    let ([writer, kworker], id) =
        (["writer", "kworker/0:1"].map(|name| s.thread(name)), SyscallId(1));
    s.redeclare(kworker, |info| info.kernel_thread = true).found(kworker, State::Idle, false);
    s.push(|_| Event::Syscall { id, name: "fsync".into() }).run(0, writer);
    s.leave(0, State::Uninterruptible).amend(|switch| switch.syscall = Some(id));
    s.at(98).wake(kworker, 0, Waker::Irq(IrqLine(24))).run(0, kworker);
    let events = s.at(100).wake(writer, 0, Waker::Thread(kworker)).end();
    assert_eq!(sketch(&explain(&events, "writer").cause.part), "Io 98");
}

/// The sender of a signal is not blamed for the sleep or the stop that it ends.
#[test]
fn signals_blame_no_sender() {
    let mut s = Script::new(2);
    let [target, shell] = ["target", "shell"].map(|name| s.thread(name));
    sleep_in(s.run(1, shell).run(0, target), 0, "clock_nanosleep");
    s.at(40).wake(target, 0, Waker::Thread(shell)).run(0, target).leave(0, State::Stopped);
    let events = s.at(100).wake(target, 0, Waker::Thread(shell)).end();
    assert_eq!(draw(&explain(&events, "target").breakdown), "Stopped 60, Timer 40");
}

/// The subject's own running wins only above 90%.
#[test]
fn own_running_must_pass_ninety_percent() {
    for (ran, cause) in [(90, "Irq 10"), (91, "Running 91")] {
        let mut s = Script::new(1);
        let thread = s.thread("busy");
        s.run(0, thread).at(ran).leave(0, State::Sleeping);
        let events = s.at(100).wake(thread, 0, Waker::Softirq(Softirq(3))).end();
        assert_eq!(sketch(&explain(&events, "busy").cause.part), cause);
    }
}

/// A waker outside the scope is named, and what it did is unknown.
#[test]
fn a_chain_stops_at_the_scope() {
    let mut s = Script::with(1, |trace| trace.scoped = true);
    let [client] = sleepers(&mut s, ["client"]);
    let server = s.at(100).outsider("server");
    let blame = explain(&s.wake(client, 0, Waker::Thread(server)).end(), "client");
    assert_eq!(draw(&blame.breakdown), "Blocked:server 100 [Unknown/OutOfScope:server 100]");
    assert_eq!(
        blame.notes,
        [Note::Unknown { reason: Reason::OutOfScope, duration_ns: Nanos(100) }]
    );
}

/// A gap can hide the waker of a sleep that began before it.
#[test]
fn a_gap_is_unknown() {
    let mut s = Script::new(2);
    let [thread] = sleepers(&mut s, ["sleeper"]);
    s.at(20).gap(1).at(60).gap_end(1, 5).found(thread, State::Sleeping, false);
    let events = s.at(100).wake(thread, 0, Waker::Timer).end();
    let blame = explain(&events, "sleeper");
    assert_eq!(sketch(&blame.cause.part), "Unknown/Gap 60");
    assert!(draw(&blame.breakdown).contains("Timer 40"));
}

/// Steal is noted, since it counts as running.
#[test]
fn steal_is_noted() {
    let mut s = Script::new(1);
    let (thread, counter) = (s.thread("busy"), CounterId(0));
    let (name, unit, description) = ("cpu.steal_time".into(), "ns".into(), String::new());
    let info = CounterInfo { id: counter, name, unit, cumulative: true, description };
    s.push(|_| Event::Counter(Box::new(info))).run(0, thread);
    for (ms, stolen) in [(0, 5000), (1000, 5300)] {
        let (owner, value) = (Owner::Cpu(Cpu(0)), stolen * MS as i64);
        s.at(ms * MS).push(|ts| Event::Sample(Sample { ts, counter, owner, value }));
    }
    let notes = explain(&s.end(), "busy").notes;
    assert_eq!(notes, [Note::Steal { cpu: Cpu(0), duration_ns: Nanos(300 * MS) }]);
}

/// Where throttling is invisible, a quota on the waiter's cgroup casts doubt on the culprit.
#[test]
fn an_unseen_quota_is_noted() {
    let events = crate::analysis::summary::tests::story(|trace| trace.sees.throttling = false);
    let is_doubt = |note: &Note| matches!(note, Note::ThrottlingUnseen { limit: Some(_), .. });
    assert!(explain(&events, "worker").notes.iter().any(is_doubt));
}

/// The kernel's totals split the time that a source could not see, and name nobody.
#[test]
fn totals_name_no_culprit() {
    let mut s = Script::with(1, |trace| trace.sees.only_totals = true);
    let [thread, bystander] = ["victim", "bystander"].map(|name| s.thread(name));
    let [running, waiting, sleeping] = [20, 45, 30].map(Nanos);
    let spent = Spent { running, waiting, sleeping, ..Spent::default() };
    let usage = |ts| Usage { ts, thread, start: Timestamp(0), end: ts, spent };
    s.run(0, bystander).at(100).push(|ts| Event::Usage(Box::new(usage(ts))));
    assert_eq!(
        draw(&explain(&s.end(), "victim").breakdown),
        "CpuWait 45, Unknown/Source 30, Running 20, Unknown/Source 5"
    );
}
