//! Chooses where events come from.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::ebpf::{EbpfCapture, Probes, Sizes, check_capabilities};
use super::perf::{Reach, Rings};
use super::sampled::{self, SampledCapture};
use super::{Capture, EventSink, Health, Options, online_cpus};
use crate::timeline::{Source, Timestamp};

/// A source that has proved to work, and lacks only its output.
pub enum Prepared {
    Ebpf(Box<Probes>),
    Sampled(Box<sampled::Prepared>),
}

pub struct Choice {
    pub prepared: Prepared,
    pub source: Source,
    /// Why each better source was passed over.
    pub obstacles: Vec<String>,
}

pub enum AnyCapture<S> {
    Ebpf(Box<EbpfCapture<S>>),
    Sampled(Box<SampledCapture<S>>),
}

/// The source that the options name, or else the best that works.
pub fn choose(options: &Options) -> Result<Choice> {
    let ebpf_only = [
        (options.stacks, "--stacks"),
        (options.enqueue, "--enqueue"),
        (options.btf.is_some(), "--btf"),
    ];
    let ebpf_only = ebpf_only.into_iter().find_map(|(is_given, name)| is_given.then_some(name));
    // A size that is out of range is a mistake with any source.
    if options.buffer_size.is_some() {
        ensure!(options.source != Some(Source::Proc), "--source proc has no use for --buffer-size");
        Sizes::new(online_cpus()?.len(), options.buffer_size)?;
    }
    let only = |source, prepared| Ok(Choice { prepared, source, obstacles: Vec::new() });
    match (options.source, ebpf_only) {
        (Some(Source::Ebpf), _) => only(Source::Ebpf, ebpf(options)?),
        (Some(source), Some(option)) => {
            bail!("{option} needs eBPF, not --source {}", source.name())
        }
        (None, Some(option)) => only(
            Source::Ebpf,
            ebpf(options).with_context(|| format!("{option} works only with eBPF"))?,
        ),
        (Some(Source::Perf), None) => only(Source::Perf, perf(options).context("cannot use perf")?),
        (Some(_), None) => only(Source::Proc, sweeps(options, None).context("cannot use /proc")?),
        (None, None) => best(options),
    }
}

fn best(options: &Options) -> Result<Choice> {
    let mut obstacles = Vec::new();
    match ebpf(options) {
        Ok(prepared) => return Ok(Choice { prepared, source: Source::Ebpf, obstacles }),
        Err(_) if check_capabilities().is_err() => obstacles.push("eBPF needs privileges".into()),
        Err(error) => obstacles.push(format!("eBPF failed ({error:#})")),
    }
    match perf(options) {
        Ok(prepared) => return Ok(Choice { prepared, source: Source::Perf, obstacles }),
        Err(error) => obstacles.push(format!("perf is refused ({error:#})")),
    }
    let prepared = sweeps(options, None)
        .with_context(|| format!("{}, and /proc failed", obstacles.join(", ")))?;
    Ok(Choice { prepared, source: Source::Proc, obstacles })
}

fn ebpf(options: &Options) -> Result<Prepared> {
    Ok(Prepared::Ebpf(Probes::attach(options.clone())?.into()))
}

fn perf(options: &Options) -> Result<Prepared> {
    let rings = Rings::open(Reach::Cpus, options.buffer_size).or_else(|error| {
        // It would slow every process of this user, and still miss the rest of the system.
        if options.source.is_none() && !options.scope.is_narrow() {
            return Err(error);
        }
        Rings::open(Reach::Threads, options.buffer_size)
    })?;
    sweeps(options, Some(rings))
}

fn sweeps(options: &Options, rings: Option<Rings>) -> Result<Prepared> {
    Ok(Prepared::Sampled(sampled::Prepared::new(options.clone(), rings)?.into()))
}

impl Prepared {
    pub fn start<S: EventSink>(self, sink: S) -> Result<AnyCapture<S>> {
        Ok(match self {
            Self::Ebpf(probes) => AnyCapture::Ebpf(EbpfCapture::start(*probes, sink)?.into()),
            Self::Sampled(prepared) => {
                AnyCapture::Sampled(SampledCapture::start(*prepared, sink)?.into())
            }
        })
    }
}

macro_rules! either {
    ($any:expr, $capture:ident => $call:expr) => {
        match $any {
            AnyCapture::Ebpf($capture) => $call,
            AnyCapture::Sampled($capture) => $call,
        }
    };
}

impl<S: EventSink> Capture for AnyCapture<S> {
    type Sink = S;

    fn sink(&mut self) -> &mut S {
        either!(self, capture => capture.sink())
    }

    fn period(&self) -> Duration {
        either!(self, capture => capture.period())
    }

    fn poll(&mut self) -> Result<()> {
        either!(self, capture => capture.poll())
    }

    fn reached(&self) -> Timestamp {
        either!(self, capture => capture.reached())
    }

    fn swept(&self) -> Option<Timestamp> {
        either!(self, capture => capture.swept())
    }

    fn health(&self) -> Health {
        either!(self, capture => capture.health())
    }

    fn describe_threads(&mut self) -> Result<()> {
        either!(self, capture => capture.describe_threads())
    }

    fn finish(self, reason: String) -> Result<S> {
        either!(self, capture => capture.finish(reason))
    }
}
