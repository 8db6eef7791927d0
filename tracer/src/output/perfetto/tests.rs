//! What needs no trace processor. `tests/host/perfetto.rs` has the rest.

use proptest::prelude::*;

use super::*;
use crate::fxt::tests::encode;
use crate::timeline::testing::{Script, config, stream};

fn export_of(file: &[u8]) -> Result<(Vec<u8>, Vec<String>)> {
    let (trace, mut out) = (tempfile::NamedTempFile::new()?, Vec::new());
    std::fs::write(&trace, file)?;
    let notices = export(trace.path(), &mut out)?;
    Ok((out, notices))
}

/// A reused tid is freed first, and a thread whose tid is still taken gets one that Linux lacks.
#[test]
fn no_two_living_threads_share_a_number() {
    let mut script = Script::new(1);
    let threads = ["first", "second", "third"].map(|name| script.thread(name));
    let mut events = script.end();
    events.retain(|event| !matches!(event, Event::End(_)));
    let (mut out, mut tracker) = (Vec::new(), Tracker::default());
    let mut writer = Writer::new(&mut out);
    for event in &mut events {
        if let Event::Thread(info) = event {
            info.tid = Some(Tid(77));
            if info.utid == threads[2] {
                writer.apply(&mut tracker, &Event::Exit { ts: info.ts, thread: threads[0] });
            }
        }
        writer.apply(&mut tracker, event);
    }
    let [second, third] = [1, 2].map(|index| writer.threads.get(threads[index]).unwrap());
    assert!(second.task.tid >= 1 << 22 && third.task.tid == 77);
    assert!(third.date(tracker.now(), None) > tracker.now() + Nanos(10));
}

/// A gap of no length ends a sleep, as it does in `query`, unless the thread provably stayed put.
#[test]
fn an_empty_gap_parts_two_states() {
    for (stayed_put, sleeps_since) in [(false, 100), (true, 10)] {
        let mut script = Script::new(1);
        let thread = script.thread("sleeper");
        script.run(0, thread).at(10).leave(0, State::Sleeping);
        script.at(100).gap(0).gap_end(0, 1).found(thread, State::Sleeping, stayed_put);
        let (mut out, mut tracker) = (Vec::new(), Tracker::default());
        let mut writer = Writer::new(&mut out);
        script.events.iter().for_each(|event| writer.apply(&mut tracker, event));
        let shown = writer.threads.get(thread).unwrap();
        assert_eq!(
            (shown.state, shown.latest.unwrap().0 / 10),
            (State::Sleeping, sleeps_since / 10)
        );
    }
}

/// Another program's slices are counted in a notice, and a file of nothing else is refused.
#[test]
fn other_programs_slices_are_told_of() {
    const MAGIC: u64 = 0x0016_5478_4604_0010;
    let instant = [4 | 4 << 4, 10, 7, 8];
    let switch = [8 | 4 << 4 | 3 << 36 | 1 << 60, 30, 8, 9];
    let of = |records: &[[u64; 4]]| {
        let words = [MAGIC].into_iter().chain(records.concat());
        export_of(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>())
    };
    let error = of(&[instant]).unwrap_err().to_string();
    assert!(error.contains("no scheduling records"), "{error}");
    let (_, notices) = of(&[instant, switch]).unwrap();
    assert!(notices.len() == 1 && notices[0].contains("left out"), "{notices:?}");
}

/// A CPU that would collide with the made-up ones is an error.
#[test]
fn a_cpu_past_the_limit_is_refused() {
    let of = |cpus| export_of(&encode(&Script::new(cpus).end()));
    assert!(of(MAX_CPUS as u16).is_ok());
    assert!(of(MAX_CPUS as u16 + 1).unwrap_err().to_string().contains("has CPU 960"));
}

proptest! {
    #![proptest_config(config(64))]

    /// Any stream exports, and each time to the same bytes.
    #[test]
    fn any_stream_exports_alike(events in stream()) {
        let file = encode(&events);
        prop_assert!(export_of(&file).unwrap() == export_of(&file).unwrap());
    }
}
