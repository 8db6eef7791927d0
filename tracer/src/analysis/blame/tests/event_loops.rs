//! Chains through a thread that serves many at once.

use super::*;

/// `from` wakes `to`, which runs on the CPU of its own number, and then sleeps in `call`.
fn hand_over(s: &mut Script, from: Utid, to: Utid, call: &str) {
    s.wake(to, to.0 as u16, Waker::Thread(from)).run(to.0 as u16, to);
    sleep_in(s, from.0 as u16, call);
}

/// `client` asks `proxy`, which sleeps in `call`. `then` does the rest, and the proxy replies.
fn through_proxy(call: &str, then: impl FnOnce(&mut Script, [Utid; 4])) -> Blame {
    let mut s = Script::new(5);
    let [client, proxy, health, backend, other] =
        sleepers(&mut s, ["client", "proxy", "health", "backend", "other"]);
    s.wake(client, 0, Waker::Timer).run(0, client);
    hand_over(&mut s, client, proxy, "read");
    then(&mut s, [proxy, health, backend, other]);
    hand_over(&mut s, proxy, client, call);
    explain(&s.end(), "client")
}

/// At each of these times `health` wakes the proxy, which answers at once.
fn check_health(s: &mut Script, [proxy, health, ..]: [Utid; 4], call: &str, times: &[u64]) {
    for &at in times {
        s.at(at).wake(health, 2, Waker::Timer).run(2, health);
        hand_over(s, health, proxy, "read");
        hand_over(s, proxy, health, call);
        sleep_in(s, 2, "clock_nanosleep");
    }
}

fn leaf_sketches(blame: &Blame) -> Vec<String> {
    leaves(&blame.breakdown).into_iter().map(sketch).collect()
}

/// A proxy's other clients are not why its reply was late. Two locks in a row are two causes.
#[test]
fn other_clients_of_an_event_loop_are_innocent() {
    for (call, expected) in [("epoll_wait", "Running:backend 100"), ("futex", "Timer:health 90")] {
        let blame = through_proxy(call, |s, all @ [proxy, _, backend, _]| {
            hand_over(s, proxy, backend, call);
            check_health(s, all, call, &[30, 60, 90]);
            hand_over(s.at(100), backend, proxy, "read");
        });
        assert_eq!(sketch(&blame.cause.part), expected);
    }
}

/// Servers that are asked in turn each answer for their own time.
#[test]
fn each_step_of_an_event_loop_has_its_own_cause() {
    let blame = through_proxy("poll", |s, all @ [proxy, _, backend, other]| {
        hand_over(s, proxy, other, "poll");
        check_health(s, all, "poll", &[30, 60]);
        hand_over(s.at(70), other, proxy, "read");
        hand_over(s, proxy, backend, "poll");
        check_health(s, all, "poll", &[90]);
        hand_over(s.at(100), backend, proxy, "read");
    });
    assert_eq!(leaf_sketches(&blame), ["Running:other 70", "Running:backend 30"]);
}

/// A last step that no request woke, such as a journal on its own timer, takes nothing from the first.
#[test]
fn a_reply_without_a_request_has_only_its_own_sleep() {
    let blame = through_proxy("poll", |s, [proxy, _, backend, other]| {
        hand_over(s, proxy, backend, "poll");
        hand_over(s.at(90), backend, proxy, "read");
        sleep_in(s, 1, "poll");
        s.at(100).wake(other, 4, Waker::Timer).run(4, other);
        hand_over(s, other, proxy, "clock_nanosleep");
    });
    assert_eq!(leaf_sketches(&blame), ["Running:backend 90", "Timer:other 10"]);
}

/// A backend that sleeps on the job was asked before the loop's first sleep.
#[test]
fn a_sleeping_backend_is_found() {
    let blame = through_proxy("poll", |s, all @ [proxy, _, backend, _]| {
        s.at(5).wake(backend, 3, Waker::Thread(proxy)).run(3, backend);
        sleep_in(s.at(10), 1, "poll");
        sleep_in(s, 3, "clock_nanosleep");
        check_health(s, all, "poll", &[30, 60, 90]);
        s.at(100).wake(backend, 3, Waker::Timer).run(3, backend);
        hand_over(s, backend, proxy, "read");
    });
    assert_eq!(leaf_sketches(&blame), ["Timer:backend 90", "Running:proxy 10"]);
}

