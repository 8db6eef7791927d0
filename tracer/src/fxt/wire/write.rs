//! Appends records to a buffer. Names of records and arguments are string table indices.

use super::argument_type as argument;
use super::record_type::*;
use super::tail::Tail;
use super::*;

#[derive(Default)]
pub struct Writer {
    pub bytes: Vec<u8>,
}

impl Writer {
    pub fn magic(&mut self) {
        self.bytes.extend_from_slice(&MAGIC.to_le_bytes());
    }

    /// Opens a provider's section.
    pub fn provider(&mut self, id: u32, name: &str, ticks_per_second: u64) {
        let id = u64::from(id) << 20;
        self.record(METADATA | 1 << 16 | id | (name.len() as u64) << 52, 0).stream(name);
        self.record(METADATA | 2 << 16 | id, 0);
        self.record(INITIALIZATION, 0).word(ticks_per_second);
    }

    pub fn string(&mut self, index: u16, text: &str) {
        self.record(STRING | u64::from(index) << 16 | (text.len() as u64) << 32, 0).stream(text);
    }

    pub fn thread(&mut self, index: u8, thread: Thread) {
        self.record(THREAD | u64::from(index) << 16, 0)
            .word(thread.process.0)
            .word(thread.thread.0);
    }

    #[inline(always)]
    pub fn context_switch(
        &mut self,
        ticks: u64,
        cpu: u16,
        (outgoing, state): (Koid, ThreadState),
        incoming: Koid,
    ) -> RecordWriter<'_> {
        let header = CONTEXT_SWITCH | u64::from(cpu) << 20 | u64::from(state.0) << 36;
        self.record_with(header, 16, [ticks, outgoing.0, incoming.0])
    }

    #[inline(always)]
    pub fn thread_wakeup(&mut self, ticks: u64, cpu: u16, thread: Koid) -> RecordWriter<'_> {
        self.record_with(THREAD_WAKEUP | u64::from(cpu) << 20, 16, [ticks, thread.0])
    }

    pub fn kernel_object(&mut self, kind: ObjectType, koid: Koid, name: &str) -> RecordWriter<'_> {
        let header = KERNEL_OBJECT | u64::from(kind.0) << 16 | inline(name) << 24;
        let mut record = self.record_with(header, 40, [koid.0]);
        record.stream(name);
        record
    }

    /// `process` is a thread table index.
    #[inline]
    pub fn userspace_object(&mut self, process: u8, name: u16, pointer: u64) -> RecordWriter<'_> {
        let header = USERSPACE_OBJECT | u64::from(process) << 16 | u64::from(name) << 24;
        self.record_with(header, 40, [pointer])
    }

    /// The caller adds the values as arguments, and then the counter's id as a word.
    pub fn counter(
        &mut self,
        ticks: u64,
        on: Thread,
        category: u16,
        name: u16,
    ) -> RecordWriter<'_> {
        self.event(1, ticks, on, category, name)
    }

    /// The caller adds any arguments, and then the end's ticks as a word.
    pub fn duration(
        &mut self,
        ticks: u64,
        on: Thread,
        category: u16,
        name: u16,
    ) -> RecordWriter<'_> {
        self.event(4, ticks, on, category, name)
    }

    fn event(
        &mut self,
        kind: u64,
        ticks: u64,
        on: Thread,
        category: u16,
        name: u16,
    ) -> RecordWriter<'_> {
        let header = EVENT | kind << 16 | u64::from(category) << 32 | u64::from(name) << 48;
        self.record_with(header, 20, [ticks, on.process.0, on.thread.0])
    }

    fn record(&mut self, header: u64, count_bit: u32) -> RecordWriter<'_> {
        self.record_with(header, count_bit, [])
    }

    /// `count_bit` is where the header holds its number of arguments.
    #[inline(always)]
    fn record_with<const N: usize>(
        &mut self,
        header: u64,
        count_bit: u32,
        body: [u64; N],
    ) -> RecordWriter<'_> {
        let mut record = RecordWriter { tail: Tail::of(&mut self.bytes), header, count_bit };
        body.into_iter().for_each(|word| _ = record.word(word));
        record
    }
}

/// An open record, which dropping completes. It must stay within 15 arguments and 32,760 bytes.
pub struct RecordWriter<'a> {
    tail: Tail<'a>,
    header: u64,
    count_bit: u32,
}

impl RecordWriter<'_> {
    #[inline(always)]
    pub fn word(&mut self, word: u64) -> &mut Self {
        self.tail.push(word);
        self
    }

    /// In 32 bits if it fits.
    #[inline(always)]
    pub fn signed(&mut self, name: impl Into<u16>, value: impl Into<i64>) -> &mut Self {
        let value = value.into();
        match i32::try_from(value) {
            Ok(small) => self.argument(argument::INT32, 1, name, small as u32),
            Err(_) => self.argument(argument::INT64, 2, name, 0).word(value as u64),
        }
    }

    /// In 32 bits if it fits.
    #[inline(always)]
    pub fn unsigned(&mut self, name: impl Into<u16>, value: impl Into<u64>) -> &mut Self {
        let value = value.into();
        match u32::try_from(value) {
            Ok(small) => self.argument(argument::UINT32, 1, name, small),
            Err(_) => self.argument(argument::UINT64, 2, name, 0).word(value),
        }
    }

    #[inline(always)]
    pub fn koid(&mut self, name: impl Into<u16>, koid: Koid) -> &mut Self {
        self.argument(argument::KOID, 2, name, 0).word(koid.0)
    }

    /// Writes nothing unless it is set.
    #[inline(always)]
    pub fn flag(&mut self, name: impl Into<u16>, is_set: bool) -> &mut Self {
        if is_set { self.argument(argument::BOOL, 1, name, 1) } else { self }
    }

    #[inline(always)]
    pub fn indexed(&mut self, name: impl Into<u16>, index: impl Into<u16>) -> &mut Self {
        self.argument(argument::STRING, 1, name, index.into().into())
    }

    pub fn inline(&mut self, name: impl Into<u16>, text: &str) -> &mut Self {
        let words = 1 + text.len().div_ceil(WORD) as u64;
        self.argument(argument::STRING, words, name, inline(text) as u32).stream(text)
    }

    /// Writes nothing for `None`.
    #[inline(always)]
    pub fn optional<N, T>(
        &mut self,
        write: fn(&mut Self, N, T) -> &mut Self,
        name: N,
        value: Option<T>,
    ) -> &mut Self {
        match value {
            Some(value) => write(self, name, value),
            None => self,
        }
    }

    #[inline(always)]
    fn argument(&mut self, kind: u64, words: u64, name: impl Into<u16>, small: u32) -> &mut Self {
        debug_assert!(bits(self.header, self.count_bit, self.count_bit + 3) < 15);
        self.header += 1 << self.count_bit;
        self.word(kind | words << 4 | u64::from(name.into()) << 16 | u64::from(small) << 32)
    }

    fn stream(&mut self, text: &str) -> &mut Self {
        for chunk in text.as_bytes().chunks(WORD) {
            self.word(chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
        self
    }
}

impl Drop for RecordWriter<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.tail.commit(self.header | (self.tail.len() as u64) << 4);
    }
}

/// Also for the empty string, since Perfetto takes reference 0 for an undefined one.
fn inline(text: &str) -> u64 {
    u64::from(INLINE_STRING) | text.len() as u64
}
