//! The counters that belong to no thread or process, over time.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Axis;
use super::series::{Grid, Series};
use crate::analysis::summary::owner_name;
use crate::timeline::*;

const MOST_TRACKS: usize = 1024;
const SUM: usize = 0;
const COVERED: usize = 1;
/// All CPUs share the track of this one.
const ANY_CPU: Owner = Owner::Cpu(Cpu(0));

pub struct CounterRow {
    pub info: CounterInfo,
    /// Which interrupt or cgroup, in words.
    pub owner: Option<Name>,
    /// It is the mean of the CPUs' counters.
    pub per_cpu: bool,
    /// A level's mean, or a total's growth in a second. `None` outside its readings.
    pub values: Vec<Option<f64>>,
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    tracks: BTreeMap<(CounterId, Owner), Track>,
    latest: FxHashMap<(CounterId, Owner), Reading>,
    /// Cgroups are read apart from the rest.
    rounds: [Rounds; 2],
}

#[derive(Debug)]
struct Track {
    info: CounterInfo,
    owner: Option<Name>,
    series: Series<2>,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    ts: Timestamp,
    value: i64,
    round: u64,
}

/// Only changes are in a trace, but counters are read together. So one that changes after a long
/// rest has done so since the round before. A round is over when a counter comes a second time.
#[derive(Debug, Default)]
struct Rounds {
    number: u64,
    previous_start: Timestamp,
    start: Timestamp,
    latest: Timestamp,
}

impl Counters {
    pub fn add(&mut self, sample: &Sample, axis: Axis, catalog: &Catalog) {
        let Sample { ts, counter, owner, value } = *sample;
        let key = (counter, shared(owner));
        let is_wanted = !matches!(owner, Owner::Thread(_) | Owner::Process(_))
            && (self.tracks.len() < MOST_TRACKS || self.tracks.contains_key(&key));
        let Some(info) = catalog.counters.get(counter).filter(|_| is_wanted) else { return };
        let track = self.tracks.entry(key).or_insert_with(|| Track {
            info: (**info).clone(),
            owner: None,
            series: Series::default(),
        });
        let rounds = &mut self.rounds[clock(owner)];
        let before = self.latest.get(&(counter, owner)).copied();
        if before.is_some_and(|before| before.round == rounds.number) {
            (rounds.number, rounds.previous_start, rounds.start) =
                (rounds.number + 1, rounds.start, ts);
        }
        rounds.latest = ts;
        self.latest.insert((counter, owner), Reading { ts, value, round: rounds.number });
        let Some(before) = before else { return };
        track.hold(before, ts, axis);
        let since = before.ts.max(rounds.previous_start);
        if let Some(span) = axis.span(since, ts).filter(|_| info.cumulative && ts > since) {
            let growth = value.saturating_sub(before.value).max(0) as f64;
            track.series.add(span, SUM, growth * 1e9 / (ts - since).0 as f64);
        }
    }

    /// Each value holds up to the last round. A definition can follow its use, so names come last.
    pub fn end(&mut self, axis: Axis, catalog: &Catalog) {
        for ((counter, owner), reading) in self.latest.drain() {
            if let Some(track) = self.tracks.get_mut(&(counter, shared(owner))) {
                track.hold(reading, self.rounds[clock(owner)].latest, axis);
                track.owner = owner_name(owner, catalog).filter(|_| shared(owner) != ANY_CPU);
            }
        }
    }

    pub fn rows(self, grid: Grid) -> Vec<CounterRow> {
        let mean = |cell: [f64; 2]| (cell[COVERED] > 0.0).then(|| cell[SUM] / cell[COVERED]);
        let row = |((_, whose), Track { info, owner, series })| {
            let values = series.finish(grid).into_iter().map(mean).collect();
            CounterRow { info, owner, per_cpu: whose == ANY_CPU, values }
        };
        self.tracks.into_iter().map(row).collect()
    }
}

impl Track {
    fn hold(&mut self, reading: Reading, until: Timestamp, axis: Axis) {
        let Some(span) = axis.span(reading.ts, until) else { return };
        self.series.add(span, COVERED, 1.0);
        if !self.info.cumulative {
            self.series.add(span, SUM, reading.value as f64);
        }
    }
}

fn shared(owner: Owner) -> Owner {
    if matches!(owner, Owner::Cpu(_)) { ANY_CPU } else { owner }
}

fn clock(owner: Owner) -> usize {
    matches!(owner, Owner::Cgroup(_)).into()
}
