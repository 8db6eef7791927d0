//! Reads a trace file, ours or another program's, as a stream of events.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow};

use super::PROVIDER_NAME;
use super::ahead::{Queue, read_ahead};
use super::decode::{Decoder, Phase};
use super::foreign::Foreign;
use super::outcome::{Fault, ReadOutcome};
use super::wire::{self, Record, Scanned};
use crate::text::escape;
use crate::timeline::{Event, Utid};

/// Like `read_tapped`, but another thread reads and decodes ahead. The path `-` is standard input.
pub fn read(path: &Path, mut each: impl FnMut(&Event)) -> Result<ReadOutcome> {
    read_foreseeing(path, |event, _| each(event))
}

/// Like `read`, and also names a thread that wakes soon, whose data is worth fetching.
pub fn read_foreseeing(path: &Path, each: impl FnMut(&Event, Option<Utid>)) -> Result<ReadOutcome> {
    let decode = |queue: &mut Queue| {
        read_with_others(
            path,
            #[inline(always)]
            |event| queue.push(event),
            |_| Ok(()),
        )
    };
    read_ahead(decode, each)?
}

/// Like `read`, on one thread, and also hands each record that another program wrote to
/// `other`, in file order.
pub fn read_with_others(
    path: &Path,
    each: impl FnMut(&Event),
    other: impl FnMut(&Scanned<'_>) -> Result<()>,
) -> Result<ReadOutcome> {
    let is_stdin = path == Path::new("-");
    let open = || -> Result<Box<dyn Read>> {
        Ok(if is_stdin { Box::new(io::stdin().lock()) } else { Box::new(File::open(path)?) })
    };
    let outcome = open().and_then(|source| read_tapped(source, &mut |_| {}, each, other));
    outcome.map_err(|error| anyhow!("cannot read {}: {error}", input_name(path)))
}

/// What a message calls the trace at `path`.
pub fn input_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { escape::path(path) }
}

#[cfg(test)]
pub fn read_from(source: impl Read, each: impl FnMut(&Event)) -> Result<ReadOutcome> {
    read_tapped(source, &mut |_| {}, each, |_| Ok(()))
}

/// Calls `each` with the events of a plain, gzip or zstd file. Whatever the file holds, they keep
/// the rules of the stream. A file that is cut within its header has none, not even `Start`.
///
/// A cut or damage is no error: the outcome tells of it. An error means that the input is no trace,
/// is of a newer version, passes a limit, or could not be read. It can follow some events.
///
/// `tap` sees the file's bytes after decompression, and `other` the records of other programs.
pub fn read_tapped(
    source: impl Read,
    tap: &mut dyn FnMut(&[u8]),
    mut each: impl FnMut(&Event),
    mut other: impl FnMut(&Scanned<'_>) -> Result<()>,
) -> Result<ReadOutcome> {
    let mut decoder = Decoder::default();
    let mut foreign = Foreign::default();
    let mut ours = Ours::NotSeen;
    let (mut outcome, offset) = wire::scan(
        source,
        tap,
        #[inline(always)]
        |scanned, outcome| {
            if let Record::ProviderInfo { id, name } = *scanned.record {
                ours = ours.after_provider(id, name);
            }
            if ours == Ours::Provider(scanned.provider.id) {
                decoder.record(&scanned, outcome, &mut each)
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
        foreign.replay(&mut outcome, &mut each)?;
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
