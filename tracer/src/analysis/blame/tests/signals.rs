//! Wakeups that a thread did not wait for.

use super::*;

fn signal(s: &mut Script, thread: Utid, waker: Waker) -> &mut Script {
    s.push(|ts| Event::Signal { ts, thread }).wake(thread, 0, waker).run(0, thread)
}

/// `target` sleeps in a call, while `sender` and `writer` run.
fn asleep(call: &str) -> (Script, [Utid; 3]) {
    let mut s = Script::new(3);
    let [target, sender, writer] = ["target", "sender", "writer"].map(|name| s.thread(name));
    sleep_in(s.run(1, sender).run(2, writer).run(0, target), 0, call);
    (s, [target, sender, writer])
}

/// `parent` sleeps in a call, while its children `short` and `long` run.
fn parent_asleep(call: &str) -> (Script, [Utid; 3]) {
    let mut s = Script::new(3);
    let parent = s.thread("parent");
    let [short, long] = ["short", "long"].map(|name| {
        let child = s.thread(name);
        if let [.., Event::Process(process), _] = &mut s.events[..] {
            process.parent = Some(Upid(0));
        }
        child
    });
    sleep_in(s.run(1, short).run(2, long).run(0, parent), 0, call);
    (s, [parent, short, long])
}

fn cause(s: &mut Script, name: &str) -> String {
    sketch(&explain(&s.end(), name).cause.part)
}

/// Whoever kills a thread is not what it waited for, unless it waited for a signal. The same wakeup
/// without a signal is a reply.
#[test]
fn a_killer_is_no_cause() {
    for (call, is_signal, expected) in [
        ("read", true, "Unwoken 100"),
        ("pause", true, "Running:sender 100"),
        ("read", false, "Running:sender 100"),
    ] {
        let (mut s, [target, sender, _]) = asleep(call);
        match is_signal {
            true => signal(s.at(100), target, Waker::Thread(sender)),
            false => s.at(100).wake(target, 0, Waker::Thread(sender)).run(0, target),
        };
        die(s.at(101), 0, target);
        let blame = explain(&s.end(), "target");
        assert_eq!(sketch(&blame.cause.part), expected);
        assert_eq!(text(&blame).contains("with a signal"), expected.starts_with("Unwoken"));
    }
}

/// However often signals and alarms interrupt a wait, it was all for what ends it.
#[test]
fn an_interrupted_wait_is_for_what_ends_it() {
    let (mut s, [target, sender, writer]) = asleep("read");
    for (ms, waker) in [(300, Waker::Thread(sender)), (600, Waker::Timer), (900, Waker::Interrupt)]
    {
        sleep_in(signal(s.at(ms * MS), target, waker), 0, "read");
    }
    s.at(1000 * MS).wake(target, 0, Waker::Thread(writer));
    assert_eq!(cause(&mut s, "target"), "Running:writer 1000000000");
}

/// A wait that a signal ended did not time out, unless the kernel went on with the same timeout.
#[test]
fn only_a_restart_shares_its_timeout() {
    for (next, expected) in [("poll", "Unwoken 900"), ("restart_syscall", "Timer 1000")] {
        let (mut s, [target, sender, _]) = asleep("poll");
        sleep_in(signal(s.at(900), target, Waker::Thread(sender)), 0, next);
        assert_eq!(cause(s.at(1000).wake(target, 0, Waker::Timer), "target"), expected);
    }
}

/// After real work, or in another call, the next wait is a new one.
#[test]
fn a_signal_that_leads_to_work_ends_the_wait() {
    for (work, next) in [(300, "read"), (0, "futex")] {
        let (mut s, [target, sender, writer]) = asleep("read");
        sleep_in(
            signal(s.at(600 * MS), target, Waker::Thread(sender)).at((600 + work) * MS),
            0,
            next,
        );
        s.at(1000 * MS).wake(target, 0, Waker::Thread(writer));
        assert_eq!(cause(&mut s, "target"), "Unwoken 600000000");
    }
}

