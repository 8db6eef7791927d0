use std::path::Path;

use super::*;
use crate::analysis::summary::SummaryBuilder;
use crate::analysis::summary::tests::findings::periodic;
use crate::analysis::summary::tests::summarise;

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
        let mut s = crate::timeline::testing::Script::new(1);
        let thread = s.thread("app");
        s.run(0, thread).at(work * 1_000_000).leave(0, crate::timeline::State::Sleeping);
        summarise(SummaryBuilder::default(), &s.at(length * 1_000_000).end())
    };
    assert!(compare(&spin(300, 1000), &spin(320, 5000)).findings.is_empty());
    assert_eq!(compare(&spin(300, 1000), &spin(4000, 5000)).findings[0].kind, Measure::Running);
}
