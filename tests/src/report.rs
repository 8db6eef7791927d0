//! `report --json`, declared apart from the code that writes it, as a user's script would.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Deserialize)]
pub struct Report {
    pub source: String,
    pub complete: bool,
    pub lost_events: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub threads: Vec<ThreadReport>,
    /// Every field not named above.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// One lifetime. `None` is what the source cannot measure.
#[derive(Debug, Deserialize)]
pub struct ThreadReport {
    pub tid: u32,
    pub pid: Option<u32>,
    pub name: Option<String>,
    pub in_scope: bool,
    pub switches: Option<u64>,
    pub observed_ns: u64,
    pub running_ns: Option<u64>,
    pub runnable_ns: Option<u64>,
    pub throttled_ns: Option<u64>,
    pub sleeping_ns: Option<u64>,
    pub uninterruptible_ns: Option<u64>,
    pub other_ns: Option<u64>,
    pub unknown_ns: Option<u64>,
    /// Every field not named above.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Report {
    /// The only lifetime with this tid.
    pub fn thread(&self, tid: u32) -> Result<&ThreadReport> {
        self.only(&format!("with tid {tid}"), |thread| thread.tid == tid)
    }

    /// The only lifetime with this name.
    pub fn thread_named(&self, name: &str) -> Result<&ThreadReport> {
        self.only(&format!("named {name:?}"), |thread| thread.name.as_deref() == Some(name))
    }

    fn only(&self, what: &str, matches: impl Fn(&ThreadReport) -> bool) -> Result<&ThreadReport> {
        let found: Vec<_> = self.threads.iter().filter(|thread| matches(thread)).collect();
        match found[..] {
            [thread] => Ok(thread),
            _ => bail!("the report has {} threads {what}: {found:#?}", found.len()),
        }
    }
}
