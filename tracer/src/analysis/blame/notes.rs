//! What else a reader needs in order to act on the answer, or to doubt it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::history::*;
use super::model::*;
use super::publish::{bundle_by, is_share, total};
use super::tally::{Entry, ROOT, Tally, What};
use crate::analysis::context::{cpu_ranges, quota_over};
use crate::timeline::*;

const STEAL: &str = "cpu.steal_time";
const IRQ: &str = "cpu.irq_time";
const SOFTIRQ: &str = "cpu.softirq_time";
const KERNEL_TIME: &str = "thread.kernel_time";
const MINOR_FAULTS: &str = "thread.minor_faults";
pub(super) const COUNTERS: [&str; 6] =
    [STEAL, IRQ, SOFTIRQ, KERNEL_TIME, MINOR_FAULTS, CounterInfo::THROTTLED_TIME];

/// Counters move in ticks of 10 ms, so less than this is noise.
const LEAST_COUNTED: Nanos = Nanos::from_millis(30);
/// Other CPUs are looked at during this many of a thread's longest waits.
const WAITS_EXAMINED: usize = 1000;
const LEAST_POLLS: u64 = 3;
/// So many runs, none longer on average, look like a loop that yields.
const YIELDS: (u64, Nanos) = (10_000, Nanos(5000));

/// The lengths and starts of the longest waits so far.
#[derive(Default)]
struct Longest(BinaryHeap<Reverse<(Nanos, Timestamp)>>);

impl Longest {
    fn offer(&mut self, wait: Stretch) {
        let wait = Reverse((length(&wait), wait.start));
        if self.0.len() < WAITS_EXAMINED {
            self.0.push(wait);
        } else if let Some(mut shortest) = self.0.peek_mut().filter(|it| wait < **it) {
            *shortest = wait;
        }
    }
}

impl Tally<'_> {
    pub fn notes(&self, subject: &[Utid]) -> Vec<Note> {
        let mut notes = Vec::new();
        // A pool's idle threads must not hide what happened to the others.
        let life = subject.iter().map(|&it| length(&self.history.life(it).observed)).max();
        let matters = |time| is_share(time, 5, life.unwrap_or_default());
        let of_kind = |kind| self.leaves().filter(move |leaf| leaf.key.kind() == kind);
        for bundle in bundle_by(of_kind(Kind::Unknown), |leaf| leaf.key.what) {
            if let What::End(ChainEnd::Unknown(reason)) = bundle[0].key.what
                && matters(total(&bundle))
                && is_share(total(&bundle), 1, self.wall())
            {
                notes.extend(self.history.sampled(subject).filter(|_| reason == Reason::Source));
                notes.push(Note::Unknown { reason, duration_ns: total(&bundle) });
            }
        }
        let misses_timers = self.history.is_real_time && self.history.catalog.trace.scoped;
        if misses_timers && matters(of_kind(Kind::Timer).map(|leaf| leaf.time).sum()) {
            notes.push(Note::TimersUnseen);
        }
        let own_sleeps: Vec<_> = of_kind(Kind::Timer).filter(|leaf| leaf.parent == ROOT).collect();
        if let &[thread] = subject
            && own_sleeps.iter().map(|leaf| leaf.waits).sum::<u64>() >= LEAST_POLLS
            && is_share(total(&own_sleeps), 50, self.wall())
        {
            notes.extend(self.history.living_child(thread));
        }
        let waits = bundle_by(of_kind(Kind::CpuWait), |leaf| leaf.key.family);
        if let Some(waits) = waits.first().filter(|waits| matters(total(waits))) {
            let waiter = waits[0].parties.first().copied().unwrap_or(subject[0]);
            notes.extend(self.unseen_throttling(waiter, waits));
            notes.extend(self.history.short_runs(waiter));
            let is_busy = |leaf: &&Entry| leaf.key.what != What::CpuWait(HeldBy::Idle);
            let busy: Vec<_> = waits.iter().copied().filter(is_busy).collect();
            notes.extend(self.history.affinity(waiter).filter(|_| matters(total(&busy))));
        }
        let runs = bundle_by(of_kind(Kind::Running), |leaf| leaf.key.thread);
        if let Some(runs) = runs.first().filter(|runs| matters(total(runs))) {
            notes.extend(self.history.stolen(runs));
            let sole = Some(subject[0]).filter(|_| subject.len() == 1);
            let runner = runs[0].key.thread.or(sole);
            notes.extend(runner.and_then(|thread| self.history.kernel_time(thread)));
        }
        notes
    }

    fn unseen_throttling(&self, waiter: Utid, waits: &[&Entry]) -> Option<Note> {
        let history = self.history;
        if history.catalog.trace.sees.throttling {
            return None;
        }
        let limited = history.info(waiter).context.cgroup;
        let limited = limited.and_then(|cgroup| quota_over(cgroup, &history.catalog));
        let limit = limited.map(|cgroup| history.limit(cgroup.id));
        // Leaving idle takes microseconds.
        let on_idle_cpu = waits.iter().filter(|leaf| leaf.key.what == What::CpuWait(HeldBy::Idle));
        let idle: Nanos = on_idle_cpu.map(|leaf| leaf.time).sum();
        let long_waits = history.cpu_waits(waiter).filter(|it| length(it) > Nanos::from_millis(5));
        let is_odd = is_share(idle, 50, total(waits))
            && is_share(long_waits.map(|wait| length(&wait)).sum(), 50, idle);
        let counted =
            |it: &CgroupInfo| history.grown(Owner::Cgroup(it.id), CounterInfo::THROTTLED_TIME);
        let throttled_ns = limited.and_then(counted).map(Nanos);
        let may_be_throttled = limit.is_some() && throttled_ns != Some(Nanos::ZERO);
        (may_be_throttled || is_odd).then_some(Note::ThrottlingUnseen { limit, throttled_ns })
    }
}

