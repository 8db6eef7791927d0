//! The FXT parser from PyPI.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

/// Parses a whole uncompressed file, and counts its records by class, such as
/// `ContextSwitchRecord` and `ThreadWakeupRecord`.
pub fn count_fxt_records(trace: &Path) -> Result<BTreeMap<String, u64>> {
    let mut python = Command::new(super::tool("python/bin/python")?);
    python.arg(super::script("count_fxt_records.py")).arg(trace);
    Ok(serde_json::from_str(&crate::run(&mut python)?.success()?.stdout)?)
}
