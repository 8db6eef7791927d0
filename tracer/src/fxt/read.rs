//! Reads a trace file, ours or another program's, as a stream of events.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::PROVIDER_NAME;
use super::ahead::{Ahead, Queue, read_ahead};
use super::decode::{Decoder, Phase};
use super::foreign::Foreign;
use super::outcome::{Fault, ReadOutcome};
use super::wire::{self, Record, Scanned};
use crate::text::escape;
use crate::timeline::Event;

/// What else a reader wants of a file. Both are called on the decoding thread, in file order.
#[derive(Default)]
pub struct Taps<'a> {
    /// Takes the bytes, after decompression.
    pub bytes: Option<&'a mut BytesTap<'a>>,
    /// Takes each record that another program wrote.
    pub others: Option<&'a mut RecordTap<'a>>,
}

type BytesTap<'a> = dyn FnMut(&[u8]) + Send + 'a;
type RecordTap<'a> = dyn FnMut(&Scanned<'_>) -> Result<()> + Send + 'a;

/// Like `read_from`, and an error names the file.
pub fn read(path: &Path, taps: Taps, each: impl FnMut(&Event, Ahead)) -> Result<ReadOutcome> {
    let outcome = open(path).map_err(Into::into).and_then(|file| read_from(file, taps, each));
    outcome.map_err(|error| anyhow!("cannot read {}: {error}", input_name(path)))
}

/// The path `-` is standard input.
pub fn open(path: &Path) -> io::Result<File> {
    match path == Path::new("-") {
        true => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        false => File::open(path),
    }
}

/// What a message calls the trace at `path`.
pub fn input_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { escape::path(path) }
}

/// Calls `each` with the events of a plain, gzip or zstd file, while another thread decodes those
/// ahead. Whatever the file holds, they keep the rules of the stream. A file that is cut within its
/// header has none, not even `Start`.
///
/// A cut or damage is no error: the outcome tells of it. An error means that the input is no trace,
/// is of a newer version, passes a limit, or could not be read. It can follow some events.
pub fn read_from(
    mut source: impl Read + Send,
    taps: Taps,
    each: impl FnMut(&Event, Ahead),
) -> Result<ReadOutcome> {
    read_ahead(|queue| decode(&mut source, taps, queue), each)?
}

fn decode(source: &mut dyn Read, mut taps: Taps, queue: &mut Queue) -> Result<ReadOutcome> {
    let mut other = |scanned: &Scanned| taps.others.as_mut().map_or(Ok(()), |tap| tap(scanned));
    let mut decoder = Decoder::default();
    let mut foreign = Foreign::default();
    let mut ours = Ours::NotSeen;
    let (mut outcome, offset) = wire::scan(
        source,
        &mut |bytes| taps.bytes.iter_mut().for_each(|tap| tap(bytes)),
        #[inline(always)]
        |scanned, outcome| {
            if let Record::ProviderInfo { id, name } = *scanned.record {
                ours = ours.after_provider(id, name);
            }
            if ours == Ours::Provider(scanned.provider.id) {
                decoder.record(&scanned, outcome, queue)
            } else if ours == Ours::NotSeen {
                other(&scanned)?;
                foreign.record(&scanned, outcome)
            } else {
                outcome.count(OTHER_PROVIDERS, 1);
                other(&scanned)
            }
        },
    )?;
    if ours == Ours::NotSeen && foreign.records() > 0 {
        foreign.replay(&mut outcome, &mut |event| queue.push(event.clone()))?;
    } else {
        outcome.count(OTHER_PROVIDERS, foreign.records());
        outcome.count("unknown_arguments", decoder.unknown_arguments);
        if decoder.phase != Phase::Ended {
            outcome.fault.get_or_insert(Fault::Cut { offset });
        }
    }
    Ok(outcome)
}

pub(super) const OTHER_PROVIDERS: &str = "other_providers_records";

/// Which provider is schedtrace. Only its first recording in a file is read.
#[derive(Clone, Copy, PartialEq)]
enum Ours {
    NotSeen,
    Provider(u32),
    /// A later provider took its id.
    Replaced,
}

impl Ours {
    fn after_provider(self, id: u32, name: &[u8]) -> Self {
        match self {
            Self::NotSeen if name == PROVIDER_NAME.as_bytes() => Self::Provider(id),
            Self::Provider(ours) if ours == id => Self::Replaced,
            _ => self,
        }
    }
}
