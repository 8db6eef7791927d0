//! Reads the words, streams and references that records are made of.

use super::{INLINE_STRING, Koid, WORD};

/// A record is shorter than its fields, or a field is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrRef<'a> {
    /// Into the provider's string table. 0 is the empty string.
    Indexed(u16),
    Inline(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadRef {
    /// Into the provider's thread table. Never 0.
    Indexed(u8),
    Inline(Thread),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub process: Koid,
    pub thread: Koid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn word(&mut self) -> Result<u64, Malformed> {
        let (word, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*word))
    }

    #[inline(always)]
    pub fn koid(&mut self) -> Result<Koid, Malformed> {
        self.word().map(Koid)
    }

    /// `len` bytes, and the padding after them.
    #[inline(always)]
    pub fn stream(&mut self, len: u64) -> Result<&'a [u8], Malformed> {
        let len = usize::try_from(len).map_err(|_| Malformed)?;
        let stream = self.0.get(..len).ok_or(Malformed)?;
        self.0 = self.0.get(len.next_multiple_of(WORD)..).ok_or(Malformed)?;
        Ok(stream)
    }

    #[inline(always)]
    pub fn string(&mut self, reference: u64) -> Result<StrRef<'a>, Malformed> {
        let reference = reference as u16;
        if reference & INLINE_STRING == 0 {
            return Ok(StrRef::Indexed(reference));
        }
        self.stream((reference & !INLINE_STRING).into()).map(StrRef::Inline)
    }

    #[inline]
    pub fn inline_thread(&mut self) -> Result<Thread, Malformed> {
        Ok(Thread { process: self.koid()?, thread: self.koid()? })
    }

    #[inline]
    pub fn thread(&mut self, reference: u64) -> Result<ThreadRef, Malformed> {
        match reference as u8 {
            0 => self.inline_thread().map(ThreadRef::Inline),
            index => Ok(ThreadRef::Indexed(index)),
        }
    }
}
