//! What keeps a hostile file from taking all time or memory. `docs/format.md` lists the same.

use anyhow::{Result, ensure};

/// A longer record, which can only be a large blob, is skipped.
pub const RECORD_BYTES: usize = 256 << 10;
pub const ZSTD_WINDOW_LOG: u32 = 27;
/// How many times its own size a compressed file may expand to, beyond `FREE_EXPANSION_BYTES`.
pub const EXPANSION: u64 = 256;
pub const FREE_EXPANSION_BYTES: u64 = 64 << 20;
/// Longer text is cut when written, so that three texts fit one record.
pub const TEXT_BYTES: usize = 8192;
/// Longer names in another writer's file are cut.
pub const FOREIGN_NAME_BYTES: usize = 256;

pub const PROVIDERS: Limit = Limit(4096, "providers");
pub const STRING_BYTES: Limit = Limit(128 << 20, "bytes of string tables");
pub const LIVING: Limit = Limit(1 << 22, "threads or processes at once");
pub const LIFETIMES: Limit = Limit(1 << 26, "threads or processes");
pub const COUNTERS: Limit = Limit(4096, "counters");
pub const PARTS: Limit = Limit(4096, "CPUs, frames, stats or notices in one list");
pub const FOREIGN_OBJECTS: Limit = Limit(500_000, "threads or processes from another program");
pub const FOREIGN_RECORDS: Limit = Limit(10_000_000, "scheduling records from another program");

pub struct Limit(pub usize, &'static str);

impl Limit {
    #[inline]
    pub fn check(&self, count: usize) -> Result<()> {
        ensure!(
            count <= self.0,
            "the trace has more than {} {}, which is the limit",
            self.0,
            self.1
        );
        Ok(())
    }
}
