use jiff::tz::TimeZone;

use super::*;
use crate::analysis::Bounds;
use crate::analysis::blame::tests::*;
use crate::timeline::testing::Script;
use crate::timeline::*;

/// The manual shows what is really printed.
#[test]
fn the_manuals_sample_is_true() {
    let text = why(&explain(&starved_logger(MS), "worker"), "run.fxt".as_ref());
    assert!(include_str!("../../../../docs/why.md").contains(&text), "\n{text}");
}

/// A thread that wakes each second beside `hog`, and once waits this long for the CPU.
fn ticker(late: u64) -> Vec<Event> {
    let mut s = Script::new(1);
    let [ticker, hog] = ["ticker", "hog"].map(|name| s.thread(name));
    s.run(0, ticker).switch(0, State::Sleeping, Occupant::Thread(hog));
    for (tick, late) in [(1, 0), (2, late), (3, 0)] {
        let due = tick * 1_000_123_457;
        s.at(due).wake(ticker, 0, Waker::Timer).at(due + late).run(0, ticker);
        s.switch(0, State::Sleeping, Occupant::Thread(hog));
    }
    s.end()
}

/// A sleeper's answer leads with its worst delay, and names a culprit only for a notable one.
#[test]
fn a_sleeper_leads_with_its_worst_delay() {
    let text = why(&explain(&ticker(30 * MS), "ticker"), "run.fxt".as_ref());
    let lead = text.lines().nth(2);
    assert_eq!(lead, Some("WORST  30.0ms at +2.000s: hog (101) kept ticker off CPU 0."));

    let text = why(&explain(&ticker(40_000), "ticker"), "run.fxt".as_ref());
    assert!(text.contains("Nobody else is to blame") && !text.contains("hog"), "{text}");
}

/// A zoom command's window holds the whole delay, and at most 4% more.
#[test]
fn zooming_in_shows_the_delay() {
    for late in [7, 1234, 40_000, 2_345_678, 55 * MS, 900 * MS] {
        let events = ticker(late);
        let blame = explain(&events, "ticker");
        let command = zoom(&blame, &blame.worst_delays[0], "run.fxt".as_ref());
        let words: Vec<_> = command.split(' ').collect();
        let [from, to] = [words[5], words[7]].map(|word| Some(word.parse().unwrap()));
        let window = Bounds { from, to }.resolve(&TraceInfo::default(), &TimeZone::UTC).unwrap();
        let zoomed = history_within(&events, window).explain(&Subject::Named(words[3].into()));
        let Blame { cause, wall_ns, .. } = zoomed.unwrap();
        assert_eq!((cause.part.kind, cause.part.duration_ns), (Kind::CpuWait, Nanos(late)));
        assert!(wall_ns.0 <= late + late / 25, "{command}");
    }
}
