use std::fs;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::Path;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tempfile::NamedTempFile;

use super::*;

const ALL: [Compression; 3] = [Compression::None, Compression::Gzip, Compression::Zstd];

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    TestRng::from_seed(RngAlgorithm::ChaCha, &[len as u8; 32]).fill_bytes(&mut bytes);
    bytes
}

fn to_file(compression: Compression, max_size: u64) -> (NamedTempFile, Sink) {
    let file = NamedTempFile::new().unwrap();
    let sink = Sink::spawn(file.reopen().unwrap(), compression, max_size).unwrap();
    (file, sink)
}

fn to_pipe() -> (io::PipeReader, Sink) {
    let (reader, writer) = io::pipe().unwrap();
    (reader, Sink::spawn(OwnedFd::from(writer).into(), Compression::None, u64::MAX).unwrap())
}

fn wait_until(done: impl Fn() -> bool) {
    let mut tries = (0..20_000).inspect(|_| thread::sleep(Duration::from_millis(1)));
    assert!(tries.any(|_| done()), "timed out");
}

/// What can be decoded, and whether the stream ends properly.
fn decode(file: &NamedTempFile, compression: Compression) -> (Vec<u8>, bool) {
    let file = file.reopen().unwrap();
    let mut reader: Box<dyn Read> = match compression {
        Compression::None => Box::new(file),
        Compression::Gzip => Box::new(flate2::read::GzDecoder::new(file)),
        Compression::Zstd => Box::new(zstd::Decoder::new(file).unwrap()),
    };
    let mut bytes = Vec::new();
    let is_whole = reader.read_to_end(&mut bytes).is_ok();
    (bytes, is_whole)
}

/// Every chunk can be read before the stream ends, as it must after SIGKILL.
#[test]
fn chunks_are_readable_as_they_are_written() {
    for compression in ALL {
        let (file, sink) = to_file(compression, u64::MAX);
        let mut sent = Vec::new();
        for chunk in [
            noise(8),
            vec![7; CHUNK_SIZE + 88],
            Vec::new(),
            noise(CHUNK_SIZE + 8),
            noise(CHUNK_SIZE),
            noise(4096),
        ] {
            sent.extend(&chunk);
            sink.send(chunk);
            wait_until(|| sink.is_idle());
            assert!(decode(&file, compression).0 == sent, "{compression:?}");
        }
        sent.extend(b"the end.");
        let size = sink.finish(b"the end.".into()).unwrap();
        assert_eq!(size, fs::metadata(&file).unwrap().len());
        assert!(decode(&file, compression) == (sent, true), "{compression:?}");
    }
}

/// Filling all the room with noise, in large or tiny chunks, ends just under the limit.
#[test]
fn the_file_never_passes_its_limit() {
    for compression in ALL {
        for (max_size, chunk_size) in [(600_000, CHUNK_SIZE), (2_000, 8)] {
            let (_file, sink) = to_file(compression, max_size);
            while !sink.is_idle() || sink.room() > 64 {
                match sink.room().saturating_sub(64) as usize {
                    0 => thread::yield_now(),
                    room => sink.send(noise(room.min(chunk_size))),
                }
            }
            let last = noise(sink.room() as usize);
            let size = sink.finish(last).unwrap();
            assert!((max_size - 300..=max_size).contains(&size), "{compression:?}: {size}");
        }
    }
}

/// A reader that takes nothing fills a bounded queue, and cannot block the stop.
#[test]
fn a_stalled_output_blocks_nothing() {
    let (_reader, sink) = to_pipe();
    for _ in 0..QUEUE_CHUNKS {
        let mut chunk = sink.spare().unwrap();
        chunk.resize(8 * CHUNK_SIZE, 0);
        sink.send(chunk);
    }
    assert!(sink.spare().is_none() && sink.error().is_none());
    assert!(sink.finish(Vec::new()).unwrap_err().to_string().contains("taken nothing for 2 s"));
}

/// A closed pipe and a full disk are named, both at once and at the end.
#[test]
fn failures_name_their_cause() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let full = Sink::spawn(full, Compression::Zstd, u64::MAX).unwrap();
    let (_, closed) = to_pipe();
    for (sink, cause) in [(closed, "closed the pipe"), (full, "disk is full")] {
        sink.send(noise(8 * CHUNK_SIZE));
        wait_until(|| sink.error().is_some());
        assert!(sink.finish(noise(8)).unwrap_err().to_string().contains(cause));
    }
}

/// The last extension picks the compression, in either case.
#[test]
fn the_extension_picks_the_compression() {
    let paths = ["a.gz.fxt", "a.fxt.GZ", "a.fxt.zst"];
    assert_eq!(paths.map(|path| Compression::for_path(Path::new(path))), ALL);
    assert_eq!(Compression::for_path(None), Compression::None);
}
