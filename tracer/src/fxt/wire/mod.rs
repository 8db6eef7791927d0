//! The Fuchsia trace format itself, with no Linux in it.
//!
//! `scan` walks a file and hands out each `Record`, which borrows from the read buffer. `Provider`
//! resolves its strings, threads and ticks. `Writer` appends records to a buffer.

mod argument;
mod cursor;
mod input;
mod parse;
mod provider;
mod record;
mod scan;
mod tail;
#[cfg(test)]
mod tests;
mod write;

pub use argument::{Arguments, Value};
pub use cursor::{Malformed, StrRef, Thread, ThreadRef};
pub use provider::Provider;
pub use record::*;
pub use scan::{Scanned, scan};
pub(super) use write::{RecordWriter, Writer};

const WORD: usize = 8;
const MAGIC: u64 = 0x0016_5478_4604_0010;
const INLINE_STRING: u16 = 0x8000;
pub const LAST_STRING_INDEX: u16 = 0x7fff;

/// The scheduling weight that marks a CPU's idle thread.
pub const IDLE_WEIGHT: i32 = i32::MIN;

/// A kernel object id: the format's name for a thread or a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Koid(pub u64);

/// The type of a kernel object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectType(pub u8);

impl ObjectType {
    pub const PROCESS: Self = Self(1);
    pub const THREAD: Self = Self(2);
}

/// The state in which a thread leaves a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadState(pub u8);

impl ThreadState {
    pub const NEW: Self = Self(0);
    pub const RUNNING: Self = Self(1);
    pub const SUSPENDED: Self = Self(2);
    pub const BLOCKED: Self = Self(3);
    pub const DYING: Self = Self(4);
    pub const DEAD: Self = Self(5);
    /// The format gives this value no meaning.
    pub const UNDEFINED: Self = Self(15);
}

mod record_type {
    pub const METADATA: u64 = 0;
    pub const INITIALIZATION: u64 = 1;
    pub const STRING: u64 = 2;
    pub const THREAD: u64 = 3;
    pub const EVENT: u64 = 4;
    pub const BLOB: u64 = 5;
    pub const USERSPACE_OBJECT: u64 = 6;
    pub const KERNEL_OBJECT: u64 = 7;
    pub const SCHEDULING: u64 = 8;
    pub const LOG: u64 = 9;
    pub const PROFILER: u64 = 10;
    pub const LARGE: u64 = 15;

    /// The header's record type together with its scheduling subtype.
    pub const SCHEDULING_MASK: u64 = 0xf | 0xf << 60;
    pub const CONTEXT_SWITCH: u64 = SCHEDULING | 1 << 60;
    pub const THREAD_WAKEUP: u64 = SCHEDULING | 2 << 60;
}

mod argument_type {
    pub const NULL: u64 = 0;
    pub const INT32: u64 = 1;
    pub const UINT32: u64 = 2;
    pub const INT64: u64 = 3;
    pub const UINT64: u64 = 4;
    pub const DOUBLE: u64 = 5;
    pub const STRING: u64 = 6;
    pub const POINTER: u64 = 7;
    pub const KOID: u64 = 8;
    pub const BOOL: u64 = 9;
    pub const BLOB: u64 = 10;
}

/// Bits `first` to `last` of a word, both included, as the specification numbers them.
#[inline(always)]
fn bits(word: u64, first: u32, last: u32) -> u64 {
    (word >> first) & (u64::MAX >> (63 - (last - first)))
}
