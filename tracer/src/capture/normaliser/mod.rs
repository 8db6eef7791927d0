//! Turns the kernel's records, in order of time, into `Event`s. It absorbs the kernel's oddities,
//! so that nothing downstream meets them: recycled ids, wakeups that come early or end no sleep,
//! interrupts, loss, and everything outside the scope.
//!
//! It follows every task in silence until the first survey is complete, and then starts the trace
//! with what it knows. A gap ends in the same way.

mod accounts;
mod gaps;
mod identity;
mod longevity;
mod membership;
mod stacks;
mod switches;
mod task;
mod task_table;
#[cfg(test)]
mod tests;
mod throttling;
mod wakeups;

use rustc_hash::{FxHashMap, FxHashSet};
use schedtrace_common::{ProcessKey, Slot, SlotEvent, StackRecord, TaskKey, TaskRecord};

pub use gaps::{LossCounts, Surveyed};
use longevity::{NamedCgroups, Numbering};
use task::Process;
use task_table::TaskTable;

use super::merge::{Consumer, Released};
use super::names::{Request, StackRequest};
use super::{EventSink, Options};
use crate::counters::Changes;
use crate::prefetch::THREADS_IN_CACHE;
use crate::timeline::*;

/// In slots.
const LOOK_AHEAD: usize = 64;

/// What reaches the normaliser from anywhere but a CPU's ring.
pub enum Note {
    Task(Box<TaskRecord>),
    Stack(Box<StackRecord>),
    Sample(Sample),
    /// Events of a CPU, or of a shared ring, go missing from here.
    Loss(Option<Cpu>),
    /// The rings have room again, and a survey of all tasks follows.
    Resync,
    Surveyed(Box<Surveyed>),
    /// The last survey follows.
    Closing,
}

/// What the normaliser needs from those who can do I/O.
#[derive(Default)]
pub struct Errands {
    pub names: Vec<Request>,
    pub stacks: Vec<StackRequest>,
    /// Tokens to store in the tasks' buckets.
    pub mutes: Vec<(TaskKey, u64)>,
    /// Threads and processes that have exited.
    pub ended: Vec<Owner>,
    /// Some threads in scope are in an unknown state.
    pub survey: bool,
    /// A quota has throttled a thread in scope.
    pub saw_quota: bool,
}

/// What is known of the kernel and of the recorder itself.
#[derive(Clone)]
pub struct Host {
    pub info: TraceInfo,
    pub possible_cpus: usize,
    pub own_pid: Pid,
    /// Otherwise a survey misses the tasks of other namespaces.
    pub surveys_all_tasks: bool,
    /// The kernel throttles each task as it returns to user space, and not a run queue as a whole.
    pub throttles_tasks: bool,
    /// Throttling is found by looking at run queues, and only once a quota has been seen.
    pub watches_run_queues: bool,
    pub has_run_delay: bool,
    pub irq_name: fn(IrqLine) -> Option<Box<str>>,
}

#[derive(Clone)]
struct CpuView {
    /// `None` while unknown.
    current: Option<TaskKey>,
    /// The occupant that the events so far give it.
    shown: Occupant,
    /// How many threads in scope wait for it.
    waiting: u32,
    /// Its events have holes that nothing marks, so they are ignored until the next resync.
    blind: bool,
}

#[derive(Default)]
struct Anomalies {
    unseen_wakeups: u64,
    unseen_switches: u64,
    unnamed_switches: u64,
}

pub struct Normaliser<S> {
    pub sink: S,
    pub errands: Errands,
    host: Host,
    options: Options,
    tasks: TaskTable,
    processes: FxHashMap<ProcessKey, Process>,
    cpus: Vec<CpuView>,
    started: bool,
    /// Started, and in no gap.
    live: bool,
    closing: bool,
    utids: Numbering<Utid>,
    upids: Numbering<Upid>,
    gaps: gaps::Gaps,
    quotas: throttling::Quotas,
    stacks: stacks::Stacks,
    interrupts: wakeups::Interrupts,
    declared_syscalls: Vec<bool>,
    named_cgroups: NamedCgroups,
    changes: Changes,
    /// The threads in scope that have run since the sampler last asked.
    ran: Vec<TaskKey>,
    /// The living threads and processes that the sampler has been given.
    sampled: FxHashSet<Owner>,
    anomalies: Anomalies,
}

impl<S: EventSink> Normaliser<S> {
    pub fn new(host: Host, options: Options, sink: S) -> Self {
        let unknown = CpuView { current: None, shown: Occupant::Unknown, waiting: 0, blind: false };
        Self {
            sink,
            errands: Errands::default(),
            tasks: TaskTable::default(),
            processes: FxHashMap::default(),
            cpus: vec![unknown; host.possible_cpus],
            started: false,
            live: false,
            closing: false,
            utids: Numbering::starting_at(0),
            upids: Numbering::starting_at(0),
            gaps: gaps::Gaps::default(),
            quotas: throttling::Quotas::default(),
            stacks: stacks::Stacks::default(),
            interrupts: wakeups::Interrupts::default(),
            declared_syscalls: Vec::new(),
            named_cgroups: NamedCgroups::default(),
            changes: Changes::new(&options.counters.selection),
            ran: Vec::new(),
            sampled: FxHashSet::default(),
            anomalies: Anomalies::default(),
            host,
            options,
        }
    }

