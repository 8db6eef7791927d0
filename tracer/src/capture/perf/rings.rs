//! Opens perf's rings of context switches, and drains them.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, SampleFlag, Sampler};
use rustc_hash::FxHashSet;

use super::record::{self, Record};
use crate::capture::online_cpus;
use crate::capture::proc::TaskId;
use crate::capture::scope::Scope;
use crate::clock::{self, KernelClock};
use crate::counters::descriptor_limit;
use crate::timeline::{Cpu, Tid, Timestamp};

const DEFAULT_BYTES: u64 = 4 << 20;
const DEFAULT_TOTAL_BYTES: u64 = 256 << 20;
const HEADER_BYTES: usize = 8;
const LARGEST_RECORD: usize = 128;
/// A CPU that switches every microsecond fills half a ring between two drains.
const DRAIN_NS_PER_BYTE: u64 = 8;
/// The rest of the limit on open files is for /proc.
const PART_OF_FILES: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// Every switch on every CPU.
    Cpus,
    /// The switches of chosen threads of our own user, and of all that they create.
    Threads,
}

/// One ring for each CPU.
pub struct Rings {
    pub reach: Reach,
    pub bytes: usize,
    rings: Vec<Ring>,
    /// They write to the rings. A thread needs one for each CPU.
    followers: Vec<Counter>,
    pub(super) followed: FxHashSet<Tid>,
    clock: KernelClock,
    missed: u64,
}

struct Ring {
    cpu: Cpu,
    sampler: Sampler,
    last: Timestamp,
    /// What was read since the ring was last found empty, or told of a loss.
    backlog: usize,
    /// A gap was made for a loss that the kernel has yet to report.
    awaits_count: bool,
}

fn event(cpu: Cpu) -> Builder<'static> {
    let mut builder = Builder::new(Software::DUMMY);
    builder.one_cpu(cpu.index()).context_switch(true).task(true).comm(true);
    builder
        .sample_id_all(true)
        .sample(SampleFlag::TID | SampleFlag::TIME)
        .clockid(Clock::MONOTONIC);
    builder
}

impl Rings {
    /// Halves the rings until they fit in the locked memory that we may have.
    pub fn open(reach: Reach, chosen: Option<ByteSize>) -> Result<Self> {
        let cpus = online_cpus()?;
        let default = DEFAULT_BYTES.min(DEFAULT_TOTAL_BYTES / cpus.len().max(1) as u64);
        let page = rustix::param::page_size();
        let mut bytes = 1 << (chosen.map_or(default, |size| size.0) as usize).max(page).ilog2();
        let rings = loop {
            let open = |&cpu: &Cpu| match reach {
                Reach::Cpus => event(cpu).any_pid().build(),
                // It stays disabled, and only holds the ring.
                Reach::Threads => event(cpu).observe_self().build(),
            };
            let counters =
                cpus.iter().map(open).collect::<io::Result<Vec<_>>>().map_err(refusal)?;
            let map = |(counter, &cpu): (Counter, _)| {
                let sampler = counter.sampled(bytes)?;
                Ok(Ring { cpu, sampler, last: Timestamp(0), backlog: 0, awaits_count: false })
            };
            match counters.into_iter().zip(&cpus).map(map).collect::<io::Result<Vec<_>>>() {
                Ok(rings) => break rings,
                Err(_) if bytes > page && chosen.is_none() => bytes /= 2,
                Err(error) => {
                    let size = ByteSize(bytes as u64);
                    return Err(error)
                        .context(format!("`ulimit -l` has no room for perf's rings of {size}"));
                }
            }
        };
        let (followers, followed, clock) =
            (Vec::new(), FxHashSet::default(), KernelClock::detect());
        Ok(Self { reach, bytes, rings, followers, followed, clock, missed: 0 })
    }

