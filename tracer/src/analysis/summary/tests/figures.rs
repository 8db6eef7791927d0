use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::timeline::testing::{config, stream};

/// Checks the fields that `expected` names, by the names that scripts see.
#[track_caller]
fn assert_has(actual: &impl serde::Serialize, expected: Value) {
    let actual = serde_json::to_value(actual).unwrap();
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(name), Some(value), "{name}");
    }
}

fn window(from_ms: u64, to_ms: u64) -> SummaryBuilder {
    SummaryBuilder::within(Window { from: Timestamp(from_ms * MS), to: Timestamp(to_ms * MS) })
}

/// Each wait lands in its own state, with its reason, though the names come last.
#[test]
fn every_wait_has_its_reason() {
    let summary = full(&story(|_| {}));
    let head = json!({"source": "ebpf", "complete": true, "lost_events": 0, "start_ns": 0,
        "duration_ns": 100 * MS, "throttling": [{"cgroup": "/app", "quota_ns": 10 * MS,
        "period_ns": 100 * MS, "count": 1, "total_ns": 20 * MS, "worst_ns": 20 * MS}]});
    assert_has(&summary, head);
    let worker = json!({"tid": 100, "pid": 100, "name": "worker", "in_scope": true,
        "switches": 3, "preemptions": 1, "migrations": 1, "observed_ns": 100 * MS,
        "running_ns": 20 * MS, "runnable_ns": 32 * MS, "throttled_ns": 20 * MS,
        "sleeping_ns": 20 * MS, "uninterruptible_ns": 8 * MS, "other_ns": 0, "unknown_ns": 0,
        "io_wait_ns": 8 * MS, "policy": "other", "nice": 5, "affinity": "0-1", "cgroup": "/app",
        "cpu_wait": {"count": 3, "p50_ns": 10 * MS, "p99_ns": 12 * MS, "worst_ns": 12 * MS,
            "worst_start_ns": 70 * MS, "worst_clipped": false},
        "woken_by": [{"kind": "thread", "utid": 2, "tid": 101, "name": "hog", "count": 1},
            {"kind": "irq", "line": 24, "name": "nvme0q1", "count": 1}]});
    assert_has(&summary.threads[0], worker);
    let disk = json!({"state": "D", "io_wait": true, "syscall": "read",
        "blocked_function": "folio_wait_bit", "count": 1, "total_ns": 8 * MS});
    assert_has(&summary.threads[0].blocked_in.as_ref().unwrap()[1], disk);
    let cpu = json!({"running_ns": 10 * MS, "idle_ns": 90 * MS, "unknown_ns": 0, "switches": 4,
        "migrations": 1, "runnable_ns": 12 * MS});
    assert_has(&summary.cpus[1], cpu);
}

/// What a source cannot see is null, and its time stays in the wider state.
#[test]
fn the_unseen_is_null() {
    let summary = full(&story(|info| info.sees = Visibility::default()));
    let worker = json!({"runnable_ns": 52 * MS, "throttled_ns": null, "sleeping_ns": 28 * MS,
        "uninterruptible_ns": null, "io_wait_ns": null, "migrations": null});
    assert_has(&summary.threads[0], worker);
    assert_eq!(summary.throttling, None);
}

/// A window cuts intervals and waits at its edges.
#[test]
fn a_window_clips() {
    let summary = summarise(window(13, 35), &story(|_| {}));
    assert_has(&summary, json!({"start_ns": 13 * MS, "duration_ns": 22 * MS, "throttling": []}));
    let worker = json!({"observed_ns": 22 * MS, "running_ns": 10 * MS, "runnable_ns": 12 * MS,
        "switches": 1, "migrations": 0, "woken_by": [],
        "cpu_wait": {"count": 2, "p50_ns": 5 * MS, "p99_ns": 7 * MS, "worst_ns": 7 * MS,
            "worst_start_ns": 13 * MS, "worst_clipped": true}});
    assert_has(&summary.threads[0], worker);
}

/// An outsider's glimpses are in no total, and its unseen states are null.
#[test]
fn outsiders_stay_apart() {
    let mut s = Script::with(1, |info| info.scoped = true);
    let (target, hog) = (s.thread("target"), s.outsider("hog"));
    s.at(10).edge(0, Occupant::Thread(hog)).wake(target, 0, Waker::Thread(hog));
    let summary = full(&s.at(40).switch(0, State::Unknown, Occupant::Thread(target)).at(50).end());
    let outsider = json!({"in_scope": false, "running_ns": 30, "unknown_ns": 20,
        "runnable_ns": null, "sleeping_ns": null, "cpu_wait": null, "wakeups_made": 1});
    assert_has(&summary.threads[1], outsider);
    assert_has(&summary.total, json!({"thread_count": 1, "running_ns": 10, "switches": 0}));
    assert_has(&summary.cpus[0], json!({"running_ns": 10, "outsiders_ns": 30, "idle_ns": 10}));
    assert_eq!(summary.processes.len(), 1);
}

