//! A file's bytes after decompression, which is told by content.

use std::cell::Cell;
use std::io::{self, BufReader, ErrorKind, Read};
use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::fxt::limits;

/// A decoder that meets damage drops the output of that call, so calls are kept small.
const DECODE_STEP: usize = 16 << 10;

pub(super) struct Input<'a> {
    reader: Box<dyn Read + 'a>,
    /// Compressed bytes taken so far. `None` for a plain file.
    taken: Option<Rc<Cell<u64>>>,
    given: u64,
}

pub(super) enum Step {
    Bytes(usize),
    Stop(Stop),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    End,
    CompressionCut,
    CompressionDamaged,
}

impl<'a> Input<'a> {
    pub fn open(mut source: impl Read + 'a) -> Result<Self> {
        let mut head = Vec::new();
        source.by_ref().take(4).read_to_end(&mut head)?;
        let source = io::Cursor::new(head.clone()).chain(source);
        let taken = Rc::new(Cell::new(0));
        let counted = |source| BufReader::with_capacity(64 << 10, Counted(source, taken.clone()));
        let reader: Box<dyn Read> = match head[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(counted(source))),
            // A frame, or the skippable frame with which parallel compressors start.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                let mut decoder = zstd::Decoder::with_buffer(counted(source))?;
                decoder.window_log_max(limits::ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
            _ => return Ok(Self { reader: Box::new(source), taken: None, given: 0 }),
        };
        Ok(Self { reader, taken: Some(taken), given: 0 })
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<Step> {
        let room = if self.taken.is_some() { DECODE_STEP.min(buffer.len()) } else { buffer.len() };
        let len = loop {
            match self.reader.read(&mut buffer[..room]) {
                Ok(0) => return Ok(Step::Stop(Stop::End)),
                Ok(len) => break len,
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted => {}
                    _ if self.taken.is_none() || error.raw_os_error().is_some() => {
                        return Err(error.into());
                    }
                    ErrorKind::UnexpectedEof => return Ok(Step::Stop(Stop::CompressionCut)),
                    _ => {
                        ensure!(self.given > 0, "it cannot be decompressed: {error}");
                        return Ok(Step::Stop(Stop::CompressionDamaged));
                    }
                },
            }
        };
        self.given += len as u64;
        if let Some(taken) = &self.taken {
            ensure!(
                self.given <= limits::FREE_EXPANSION_BYTES + taken.get() * limits::EXPANSION,
                "it expands to more than {} times its size, which is the limit",
                limits::EXPANSION
            );
        }
        Ok(Step::Bytes(len))
    }
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        self.1.set(self.1.get() + len as u64);
        Ok(len)
    }
}