/// Before a timer or the network ends the wait, a client's visits are nothing, and a server's reply
/// is a step.
#[test]
fn a_timer_takes_only_what_clients_ended() {
    for (waker, last) in
        [(Waker::Timer, "Timer:proxy 70"), (Waker::Softirq(Softirq(3)), "Irq:proxy 70")]
    {
        let blame = through_proxy("poll", |s, all @ [proxy, _, backend, _]| {
            hand_over(s, proxy, backend, "poll");
            hand_over(s.at(30), backend, proxy, "read");
            sleep_in(s, 1, "poll");
            check_health(s, all, "poll", &[50, 70, 90]);
            s.at(100).wake(proxy, 1, waker).run(1, proxy);
        });
        assert_eq!(leaf_sketches(&blame), [last, "Running:backend 30"]);
    }
}

/// A server that never rests was at work for the whole wait.
#[test]
fn a_saturated_server_needs_no_request() {
    let blame = through_proxy("poll", |s, all @ [proxy, _, backend, _]| {
        sleep_in(s.wake(backend, 3, Waker::Timer).run(3, backend), 1, "poll");
        check_health(s, all, "poll", &[30, 60, 90]);
        hand_over(s.at(100), backend, proxy, "read");
    });
    assert_eq!(leaf_sketches(&blame), ["Running:backend 100"]);
}

/// The answer may come from another thread than was asked. Before the asking, the loop's own wait holds.
#[test]
fn a_request_is_found_through_others() {
    let blame = through_proxy("poll", |s, [proxy, _, backend, other]| {
        sleep_in(s, 1, "poll");
        s.at(70).wake(proxy, 1, Waker::Timer).run(1, proxy);
        hand_over(s, proxy, other, "poll");
        hand_over(s.at(100), other, backend, "read");
        hand_over(s, backend, proxy, "read");
    });
    assert_eq!(leaf_sketches(&blame), ["Timer:proxy 70", "Running:other 30"]);
}

/// The search for a request ends, even where two sleepers are said to wake each other.
#[test]
fn a_contradiction_is_no_request() {
    let blame = through_proxy("poll", |s, all @ [proxy, _, backend, other]| {
        sleep_in(s, 1, "poll");
        check_health(s, all, "poll", &[1000 * MS]);
        s.at(100_000 * MS).wake(proxy, 1, Waker::Thread(backend)).run(1, proxy);
        s.wake(backend, 3, Waker::Thread(other)).wake(other, 4, Waker::Thread(backend));
    });
    assert_eq!(sketch(&blame.cause.part), "Unknown/Source:other 99000000000");
}

/// One slow reply among quick ones is the worst moment, though nothing waited for a CPU. A long
/// wait for a sleeper may be a wait for work, and is not.
#[test]
fn a_slow_reply_is_the_worst_wait() {
    for is_busy in [true, false] {
        let mut s = Script::new(2);
        let [client, server] = sleepers(&mut s, ["client", "server"]);
        for (start, length) in
            [(0, 1), (200, 90)].into_iter().chain((0..20).map(|it| (300 + 2 * it, 1)))
        {
            s.at(start * MS).wake(client, 0, Waker::Timer).run(0, client);
            hand_over(&mut s, client, server, "read");
            if !is_busy {
                sleep_in(&mut s, 1, "clock_nanosleep");
                s.at((start + length) * MS).wake(server, 1, Waker::Timer).run(1, server);
            }
            hand_over(s.at((start + length) * MS), server, client, "read");
            sleep_in(&mut s, 0, "clock_nanosleep");
        }
        let text = text(&explain(&s.end(), "client"));
        let line = "WORST 90.0ms at +0.200s: client waited for server (101), which was running.";
        assert_eq!(text.contains(line), is_busy, "{text}");
    }
}