/// Totals survive a counter's restart, and a window starts from the value that held at its start.
#[test]
fn counters_have_totals_and_levels() {
    let mut s = Script::new(1);
    for (id, cumulative) in [(CounterId(0), true), (CounterId(1), false)] {
        let (name, unit, description) = ("c".into(), "count".into(), String::new());
        s.push(|_| {
            Event::Counter(Box::new(CounterInfo { id, name, unit, cumulative, description }))
        });
    }
    for (ms, value) in [(10, 100), (20, 130), (30, 5), (40, 12)] {
        for counter in [CounterId(0), CounterId(1)] {
            s.at(ms * MS)
                .push(|ts| Event::Sample(Sample { ts, counter, owner: Owner::System, value }));
        }
    }
    let events = s.end();
    assert_has(&full(&events).counters[0], json!({"total": 37, "span_ns": 30 * MS}));
    assert_has(&full(&events).counters[1], json!({"min": 5, "max": 130, "last": 12}));
    assert_has(&summarise(window(15, 25), &events).counters[0], json!({"total": 30}));
    assert_has(&summarise(window(12, 15), &events).counters[0], json!({"total": null}));
}

/// However many threads come and go, a brief summary keeps few, the leaders among them.
#[test]
fn a_brief_summary_stays_small() {
    let mut s = Script::new(1);
    let mut now = 0;
    for number in 0..5000 {
        let thread = s.thread("short");
        let (wait, run) = (if number == 7 { 900 } else { 1 }, if number == 9 { 800 } else { 1 });
        s.wake(thread, 0, Waker::Timer).at(now + wait).run(0, thread);
        now += wait + run;
        s.at(now).leave(0, State::Dead).push(|ts| Event::Exit { ts, thread });
    }
    let summary = summarise(SummaryBuilder::brief(), &s.end());
    assert!(summary.threads.len() < 600);
    assert_eq!(summary.total.thread_count, 5000);
    assert!([7, 9].iter().all(|&leader| summary.threads.iter().any(|it| it.utid == Utid(leader))));
}

proptest! {
    #![proptest_config(config(100))]

    /// Seven durations make a thread's time, processes make the total, and CPUs agree with threads.
    #[test]
    fn everything_adds_up(events in stream(), cut: prop::sample::Index, whole: bool) {
        let events = if whole { &events[..] } else { &events[..=cut.index(events.len())] };
        let summary = full(events);
        prop_assert_eq!(summary.complete, matches!(events.last(), Some(Event::End(_))));
        for it in summary.threads.iter().map(|thread| thread.activity) {
            let rest: Nanos = [it.sleeping_ns, it.other_ns].into_iter().flatten().sum();
            prop_assert_eq!(it.active() + rest + it.unknown_ns, it.observed_ns);
        }
        let total = summary.total.activity;
        let observed: Nanos = summary.processes.iter().map(|it| it.group.activity.observed_ns).sum();
        prop_assert_eq!(observed, total.observed_ns);
        let on_cpus: Nanos = summary.cpus.iter().map(|it| it.running_ns + it.outsiders_ns).sum();
        prop_assert_eq!(on_cpus, summary.threads.iter().map(|it| it.activity.running_ns).sum());
        prop_assert_eq!(summary.cpus.iter().map(|it| it.runnable_ns).sum::<Option<Nanos>>(), total.runnable_ns);
        for cpu in &summary.cpus {
            let seen = cpu.running_ns + cpu.outsiders_ns + cpu.idle_ns;
            prop_assert_eq!(seen + cpu.unknown_ns, summary.duration_ns);
        }
        let brief = summarise(SummaryBuilder::brief(), events);
        prop_assert_eq!(brief.total.activity.active(), total.active());
        prop_assert_eq!((brief.lost_events, brief.self_check), (summary.lost_events, summary.self_check));
    }

    /// The two sides of any moment add up to the whole.
    #[test]
    fn windows_partition(events in stream(), cut: prop::sample::Index) {
        let at = events[..=cut.index(events.len())].iter().filter_map(Event::ts).max().unwrap();
        let part = |window| summarise(SummaryBuilder::within(window), &events).total.activity;
        let all = Window::default();
        let [early, late, whole] = [Window { to: at, ..all }, Window { from: at, ..all }, all].map(part);
        prop_assert_eq!(early.observed_ns + late.observed_ns, whole.observed_ns);
        prop_assert_eq!(early.active() + late.active(), whole.active());
        prop_assert_eq!(early.switches + late.switches, whole.switches);
    }
}
