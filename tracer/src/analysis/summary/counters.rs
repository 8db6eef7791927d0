//! What each counter's samples come to. Only changes are sampled, so a value holds until the next.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Omitted, Tally};
use crate::analysis::Window;
use crate::text::interrupts;
use crate::timeline::*;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CounterSummary {
    pub name: Arc<str>,
    pub unit: Arc<str>,
    /// Which CPU, interrupt or cgroup, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Name>,
    #[serde(flatten)]
    pub reading: Reading,
    /// From the first sample that counts to the last.
    pub span_ns: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Reading {
    /// `None` if there is only one sample: either nothing changed, or nobody looked again.
    Growth {
        total: Option<i64>,
    },
    Level {
        min: i64,
        max: i64,
        last: i64,
    },
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    tracks: FxHashMap<Owner, Vec<Track>>,
    /// Names and units, which all the tracks of a counter share.
    labels: IdMap<CounterId, (Arc<str>, Arc<str>)>,
}

#[derive(Debug)]
struct Track {
    counter: CounterId,
    has_second_sample: bool,
    first_ts: Timestamp,
    last_ts: Timestamp,
    last: i64,
    min: i64,
    max: i64,
    /// The sum of the rises, so a counter that starts afresh loses nothing.
    growth: i64,
}

impl Counters {
    pub fn add(&mut self, &Sample { ts, counter, owner, value }: &Sample, window: Window) {
        if ts > window.to {
            return;
        }
        let first = Track {
            counter,
            has_second_sample: false,
            first_ts: ts,
            last_ts: ts,
            last: value,
            min: value,
            max: value,
            growth: 0,
        };
        let tracks = self.tracks.entry(owner).or_default();
        match tracks.iter_mut().find(|track| track.counter == counter) {
            None => {
                tracks.reserve_exact(1);
                tracks.push(first);
            }
            Some(track) if ts <= window.from => *track = first,
            Some(track) => {
                track.growth = track.growth.saturating_add(value.saturating_sub(track.last).max(0));
                (track.min, track.max) = (track.min.min(value), track.max.max(value));
                (track.last, track.last_ts, track.has_second_sample) = (value, ts, true);
            }
        }
    }

    pub fn take(&mut self, owner: Owner, catalog: &Catalog) -> Vec<CounterSummary> {
        let mut tracks = self.tracks.remove(&owner).unwrap_or_default();
        tracks.sort_by_key(|track| track.counter);
        let mut summaries = Vec::with_capacity(tracks.len());
        summaries.extend(tracks.into_iter().filter_map(|track| {
            let info = catalog.counters.get(track.counter)?;
            let label = || (info.name.as_str().into(), info.unit.as_str().into());
            let (name, unit) = self.labels.get_or_insert_with(track.counter, label).clone();
            let Track { min, max, last, .. } = track;
            let reading = match info.cumulative {
                true => Reading::Growth { total: track.has_second_sample.then_some(track.growth) },
                false => Reading::Level { min, max, last },
            };
            let (owner, span_ns) = (describe(owner, catalog), track.last_ts - track.first_ts);
            Some(CounterSummary { name, unit, owner, reading, span_ns })
        }));
        summaries
    }

    /// What `cpu.stat` counted for each cgroup that was throttled. `None` if it was not read.
    pub fn throttling(&self, catalog: &Catalog) -> Option<Vec<(CgroupId, Tally<Option<Nanos>>)>> {
        let id = |name| Some(catalog.counters.iter().find(|(_, info)| info.name == name)?.0);
        let (time, periods) =
            (id(CounterInfo::THROTTLED_TIME)?, id(CounterInfo::THROTTLED_PERIODS)?);
        let tally = |(owner, tracks): (&Owner, &Vec<Track>)| {
            let Owner::Cgroup(cgroup) = *owner else { return None };
            let growth =
                |id| Some(tracks.iter().find(|it| it.counter == id)?.growth.unsigned_abs());
            let total_ns = Nanos(growth(time).filter(|&time| time > 0)?);
            Some((cgroup, Tally { count: growth(periods)?, total_ns, worst_ns: None }))
        };
        Some(self.tracks.iter().filter_map(tally).collect())
    }

    /// For each counter, the owner with its largest growth or level.
    pub fn largest(
        &self,
        owners: impl Iterator<Item = Owner>,
        catalog: &Catalog,
    ) -> impl Iterator<Item = Owner> {
        let mut largest = FxHashMap::default();
        for owner in owners {
            for track in self.tracks.get(&owner).into_iter().flatten() {
                let grows = catalog.counters.get(track.counter).is_some_and(|it| it.cumulative);
                let entry =
                    (if grows { track.growth } else { track.max }, std::cmp::Reverse(owner));
                let best = largest.entry(track.counter).or_insert(entry);
                *best = entry.max(*best);
            }
        }
        largest.into_values().map(|(_, owner)| owner.0)
    }

    /// Drops the owner's counters. If it would have been shown, their growth still counts.
    pub fn forget(
        &mut self,
        owner: Owner,
        is_shown: bool,
        catalog: &Catalog,
        omitted: &mut Omitted,
    ) {
        for counter in self.take(owner, catalog).into_iter().filter(|_| is_shown) {
            if let Reading::Growth { total: Some(total) } = counter.reading {
                let (sum, span) = omitted.counters.entry(counter.name).or_default();
                (*sum, *span) = (sum.saturating_add(total), counter.span_ns.max(*span));
            }
        }
    }

    /// All that belong to no thread or process.
    pub fn take_all(&mut self, catalog: &Catalog) -> Vec<CounterSummary> {
        let is_shared = |owner: &Owner| !matches!(owner, Owner::Thread(_) | Owner::Process(_));
        let mut owners: Vec<_> = self.tracks.keys().copied().filter(is_shared).collect();
        owners.sort();
        owners.into_iter().flat_map(|owner| self.take(owner, catalog)).collect()
    }
}

pub fn describe(owner: Owner, catalog: &Catalog) -> Option<Name> {
    let words = match owner {
        Owner::Thread(_) | Owner::Process(_) | Owner::System => return None,
        Owner::Cpu(cpu) => format!("CPU {cpu}"),
        Owner::Softirq(vector) => vector.name().map_or_else(|| vector.to_string(), Into::into),
        Owner::Irq(line) => interrupts::irq(line, catalog.irqs.get(&line).map(|it| &**it)),
        Owner::Cgroup(id) => match catalog.cgroups.get(&id) {
            Some(cgroup) => return Some(cgroup.path.clone()),
            None => format!("cgroup {id}"),
        },
    };
    Some(words.as_str().into())
}
