//! Chains and pools far larger than a screen.

use super::*;

fn crowd(s: &mut Script, size: usize, name: impl Fn(usize) -> String) -> Vec<Utid> {
    (0..size).map(|number| sleepers(s, [&name(number)])[0]).collect()
}

fn size_and_depth(nodes: &[Node]) -> (usize, usize) {
    let below = nodes.iter().map(|node| size_and_depth(&node.children));
    below.fold((0, 0), |(size, depth), below| (size + below.0 + 1, depth.max(below.1 + 1)))
}

/// The far end of 50,000 links is found, in an answer of bounded size and depth.
#[test]
fn a_very_long_chain_ends() {
    let mut s = Script::new(1);
    let links = crowd(&mut s, 50_000, |number| format!("{number}th"));
    let mut waker = Waker::Timer;
    for (turn, &link) in links.iter().rev().enumerate() {
        s.at(1_000_000 + turn as u64).wake(link, 0, waker);
        s.switch(0, State::Sleeping, Occupant::Thread(link));
        waker = Waker::Thread(link);
    }
    let blame = explain(&s.end(), "0th");
    assert_eq!(sketch(&blame.cause.part), "Timer:49999th 1000000");
    let (size, depth) = size_and_depth(&blame.breakdown);
    assert!(size < 100 && depth == tally::MAX_DEPTH + 1, "{size} {depth}");
    assert!(crate::output::why(&blame, "x".as_ref()).lines().count() < 24);
}

/// 5,000 threads queue for one lock. Walking each one's chains would take 500 million steps.
#[test]
fn a_large_convoy_is_explained_in_one_pass() {
    const THREADS: u64 = 5000;
    const TURNS: u64 = 100_000;
    let mut s = Script::new(1);
    let pool = crowd(&mut s, THREADS as usize, |number| format!("worker-{number}"));
    let mut waker = Waker::Timer;
    for (turn, &thread) in (0..TURNS).zip(pool.iter().cycle()) {
        s.at(turn).wake(thread, 0, waker).switch(0, State::Sleeping, Occupant::Thread(thread));
        waker = Waker::Thread(thread);
    }
    let blame = explain(&s.at(TURNS).end(), "worker");
    assert_eq!(blame.wall_ns, Nanos(THREADS * TURNS));
    let Part { kind, duration_ns, group, .. } = &blame.causes_by_name[0].part;
    // Each thread's last sleep has no waker.
    let queued = (THREADS - 1) * TURNS - THREADS * (THREADS - 1) / 2;
    assert_eq!((*kind, duration_ns.0), (Kind::Running, queued));
    assert_eq!(group.as_ref().unwrap().name, Some("worker-*".into()));
    assert!(size_and_depth(&blame.breakdown).0 < 1100);
}

/// `cause` goes by thread, while `causes_by_name` sees that many short-lived rivals are one.
#[test]
fn many_small_culprits_add_up_by_name() {
    let mut s = Script::new(1);
    let [victim] = sleepers(&mut s, ["victim"]);
    s.at(100).wake(victim, 0, Waker::Timer);
    for turn in 0..3000 {
        let compiler = s.at(100 + turn).thread("cc1");
        s.run(0, compiler);
    }
    let blame = explain(&s.at(3100).end(), "victim");
    assert_eq!(sketch(&blame.cause.part), "Timer 100");
    let by_name = &blame.causes_by_name[0].part;
    assert_eq!((by_name.duration_ns, by_name.group.as_ref().unwrap().count), (Nanos(3000), 3000));
}
