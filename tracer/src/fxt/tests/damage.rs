//! Files that are compressed, cut, damaged, hostile, or no traces.

use std::io::Write;
use std::path::Path;

use super::story::*;
use super::*;
use crate::fxt::wire::{Koid, ThreadState, Writer};

/// Each part is a member of its own.
fn gzip(bytes: &[u8]) -> Vec<u8> {
    let member = |part| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(part).unwrap();
        encoder.finish().unwrap()
    };
    bytes.chunks(3001).flat_map(member).collect()
}

/// It flushes as a recorder does, though in the midst of records.
fn zstd(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    for part in bytes.chunks(501) {
        encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
    }
    encoder.finish().unwrap()
}

fn error_of(bytes: &[u8]) -> String {
    decode(bytes).unwrap_err().to_string()
}

/// Every prefix from the magic number on gives a growing prefix of the events, and says it is cut.
#[test]
fn every_prefix_opens() {
    let (events, plain) = (story(), encode(&story()));
    for file in [gzip(&plain), zstd(&plain), plain] {
        let mut most = 0;
        for len in 8..file.len() {
            let (read, outcome) = decode(&file[..len]).unwrap();
            assert!(events.starts_with(&read) && read.len() >= most, "at {len}");
            assert!(matches!(outcome.fault, Some(Fault::Cut { .. })), "at {len}: {outcome:?}");
            most = read.len();
        }
        assert!(most >= events.len() - 1);
        assert_eq!(decode(&file).unwrap(), (story(), ReadOutcome::default()));
    }
}

/// Junk, another provider's section or a second recording after the end costs no event.
#[test]
fn what_is_appended_is_left_out() {
    let plain = encode(&story());
    let mut other = Writer::default();
    other.provider(PROVIDER_ID, "other", 1000);
    other.context_switch(1, 0, (Koid(7), ThreadState::BLOCKED), Koid(8));
    for tail in [&other.bytes, &plain] {
        let (events, outcome) = decode(&[&plain[..], tail].concat()).unwrap();
        assert_eq!((events, outcome.fault), (story(), None));
        assert!(outcome.skipped["other_providers_records"] > 0);
    }
    for file in [gzip(&plain), zstd(&plain), plain.clone()] {
        let (events, outcome) = decode(&[&file[..], &[0; 100]].concat()).unwrap();
        assert_eq!(events, story());
        let at_end = |offset| offset == plain.len() as u64;
        assert!(matches!(outcome.fault, Some(Fault::Damaged { offset, .. }) if at_end(offset)));
    }
}

/// Records that break the stream's rules are dropped or mended, and the first is pointed at.
#[test]
fn broken_rules_are_damage() {
    let mut out =
        Writer { bytes: encode(&[start(), process(1000, 0, None), thread(1000, 0, Some(7), b"")]) };
    let offset = out.bytes.len() as u64;
    out.thread_wakeup(9000, 0, Koid(8));
    out.thread_wakeup(9000, 4096, Koid(7));
    out.thread_wakeup(999, 0, Koid(7));
    let (events, outcome) = decode(&out.bytes).unwrap();
    assert_eq!(events[3..], [wake(1000, 0, Waker::Unknown)]);
    assert!(matches!(outcome.fault, Some(Fault::Damaged { offset: at, .. }) if at == offset));
    let counts = [("malformed_records", 1), ("timestamps_clamped", 1), ("undeclared_ids", 1)];
    assert_eq!(outcome.skipped, counts.into());
}

/// What is no trace gets one line that says what it is.
#[test]
fn other_input_is_refused() {
    assert_eq!(error_of(b""), "it is empty");
    assert_eq!(error_of(&encode(&story())[..7]), "it is too short to be a trace");
    assert_eq!(error_of(b"PERFILE2 and more"), "it is not an FXT trace");
    assert_eq!(error_of(&gzip(b"some text file")), "it is not an FXT trace");
    let error = read(Path::new("/"), Taps::default(), |_, _| {}).unwrap_err().to_string();
    assert!(error.starts_with("cannot read /: Is a directory"), "{error}");
}

/// A bomb, and tables that only grow, are refused at their limits.
#[test]
fn limits_are_enforced() {
    let mut out = Writer::default();
    out.magic();
    let mut bomb = zstd(&out.bytes);
    // A large blob of 32 GiB.
    bomb.extend(zstd(&0xf_ffff_ffffu64.to_le_bytes()));
    bomb.extend(zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap().repeat(1000));
    assert!(error_of(&bomb).contains("expands to more than 256 times"));

    let mut strings = Writer { bytes: out.bytes.clone() };
    for id in 1..5000 {
        out.provider(id, "p", 1);
        strings.provider(id, "p", 1);
        strings.string(wire::LAST_STRING_INDEX, "s");
    }
    assert!(error_of(&out.bytes).contains("more than 4096 providers"));
    assert!(error_of(&strings.bytes).contains("bytes of string tables"));
}

/// A record larger than the read buffer is stepped over.
#[test]
fn an_oversized_record_is_skipped() {
    let mut encoder = Encoder::default();
    encoder.event(&start());
    let mut file = encoder.swap(Vec::new());
    file.extend((15u64 | 100_000 << 4).to_le_bytes());
    file.resize(file.len() + 99_999 * 8, 1);
    encoder.event(&end(1000));
    file.extend(encoder.swap(Vec::new()));
    let (events, outcome) = decode(&file).unwrap();
    assert_eq!(events, [start(), end(1000)]);
    assert_eq!(outcome, ReadOutcome { fault: None, skipped: [("oversized_records", 1)].into() });
}