    /// A thread that cannot be followed is left to the sweeps.
    pub fn start(&mut self, threads: impl Iterator<Item = TaskId>, scope: &Scope) -> Result<()> {
        let now = clock::now();
        for ring in &mut self.rings {
            ring.last = now;
            if self.reach == Reach::Cpus {
                ring.sampler.enable()?;
            }
        }
        if self.reach == Reach::Cpus {
            return Ok(());
        }
        // The command is forked from our main thread.
        if scope.command.is_some() {
            self.follow(Tid(std::process::id())).map_err(refusal)?;
        }
        let most = descriptor_limit() / PART_OF_FILES;
        let mut is_empty = true;
        for id in threads.filter(|id| id.pid.0 != std::process::id()) {
            is_empty = false;
            if (self.followers.len() + self.rings.len()) as u64 > most {
                break;
            }
            let _ = self.follow(id.tid);
        }
        ensure!(
            is_empty || !self.followed.is_empty(),
            "perf may follow only this user's own processes; name one, or use sudo"
        );
        Ok(())
    }

    fn follow(&mut self, tid: Tid) -> io::Result<()> {
        let open = |ring: &Ring| {
            let counter = event(ring.cpu).observe_pid(tid.0.cast_signed()).inherit(true).build()?;
            let (from, to) = (counter.as_raw_fd(), ring.sampler.as_raw_fd());
            // SAFETY: both descriptors are open perf events, and the call touches no memory of ours.
            match unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(from, to) } {
                0 => Ok(counter),
                _ => Err(io::Error::last_os_error()),
            }
        };
        let mut counters = self.rings.iter().map(open).collect::<io::Result<Vec<_>>>()?;
        counters.iter_mut().try_for_each(Counter::enable)?;
        self.followers.extend(counters);
        self.followed.insert(tid);
        Ok(())
    }

    pub(super) fn last_cpu(&self) -> Option<Cpu> {
        self.rings.iter().map(|ring| ring.cpu).max()
    }

    pub fn period(&self) -> Duration {
        Duration::from_nanos(self.bytes as u64 * DRAIN_NS_PER_BYTE).max(Duration::from_millis(1))
    }

    /// Records that were lost, and that no gap counts.
    pub fn missed(&self) -> u64 {
        self.missed
    }

    /// Takes the records up to the present moment.
    pub fn collect(&mut self, mut emit: impl FnMut(Timestamp, Cpu, Record)) {
        let now = clock::now();
        for ring in &mut self.rings {
            while ring.last <= now {
                let Some(raw) = ring.sampler.next_record() else {
                    // The kernel tells of a loss only with the next record, which may be long in coming.
                    if std::mem::take(&mut ring.backlog) + LARGEST_RECORD >= self.bytes {
                        emit(ring.last, ring.cpu, Record::Gap);
                        ring.last = clock::now();
                        emit(ring.last, ring.cpu, Record::Lost(0));
                        ring.awaits_count = true;
                    }
                    break;
                };
                ring.backlog += HEADER_BYTES + raw.len();
                let awaited_count = std::mem::take(&mut ring.awaits_count);
                let Some((time, record)) =
                    record::parse(raw.ty(), raw.misc().into(), &raw.to_contiguous())
                else {
                    continue;
                };
                match record {
                    Record::Lost(count) if awaited_count => {
                        self.missed += count;
                        continue;
                    }
                    Record::Lost(_) => {
                        emit(ring.last, ring.cpu, Record::Gap);
                        ring.backlog = 0;
                    }
                    _ => {}
                }
                ring.last = ring.last.max(self.clock.convert(time));
                emit(ring.last, ring.cpu, record);
            }
        }
    }
}

pub fn paranoia() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()
}

pub fn refusal(error: io::Error) -> anyhow::Error {
    match (error.raw_os_error(), paranoia()) {
        (_, None) => anyhow!("this kernel has no perf events"),
        (Some(libc::EACCES), Some(level)) => anyhow!("kernel.perf_event_paranoid is {level}"),
        _ if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) => {
            anyhow!("a sandbox or security policy forbids perf events")
        }
        _ => anyhow!("cannot open perf events: {error}"),
    }
}
