//! The words here are put together from the specification, not by our writer.

use super::*;

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn text(text: &str) -> u64 {
    text.bytes().rev().fold(0, |word, byte| word << 8 | u64::from(byte))
}

/// An event's trailing id is found behind arguments of every type, known or not.
#[test]
fn every_argument_type_parses() {
    #[rustfmt::skip]
    let record = bytes(&[
        0x0002_8001_00c5_01b4, 50, 1, 2, text("c"),
        0x8001_0020, text("n"),
        0xffff_fffe_0003_0011,
        0xffff_fffe_0003_0012,
        0x0003_0023, u64::MAX,
        0x0003_0024, u64::MAX,
        0x0003_0025, 1.5f64.to_bits(),
        0x8002_0003_0026, text("hi"),
        0x0003_0027, 7,
        0x0003_0028, 8,
        0x0001_0003_0019,
        0x0003_0003_002a, text("abc"),
        0x0003_002f, 0,
        99,
    ]);
    let Ok(Record::Event(event)) = Record::parse(&record) else { panic!("no event") };
    assert_eq!((event.kind, event.ticks), (EventKind::AsyncBegin { id: 99 }, 50));
    assert_eq!(event.thread, ThreadRef::Inline(Thread { process: Koid(1), thread: Koid(2) }));
    assert_eq!((event.category, event.name), (StrRef::Inline(b"c"), StrRef::Indexed(2)));
    let values: Vec<_> = event.arguments.map(|argument| argument.unwrap().value).collect();
    let expected = [
        Value::Null,
        Value::Int32(-2),
        Value::Uint32(u32::MAX - 1),
        Value::Int64(-1),
        Value::Uint64(u64::MAX),
        Value::Double(1.5),
        Value::String(StrRef::Inline(b"hi")),
        Value::Pointer(7),
        Value::Koid(Koid(8)),
        Value::Bool(true),
        Value::Blob(b"abc"),
        Value::Unknown,
    ];
    assert_eq!(values, expected);
}

/// The records that we never write parse too, and are malformed without their last word.
#[test]
fn other_writers_record_types_parse() {
    let (ticks, thread) = (5, ThreadRef::Indexed(4));
    let profiler = |data| Record::Profiler { ticks, thread, data };
    let frame = 0x1234u64.to_le_bytes();
    let blob = |metadata| {
        let (category, name) = (StrRef::Indexed(1), StrRef::Indexed(2));
        Record::LargeBlob(LargeBlob { category, name, metadata, payload: b"big" })
    };
    let tail = bytes(&[3, text("big")]);
    let no_arguments = Arguments::last(cursor::Cursor(&tail), 0);
    let cases = [
        (vec![0x0093_0010], Record::ProviderEvent { id: 9, event: 0 }),
        (
            vec![0x0001_0002_0006_0025, text("ab")],
            Record::Blob { name: StrRef::Indexed(6), blob_type: 1, payload: b"ab" },
        ),
        (vec![0x0004_0003_0039, 5, text("log")], Record::Log { ticks, thread, message: b"log" }),
        (
            vec![0x0020_1000_7040_004a, 5, text("m"), text("id")],
            profiler(Profile::Module { id: 7, name: b"m", build_id: b"id" }),
        ),
        (
            vec![0x5000_7041_005a, 5, 1, 2, 3],
            profiler(Profile::Mapping { module: 7, flags: 5, start: 1, len: 2, module_address: 3 }),
        ),
        (vec![0x1042_003a, 5, 0x1234], profiler(Profile::Backtrace(&frame))),
        (vec![0x0100_0000_004f, 0x0002_0001, 3, text("big")], blob(None)),
        (vec![0x5f, 0x40_0002_0001, 5, 3, text("big")], blob(Some((ticks, thread, no_arguments)))),
        (vec![0x3000_0000_0000_0018], Record::Unknown),
    ];
    for (words, expected) in cases {
        let record = bytes(&words);
        assert_eq!(parse::record_len(words[0]), record.len() as u64);
        assert_eq!(Record::parse(&record), Ok(expected));
        assert_eq!(Record::parse(&record[..record.len() - WORD]), Err(Malformed));
    }
}
