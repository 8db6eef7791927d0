use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;

use crate::timeline::testing::{Observed, Script, config, stream};
use crate::timeline::*;

/// A thread's intervals as `state start-end`, with `~` after a clipped one.
fn drawn(events: &[Event], thread: Utid) -> String {
    let draw = |interval: &Interval| {
        let mark = if interval.clipped && interval.state != State::Unknown { "~" } else { "" };
        format!("{} {}-{}{mark}", interval.state.letters(), interval.start.0, interval.end.0)
    };
    Observed::of(events).thread(thread).map(draw).collect::<Vec<_>>().join(", ")
}

/// A wakeup, a migration and throttling make four intervals and one wait.
#[test]
fn a_split_wait_is_one_episode() {
    let mut s = Script::with(2, |info| info.sees.enqueue = true);
    let thread = s.thread("a");
    s.found(thread, State::Sleeping, false).at(10).wake(thread, 0, Waker::Timer);
    s.at(12).push(|ts| Event::Enqueue { ts, thread, cpu: Cpu(0) });
    s.at(20).push(|ts| Event::Migrate { ts, thread, to: Cpu(1) });
    s.at(25).push(|ts| Event::Throttle { ts, thread, by: Some(CgroupId(1)) });
    let events = s.at(40).run(1, thread).at(50).end();
    let expected = "S 0-10~, W 10-12, R 12-20, R 20-25, R 25-40, Running 40-50~";
    assert_eq!(drawn(&events, thread), expected);
    let observed = Observed::of(&events);
    let wakers: Vec<_> = observed.thread(thread).map(|interval| interval.waker).collect();
    assert_eq!(wakers, [Some(Waker::Timer), Some(Waker::Timer), None, None, None, None]);
    let (start, end, throttled) = (Timestamp(10), Timestamp(40), Nanos(15));
    let (cpu, waker) = (Some(Cpu(1)), Some(Waker::Timer));
    assert_eq!(
        observed.waits,
        [CpuWait { thread, start, end, throttled, cpu, waker, clipped: false }]
    );
}

/// Only proof carries a sleep through a gap, and nothing carries a wait for a CPU.
#[test]
fn a_gap_is_unknown_unless_the_thread_stayed_put() {
    let mut s = Script::new(2);
    let [still, moved, lost, waiter, runner] = ["a", "b", "c", "d", "e"].map(|name| s.thread(name));
    [still, moved, lost].iter().for_each(|&thread| _ = s.found(thread, State::Sleeping, false));
    s.wake(waiter, 0, Waker::Timer).run(1, runner).at(10).gap(0);
    s.at(15).leave(1, State::Sleeping).at(20).gap_end(0, 3);
    s.found(still, State::Sleeping, true).found(moved, State::Sleeping, false);
    s.found(waiter, State::Runnable, false).at(24).gap(0).at(26).gap_end(0, 1);
    let events =
        s.found(still, State::Sleeping, true).found(lost, State::Sleeping, true).at(30).end();
    assert_eq!(drawn(&events, still), "S 0-30~");
    assert_eq!(drawn(&events, moved), "S 0-10~, ? 10-20, S 20-24~, ? 24-30");
    assert_eq!(drawn(&events, lost), "S 0-10~, ? 10-26, S 26-30~");
    assert_eq!(drawn(&events, waiter), "R 0-10~, ? 10-20, R 20-24~, ? 24-30");
    assert_eq!(drawn(&events, runner), "Running 0-15, ? 15-30");
}

/// A thread that leaves the scope finishes its run, and is unknown from then on.
#[test]
fn leaving_the_scope_ends_sight() {
    let mut s = Script::new(1);
    let [runner, sleeper] = ["a", "b"].map(|name| s.thread(name));
    s.run(0, runner).found(sleeper, State::Sleeping, false).at(5);
    [runner, sleeper].iter().for_each(|&thread| _ = s.redeclare(thread, |t| t.in_scope = false));
    let events = s.at(8).leave(0, State::Sleeping).at(10).end();
    assert_eq!(drawn(&events, runner), "Running 0-8, ? 8-10");
    assert_eq!(drawn(&events, sleeper), "S 0-5~, ? 5-10");
}

/// An outsider is known only while it is seen to hold a CPU.
#[test]
fn an_outsider_does_not_run_for_ever() {
    let mut s = Script::new(1);
    let thread = s.outsider("a");
    s.at(2).edge(0, Occupant::Thread(thread)).at(5).edge(0, Occupant::Unknown);
    assert_eq!(drawn(&s.at(9).end(), thread), "? 0-2, Running 2-5~, ? 5-9");
}

/// When a switch names another `prev`, neither thread is credited with the time in doubt.
#[test]
fn a_contradiction_is_unknown() {
    let mut s = Script::new(1);
    let [believed, actual] = ["a", "b"].map(|name| s.thread(name));
    s.found(actual, State::Sleeping, false).at(2).run(0, believed).at(8).leave(0, State::Sleeping);
    let events = s.amend(|switch| switch.prev = Occupant::Thread(actual)).at(10).end();
    assert_eq!(drawn(&events, believed), "? 0-2, ? 2-10");
    assert_eq!(drawn(&events, actual), "? 0-8, Running 8-8~, S 8-10~");
    let occupants: Vec<_> = Observed::of(&events).slices.iter().map(|s| s.occupant).collect();
    assert_eq!(occupants, [Occupant::Idle, Occupant::Unknown, Occupant::Idle]);
}

