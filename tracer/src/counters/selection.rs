//! Which counters a recording holds, and their ids in it.

use std::str::FromStr;

use anyhow::{Error, Result, anyhow, ensure};

use super::table::{Accrual, COUNTERS, Counter, Source, TaskCounts};
use crate::text::escape;
use crate::timeline::{CounterId, CounterInfo, DenseId};

/// In the order of the table. A counter's place is its id.
#[derive(Clone, Debug)]
pub struct Selection(Vec<&'static Counter>);

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn declarations(&self) -> Vec<CounterInfo> {
        let declare = |(id, counter): (_, &Counter)| CounterInfo {
            id,
            name: counter.name.into(),
            unit: counter.scale.unit().into(),
            cumulative: counter.accrual == Accrual::Cumulative,
            description: counter.description.into(),
        };
        self.iter().map(declare).collect()
    }

    /// The selected counters among `counts`. One that is too large turns negative, which `Changes`
    /// drops.
    pub fn pick(&self, counts: &TaskCounts) -> impl Iterator<Item = (CounterId, i64)> + use<'_> {
        let counts = *counts;
        self.iter().filter_map(move |(id, counter)| Some((id, counts.get(counter)?.cast_signed())))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (CounterId, &'static Counter)> {
        self.0.iter().enumerate().map(|(index, &counter)| (CounterId::from_index(index), counter))
    }

    fn of(words: &[&str]) -> Self {
        let is_named = |counter: &&Counter| names(counter).any(|name| words.contains(&&*name));
        Self(COUNTERS.iter().filter(is_named).collect())
    }
}

impl Default for Selection {
    fn default() -> Self {
        Self(COUNTERS.iter().filter(|counter| !counter.source.disturbs()).collect())
    }
}

impl FromStr for Selection {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let list = list.to_lowercase().replace('-', "_");
        let words: Vec<_> = list.split([',', ' ', '\t']).filter(|word| !word.is_empty()).collect();
        ensure!(!words.is_empty(), "the list of counters is empty; `none` turns them off");
        if words.contains(&"none") {
            ensure!(words.len() == 1, "`none` cannot be combined with other counters");
        } else if let Some(word) = words.iter().find(|word| Self::of(&[word]).is_empty()) {
            return Err(unknown(word));
        }
        Ok(Self::of(&words))
    }
}

/// Every word that selects the counter: its groups, its name with and without the group, and the
/// kernel's name for it.
fn names(counter: &Counter) -> impl Iterator<Item = String> {
    let is_group = |word: &str| COUNTERS.iter().flat_map(groups).any(|group| group == word);
    let short =
        counter.name.split('.').nth(1).filter(|short| !is_group(short) && *short != "count");
    let field = counter.field.trim_end_matches('*');
    let is_global = matches!(counter.source, Source::Vmstat | Source::Meminfo);
    let kernel_name = (is_global || counter.source.is_per_task()).then_some(field);
    groups(counter).chain([counter.name]).chain(short).chain(kernel_name).map(str::to_lowercase)
}

fn groups(counter: &Counter) -> impl Iterator<Item = &'static str> {
    let prefix = counter.name.split('.').next();
    let source = counter.source;
    let wider = match prefix {
        Some("vmstat" | "meminfo" | "pressure") => Some("system"),
        _ => source.is_per_task().then(|| source.file()),
    };
    [Some("all"), (!source.disturbs()).then_some("default"), prefix, wider].into_iter().flatten()
}

fn unknown(word: &str) -> Error {
    let typed = escape::terminal(word);
    let likeness = |name: String| (strsim::normalized_damerau_levenshtein(word, &name), name);
    let candidates = COUNTERS.iter().flat_map(names).chain(["none".into()]).map(likeness);
    match candidates.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness >= 0.6 => {
            anyhow!("no counter is called '{typed}'; did you mean '{name}'?")
        }
        _ => {
            let mut groups: Vec<_> = COUNTERS.iter().flat_map(groups).collect();
            groups.sort_unstable();
            groups.dedup();
            anyhow!("no counter is called '{typed}'; the groups are {} and none", groups.join(", "))
        }
    }
}
