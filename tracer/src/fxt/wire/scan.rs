//! Walks a file record by record, in constant memory.

use std::io::Read;

use anyhow::{Result, bail};

use super::cursor::Cursor;
use super::input::{Input, Step, Stop};
use super::parse::record_len;
use super::provider::Providers;
use super::record_type::{CONTEXT_SWITCH, SCHEDULING_MASK, THREAD_WAKEUP};
use super::{ContextSwitch, MAGIC, Provider, Record, ThreadWakeup, WORD};
use crate::fxt::limits;
use crate::fxt::outcome::{Damage, Fault, ReadOutcome};

/// A record and its setting.
pub struct Scanned<'a> {
    pub record: &'a Record<'a>,
    /// With this record already applied to its tables.
    pub provider: &'a Provider,
    pub offset: u64,
}

/// Calls `each` with every well-formed record of a plain or compressed file, up to its end or to
/// where records can no longer be told apart. Returns that offset too.
///
/// `tap` sees the file's bytes after decompression.
pub fn scan(
    source: impl Read,
    tap: &mut dyn FnMut(&[u8]),
    mut each: impl FnMut(Scanned<'_>, &mut ReadOutcome) -> Result<()>,
) -> Result<(ReadOutcome, u64)> {
    let mut window = Window::new(Input::open(source)?, tap);
    let mut providers = Providers::new();
    let mut outcome = ReadOutcome::default();
    window.check_magic()?;
    loop {
        let mut rest = window.bytes();
        let mut offset = window.offset;
        let wanted = loop {
            let Some(header) = rest.first_chunk() else { break WORD as u64 };
            let header = u64::from_le_bytes(*header);
            let len = record_len(header);
            if len == 0 || len > rest.len() as u64 {
                break len;
            }
            let bytes;
            (bytes, rest) = rest.split_at(len as usize);
            let (body, provider) = (Cursor(&bytes[WORD..]), &providers.current);
            // The two common records have arms of their own, into which `each` is inlined and pruned.
            match header & SCHEDULING_MASK {
                CONTEXT_SWITCH if let Ok(switch) = ContextSwitch::parse(header, body) => {
                    let record = &Record::ContextSwitch(switch);
                    each(Scanned { record, provider, offset }, &mut outcome)?;
                }
                THREAD_WAKEUP if let Ok(wakeup) = ThreadWakeup::parse(header, body) => {
                    let record = &Record::ThreadWakeup(wakeup);
                    each(Scanned { record, provider, offset }, &mut outcome)?;
                }
                _ => match &Record::parse(bytes) {
                    Ok(Record::Unknown) => outcome.count("unknown_records", 1),
                    Ok(record) => {
                        providers.apply(record)?;
                        each(
                            Scanned { record, provider: &providers.current, offset },
                            &mut outcome,
                        )?;
                    }
                    Err(_) => outcome.damage(offset, Damage::Malformed),
                },
            }
            offset += len;
        };
        window.consume((offset - window.offset) as usize);
        let stop = if wanted > limits::RECORD_BYTES as u64 {
            outcome.count("oversized_records", 1);
            window.skip(wanted)?
        } else {
            window.fill(wanted as usize)?
        };
        let fault = match stop {
            _ if wanted == 0 => Some(Fault::Damaged { offset, reason: "a record has no length" }),
            None => continue,
            Some(Stop::End) if window.offset == offset && window.bytes().is_empty() => None,
            Some(Stop::End | Stop::CompressionCut) => Some(Fault::Cut { offset }),
            Some(Stop::CompressionDamaged) => {
                Some(Fault::Damaged { offset, reason: "the compressed data is corrupt" })
            }
        };
        outcome.fault = outcome.fault.or(fault);
        return Ok((outcome, offset));
    }
}

/// The part of the file that is in memory.
struct Window<'a> {
    input: Input<'a>,
    tap: &'a mut dyn FnMut(&[u8]),
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
    /// Of `start`, in the file.
    offset: u64,
    stop: Option<Stop>,
}

impl<'a> Window<'a> {
    fn new(input: Input<'a>, tap: &'a mut dyn FnMut(&[u8])) -> Self {
        let buffer = vec![0; limits::RECORD_BYTES].into();
        Self { input, tap, buffer, start: 0, end: 0, offset: 0, stop: None }
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn consume(&mut self, len: usize) {
        self.start += len;
        self.offset += len as u64;
    }

    /// Brings `len` bytes into view, or says why it cannot.
    fn fill(&mut self, len: usize) -> Result<Option<Stop>> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < len && self.stop.is_none() {
            match self.input.read(&mut self.buffer[self.end..])? {
                Step::Bytes(read) => {
                    (self.tap)(&self.buffer[self.end..][..read]);
                    self.end += read;
                }
                Step::Stop(stop) => self.stop = Some(stop),
            }
        }
        Ok(self.stop)
    }

    fn skip(&mut self, mut len: u64) -> Result<Option<Stop>> {
        while len > 0 && self.fill(1)?.is_none() {
            let step = len.min(self.bytes().len() as u64);
            self.consume(step as usize);
            len -= step;
        }
        Ok(self.stop)
    }

    fn check_magic(&mut self) -> Result<()> {
        let stop = self.fill(WORD)?;
        let head = &self.bytes()[..WORD.min(self.end)];
        if head == MAGIC.to_be_bytes() {
            bail!("it is a big-endian FXT trace, which is not supported");
        } else if !MAGIC.to_le_bytes().starts_with(head) {
            bail!("it is not an FXT trace");
        }
        match (stop, head.len()) {
            (Some(Stop::End), 0) => bail!("it is empty"),
            (Some(Stop::End), _) => bail!("it is too short to be a trace"),
            _ => Ok(()),
        }
    }
}
