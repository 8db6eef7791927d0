//! Wakeups that are not what they seem.

use super::*;

/// `victim` sleeps on `cpu`. From 10 ms to 100 ms `hog` keeps `carrier` off CPU 1, and `victim` is
/// woken once that has run for `after` milliseconds.
fn starved(carrier: &str, waker: Waker, call: &str, cpu: u16, after: u64) -> Vec<Event> {
    let mut s = Script::new(2);
    let [carrier] = sleepers(&mut s, [carrier]);
    let [victim, hog] = ["victim", "hog"].map(|name| s.thread(name));
    sleep_in(s.redeclare(carrier, |info| info.kernel_thread = true).run(cpu, victim), cpu, call);
    s.run(1, hog).at(10 * MS).wake(carrier, 1, Waker::Interrupt).at(100 * MS);
    s.switch(1, State::Sleeping, Occupant::Thread(carrier));
    s.at((100 + after) * MS).wake(victim, cpu, waker).end()
}

/// A timer, softirq or interrupt that a starved kernel thread delivers leads to what starved it.
#[test]
fn a_late_delivery_leads_to_the_carriers_rival() {
    for (carrier, waker, call, cpu) in [
        ("ktimers/1", Waker::Timer, "clock_nanosleep", 1),
        ("ksoftirqd/1", Waker::Timer, "recvfrom", 1),
        ("ksoftirqd/1", Waker::Softirq(Softirq(3)), "epoll_wait", 0),
        ("ksoftirqd/1", Waker::Softirq(Softirq(4)), "fsync", 0),
        ("irq/24-eth0", Waker::Irq(IrqLine(24)), "poll", 0),
    ] {
        let events = starved(carrier, waker, call, cpu, 0);
        let blame = explain(&events, "victim");
        assert_eq!(sketch(&blame.cause.part), "CpuWait:hog 90000000", "{carrier} {call}");
        assert_eq!(blame.worst_delays[0].duration_ns, Nanos(90 * MS));
        assert!(text(&blame).contains(&format!("hog (102) kept {carrier} off CPU 1")));
        assert_eq!(history(&events).explain(&Subject::WorstVictim).unwrap().name, blame.name);
    }
}

/// A starved kernel thread is not blamed for a hard timer, another line, or work that came later.
#[test]
fn a_carrier_answers_only_for_its_backlog() {
    for (carrier, waker, after, kind) in [
        ("ksoftirqd/1", Waker::Timer, 0, Kind::Timer),
        ("irq/24-eth0", Waker::Irq(IrqLine(25)), 0, Kind::Irq),
        ("ksoftirqd/1", Waker::Softirq(Softirq(3)), 30, Kind::Irq),
    ] {
        let blame = explain(&starved(carrier, waker, "poll", 1, after), "victim");
        assert_eq!((blame.cause.part.kind, blame.breakdown.len()), (kind, 1), "{carrier}");
    }
}

/// I/O that a starved interrupt thread hands to a kworker is late for that reason too.
#[test]
fn a_late_delivery_shows_through_a_kworker() {
    let mut s = Script::new(1);
    let [irq, kworker] = sleepers(&mut s, ["irq/24-disk", "kworker/0:1"]);
    let [writer, hog] = ["writer", "hog"].map(|name| s.thread(name));
    s.redeclare(irq, |it| it.kernel_thread = true).redeclare(kworker, |it| it.kernel_thread = true);
    s.run(0, writer).switch(0, State::UninterruptibleIo, Occupant::Thread(hog));
    s.at(10 * MS).wake(irq, 0, Waker::Irq(IrqLine(24))).at(100 * MS).run(0, irq);
    s.wake(kworker, 0, Waker::Irq(IrqLine(24))).run(0, kworker);
    let events = s.wake(writer, 0, Waker::Thread(kworker)).end();
    assert_eq!(sketch(&explain(&events, "writer").cause.part), "CpuWait:hog 90000000");
}

/// A scoped trace of PREEMPT_RT says that it cannot see late timers.
#[test]
fn unseen_carriers_are_noted() {
    for (release, is_noted) in [("6.1.0-40-rt-amd64", true), ("6.1.0-40-virt", false)] {
        let mut s = Script::with(1, |it| (it.scoped, it.kernel) = (true, Some(release.into())));
        let [thread] = sleepers(&mut s, ["ticker"]);
        let blame = explain(&s.at(100).wake(thread, 0, Waker::Timer).end(), "ticker");
        assert_eq!(blame.notes.contains(&Note::TimersUnseen), is_noted);
    }
}

/// `poller` times out thrice while `producer` runs. That wakes it, and it then runs for `work`.
fn polling(work: u64, then: impl FnOnce(&mut Script, Utid)) -> Vec<Event> {
    let mut s = Script::new(2);
    let [poller, producer] = ["poller", "producer"].map(|name| s.thread(name));
    s.redeclare(poller, |info| info.tid = Some(Tid(999)));
    sleep_in(s.run(1, producer).run(0, poller), 0, "futex");
    for due in [100, 200, 300] {
        sleep_in(s.at(due).wake(poller, 0, Waker::Timer).run(0, poller).at(due + 2), 0, "futex");
    }
    s.at(350).wake(poller, 0, Waker::Thread(producer)).run(0, poller).at(350 + work);
    then(&mut s, poller);
    s.end()
}

