//! The ids of tracks, and the tracks of counters.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Writer;
use super::proto::*;
use crate::text::escape;
use crate::timeline::*;

/// Holds what concerns the recording as a whole.
pub const RECORDING: u64 = 1;
const KINDS: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
enum Series {
    Counter(CounterId),
    SampledRunning,
    SampledCpuWait,
}

#[derive(Default)]
pub struct Tracks {
    owners: HashMap<Owner, Group>,
    /// The groups of interrupts and cgroups, whose names can come later.
    unnamed: BTreeMap<Owner, u64>,
    made: u64,
}

struct Group {
    uuid: u64,
    members: Vec<(Series, u64)>,
}

/// An owner's own track. For a CPU, that of its gaps.
pub fn of(owner: Owner) -> u64 {
    let (kind, number) = match owner {
        Owner::Thread(thread) => (2, thread.0),
        Owner::Process(process) => (3, process.0),
        Owner::Cpu(cpu) => (4, cpu.0.into()),
        _ => (5, 0),
    };
    u64::from(number) * KINDS + kind
}

pub fn of_stand_in(tid: u32) -> u64 {
    u64::from(tid) * KINDS + 6
}

impl Tracks {
    pub fn forget(&mut self, owner: Owner) {
        self.owners.remove(&owner);
    }

    pub fn fresh(&mut self) -> u64 {
        self.made += 1;
        self.made * KINDS
    }
}

pub fn named(uuid: u64, parent_uuid: Option<u64>, name: impl Into<String>) -> TrackDescriptor {
    TrackDescriptor { uuid, parent_uuid, name: Some(name.into()), ..Default::default() }
}

impl Writer<'_> {
    pub(super) fn sample(&mut self, sample: &Sample) {
        self.count(sample.ts, sample.owner, Series::Counter(sample.counter), sample.value);
    }

    /// With no switches to draw, two tracks give the shares of running and of waiting for a CPU.
    pub(super) fn usage(&mut self, usage: &Usage) {
        let Usage { thread, start, spent, .. } = *usage;
        for (series, part) in
            [(Series::SampledRunning, spent.running), (Series::SampledCpuWait, spent.waiting)]
        {
            let percent = usage.percent(part);
            self.count(start, Owner::Thread(thread), series, percent.into());
        }
    }

    pub(super) fn name_groups(&mut self) {
        for (owner, uuid) in std::mem::take(&mut self.tracks.unnamed) {
            let name = match owner {
                Owner::Irq(line) => self.names.waker(Waker::Irq(line)),
                Owner::Cgroup(id) => {
                    let path = self.names.0.cgroups.get(&id).map(|it| escape::text(&it.path));
                    format!("cgroup {}", path.unwrap_or_else(|| id.to_string()))
                }
                _ => continue,
            };
            let parent = self.machine_group();
            self.out.describe(self.start, named(uuid, Some(parent), name));
        }
    }

    fn count(&mut self, ts: Timestamp, owner: Owner, series: Series, value: i64) {
        let group = self.tracks.owners.get(&owner);
        let known = group.and_then(|group| group.members.iter().find(|(it, _)| *it == series));
        let known = known.map(|&(_, uuid)| uuid);
        let Some(track_uuid) = known.or_else(|| self.add_counter(ts, owner, series)) else {
            return;
        };
        let (r#type, counter_value) = (TYPE_COUNTER, Some(value));
        let event = TrackEvent { r#type, track_uuid, counter_value, ..Default::default() };
        self.out.at(ts.max(self.declared_at(owner)), Data::TrackEvent(event));
    }

    #[cold]
    fn add_counter(&mut self, ts: Timestamp, owner: Owner, series: Series) -> Option<u64> {
        let (name, unit, description) = match series {
            Series::Counter(id) => {
                let info = self.names.0.counters.get(id)?;
                (&*info.name, &*info.unit, &*info.description)
            }
            Series::SampledRunning => ("sampled_running", "%", "The share of time on a CPU."),
            Series::SampledCpuWait => {
                ("sampled_cpu_wait", "%", "The share of time on a run queue.")
            }
        };
        let known_unit = match unit {
            "ns" => Some(UNIT_TIME_NS),
            "count" => Some(UNIT_COUNT),
            "bytes" => Some(UNIT_SIZE_BYTES),
            _ => None,
        };
        let unit_name = (known_unit.is_none() && !unit.is_empty()).then(|| unit.into());
        let mut track = TrackDescriptor {
            counter: Some(CounterDescriptor { unit: known_unit, unit_name }),
            description: Some(description.into()),
            ..named(self.tracks.fresh(), None, name)
        };
        let (uuid, ts) = (track.uuid, ts.max(self.declared_at(owner)));
        let group = self.group(ts, owner);
        group.members.push((series, uuid));
        let is_folded = matches!(series, Series::Counter(_));
        track.parent_uuid = Some(if is_folded { group.uuid } else { of(owner) });
        self.out.describe(ts, track);
        Some(uuid)
    }

    /// Counters are many, so all but a process's are folded away.
    fn group(&mut self, ts: Timestamp, owner: Owner) -> &mut Group {
        let uuid = match (self.tracks.owners.get(&owner), owner) {
            (Some(group), _) => group.uuid,
            (None, Owner::Process(_)) => of(owner),
            (None, _) => {
                let uuid = self.tracks.fresh();
                self.describe_group(ts, owner, uuid);
                uuid
            }
        };
        self.tracks.owners.entry(owner).or_insert(Group { uuid, members: Vec::new() })
    }

    fn describe_group(&mut self, ts: Timestamp, owner: Owner, uuid: u64) {
        let (parent, name) = match owner {
            Owner::Thread(_) | Owner::Process(_) => (Some(of(owner)), "Counters".into()),
            Owner::System => (None, "System counters".into()),
            Owner::Cpu(cpu) => (Some(self.machine_group()), format!("CPU {cpu}")),
            Owner::Softirq(vector) => {
                (Some(self.machine_group()), self.names.waker(Waker::Softirq(vector)))
            }
            Owner::Irq(_) | Owner::Cgroup(_) => {
                self.tracks.unnamed.insert(owner, uuid);
                return;
            }
        };
        self.out.describe(ts, named(uuid, parent, name));
    }

    fn machine_group(&mut self) -> u64 {
        self.group(self.start, Owner::System).uuid
    }
}