/// A stop and a freeze are time stopped, and the wait around them is for what ends it.
#[test]
fn a_stopper_is_no_cause() {
    for is_freeze in [false, true] {
        let (mut s, [target, sender, writer]) = asleep("read");
        signal(s.at(500), target, Waker::Thread(sender));
        match is_freeze {
            true => sleep_in(&mut s, 0, SyscallId::FREEZER),
            // It tells its parent.
            false => _ = s.wake(sender, 1, Waker::Thread(target)).leave(0, State::Stopped),
        }
        sleep_in(s.at(800).wake(target, 0, Waker::Thread(sender)).run(0, target), 0, "read");
        let blame = explain(&s.at(1000).wake(target, 0, Waker::Thread(writer)).end(), "target");
        assert_eq!(draw(&blame.breakdown), "Blocked:writer 700 [Running:writer 700], Stopped 300");
        assert_eq!(text(&blame).contains("frozen"), is_freeze);
    }
}

/// Two replies in a row are two waits, however little the first leads to.
#[test]
fn a_reply_is_no_signal() {
    let (mut s, [target, sender, writer]) = asleep("read");
    sleep_in(s.at(900).wake(target, 0, Waker::Thread(sender)).run(0, target), 0, "read");
    s.at(1000).wake(target, 0, Waker::Thread(writer));
    assert_eq!(cause(&mut s, "target"), "Running:sender 900");
}

/// A parent that only reaps one child and waits on was held up by the other all along.
#[test]
fn the_last_child_is_the_cause() {
    for (call, is_signal) in [("wait4", false), ("pselect6", true), ("rt_sigsuspend", true)] {
        let (mut s, [parent, short, long]) = parent_asleep(call);
        for (ts, child) in [(900, short), (1000, long)] {
            match is_signal {
                true => signal(s.at(ts), parent, Waker::Thread(child)),
                false => s.at(ts).wake(parent, 0, Waker::Thread(child)).run(0, parent),
            };
            sleep_in(&mut s, 0, if child == short { call } else { "exit" });
        }
        assert_eq!(cause(&mut s, "parent"), "Running:long 1000", "{call}");
    }
}

/// A child whose exit lets its parent start something is a cause.
#[test]
fn a_child_that_frees_a_slot_is_a_cause() {
    let (mut s, [parent, short, long]) = parent_asleep("wait4");
    let next = s.thread("next");
    s.at(900).wake(parent, 0, Waker::Thread(short)).run(0, parent);
    sleep_in(s.wake(next, 1, Waker::Thread(parent)), 0, "wait4");
    s.at(1000).wake(parent, 0, Waker::Thread(long));
    assert_eq!(cause(&mut s, "parent"), "Running:short 900");
}

/// An event loop did not wait for a child whose exit changed nothing.
#[test]
fn an_idle_parent_blames_no_child() {
    for ending in [Some(Waker::Timer), None] {
        let (mut s, [parent, short, _]) = parent_asleep("epoll_wait");
        sleep_in(signal(s.at(900), parent, Waker::Thread(short)), 0, "epoll_wait");
        s.at(1000);
        ending.inspect(|&waker| _ = s.wake(parent, 0, waker));
        assert!(cause(&mut s, "parent").starts_with("Unwoken"));
    }
}

/// A parent that sleeps again and again may be polling for its child, and is not told otherwise.
#[test]
fn a_sleeping_parent_may_poll() {
    let (mut s, [parent, ..]) = parent_asleep("clock_nanosleep");
    for ts in [250, 500, 750, 1000] {
        sleep_in(s.at(ts).wake(parent, 0, Waker::Timer).run(0, parent), 0, "clock_nanosleep");
    }
    let text = text(&explain(&s.end(), "parent"));
    assert!(text.contains("If parent polls for its child") && !text.contains("Nobody"), "{text}");
}