/// A retraction takes back the thread's run and the CPU's slice.
#[test]
fn a_retracted_run_is_unknown() {
    let mut s = Script::new(1);
    let thread = s.thread("a");
    s.run(0, thread).at(6).retract(thread).wake(thread, 0, Waker::Timer);
    let events = s.at(9).end();
    assert_eq!(drawn(&events, thread), "? 0-6, R 6-9~");
    assert!(Observed::of(&events).slices.iter().all(|slice| slice.occupant == Occupant::Unknown));
}

/// The generator uses every variant of `Event`.
#[test]
fn random_streams_use_every_variant() {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::new(config(1));
    let events = (0..50).flat_map(|_| stream().new_tree(&mut runner).unwrap().current());
    assert_eq!(
        events.map(|event| std::mem::discriminant(&event)).collect::<HashSet<_>>().len(),
        23
    );
}

/// What holds however wrong the events are.
fn assert_consistent(observed: &Observed) {
    let mut running = BTreeMap::<_, i128>::new();
    let mut waiting = BTreeMap::<_, i128>::new();
    for interval in &observed.intervals {
        assert!(interval.start <= interval.end);
        let duration = i128::from(interval.duration().0);
        if interval.state == State::Running {
            *running.entry((interval.thread, interval.cpu)).or_default() += duration;
        } else if interval.state.waits_for_cpu() {
            *waiting.entry(interval.thread).or_default() += duration;
        }
    }
    for slice in &observed.slices {
        if let Occupant::Thread(thread) = slice.occupant {
            let duration = i128::from((slice.end - slice.start).0);
            *running.entry((thread, Some(slice.cpu))).or_default() -= duration;
        }
    }
    for wait in &observed.waits {
        *waiting.entry(wait.thread).or_default() -= i128::from((wait.end - wait.start).0);
    }
    assert!(running.values().chain(waiting.values()).all(|&difference| difference == 0));
}

/// The intervals from `ts` on, without what depends on earlier events.
fn since(observed: &Observed, ts: Timestamp) -> Vec<Interval> {
    let mut intervals: Vec<_> = observed.intervals.iter().filter(|i| i.end > ts).copied().collect();
    for interval in intervals.iter_mut().filter(|interval| interval.start <= ts) {
        (interval.start, interval.clipped) = (ts, true);
        interval.waker = interval.waker.filter(|_| interval.state.is_blocked());
    }
    intervals.sort_by_key(|interval| interval.thread);
    intervals
}

proptest! {
    #![proptest_config(config(200))]

    /// In any prefix of a stream, intervals tile each lifetime, slices tile each CPU, and each
    /// switch-out ends one run.
    #[test]
    fn intervals_tile_each_lifetime(events in stream(), cut: prop::sample::Index, whole: bool) {
        let events = if whole { &events[..] } else { &events[..=cut.index(events.len())] };
        let observed = Observed::of(events);
        assert_consistent(&observed);
        let end = events.iter().filter_map(Event::ts).max().unwrap();
        let mut lifetimes = BTreeMap::new();
        for event in events {
            match *event {
                Event::Thread(ref info) => _ = lifetimes.entry(info.utid).or_insert((info.ts, end)),
                Event::Exit { ts, thread } => lifetimes.get_mut(&thread).unwrap().1 = ts,
                _ => {}
            }
        }
        for (thread, (mut reached, death)) in lifetimes {
            for interval in observed.thread(thread) {
                prop_assert_eq!(std::mem::replace(&mut reached, interval.end), interval.start);
            }
            prop_assert_eq!(reached, death);
            let is_run = |i: &&Interval| i.state == State::Running && i.end_state.is_some();
            let leaves = |event: &&Event| {
                matches!(event, Event::Switch(s) if !s.edge && s.prev == Occupant::Thread(thread))
            };
            let runs = observed.thread(thread).filter(is_run).count();
            prop_assert_eq!(runs, events.iter().filter(leaves).count());
        }
        let Event::Start(info) = &events[0] else { unreachable!() };
        for &cpu in &info.cpus {
            let mut reached = info.ts;
            for slice in observed.slices.iter().filter(|slice| slice.cpu == cpu) {
                prop_assert_eq!(std::mem::replace(&mut reached, slice.end), slice.start);
            }
            prop_assert_eq!(reached, end);
        }
    }

    /// A tracker that starts from a snapshot goes on as the first one does.
    #[test]
    fn a_snapshot_restarts_the_tracker(events in stream(), cut: prop::sample::Index) {
        let ts = events[..=cut.index(events.len())].iter().filter_map(Event::ts).max();
        let split = events.iter().position(|event| event.ts() > ts).unwrap_or(events.len());
        let mut tracker = Tracker::default();
        events[..split].iter().for_each(|event| tracker.apply(event, &mut ()));
        let restarted = [&tracker.snapshot(tracker.now()), &events[split..]].concat();
        let (first, second) = (Observed::of(&events), Observed::of(&restarted));
        prop_assert_eq!(since(&first, tracker.now()), since(&second, tracker.now()));
    }

    /// Events in any order leave threads and CPUs in agreement.
    #[test]
    fn disorder_is_survived(
        mut events in stream(),
        swaps in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 0..60),
    ) {
        let len = events.len();
        swaps.iter().for_each(|(a, b)| events.swap(a.index(len), b.index(len)));
        assert_consistent(&Observed::of(&events));
    }
}
