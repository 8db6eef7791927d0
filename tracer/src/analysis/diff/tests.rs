use std::path::Path;

use super::*;
use crate::analysis::summary::SummaryBuilder;
use crate::analysis::summary::tests::findings::periodic;
use crate::analysis::summary::tests::{MS, summarise};
use crate::timeline::testing::Script;
use crate::timeline::{Occupant, State, Upid, Waker};

fn run(millis: u64, number: u32, neighbour: Option<&str>) -> Summary {
    summarise(SummaryBuilder::default(), &periodic(millis, number, neighbour).end())
}

/// Another length, other ids and another number in a name are no change, with or without contention.
#[test]
fn the_same_workload_shows_nothing() {
    for neighbour in [None, Some("hog")] {
        let diff = compare(&run(1000, 0, neighbour), &run(4000, 3, neighbour));
        assert!(diff.findings.is_empty() && diff.notices.is_empty(), "{diff:#?}");
    }
}

/// A neighbour is named as it comes and as it goes, and the manual shows the real output.
#[test]
fn a_neighbour_is_named() {
    let (quiet, noisy) = (run(1000, 0, None), run(4000, 3, Some("hog")));
    let text = crate::output::diff(
        &compare(&quiet, &noisy),
        ["quiet.fxt", "noisy.fxt"].map(Path::new),
        10,
    );
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/diff.md");
    assert!(std::fs::read_to_string(manual).unwrap().contains(&text), "{text}");

    let relief = &compare(&noisy, &quiet).findings[0];
    assert_eq!((relief.kind, relief.before_ns), (Measure::CpuWait, Nanos::from_millis(400)));
    assert!(matches!(&relief.blame[0].holder, Holder::Threads(it) if it.name == "hog".into()));
}

/// A tail that grows is a finding, though it takes too little time to show in the totals.
#[test]
fn a_longer_tail_shows() {
    let (before, mut after) = (run(10_000, 0, None), run(10_000, 0, None));
    after.pools[0].group.activity.cpu_wait.as_mut().unwrap().p99_ns = Some(Nanos::from_millis(3));
    let kinds: Vec<_> = compare(&before, &after).findings.iter().map(|it| it.kind).collect();
    assert_eq!(kinds, [Measure::TailLatency]);
}

/// Running more is a finding, but the same work in a longer trace is not.
#[test]
fn only_more_work_is_more_running() {
    let spin = |work: u64, length: u64| {
        let mut s = Script::new(1);
        let thread = s.thread("app");
        s.run(0, thread).at(work * 1_000_000).leave(0, State::Sleeping);
        summarise(SummaryBuilder::default(), &s.at(length * 1_000_000).end())
    };
    assert!(compare(&spin(300, 1000), &spin(320, 5000)).findings.is_empty());
    assert_eq!(compare(&spin(300, 1000), &spin(4000, 5000)).findings[0].kind, Measure::Running);
}

/// A slow start, from a cold cache or one long wait for a CPU, is no finding. A long stall is.
#[test]
fn a_one_off_must_be_long() {
    let start = |state, stalled: u64| {
        let mut s = Script::new(1);
        let [app, other] = ["app", "other"].map(|name| s.thread(name));
        s.run(0, app).switch(0, state, Occupant::Thread(other)).at(stalled * MS);
        s.wake(app, 0, Waker::Interrupt).switch(0, State::Sleeping, Occupant::Thread(app));
        s.leave(0, State::Sleeping);
        summarise(SummaryBuilder::default(), &s.at(500 * MS).end())
    };
    for state in [State::UninterruptibleIo, State::Preempted] {
        let found = |stalled| compare(&start(state, 1), &start(state, stalled)).findings;
        assert!(found(70).is_empty(), "{:#?}", found(70));
        assert_eq!(found(300)[0].threads.name, "app".into());
    }
}

/// A pool whose threads happen to share a CPU has not changed, unless that costs much of its time.
#[test]
fn a_pool_in_its_own_way_must_lose_much() {
    let pool = |wait: u64| {
        let mut s = Script::new(1);
        let [a, b] = ["worker-0", "worker-1"].map(|name| s.thread(name));
        s.redeclare(b, |info| info.upid = Upid(0));
        for start in (0..100).map(|round| round * 10 * MS) {
            s.at(start).wake(a, 0, Waker::Timer).run(0, a).at(start + (8 - wait) * MS);
            s.wake(b, 0, Waker::Timer).at(start + 8 * MS);
            s.switch(0, State::Sleeping, Occupant::Thread(b)).leave(0, State::Sleeping);
        }
        summarise(SummaryBuilder::default(), &s.at(1000 * MS).end())
    };
    assert!(compare(&pool(0), &pool(3)).findings.is_empty());
    assert_eq!(compare(&pool(0), &pool(7)).findings[0].kind, Measure::CpuWait);
}

/// A steady service whose jobs take longer has changed, though a shorter trace holds the same total.
#[test]
fn steady_work_is_compared_by_its_share() {
    let serve = |job: u64, jobs: u64| {
        let mut s = Script::new(1);
        let app = s.thread("app");
        for start in (0..jobs).map(|round| round * 10 * MS) {
            s.at(start).wake(app, 0, Waker::Timer).run(0, app);
            s.at(start + job * MS).leave(0, State::Sleeping);
        }
        summarise(SummaryBuilder::default(), &s.at(jobs * 10 * MS).end())
    };
    assert_eq!(compare(&serve(2, 200), &serve(5, 80)).findings[0].kind, Measure::Running);
}

/// A worker that a lock holds up gets less done, and so waits less for a CPU. That is no relief.
#[test]
fn waiting_for_other_threads_is_a_change() {
    let work = |blocked: u64| {
        let mut s = Script::new(2);
        let [worker, holder, hog] = ["worker", "holder", "hog"].map(|name| s.thread(name));
        s.run(1, holder).run(0, hog);
        for start in (0..2000 * MS).step_by(((2 + blocked) * MS) as usize) {
            s.at(start).wake(worker, 0, Waker::Thread(holder)).at(start + MS).run(0, worker);
            s.at(start + 2 * MS).switch(0, State::Sleeping, Occupant::Thread(hog));
        }
        summarise(SummaryBuilder::default(), &s.end())
    };
    let findings = compare(&work(0), &work(18)).findings;
    let of_worker = findings.iter().filter(|it| it.threads.name == "worker".into());
    let changes: Vec<_> = of_worker.map(|it| (it.kind, it.after_ns > it.before_ns)).collect();
    assert_eq!(changes, [(Measure::Running, false), (Measure::Blocked, true)]);
}

/// Shares cannot show that a whole job took longer, so a notice does.
#[test]
fn a_longer_command_is_noted() {
    let [mut before, mut after] = [1000, 3000].map(|millis| run(millis, 0, None));
    for run in [&mut before, &mut after] {
        run.end_reason = Some(End::COMMAND_EXITED.into());
    }
    assert!(compare(&before, &after).notices[0].starts_with("The command took 3.00 times as long"));
}
