//! The `proc` and `perf` sources. Both sweep /proc, and `perf` adds its switches to that.

mod closing;
mod reader;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;

use self::reader::{News, Reader};
use super::cgroups::Mount;
use super::merge::{MARGIN, Merge, NoRing};
use super::perf::{Rings, Switches};
use super::proc::{Census, Note, Roster, Sweeper};
use super::{Capture, EventSink, Health, Options};
use crate::clock::{self, KernelClock};
use crate::counters::Sampler;
use crate::timeline::*;

const PERIOD: Duration = Duration::from_millis(20);

/// A capture that has proved to work, and lacks only its output.
pub struct Prepared {
    options: Options,
    info: TraceInfo,
    census: Census,
    merge: Merge<News>,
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
        census.sweep(&mut |ts, note| merge.add(ts, News::Proc(note)));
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

pub struct SampledCapture<S> {
    merge: Merge<News>,
    reader: Reader<S>,
    sweeper: Sweeper,
    sampler: Sampler,
    rings: Option<Rings>,
    /// When the last sweep that has reached the merge ended.
    swept: Timestamp,
}

impl<S: EventSink> SampledCapture<S> {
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
        samples.into_iter().for_each(|sample| self.merge.add(sample.ts, News::Sample(sample)));
        for (ts, note) in self.sweeper.notes.try_iter() {
            if let Note::Swept { .. } = note {
                self.swept = ts;
            }
            self.merge.add(ts, News::Proc(note));
        }
        collect_records(&mut self.rings, &mut self.merge);
    }
}

fn collect_records(rings: &mut Option<Rings>, merge: &mut Merge<News>) {
    if let Some(rings) = rings {
        rings.collect(|ts, cpu, record| merge.add(ts, News::Perf(cpu, record)));
    }
}

impl<S: EventSink> Capture for SampledCapture<S> {
    type Sink = S;

    fn sink(&mut self) -> &mut S {
        &mut self.reader.roster.sink
    }

    fn period(&self) -> Duration {
        self.rings.as_ref().map_or(PERIOD, |rings| rings.period().min(PERIOD))
    }

    fn poll(&mut self) -> Result<()> {
        let recent = clock::now() - Nanos::from(MARGIN);
        if self.merge.is_backed_up(&mut self.reader) {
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
        Ok(self.close(reason))
    }
}
