//! The /proc source, on which `perf` builds. A `Census` sweeps the threads in scope, and the `Roster`
//! turns what it finds into events.

mod census;
mod files;
mod ledger;
mod members;
mod quotas;
mod reader;
mod roster;
mod sweeper;
#[cfg(test)]
mod tests;

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::census::Census;
pub(super) use self::census::may_trace;
use self::files::Sighting;
pub(super) use self::files::check;
pub(super) use self::files::{Identity, TaskId};
pub(super) use self::ledger::Place;
pub(super) use self::members::Adoption;
use self::reader::Reader;
pub(super) use self::roster::Roster;
use self::sweeper::{Outcome, Sweeper};
use super::cgroups::Mount;
use super::merge::{Merge, NoRing};
use super::perf::{self, Reach, Rings, Switches};
use super::{Capture, EventSink, Health, Options};
use crate::clock::{self, KernelClock};
use crate::counters::{Changes, Sampler};
use crate::text::units::count;
use crate::timeline::*;

const PERIOD: Duration = Duration::from_millis(20);
/// How long a record may take from its timestamp to its ring, at most.
const MARGIN: Duration = Duration::from_millis(10);
/// With this many notes waiting for a stalled sink, further ones stay where they are.
const MAX_WAITING_NOTES: usize = 1 << 16;
/// How long a stop waits for a stalled sweep, or a stalled sink.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) enum Note {
    /// A thread that is new since the last sweep, dated to its creation. `Seen` follows.
    Born(Box<Sighting>),
    Seen(Box<Sighting>),
    Gone(Tid),
    /// It is no longer in scope.
    Left(Tid),
    Swept {
        began: Timestamp,
    },
    Cgroup(Box<CgroupInfo>),
    CgroupGone(CgroupId),
    Throttled {
        cgroup: CgroupId,
        time: Nanos,
        periods: u64,
    },
    Sample(Sample),
    Perf(Cpu, perf::Record),
    Finished(Box<Outcome>),
}

/// A capture that has proved to work, and lacks only its output.
pub struct Prepared {
    options: Options,
    info: TraceInfo,
    census: Census,
    merge: Merge<Note>,
    rings: Option<Rings>,
}

impl Prepared {
    /// With `rings`, it is the `perf` source.
    pub(super) fn new(options: Options, mut rings: Option<Rings>) -> Result<Self> {
        let mut census =
            Census::open(&options.counters.root, &options.scope, Mount::of_cpu_controller())?;
        let sees = Visibility {
            syscalls: census.sees_syscalls(),
            blocked_functions: true,
            only_totals: true,
            only_samples: rings.is_none(),
            ..Visibility::default()
        };
        let source = if rings.is_some() { Source::Perf } else { Source::Proc };
        let info = TraceInfo { ts: clock::now(), ..options.describe(source, sees)? };
        let mut merge = Merge::new(KernelClock::default());
        census.sweep(&mut |ts, note| merge.add(ts, note));
        for pid in &options.scope.pids {
            anyhow::ensure!(
                census.threads().any(|id| id.pid == *pid),
                "/proc hides pid {pid} from this user"
            );
        }
        if let Some(rings) = &mut rings {
            rings.start(census.threads(), &options.scope)?;
        }
        Ok(Self { options, info, census, merge, rings })
    }
}

pub struct ProcCapture<S> {
    merge: Merge<Note>,
    reader: Reader<S>,
    sweeper: Sweeper,
    sampler: Sampler,
    rings: Option<Rings>,
    /// When the last sweep that has reached the merge ended.
    swept: Timestamp,
}

impl<S: EventSink> ProcCapture<S> {
    pub fn start(prepared: Prepared, sink: S) -> Result<Self> {
        let Prepared { options, info, census, merge, rings } = prepared;
        let sees_throttling = census.sees_throttling();
        let sampler = Sampler::spawn(options.counters.clone())?;
        let sweeper = Sweeper::spawn(census, &options.counters)?;
        let switches = Switches::new(rings.as_ref());
        let roster = Roster::new(info, options, sees_throttling, sink);
        let reader = Reader { roster, switches, outcome: None };
        Ok(Self { merge, reader, sweeper, sampler, rings, swept: Timestamp(0) })
    }

    fn collect(&mut self) {
        let mut samples = Vec::new();
        self.sampler.take(&mut samples);
        samples.into_iter().for_each(|sample| self.merge.add(sample.ts, Note::Sample(sample)));
        for (ts, note) in self.sweeper.notes.try_iter() {
            if let Note::Swept { .. } = note {
                self.swept = ts;
            }
            self.merge.add(ts, note);
        }
        collect_records(&mut self.rings, &mut self.merge);
    }
}

fn collect_records(rings: &mut Option<Rings>, merge: &mut Merge<Note>) {
    if let Some(rings) = rings {
        rings.collect(|ts, cpu, record| merge.add(ts, Note::Perf(cpu, record)));
    }
}

impl<S: EventSink> Capture for ProcCapture<S> {
    type Sink = S;

