//! Traces without wakeups, whose totals come from the kernel's counters.

use super::*;
use crate::fxt;

/// 300 ms: asleep, then half running and a quarter waiting, then asleep.
fn sampled_story() -> Vec<Event> {
    let mut s = Script::with(0, |info| {
        info.source = Source::Proc;
        info.sees = Visibility { only_totals: true, only_samples: true, ..Visibility::default() };
    });
    let thread = s.thread("worker");
    let glimpse =
        Glimpse { ts: s.now, thread, state: State::Sleeping, syscall: None, function: None };
    s.push(|_| Event::Glimpse(glimpse));
    for (step, [running, waiting, sleeping]) in (0..).zip([[0, 0, 100], [50, 25, 25], [0, 0, 100]])
    {
        let [running, waiting, sleeping] = [running, waiting, sleeping].map(Nanos::from_millis);
        let spent = Spent { running, waiting, sleeping, switches: running.0 / MS, preemptions: 0 };
        let start = Timestamp(step * 100 * MS);
        s.at((step + 1) * 100 * MS);
        s.push(|ts| Event::Usage(Box::new(Usage { ts, thread, start, end: ts, spent })));
    }
    s.end()
}

fn millis_within(from: u64, to: u64) -> [u64; 5] {
    let window = Window { from: Timestamp(from * MS), to: Timestamp(to * MS) };
    let it = summarise(SummaryBuilder::within(window), &sampled_story()).threads[0].activity;
    let times = [it.running_ns, it.runnable_ns.unwrap(), it.sleeping_ns.unwrap(), it.unknown_ns];
    assert_eq!(times.into_iter().sum::<Nanos>(), it.observed_ns);
    assert_eq!([it.throttled_ns, it.uninterruptible_ns, it.other_ns], [None; 3]);
    let [running, waiting, sleeping, unknown] = times.map(|time| time.0 / MS);
    [running, waiting, sleeping, unknown, it.switches]
}

/// Totals are the kernel's, and a window that cuts them claims only what must lie inside it.
#[test]
fn a_window_claims_only_what_is_certain() {
    assert_eq!(millis_within(0, 300), [50, 25, 225, 0, 50]);
    assert_eq!(millis_within(50, 210), [50, 25, 85, 0, 50]);
    assert_eq!(millis_within(130, 200), [20, 0, 0, 50, 0]);
    assert_eq!(millis_within(140, 160), [0, 0, 0, 20, 0]);
}

/// Glimpses and usages survive a file, and what comes of samples is marked.
#[test]
fn samples_survive_a_file_and_are_marked() {
    let (events, mut encoder, mut tracker) =
        (sampled_story(), fxt::Encoder::default(), Tracker::default());
    for event in &events {
        tracker.apply(event, &mut encoder);
        encoder.event(event);
    }
    let mut read = Vec::new();
    fxt::read_from(&encoder.swap(Vec::new())[..], Default::default(), |event, _| {
        read.push(event.clone())
    })
    .unwrap();
    assert_eq!(read, events);
    let thread = &full(&read).threads[0];
    assert!(thread.blocked_in.as_ref().unwrap()[0].sampled);
    assert_eq!((&thread.woken_by, thread.activity.cpu_wait), (&None, None));
}

/// A preempted thread that turns up on another CPU waited on a run queue that nobody saw.
#[test]
fn an_unseen_migration_leaves_a_wait_without_a_cpu() {
    let mut s = Script::with(2, |info| info.sees.only_totals = true);
    let [thread, hog] = ["worker", "hog"].map(|name| s.thread(name));
    s.run(0, thread).at(10).run(0, hog).at(30);
    s.push(|ts| Event::Migrate { ts, thread, to: Cpu(1) }).run(1, thread).at(40);
    let observed = crate::timeline::testing::Observed::of(&s.end());
    let wait = observed.thread(thread).find(|it| it.state == State::Preempted).unwrap();
    assert_eq!((wait.duration(), wait.cpu), (Nanos(20), None));
}
