//! Wakeups that are, or may be, signals.

use super::*;

/// `sender` runs, and at 100 wakes `target` from a call.
fn woken(sender: &str, call: &str) -> (Script, [Utid; 2]) {
    let mut s = Script::new(2);
    let [target, sender] = ["target", sender].map(|name| s.thread(name));
    sleep_in(s.run(1, sender).run(0, target), 0, call);
    s.at(100).wake(target, 0, Waker::Thread(sender)).run(0, target).at(101);
    (s, [target, sender])
}

/// Whoever kills a thread is not what it waited for, but a server's one reply is.
#[test]
fn a_killer_is_no_cause() {
    for (sender, call, cause) in [
        ("bash", "futex", "Unwoken 100"),
        ("timeout", "read", "Unwoken 100"),
        ("server", "read", "Running:server 100"),
    ] {
        let (mut s, [target, _]) = woken(sender, call);
        die(&mut s, 0, target);
        let blame = explain(&s.end(), "target");
        assert_eq!(sketch(&blame.cause.part), cause);
        assert_eq!(text(&blame).contains("probably by a signal"), sender != "server");
    }
}

/// Whoever stops a sleeping thread is not what it waited for.
#[test]
fn a_stopper_is_no_cause() {
    let (mut s, [target, limiter]) = woken("limiter", "read");
    s.leave(0, State::Stopped).at(300).wake(target, 0, Waker::Thread(limiter));
    let blame = explain(&s.end(), "target");
    assert_eq!(draw(&blame.breakdown), "Stopped 199, Unwoken 100, Running 1");
}

/// `sender` wakes `target` from a call at 900 ms. That runs for `work`, and sleeps in `next`.
fn interrupted(call: &str, work: u64, next: &str) -> (Script, [Utid; 3]) {
    let mut s = Script::new(3);
    let [target, sender, writer] = ["target", "sender", "writer"].map(|name| s.thread(name));
    sleep_in(s.run(1, sender).run(2, writer).run(0, target), 0, call);
    s.at(900 * MS).wake(target, 0, Waker::Thread(sender)).run(0, target);
    sleep_in(s.at(900 * MS + work), 0, next);
    s.at(1000 * MS);
    (s, [target, sender, writer])
}

/// A wait that goes on after a stranger's wakeup was all for what ends it, and a note says so.
#[test]
fn an_interrupted_wait_is_for_what_ends_it() {
    for (call, next, is_timer) in [
        ("read", "read", false),
        ("poll", "poll", true),
        ("futex", "futex", true),
        ("poll", "restart_syscall", true),
    ] {
        let (mut s, [target, _, writer]) = interrupted(call, 50_000, next);
        let waker = if is_timer { Waker::Timer } else { Waker::Thread(writer) };
        let blame = explain(&s.wake(target, 0, waker).end(), "target");
        let cause = if is_timer { "Timer 999950000" } else { "Running:writer 999950000" };
        assert_eq!(sketch(&blame.cause.part), cause, "{call} {next}");
        assert!(text(&blame).contains("A wakeup by sender (101) led to no work"), "{call} {next}");
    }
}

/// A thread that takes small messages from many processes waited for each of them.
#[test]
fn many_senders_are_no_signals() {
    let (mut s, [target, _, writer]) = interrupted("read", 50_000, "read");
    sleep_in(s.wake(target, 0, Waker::Thread(writer)).run(0, target), 0, "read");
    let events = s.at(1010 * MS).wake(target, 0, Waker::Timer).end();
    assert_eq!(
        draw(&explain(&events, "target").breakdown),
        "Blocked:sender 900000000 [Running:sender 900000000], \
         Blocked:writer 99950000 [Running:writer 99950000], Timer 10000000, Running 50000"
    );
}

/// A small message early on does not make a later signal pass for another.
#[test]
fn a_long_wait_outweighs_earlier_messages() {
    for (name, at) in [("stranger", 900), ("kill", 15)] {
        let mut s = Script::new(3);
        let [target, helper, sender] = ["target", "helper", name].map(|name| s.thread(name));
        sleep_in(s.run(1, helper).run(2, sender).run(0, target), 0, "read");
        for (ms, waker) in [(10, helper), (at, sender)] {
            sleep_in(s.at(ms * MS).wake(target, 0, Waker::Thread(waker)).run(0, target), 0, "read");
        }
        let blame = explain(&s.at(1000 * MS).wake(target, 0, Waker::Timer).end(), "target");
        assert_eq!(sketch(&blame.cause.part), "Timer 990000000", "{name}");
    }
}

/// Whoever kills a thread does not inherit the wait that another had interrupted.
#[test]
fn a_killer_inherits_no_wait() {
    let (mut s, [target, _, killer]) = interrupted("futex", 50_000, "futex");
    die(s.wake(target, 0, Waker::Thread(killer)).run(0, target), 0, target);
    assert!(!draw(&explain(&s.end(), "target").breakdown).contains("writer"));
}

/// Each child's SIGCHLD interrupts the same wait, even one that never ends.
#[test]
fn exiting_children_are_no_cause() {
    let mut s = Script::new(2);
    let parent = s.thread("parent");
    sleep_in(s.run(0, parent), 0, "read");
    for exit in [300, 600, 900] {
        let child = s.thread("child");
        if let [.., Event::Process(process), _] = &mut s.events[..] {
            process.parent = Some(Upid(0));
        }
        s.run(1, child).at(exit * MS).wake(parent, 0, Waker::Thread(child));
        die(&mut s, 1, child);
        sleep_in(s.run(0, parent), 0, "read");
    }
    assert_eq!(draw(&explain(&s.at(1000 * MS).end(), "parent").breakdown), "Unwoken 1000000000");
}

/// Where a stranger's wakeup may as well be a message, its sender is named with a doubt.
#[test]
fn what_may_be_a_signal_is_in_doubt() {
    for (work, next, ending) in [
        (5 * MS, "read", Some(Waker::Timer)),
        (50_000, "poll2", Some(Waker::Timer)),
        (50_000, "read", Some(Waker::Softirq(Softirq(3)))),
        (50_000, "read", Some(Waker::Thread(Utid(1)))),
        (50_000, "read", None),
    ] {
        let (mut s, [target, ..]) = interrupted("read", work, next);
        ending.inspect(|&waker| _ = s.wake(target, 0, waker));
        let text = text(&explain(&s.end(), "target"));
        assert!(text.contains("target may have waited for sender (101)"), "{text}");
        assert!(text.contains("If sender (101) only sent a signal"), "{text}");
    }
}

/// A server that was asked is blamed without doubt, however little its reply leads to. So is the
/// sender of a signal that the thread waited for.
#[test]
fn an_awaited_wakeup_is_in_no_doubt() {
    for (call, asks) in [("poll", true), ("rt_sigtimedwait", false)] {
        let mut s = Script::new(2);
        let ([server], client) = (sleepers(&mut s, ["server"]), s.thread("client"));
        s.run(0, client).wake(server, 1, if asks { Waker::Thread(client) } else { Waker::Timer });
        sleep_in(s.run(1, server), 0, call);
        sleep_in(s.at(900 * MS).wake(client, 0, Waker::Thread(server)).run(0, client), 0, call);
        let text = text(&explain(&s.at(1000 * MS).wake(client, 0, Waker::Timer).end(), "client"));
        assert!(text.contains("client waited for server") && !text.contains("signal"), "{text}");
    }
}