impl History {
    fn cpu_waits(&self, thread: Utid) -> impl Iterator<Item = Stretch> {
        let waits = self.doings(thread).filter(|(_, doing)| matches!(doing, Doing::CpuWait(_)));
        waits.map(|(piece, _)| piece)
    }

    fn short_runs(&self, thread: Utid) -> Option<Note> {
        let (mut runs, mut ran, mut sleeps) = (0, Nanos::ZERO, 0);
        for (piece, doing) in self.doings(thread) {
            match doing {
                Doing::Running(_) => (runs, ran) = (runs + 1, ran + length(&piece)),
                Doing::Waiting(_) => sleeps += 1,
                Doing::CpuWait(_) => {}
            }
        }
        let mean_ns = Nanos(ran.0.checked_div(runs)?);
        (runs >= YIELDS.0 && mean_ns <= YIELDS.1 && sleeps < runs / 10).then(|| Note::ShortRuns {
            thread: self.who(thread),
            runs,
            mean_ns,
        })
    }

    /// The longest-lived child, if it was there for half of the thread's time.
    fn living_child(&self, thread: Utid) -> Option<Note> {
        let (own, whole) = (self.info(thread).upid, length(&self.life(thread).observed));
        let is_child = |other: Utid| {
            self.catalog
                .processes
                .get(self.info(other).upid)
                .is_some_and(|it| it.parent == Some(own))
        };
        let children = self.lives.iter().filter(|&(other, _)| is_child(other));
        let (child, life) = children.max_by_key(|(_, life)| length(&life.observed))?;
        is_share(length(&life.observed), 50, whole)
            .then(|| Note::LivingChild { thread: self.who(child) })
    }

