//! What a reader learnt of the file itself.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, anyhow};

use super::foreign::NOT_SCHEDULING;
use super::read::OTHER_PROVIDERS;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadOutcome {
    /// The first thing wrong with the file. `None` if it is whole.
    pub fault: Option<Fault>,
    /// How many records or arguments were skipped or mended, by reason. No count is zero.
    pub skipped: BTreeMap<&'static str, u64>,
}

/// An offset counts bytes after decompression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The file stops early. All before `offset` was read.
    Cut { offset: u64 },
    /// All before `offset` was read, and whatever made sense after it.
    Damaged { offset: u64, reason: &'static str },
}

impl ReadOutcome {
    /// What is wrong with a file that gave no event at all.
    pub const UNSTARTED: &str = "is cut short before its first event";

    /// How many of other programs' records, such as slices and counters, became no event.
    pub fn left_to_others(&self) -> u64 {
        [OTHER_PROVIDERS, NOT_SCHEDULING].iter().filter_map(|name| self.skipped.get(name)).sum()
    }

    /// Adds the file's fault to an error, since what was asked for may be in the part that is missing.
    pub fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match self.fault {
            Some(fault) => anyhow!("{error:#}; {fault}"),
            None => error,
        })
    }

    pub(super) fn count(&mut self, reason: &'static str, times: u64) {
        if times > 0 {
            *self.skipped.entry(reason).or_default() += times;
        }
    }

    #[cold]
    pub(super) fn damage(&mut self, offset: u64, damage: Damage) {
        let (name, reason) = match damage {
            Damage::Malformed => ("malformed_records", "a record is malformed"),
            Damage::Undeclared => ("undeclared_ids", "a record refers to something undeclared"),
            Damage::TimeWentBack => ("timestamps_clamped", "time goes backwards"),
        };
        self.count(name, 1);
        self.fault.get_or_insert(Fault::Damaged { offset, reason });
    }
}

/// What can be wrong with one record, without hiding where the next one starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Damage {
    Malformed,
    Undeclared,
    TimeWentBack,
}

impl From<super::wire::Malformed> for Damage {
    fn from(_: super::wire::Malformed) -> Self {
        Self::Malformed
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cut { offset } => write!(f, "the trace is cut short at byte {offset}"),
            Self::Damaged { offset, reason } => {
                write!(f, "the trace is damaged at byte {offset}: {reason}")
            }
        }
    }
}