/// Timeouts are waits for the thread that ends the series, even where the window ends before it.
#[test]
fn polling_waits_for_whoever_ends_it() {
    let events = polling(20, |s, _| sleep_in(s, 0, "futex"));
    let blame = explain(&events, "poller");
    assert_eq!(sketch(&blame.cause.part), "Running:producer 344");
    assert!(text(&blame).contains("polling in futex with timeouts, 3 waits, until woken by"));
    let early = history_within(&events, Window { from: Timestamp(0), to: Timestamp(50) });
    let blame = early.explain(&Subject::Named("poller".into())).unwrap();
    assert_eq!(sketch(&blame.cause.part), "Running:producer 50");
}

/// The work may start only after a moment's wait for the producer's mutex.
#[test]
fn polling_may_end_in_two_wakeups() {
    let events = polling(1, |s, poller| {
        sleep_in(s, 0, "futex");
        s.at(352).wake(poller, 0, Waker::Thread(Utid(1))).run(0, poller).at(370);
    });
    assert_eq!(sketch(&explain(&events, "poller").cause.part), "Running:producer 345");
}

/// A ticker that meets a lock, or is told to finish, slept of its own accord until then.
#[test]
fn a_ticker_is_no_poller() {
    for events in [polling(2, |s, _| sleep_in(s, 0, "futex")), polling(20, |s, it| die(s, 0, it))] {
        assert_eq!(sketch(&explain(&events, "poller").cause.part), "Timer 296");
    }
}

/// The one slow thread of a pool is named, and so is a nice value that makes its victim lose.
#[test]
fn a_straggler_is_not_lost_in_its_pool() {
    let mut s = Script::new(1);
    let [victim, slow, quick] = ["victim", "worker-1", "worker-2"].map(|name| s.thread(name));
    s.redeclare(victim, |info| info.context.nice = Some(19));
    s.run(0, victim).run(0, slow).at(90).run(0, quick);
    let text = text(&explain(&s.at(100).end(), "victim"));
    assert!(text.contains("(90%): worker-1 (101) kept victim off CPU 0."), "{text}");
    assert!(text.contains("victim has nice 19"), "{text}");
}

/// After each nap and `work`, `handler` times out once, and is then woken by `crunch`. In microseconds.
fn interpreter(nap: &str, work: u64, timeout: u64) -> Blame {
    let mut s = Script::new(2);
    let [handler, crunch] = ["handler", "crunch"].map(|name| s.thread(name));
    s.run(1, crunch).run(0, handler);
    for start in (0..3).map(|round| round * 50_000) {
        let [woken, due] = [start + 15_000, start + 15_000 + work + timeout].map(|it| it * 1000);
        sleep_in(s.at(start * 1000), 0, nap);
        sleep_in(
            s.at(woken).wake(handler, 0, Waker::Timer).run(0, handler).at(woken + work * 1000),
            0,
            "futex",
        );
        sleep_in(
            s.at(due).wake(handler, 0, Waker::Timer).run(0, handler).at(due + 1000),
            0,
            "futex",
        );
        s.at(due + 11_000).wake(handler, 0, Waker::Thread(crunch)).run(0, handler);
    }
    explain(&s.at(150 * MS).end(), "handler")
}

/// One timeout is a wait for Python's lock if it has that length and follows another wait at once,
/// even a timed one. Otherwise it is a rest.
#[test]
fn one_timeout_can_be_an_interpreters_lock() {
    for (nap, work, timeout, for_crunch) in [
        ("clock_nanosleep", 10, 5000, 15_030),
        ("futex", 10, 5000, 15_030),
        ("clock_nanosleep", 2000, 5000, 30),
        ("clock_nanosleep", 10, 15_000, 30),
    ] {
        let blame = interpreter(nap, work, timeout);
        let of_crunch = leaves(&blame.breakdown).into_iter().filter(|it| it.thread.is_some());
        assert_eq!(of_crunch.map(|it| it.duration_ns.0).sum::<u64>(), for_crunch * 1000, "{nap}");
    }
}

/// A culprit is shown with the name under which it ran, whatever it became afterwards.
#[test]
fn a_culprit_keeps_the_name_that_it_ran_under() {
    for (renamed_at, label) in [(90, "sleep (101) [ran as compress]"), (20, "sleep (101) kept")] {
        let mut s = Script::new(1);
        let [victim, hog] = ["victim", "compress"].map(|name| s.thread(name));
        s.run(0, victim).run(0, hog).at(renamed_at * MS);
        s.redeclare(hog, |info| info.name = "sleep".into());
        let text = text(&explain(&s.at(100 * MS).end(), "victim"));
        assert!(text.contains(&format!("(100%): {label}")), "{text}");
    }
}

/// Of many small culprits none is singled out, and their parent is named if they have one.
#[test]
fn a_crowd_has_no_ringleader() {
    for (parent, label) in
        [(None, "of many names"), (Some(Upid(1)), "mostly children of cron (101)")]
    {
        let mut s = Script::new(1);
        let [victim, _] = ["victim", "cron"].map(|name| s.thread(name));
        s.run(0, victim);
        for (letter, turn) in ('a'..='t').zip(1..) {
            let job = s.thread(&letter.to_string());
            if let Some(Event::Process(info)) = s.events.iter_mut().nth_back(1) {
                info.parent = parent;
            }
            s.run(0, job).at(turn * MS);
        }
        let text = text(&explain(&s.end(), "victim"));
        assert!(text.contains("(100%): 20 threads") && text.contains(label), "{text}");
    }
}

/// A thread that keeps giving up its CPU may spin for a lock.
#[test]
fn yielding_is_noted() {
    let mut s = Script::new(1);
    let threads = ["spinner", "peer"].map(|name| s.thread(name));
    (0..30_000).for_each(|turn| _ = s.at(turn * 2000).run(0, threads[turn as usize % 2]));
    assert!(text(&explain(&s.end(), "spinner")).contains("turns of 2.00us on a CPU"));
}
