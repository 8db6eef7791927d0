use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::analysis::summary::SummaryBuilder;
use crate::analysis::summary::tests::{for_rows, story, summarise};
use crate::output::json;
use crate::text::escape;
use crate::timeline::testing::{Script, config, stream};
use crate::timeline::*;

#[track_caller]
fn assert_fits(text: &str, width: usize) {
    for line in text.lines() {
        assert!(line.chars().count() <= width, "too wide: {line}");
        assert!(!line.contains(escape::is_unsafe_on_screen), "unsafe: {line:?}");
    }
}

/// The manual's example is what the report prints.
#[test]
fn the_manual_shows_the_real_report() {
    let text = report(&summarise(SummaryBuilder::default(), &story(|_| {})), Some(10));
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/report.md");
    assert!(std::fs::read_to_string(manual).unwrap().contains(&text), "{text}");
}

/// The screen ends with a command that can be pasted, whatever the path.
#[test]
fn the_closing_screen_ends_with_the_next_command() {
    let summary = summarise(SummaryBuilder::brief(), &story(|_| {}));
    for (path, word) in [(Some("a b.fxt"), "'a b.fxt'"), (Some("-x"), "./-x"), (None, "FILE")] {
        let screen = closing_screen(&summary, path.map(Path::new));
        assert!(screen.ends_with(&format!("\nNext: schedtrace report {word}\n")), "{screen}");
        assert!(screen.contains("worker (100) lost 20.0ms (20%) to the quota of /app"), "{screen}");
        assert!(screen.contains(&format!("\nWhy:  schedtrace why {word} 100\n")), "{screen}");
    }
}

/// Forgetting the threads and processes that no table shows changes only the tables' headings.
#[test]
fn many_lifetimes_give_the_same_text() {
    let (mut s, counter) = (Script::new(1), CounterId(0));
    let (name, unit, description) = ("thread.faults".into(), "count".into(), String::new());
    let info = CounterInfo { id: counter, name, unit, cumulative: true, description };
    s.push(|_| Event::Counter(Box::new(info)));
    for number in 0..1000u64 {
        let thread = s.at(number * 10_000).thread(&format!("job-{number}"));
        let sample =
            |ts, value| Event::Sample(Sample { ts, counter, owner: Owner::Thread(thread), value });
        s.push(|ts| sample(ts, 0)).found(thread, State::Uninterruptible, false);
        s.at(s.now.0 + number * 7 % 1009).wake(thread, 0, Waker::Timer);
        s.at(s.now.0 + number * 11 % 1013).run(0, thread);
        s.at(s.now.0 + number * 13 % 1019).leave(0, State::Dead);
        s.push(|ts| sample(ts, number as i64 * 17 % 1021)).push(|ts| Event::Exit { ts, thread });
        s.push(|ts| Event::ProcessExit { ts, process: Upid(thread.0) });
    }
    let events = s.end();
    let [all, few] = [SummaryBuilder::default(), for_rows(3)].map(|it| summarise(it, &events));
    assert!(few.threads.len() < 200 && few.processes.len() < 200);
    assert_eq!(report(&few, Some(3)), report(&all, Some(3)).replace("3 of 1,000", "first 3"));
}

proptest! {
    #![proptest_config(config(40))]

    /// Whatever the names and notices, text fits its screen and holds no control character.
    #[test]
    fn text_fits_and_is_safe(events in stream(), notices in 0..20usize) {
        let mut summary = summarise(SummaryBuilder::default(), &events);
        summary.scope = "command \u{9b}\u{202e}".repeat(notices);
        summary.notices = vec!["Something \x1b[2J went missing. ".repeat(notices); notices];
        assert_fits(&report(&summary, None), 100);
        let screen = closing_screen(&summary, Some(Path::new("a\n.fxt")));
        assert_fits(&screen, 80);
        prop_assert!(screen.lines().count() <= 22, "{screen}");
        let mut bytes = Vec::new();
        json::write(&mut bytes, &ReportJson::of(&summary)).unwrap();
        assert_fits(std::str::from_utf8(&bytes).unwrap(), usize::MAX);
        let parsed: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
        prop_assert_eq!(parsed["scope"].as_str(), Some(&*summary.scope));
    }
}