    fn sink(&mut self) -> &mut S {
        &mut self.reader.roster.sink
    }

    fn period(&self) -> Duration {
        self.rings.as_ref().map_or(PERIOD, |rings| rings.period().min(PERIOD))
    }

    fn poll(&mut self) -> Result<()> {
        let recent = clock::now() - Nanos::from(MARGIN);
        if self.merge.waiting_notes() >= MAX_WAITING_NOTES && !self.sink().has_room() {
            return Ok(());
        }
        self.collect();
        // A sweep dates new threads back to the end of the one before. Switches cannot wait for it.
        let watermark = if self.rings.is_some() { recent } else { self.swept };
        self.merge.release(&mut [] as &mut [NoRing], watermark, &mut self.reader);

        let Reader { roster, switches, .. } = &mut self.reader;
        switches.adoptions.drain(..).for_each(|adoption| self.sweeper.adopt(adoption));
        roster.ended.drain(..).for_each(|owner| self.sampler.forget(owner));
        if self.sampler.wants_threads() {
            self.sampler.offer(roster.ran.drain().map(|(_, target)| target).collect());
        }
        Ok(())
    }

    fn reached(&self) -> Timestamp {
        self.merge.reached()
    }

    fn swept(&self) -> Option<Timestamp> {
        Some(self.reader.roster.quiet_until)
    }

    fn health(&self) -> Health {
        let missed = self.rings.iter().map(|rings| (End::EVENTS_MISSED.into(), rings.missed()));
        Health { stats: missed.collect(), notices: Vec::new() }
    }

    /// Each sweep does so.
    fn describe_threads(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(self, reason: String) -> Result<S> {
        let Self { mut merge, mut reader, mut sweeper, sampler, mut rings, .. } = self;
        sweeper.stop();
        let mut deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            match sweeper.notes.recv_timeout(Duration::from_millis(2)) {
                Ok((ts, note)) => {
                    let is_last = matches!(note, Note::Finished(_));
                    merge.add(ts, note);
                    deadline = Instant::now() + if is_last { Duration::ZERO } else { PATIENCE };
                }
                Err(RecvTimeoutError::Timeout) => collect_records(&mut rings, &mut merge),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let mut end = clock::now();
        collect_records(&mut rings, &mut merge);
        let sampled = sampler.stop();
        sampled.samples.into_iter().for_each(|it| merge.add(it.ts.min(end), Note::Sample(it)));
        collect_records(&mut rings, &mut merge);

        let mut notices = Vec::new();
        let (mut reached, mut deadline) = (merge.released(), Instant::now() + PATIENCE);
        while !merge.release(&mut [] as &mut [NoRing], end, &mut reader) {
            if std::mem::replace(&mut reached, merge.released()) != reached {
                deadline = Instant::now() + PATIENCE;
            }
            if reader.roster.sink.is_closed() || Instant::now() > deadline {
                end = reached;
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let Reader { mut roster, switches, outcome } = reader;
        if outcome.is_none() && !roster.sink.is_closed() {
            notices.push("The output or /proc stalled, so the last figures are missing.".into());
        }
        for tid in roster.threads.keys().copied().collect::<Vec<_>>() {
            roster.settle(end, tid);
        }
        let Outcome { forks, mut stats, notice } = *outcome.unwrap_or_default();
        notices.extend(notice);
        let missed =
            forks.filter(|_| rings.is_none()).map(|forks| forks.saturating_sub(roster.births));
        notices.extend(missed.and_then(|missed| missed_threads(missed, &roster.options)));
        stats.extend(missed.map(|missed| ("threads_missed_at_most", missed)));
        stats.push((Changes::DROPPED, roster.changes.dropped()));
        if let Some(rings) = &rings {
            stats.push((End::EVENTS_MISSED, rings.missed()));
            notices.extend(switches.notice());
        }
        let is_system_wide = !roster.options.scope.is_narrow();
        if is_system_wide && rings.is_none_or(|it| it.reach == Reach::Threads) && hides_processes()
        {
            notices.push("/proc hides other users' processes, so they are missing.".into());
        }
        notices.extend(sampled.notices);
        let stats = stats.into_iter().map(|(name, count)| (name.to_owned(), count));
        let stats = stats.chain(sampled.stats).collect();
        roster.sink.emit(Event::End(End { ts: end, reason, stats, notices }.into()));
        Ok(roster.sink)
    }
}

/// The kernel counts new threads only for the whole machine.
fn missed_threads(missed: u64, options: &Options) -> Option<String> {
    let is_whole =
        !options.scope.is_narrow() && perf::is_in_first_pid_namespace() && !hides_processes();
    let text = match missed {
        0 => return None,
        missed if is_whole => count(missed),
        missed => format!("By the whole machine's count, up to {}", count(missed)),
    };
    Some(format!("{text} processes or threads came and went between samples, and are missing."))
}

/// Whether /proc is mounted with `hidepid`, and we are not exempt. The first process is root's.
pub(super) fn hides_processes() -> bool {
    std::fs::read("/proc/1/stat").is_err()
}
