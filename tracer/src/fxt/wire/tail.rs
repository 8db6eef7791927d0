//! Builds one record in a vector's spare room. Appending word by word would load and store the
//! vector's length and capacity for each.

use super::WORD;

/// A record's header holds its length in 12 bits.
const MOST_WORDS: usize = (1 << 12) - 1;

pub struct Tail<'a> {
    bytes: &'a mut Vec<u8>,
    /// The end of `bytes`, with room for `MOST_WORDS`.
    first: *mut [u8; WORD],
    /// All are written but the first, which is the header's.
    words: usize,
}

impl<'a> Tail<'a> {
    #[inline(always)]
    pub fn of(bytes: &'a mut Vec<u8>) -> Self {
        bytes.reserve(MOST_WORDS * WORD);
        Self { first: bytes.as_mut_ptr().wrapping_add(bytes.len()).cast(), bytes, words: 1 }
    }

    /// In words, with the header.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.words
    }

    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        assert!(self.words < MOST_WORDS, "a record is too long");
        // SAFETY: that is within the room, and nothing else can move the vector.
        unsafe { self.first.add(self.words).write(word.to_le_bytes()) };
        self.words += 1;
    }

    /// Makes the record a part of the vector.
    #[inline(always)]
    pub fn commit(&mut self, header: u64) {
        let start = self.first.addr() - self.bytes.as_ptr().addr();
        // SAFETY: with the header, all of these words are written.
        unsafe {
            self.first.write(header.to_le_bytes());
            self.bytes.set_len(start + self.words * WORD);
        }
    }
}