    pub fn stats(&self) -> [(&'static str, u64); 6] {
        [
            ("unseen_wakeups", self.anomalies.unseen_wakeups),
            ("unseen_switches", self.anomalies.unseen_switches),
            ("switches_to_unnamed_threads", self.anomalies.unnamed_switches),
            (End::STACKS_OVER_LIMIT, self.stacks.over_limit),
            (End::STACKS_DROPPED, self.stacks.dropped),
            (Changes::DROPPED, self.changes.dropped()),
        ]
    }

    fn start(&mut self, ts: Timestamp) {
        self.started = true;
        self.sink.emit(Event::Start(TraceInfo { ts, ..self.host.info.clone() }.into()));
        for counter in self.options.counters.selection.declarations() {
            self.sink.emit(Event::Counter(counter.into()));
        }
    }

    fn all_cpus(&self) -> impl Iterator<Item = Cpu> + use<S> {
        (0..self.cpus.len() as u16).map(Cpu)
    }

    #[inline(always)]
    fn slot(&mut self, &Released { ts, cpu, ref slot }: &Released) {
        if self.cpus[cpu.index()].blind {
            if slot.event() == SlotEvent::Overflow {
                self.lose(ts, Some(cpu));
            }
        } else if let Some(switch) = slot.as_switch() {
            if !(self.host.info.scoped && self.pass_among_outsiders(cpu, &switch)) {
                self.switch(ts, cpu, switch);
            }
        } else if let Some(waking) = slot.as_waking() {
            self.waking(ts, cpu, waking);
        } else {
            self.rare_slot(ts, cpu, slot);
        }
    }

    #[inline(never)]
    fn rare_slot(&mut self, ts: Timestamp, cpu: Cpu, slot: &Slot) {
        match slot.event() {
            SlotEvent::Switch(_) | SlotEvent::Waking(_) => unreachable!("they are not rare"),
            SlotEvent::Overflow => self.lose(ts, Some(cpu)),
            SlotEvent::Signal { task } => self.signal(ts, task),
            SlotEvent::Enqueue { task, cpu } => self.enqueue(ts, task, Cpu(cpu)),
            SlotEvent::Migrate { task, to } => self.migrate(ts, task, Cpu(to)),
            SlotEvent::TaskThrottled { task, group, cause } => {
                self.task_throttled(ts, task, group, cause)
            }
            SlotEvent::GroupThrottle { group, above, cpu, starts } => {
                self.group_throttle(ts, group, above, Cpu(cpu), starts);
            }
        }
    }

    /// A task that has slept is out of the cache. This overlaps the misses of all that these wake.
    #[inline(never)]
    fn look_ahead(&mut self, slots: &[Released]) {
        let (mut woken, mut count) = ([TaskKey::IDLE; LOOK_AHEAD], 0);
        for Released { slot, .. } in slots {
            // Which slots are wakeups cannot be predicted, so this takes no branch.
            woken[count] = slot.task();
            count += usize::from(slot.as_waking().is_some());
        }
        for &key in &woken[..count] {
            self.tasks.expect(key);
        }
        for key in &woken[..count] {
            if let Some(thread) = self.tasks.get(key).and_then(|task| task.utid) {
                self.sink.expect(thread);
            }
        }
    }
}

impl<S: EventSink> Consumer<Note> for Normaliser<S> {
    #[inline(never)]
    fn slots(&mut self, slots: &[Released]) {
        for slots in slots.chunks(LOOK_AHEAD) {
            if self.tasks.len() > THREADS_IN_CACHE {
                self.look_ahead(slots);
            }
            for released in slots {
                self.slot(released);
            }
        }
    }

    fn note(&mut self, ts: Timestamp, note: Note, late: bool) {
        match note {
            Note::Task(record) => self.task_record(ts, &record, late),
            Note::Stack(record) if !late => self.stack(ts, &record),
            // Its wait is over, and it must not pass for a later one's.
            Note::Stack(_) => self.stacks.dropped += 1,
            Note::Sample(sample) => self.sample(Sample { ts, ..sample }),
            Note::Loss(cpu) => {
                if cpu.is_some() {
                    self.stacks.cpus_changed(ts);
                }
                self.lose(ts, cpu);
            }
            Note::Resync => self.resync(),
            Note::Surveyed(surveyed) => self.surveyed(ts, &surveyed),
            Note::Closing => self.closing = true,
        }
    }

    fn wants_more(&mut self) -> bool {
        self.sink.has_room()
    }

    fn is_closed(&self) -> bool {
        self.sink.is_closed()
    }
}
