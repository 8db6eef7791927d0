//! The tables that each provider keeps, and that give its records their meaning.

use anyhow::Result;
use foldhash::HashMap;

use super::{Record, StrRef, Thread, ThreadRef};
use crate::fxt::limits;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

#[derive(Debug)]
pub struct Provider {
    pub id: u32,
    ticks_per_second: u64,
    strings: Vec<Option<Box<[u8]>>>,
    threads: HashMap<u8, Thread>,
}

impl Provider {
    fn new(id: u32, ticks_per_second: u64) -> Self {
        Self { id, ticks_per_second, strings: vec![Some([].into())], threads: HashMap::default() }
    }

    /// `None` if the index was never defined.
    pub fn string<'a>(&'a self, reference: StrRef<'a>) -> Option<&'a [u8]> {
        match reference {
            StrRef::Indexed(index) => self.strings.get(usize::from(index))?.as_deref(),
            StrRef::Inline(bytes) => Some(bytes),
        }
    }

    /// `None` if the index was never defined.
    pub fn thread(&self, reference: ThreadRef) -> Option<Thread> {
        match reference {
            ThreadRef::Indexed(index) => self.threads.get(&index).copied(),
            ThreadRef::Inline(thread) => Some(thread),
        }
    }

    /// `None` on overflow.
    pub fn nanos(&self, ticks: u64) -> Option<u64> {
        let scaled = u128::from(ticks) * u128::from(NANOS_PER_SECOND);
        (scaled / u128::from(self.ticks_per_second)).try_into().ok()
    }
}

/// All providers of a file. Records before the first belong to provider 0.
pub(super) struct Providers {
    pub current: Provider,
    others: HashMap<u32, Provider>,
    string_bytes: usize,
}

impl Providers {
    pub fn new() -> Self {
        let current = Provider::new(0, NANOS_PER_SECOND);
        Self { current, others: HashMap::default(), string_bytes: 0 }
    }

    pub fn apply(&mut self, record: &Record<'_>) -> Result<()> {
        match *record {
            Record::ProviderInfo { id, .. } | Record::ProviderSection { id } => self.enter(id)?,
            Record::Initialization { ticks_per_second } => {
                self.current.ticks_per_second = ticks_per_second;
            }
            Record::String { index: index @ 1.., value } => self.define(index.into(), value)?,
            Record::Thread { index: index @ 1.., thread } => {
                self.current.threads.insert(index, thread);
            }
            _ => {}
        }
        Ok(())
    }

    fn enter(&mut self, id: u32) -> Result<()> {
        if id != self.current.id {
            let next = self.others.remove(&id);
            let next = next.unwrap_or_else(|| Provider::new(id, NANOS_PER_SECOND));
            let previous = std::mem::replace(&mut self.current, next);
            self.others.insert(previous.id, previous);
        }
        limits::PROVIDERS.check(self.others.len())
    }

    fn define(&mut self, index: usize, value: &[u8]) -> Result<()> {
        let strings = &mut self.current.strings;
        if index >= strings.len() {
            self.string_bytes += (index + 1 - strings.len()) * size_of::<Box<[u8]>>();
            strings.resize(index + 1, None);
        }
        self.string_bytes += value.len();
        self.string_bytes -= strings[index].replace(value.into()).map_or(0, |old| old.len());
        limits::STRING_BYTES.check(self.string_bytes)
    }
}
