//! What holds for every trace.

use std::collections::HashMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::timeline::testing::{Observed, config, stream};

const THREADS: usize = 9;

/// Nine threads on three CPUs. Unlike in `stream`, only a running thread wakes another.
fn busy_machine(call: &'static str) -> impl Strategy<Value = Vec<Event>> {
    vec((0..3u64, 0..3u16, 0..THREADS, 0..6u8), 1..400).prop_map(move |steps| {
        let mut s = Script::new(3);
        let threads = sleepers(&mut s, ["a", "a", "a", "a", "a", "b", "b", "c", "d"]);
        let mut is_asleep = [true; THREADS];
        for (pause, cpu, chosen, action) in steps {
            let (thread, occupant) = (threads[chosen], s.occupant(cpu));
            s.at(s.now.0 + pause);
            let runs = (0..3).any(|cpu| s.occupant(cpu) == Occupant::Thread(thread));
            match (action, occupant) {
                (0 | 1, Occupant::Thread(waker)) if is_asleep[chosen] => {
                    s.wake(thread, (cpu + u16::from(action)) % 3, Waker::Thread(waker));
                    is_asleep[chosen] = false;
                }
                (0, _) if is_asleep[chosen] => {
                    s.wake(thread, cpu, Waker::Timer);
                    is_asleep[chosen] = false;
                }
                (2, Occupant::Thread(leaver)) => {
                    sleep_in(&mut s, cpu, call);
                    is_asleep[leaver.index()] = true;
                }
                _ if !runs && !is_asleep[chosen] => _ = s.run(cpu, thread),
                _ => {}
            }
        }
        s.at(s.now.0 + 1).end()
    })
}

type Sums = HashMap<(Kind, Option<Utid>), u64>;

fn sums(blame: &Blame) -> Sums {
    let mut sums = Sums::new();
    for leaf in leaves(&blame.breakdown) {
        let thread = leaf.thread.as_ref().map(|who| who.utid);
        *sums.entry((leaf.kind, thread)).or_default() += leaf.duration_ns.0;
    }
    sums
}

/// Follows each thread's chain afresh for every nanosecond.
fn sums_by_brute_force(events: &[Event], subject: &[Utid]) -> Sums {
    let (observed, mut sums) = (Observed::of(events), Sums::new());
    let end = observed.intervals.iter().map(|interval| interval.end.0).max().unwrap_or(0);
    for (ts, &first) in (0..end).flat_map(|ts| subject.iter().map(move |it| (Timestamp(ts), it))) {
        let at = |thread| observed.thread(thread).find(|it| it.start <= ts && ts < it.end).unwrap();
        let mut last = at(first);
        while let (State::Sleeping, Some(Waker::Thread(waker))) = (last.state, last.waker) {
            last = at(waker);
        }
        let owner = Some(last.thread).filter(|&thread| thread != first);
        let is_now = |it: &&CpuSlice| Some(it.cpu) == last.cpu && it.start <= ts && ts < it.end;
        let leaf = match (last.state, observed.slices.iter().find(is_now).map(|it| it.occupant)) {
            (State::Running, _) => (Kind::Running, owner),
            (State::Sleeping, _) if last.waker.is_some() => (Kind::Timer, owner),
            (State::Sleeping, _) => (Kind::Unwoken, owner),
            (_, Some(Occupant::Thread(it))) if !subject.contains(&it) => (Kind::CpuWait, Some(it)),
            _ => (Kind::CpuWait, None),
        };
        *sums.entry(leaf).or_default() += 1;
    }
    sums
}

fn assert_adds_up(nodes: &[Node], whole: Nanos) {
    assert_eq!(nodes.iter().map(|node| node.part.duration_ns).sum::<Nanos>(), whole);
    for Node { part, children } in nodes {
        assert_eq!(part.kind == Kind::Unknown, part.details.reason.is_some());
        assert_eq!(part.kind == Kind::Blocked, !children.is_empty());
        if part.kind == Kind::Blocked {
            assert_adds_up(children, part.duration_ns);
        }
    }
}

proptest! {
    #![proptest_config(config(100))]

    /// Whatever the stream and window, the parts add up to the tracker's time, and fit a screen.
    #[test]
    fn parts_add_up(events in stream(), from in 0..100u64, cut in any::<bool>()) {
        let (start, end) = (events[0].ts().unwrap(), events.last().unwrap().ts().unwrap());
        let from = start + Nanos((end - start).0 / 200 * from);
        let window = if cut { Window { from, to: from + Nanos((end - start).0 / 3) } } else { Window::default() };
        let (history, observed) = (history_within(&events, window), Observed::of(&events));
        let all: Vec<_> = history.lives.iter().map(|(thread, _)| thread).collect();
        for threads in all.iter().map(|&thread| vec![thread]).chain([all.clone()]) {
            let has_time = |thread| observed.thread(thread).filter_map(|it| window.overlap(it.start, it.end)).sum::<Nanos>();
            for steps in [0, usize::MAX] {
                let Ok(blame) = history.explain_in_steps(&Subject::Threads(threads.clone()), steps) else {
                    let is_recorded = |&it: &Utid| has_time(it) > Nanos::ZERO && history.life(it).was_in_scope;
                    prop_assert!(!threads.iter().any(is_recorded));
                    continue;
                };
                prop_assert_eq!(blame.wall_ns, blame.threads.iter().map(|who| has_time(who.utid)).sum());
                assert_adds_up(&blame.breakdown, blame.wall_ns);
                assert_adds_up(&blame.outline, blame.wall_ns);
                let text = crate::output::why(&blame, "x".as_ref());
                prop_assert!(text.lines().count() <= 24, "{}", text);
                prop_assert!(!text.replace('\n', "").contains(crate::text::escape::is_unsafe_on_screen));
            }
        }
    }

    /// However event loops wake each other, a detour loses no time and leaves none unexplained.
    #[test]
    fn detours_explain_everything(events in busy_machine("poll"), name in "[abc]") {
        let blame = explain(&events, &name);
        assert_adds_up(&blame.breakdown, blame.wall_ns);
        let span = events.last().unwrap().ts().unwrap().0;
        prop_assert_eq!(blame.wall_ns.0, span * blame.threads.len() as u64);
        prop_assert!(leaves(&blame.breakdown).iter().all(|leaf| leaf.kind != Kind::Unknown));
    }

    /// The walk and the sweep both find the leaves that brute force does, and the cause is the largest.
    #[test]
    fn leaves_match_brute_force(events in busy_machine("futex"), name in "[abc]") {
        let history = history(&events);
        for steps in [0, usize::MAX] {
            let blame = history.explain_in_steps(&Subject::Named(name.as_str().into()), steps).unwrap();
            let subject: Vec<_> = blame.threads.iter().map(|who| who.utid).collect();
            let mut expected = sums_by_brute_force(&events, &subject);
            prop_assert_eq!(&sums(&blame), &expected);
            expected.retain(|&leaf, time| leaf != (Kind::Running, None) || *time * 10 > blame.wall_ns.0 * 9);
            prop_assert_eq!(Some(blame.cause.part.duration_ns.0), expected.into_values().max());
        }
    }
}