    fn affinity(&self, thread: Utid) -> Option<Note> {
        let allowed = self.info(thread).context.affinity.clone()?;
        let ranges = cpu_ranges(&allowed)?;
        let is_allowed = |cpu: Cpu| ranges.iter().any(|range| range.contains(&cpu.0));
        let (mut waited, mut elsewhere, mut waits) = (Nanos::ZERO, Nanos::ZERO, Longest::default());
        let cpus = &self.catalog.trace.cpus;
        if cpus.iter().all(|&cpu| is_allowed(cpu)) {
            return None;
        }
        for (piece, doing) in self.doings(thread) {
            let Doing::CpuWait(cpu) = doing else { continue };
            if let Some(cpu) = cpu {
                *if is_allowed(cpu) { &mut waited } else { &mut elsewhere } += length(&piece);
            }
            waits.offer(piece);
        }
        // Only its last affinity is known, which may not be the one under which it waited.
        if elsewhere > Nanos::ZERO && is_share(elsewhere, 20, waited) {
            return None;
        }
        let waits: Vec<_> =
            waits.0.into_iter().map(|Reverse((time, start))| start..start + time).collect();
        let of_ns = waits.iter().map(length).sum();
        let barred = cpus.iter().filter(|&&cpu| !is_allowed(cpu));
        let idlest = barred.filter_map(|&cpu| {
            let track = self.cpus.get(cpu.index())?;
            let turns =
                waits.iter().flat_map(|wait| track.during(wait.clone(), &mut Cursor::default()));
            let idle = turns.filter(|(_, occupant)| *occupant == Occupant::Idle);
            Some(IdleCpu { cpu, idle_ns: idle.map(|(turn, _)| length(&turn)).sum(), of_ns })
        });
        let idle = idlest
            .max_by_key(|it| it.idle_ns)
            .filter(|it| of_ns > Nanos::ZERO && is_share(it.idle_ns, 20, of_ns));
        Some(Note::Affinity { thread: self.who(thread), allowed, cpus: cpus.len(), idle })
    }

    fn grown(&self, owner: Owner, counter: &str) -> Option<u64> {
        let (id, _) = self.catalog.counters.iter().find(|(_, info)| info.name == counter)?;
        Some(self.growth.get(&(owner, id))?.total)
    }

    /// What was taken from the CPU on which most of `runs` ran.
    fn stolen(&self, runs: &[&Entry]) -> impl Iterator<Item = Note> {
        let cpu = runs[0].by_cpu.iter().max_by_key(|(_, time)| time).map(|&(cpu, _)| cpu);
        let taken = |counters: &[&str]| {
            let grown = counters.iter().filter_map(|name| self.grown(Owner::Cpu(cpu?), name));
            let time = grown.map(Nanos).sum();
            cpu.zip(
                (time >= LEAST_COUNTED && is_share(time, 5, length(&self.window))).then_some(time),
            )
        };
        let steal = taken(&[STEAL]).map(|(cpu, duration_ns)| Note::Steal { cpu, duration_ns });
        let interrupts =
            taken(&[IRQ, SOFTIRQ]).map(|(cpu, duration_ns)| Note::Interrupts { cpu, duration_ns });
        steal.into_iter().chain(interrupts)
    }

    fn kernel_time(&self, thread: Utid) -> Option<Note> {
        let runs = self.doings(thread).filter(|(_, doing)| matches!(doing, Doing::Running(_)));
        let unseen = self.life(thread).unseen.iter().map(|it| it.running);
        let running_ns = runs.map(|(piece, _)| length(&piece)).chain(unseen).sum();
        let kernel_ns = Nanos(self.grown(Owner::Thread(thread), KERNEL_TIME)?).min(running_ns);
        let page_faults = self.grown(Owner::Thread(thread), MINOR_FAULTS);
        let is_notable = kernel_ns >= LEAST_COUNTED && is_share(kernel_ns, 50, running_ns);
        let thread = self.who(thread);
        (is_notable && !thread.kernel_thread).then_some(Note::KernelTime {
            thread,
            kernel_ns,
            running_ns,
            page_faults,
        })
    }
}
