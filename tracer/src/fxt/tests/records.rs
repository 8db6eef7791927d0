//! What other readers find in our files.

use super::story::*;
use super::*;
use crate::fxt::key::Key;
use crate::fxt::wire::{Koid, ObjectType, Record, ThreadState, Writer};

fn thread_koids(bytes: &[u8]) -> Vec<u64> {
    let mut koids = Vec::new();
    wire::scan(bytes, &mut |_| {}, |scanned, _| {
        if let Record::KernelObject(object) = scanned.record
            && object.object_type == ObjectType::THREAD
            && scanned.provider.string(object.name) == Some(b"t")
        {
            koids.push(object.koid.0);
        }
        Ok(())
    })
    .unwrap();
    koids
}

/// A switch to sleep in a system call and a wakeup by a thread take 88 bytes, and under 17 as zstd.
#[test]
fn a_ping_pong_is_small() {
    let mut events = vec![start(), syscall(), process(1000, 0, Some(7))];
    events.extend([thread(1000, 0, Some(7), b"a"), thread(1000, 1, Some(8), b"b")]);
    let header = encode(&events).len();
    let pairs = 10_000;
    for turn in 0..pairs {
        let ts = 2000 + turn * 1400 + (turn * turn * 7919) % 401;
        let (from, to) = (Utid(turn as u32 % 2), Utid(1 - turn as u32 % 2));
        events.push(wake(ts, to.0, Waker::Thread(from)));
        let outgoing = (Occupant::Thread(from), State::Sleeping);
        events.push(switch(ts + 300 + turn.pow(3) % 397, 0, outgoing, Occupant::Thread(to)));
    }
    let bytes = encode(&events);
    assert_eq!(bytes.len() - header, 88 * pairs as usize);
    assert!(zstd::encode_all(&bytes[header..], 1).unwrap().len() < 17 * pairs as usize);
}

/// Each lifetime of a tid has its own koid, which never looks made up and survives the 32-bit wrap.
#[test]
fn a_reused_tid_keeps_its_lifetimes_apart() {
    let mut events = vec![start(), process(1000, 0, Some(7)), thread(1000, 0, None, b"t")];
    for utid in 1..=2000 {
        events.push(thread(1000, utid, Some(7), b"t"));
        events.push(wake(1000, utid, Waker::Thread(Utid(0))));
    }
    events.push(end(1000));
    let bytes = encode(&events);
    assert_eq!(decode(&bytes).unwrap().0, events);
    let koids = thread_koids(&bytes);
    assert_eq!(koids[1..3], [7, 7 | 1 << 22]);
    assert!(koids[0] & 1 << 31 != 0 && koids[1..].iter().all(|koid| koid & 1 << 31 == 0));
}

/// A real CPU goes idle in the file only where it did in the stream.
#[test]
fn derived_switches_idle_no_real_cpu() {
    let mut idled = Vec::new();
    wire::scan(&encode(&story())[..], &mut |_| {}, |scanned, _| {
        if let Record::ContextSwitch(switch) = scanned.record
            && switch.incoming == Koid(0)
            && switch.cpu != 4095
        {
            idled.push(switch.ticks);
        }
        Ok(())
    })
    .unwrap();
    assert_eq!(idled, [1100, 1400, 1700, 1900, 2500]);
}

/// Text too long for a record is cut at a character, and the file stays whole.
#[test]
fn long_text_is_cut() {
    let events =
        [start(), Event::Irq { line: IrqLine(1), name: "€".repeat(20_000).into() }, end(1000)];
    let (read, outcome) = decode(&encode(&events)).unwrap();
    assert_eq!(read[1], Event::Irq { line: IrqLine(1), name: "€".repeat(8192 / 3).into() });
    assert_eq!(outcome, ReadOutcome::default());
}

/// Notes and arguments that a later version adds are counted, and the rest is read.
#[test]
fn unknown_notes_and_arguments_are_counted() {
    let mut out = Writer { bytes: encode(&[start()]) };
    out.string(900, "novelty");
    out.userspace_object(1, 900, 1000);
    out.userspace_object(1, Key::Gap.into(), 1000).unsigned(900u16, 1u8);
    out.context_switch(1000, 0, (Koid(0), ThreadState::UNDEFINED), Koid(0)).flag(900u16, true);
    let (events, outcome) = decode(&out.bytes).unwrap();
    assert!(matches!(events[1..], [Event::Gap { .. }, Event::Switch(_)]));
    assert_eq!(outcome.skipped, [("unknown_arguments", 2), ("unknown_events", 1)].into());
}

/// A newer format version is refused before any event.
#[test]
fn a_newer_version_is_refused() {
    let mut out = Writer::default();
    out.magic();
    out.provider(1, PROVIDER_NAME, 1_000_000_000);
    out.string(1, "start");
    out.string(2, "version");
    out.userspace_object(1, 1, 0).unsigned(2u16, FORMAT_VERSION + 1);
    assert!(decode(&out.bytes).unwrap_err().to_string().contains("format version 2"));
}
