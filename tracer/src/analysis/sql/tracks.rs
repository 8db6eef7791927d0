//! The tree of tracks: processes hold threads, and both hold counters.

use std::sync::Arc;

use foldhash::HashMap;

use super::rows::{Rows, row_of};
use crate::text::escape;
use crate::timeline::*;

/// Whose track it is. Threads and processes are given by their rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Thread(u32),
    Process(u32),
    /// The system, a CPU, an interrupt or a cgroup.
    Other(Owner),
}

pub(super) struct Track {
    pub name: Option<Arc<str>>,
    pub kind: &'static str,
    pub holder: Holder,
    pub parent: Option<u32>,
    pub is_counter: bool,
    pub unit: Option<Arc<str>>,
    pub description: Option<Arc<str>>,
    pub cgroup: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Role {
    /// The holder's own track.
    Own,
    Async(u64),
    Counter(CounterId),
    NamedCounter(Arc<str>),
}

#[derive(Default)]
pub(super) struct Tracks {
    tracks: Vec<Track>,
    ids: HashMap<(Holder, Role), u32>,
    /// Name, unit and description, which all the tracks of a counter share.
    labels: IdMap<CounterId, [Option<Arc<str>>; 3]>,
}

impl Tracks {
    pub fn of_counter(&mut self, info: &CounterInfo, owner: Owner) -> u32 {
        let (holder, kind) = match owner {
            Owner::Thread(thread) => (Holder::Thread(row_of(thread)), "thread_counter"),
            Owner::Process(process) => (Holder::Process(row_of(process)), "process_counter"),
            Owner::System => (Holder::Other(owner), "system_counter"),
            Owner::Cpu(_) => (Holder::Other(owner), "cpu_counter"),
            Owner::Softirq(_) => (Holder::Other(owner), "softirq_counter"),
            Owner::Irq(_) => (Holder::Other(owner), "irq_counter"),
            Owner::Cgroup(_) => (Holder::Other(owner), "cgroup_counter"),
        };
        let (id, new) = self.intern(holder, Role::Counter(info.id), kind);
        if new.is_some() {
            let label = |text: &String| (!text.is_empty()).then(|| text.as_str().into());
            let labels = || [&info.name, &info.unit, &info.description].map(label);
            let track = &mut self.tracks[id as usize];
            [track.name, track.unit, track.description] =
                self.labels.get_or_insert_with(info.id, labels).clone();
        }
        id
    }

    pub fn of_named_counter(&mut self, process: u32, name: Arc<str>) -> u32 {
        let role = Role::NamedCounter(name.clone());
        let (id, new) = self.intern(Holder::Process(process), role, "process_counter");
        new.into_iter().for_each(|track| track.name = Some(name.clone()));
        id
    }

    /// It is named after its first slice.
    pub fn of_async(&mut self, process: u32, correlation: u64, name: &Option<Arc<str>>) -> u32 {
        let (id, new) = self.intern(Holder::Process(process), Role::Async(correlation), "async");
        new.into_iter().for_each(|track| track.name = name.clone());
        id
    }

    pub fn of_thread(&mut self, thread: u32) -> u32 {
        self.intern(Holder::Thread(thread), Role::Own, "thread_execution").0
    }

    fn of_process(&mut self, process: u32) -> u32 {
        self.intern(Holder::Process(process), Role::Own, "process").0
    }

    /// Returns the track too, if it is new.
    fn intern(
        &mut self,
        holder: Holder,
        role: Role,
        kind: &'static str,
    ) -> (u32, Option<&mut Track>) {
        let is_counter = matches!(role, Role::Counter(_) | Role::NamedCounter(_));
        let next = self.tracks.len() as u32;
        let id = *self.ids.entry((holder, role)).or_insert(next);
        if id < next {
            return (id, None);
        }
        let (name, parent, unit, description, cgroup) = Default::default();
        self.tracks.push(Track {
            name,
            kind,
            holder,
            parent,
            is_counter,
            unit,
            description,
            cgroup,
        });
        (id, self.tracks.last_mut())
    }

    /// Gives every track its parent, which may be a new track in need of its own.
    pub fn finish(mut self, rows: &Rows, catalog: &Catalog) -> Vec<Track> {
        (1..rows.threads.len() as u32).for_each(|thread| _ = self.of_thread(thread));
        let mut id = 0;
        while let Some(&Track { holder, is_counter, .. }) = self.tracks.get(id) {
            let parent = match holder {
                Holder::Thread(thread) if is_counter => Some(self.of_thread(thread)),
                Holder::Thread(thread) => {
                    Some(self.of_process(rows.threads[thread as usize].process))
                }
                Holder::Process(process) => Some(self.of_process(process)),
                Holder::Other(_) => None,
            };
            let track = &mut self.tracks[id];
            track.parent = parent.filter(|&parent| parent as usize != id);
            if let Holder::Other(Owner::Cgroup(cgroup)) = holder {
                track.cgroup = catalog.cgroups.get(&cgroup).map(|it| escape::text(&it.path));
            }
            id += 1;
        }
        self.tracks
    }
}
