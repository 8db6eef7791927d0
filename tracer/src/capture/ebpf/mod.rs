//! The eBPF source.

mod btf;
mod hotplug;
mod layout;
mod probes;
mod programs;
mod records;
mod refusals;
mod settings;
mod shared;
mod sizes;

use std::time::Duration;

use anyhow::Result;

pub use probes::Probes;
pub use refusals::check_capabilities;
pub use sizes::Sizes;

use super::merge::{MARGIN, Merge};
use super::names::{Mappings, Namer, StackNamer};
use super::normaliser::{Normaliser, Note, Surveyed};
use super::{Capture, EventSink, Health};
use crate::clock;
use crate::counters::Sampler;
use crate::timeline::*;

pub struct EbpfCapture<S> {
    probes: Probes,
    merge: Merge<Note>,
    normaliser: Normaliser<S>,
    sampler: Sampler,
    namer: Namer,
    stack_namer: StackNamer,
}

impl<S: EventSink> EbpfCapture<S> {
    pub fn start(probes: Probes, sink: S) -> Result<Self> {
        let mut merge = Merge::new(probes.clock);
        let mut normaliser = Normaliser::new(probes.host.clone(), probes.options.clone(), sink);
        let namer = Namer::spawn(probes.cpu_mount.clone())?;
        let mut probes = probes;
        match probes.options.stacks.then(|| Mappings::start(probes.clock)) {
            Some(Ok(mappings)) => normaliser.follow_mappings(mappings),
            Some(Err(error)) => probes.notices.push(format!(
                "There are no user stacks, because {error}. See `schedtrace doctor`."
            )),
            None => {}
        }
        probes.follow_scope_cgroup();
        normaliser.take_resync_request();
        resync(&mut probes, &mut merge)?;
        // The first survey starts the trace. This one gives the figures that it starts from.
        probes.survey(&mut merge)?;
        let sampler = Sampler::spawn(probes.options.counters.clone())?;
        Ok(Self { probes, merge, normaliser, sampler, namer, stack_namer: StackNamer::default() })
    }

    fn margin(&self) -> Duration {
        MARGIN.min(self.period() / 2)
    }
}

fn resync(probes: &mut Probes, merge: &mut Merge<Note>) -> Result<()> {
    merge.add(clock::now(), Note::Resync);
    probes.survey(merge)?;
    let surveyed = Surveyed { online: super::online_cpus()?, lost: probes.lost() };
    merge.add(clock::now(), Note::Surveyed(surveyed.into()));
    Ok(())
}

fn stats(
    probes: &Probes,
    merge: &Merge<Note>,
    normaliser: &Normaliser<impl EventSink>,
    missed: u64,
) -> Vec<(String, u64)> {
    let own = [
        (End::EVENTS_MISSED, missed),
        ("late_records", merge.late()),
        (End::STACKS_SKIPPED, probes.stacks_skipped()),
    ];
    own.into_iter().chain(normaliser.stats()).map(|(name, count)| (name.into(), count)).collect()
}

fn add_samples(merge: &mut Merge<Note>, samples: Vec<Sample>) {
    samples.into_iter().for_each(|sample| merge.add(sample.ts, Note::Sample(sample)));
}

impl<S: EventSink> Capture for EbpfCapture<S> {
    type Sink = S;

    fn sink(&mut self) -> &mut S {
        &mut self.normaliser.sink
    }

    fn period(&self) -> Duration {
        self.probes.sizes.drain_period()
    }

    fn poll(&mut self) -> Result<()> {
        let watermark = clock::now() - Nanos::from(self.margin());
        if self.merge.is_backed_up(&mut self.normaliser) {
            return Ok(());
        }
        let mut samples = Vec::new();
        self.sampler.take(&mut samples);
        add_samples(&mut self.merge, samples);
        self.probes.collect(&mut self.merge);
        let caught_up = self.merge.release(&mut self.probes.rings, watermark, &mut self.normaliser);

        let errands = std::mem::take(&mut self.normaliser.errands);
        self.probes.mute(&errands.mutes);
        self.probes.watch_run_queues_if(errands.saw_quota);
        self.namer.ask(errands.names);
        self.namer.ready().for_each(|definition| self.normaliser.sink.emit(definition));
        let emit = |definition| self.normaliser.sink.emit(definition);
        self.stack_namer.ask(errands.stacks, self.probes.kernel_namer(), emit)?;
        errands.ended.into_iter().for_each(|owner| self.sampler.forget(owner));
        if self.sampler.wants_threads() {
            self.sampler.offer(self.normaliser.take_sampling_targets());
        }
        self.normaliser.prune_sampling_targets();
        self.normaliser.forget_unused_cgroups();
        let has_new_scope = self.probes.follow_scope_cgroup();
        if caught_up && !self.probes.hotplug.is_under_way() && self.normaliser.take_resync_request()
        {
            resync(&mut self.probes, &mut self.merge)?;
        } else if errands.survey || has_new_scope {
            self.probes.survey(&mut self.merge)?;
        }
        Ok(())
    }

    fn reached(&self) -> Timestamp {
        self.merge.reached()
    }

    fn health(&self) -> Health {
        let missed = self.probes.missed_events();
        let stats = stats(&self.probes, &self.merge, &self.normaliser, missed);
        Health { stats, notices: self.probes.notices() }
    }

    fn describe_threads(&mut self) -> Result<()> {
        self.probes.survey(&mut self.merge)
    }

    fn finish(self, reason: String) -> Result<S> {
        let margin = self.margin();
        let Self { mut probes, mut merge, mut normaliser, sampler, namer, mut stack_namer } = self;
        let sampled = sampler.stop();
        add_samples(&mut merge, sampled.samples);
        merge.add(clock::now(), Note::Closing);
        probes.survey(&mut merge)?;
        let (lost, mut missed) = (probes.lost(), probes.missed_events());
        let mut end = clock::now();
        std::thread::sleep(margin);
        probes.collect(&mut merge);

        let mut notices = [probes.notices(), sampled.notices].concat();
        if let Err(reached) = merge.finish(&mut probes.rings, end, &mut normaliser) {
            if !normaliser.sink.is_closed() {
                missed += probes.discard_until(end);
                notices
                    .push("The output stalled, so the trace ends before the recording did.".into());
            }
            end = reached;
        }
        let outside_gaps = normaliser.close_gaps(end, &lost);
        // What is lost after the file has filled up is no part of the trace.
        missed += if normaliser.sink.is_closed() { 0 } else { outside_gaps };

        namer.ask(std::mem::take(&mut normaliser.errands.names));
        namer.finish().for_each(|definition| normaliser.sink.emit(definition));
        let stacks = std::mem::take(&mut normaliser.errands.stacks);
        stack_namer.ask(stacks, probes.kernel_namer(), |it| normaliser.sink.emit(it))?;
        let stack_stats = stack_namer.finish(|definition| normaliser.sink.emit(definition));
        let mut stats = stats(&probes, &merge, &normaliser, missed);
        stats.extend(stack_stats.map(|(name, count)| (name.into(), count)));
        stats.extend(sampled.stats);
        normaliser.sink.emit(Event::End(End { ts: end, reason, stats, notices }.into()));
        Ok(normaliser.sink)
    }
}
