//! The attached programs, and every channel from them to the recorder.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use aya::maps::{MapData, RingBuf};
use aya_log::EbpfLogger;
use schedtrace_common::*;

use super::btf::Types;
use super::hotplug::Hotplug;
use super::layout::{RUNNING_KERNEL_BTF, read_btf};
use super::programs::Programs;
use super::records::{add_record, padded};
use super::refusals::{check_capabilities, explain_refusal};
use super::settings::settings;
use super::shared::{CpuRing, Mapping};
use super::sizes::Sizes;
use crate::capture::Options;
use crate::capture::cgroups::{Cgroup, Mount};
use crate::capture::merge::{Merge, Ring};
use crate::capture::names::{KernelSymbols, irq_name};
use crate::capture::normaliser::{Host, LossCounts, Note};
use crate::clock::{self, KernelClock};
use crate::timeline::*;

pub struct Probes {
    pub(super) options: Options,
    pub(super) host: Host,
    pub(super) sizes: Sizes,
    pub(super) clock: KernelClock,
    pub(super) cpu_mount: Option<Mount>,
    pub(super) rings: Vec<CpuRing>,
    pub(super) hotplug: Hotplug,
    pub(super) notices: Vec<String>,
    programs: Programs,
    kernel_symbols: KernelSymbols,
    shared_rings: Vec<RingBuf<MapData>>,
    muted: Mapping,
    logger: EbpfLogger<&'static dyn log::Log>,
    task_record_bytes: usize,
    /// Throttling cannot be probed, and no quota has called for watching run queues yet.
    awaits_quota: bool,
}

impl Probes {
    pub fn attach(options: Options) -> Result<Self> {
        let cpus = aya::util::nr_cpus()
            .map_err(|(path, error)| anyhow::Error::new(error).context(path))?;
        ensure!(
            cpus <= Cpu::LIMIT,
            "this machine can have {cpus} CPUs, and the limit is {}",
            Cpu::LIMIT
        );
        let sizes = Sizes::new(cpus, options.buffer_size)?;
        check_capabilities()?;
        let path = options.btf.as_deref().unwrap_or(Path::new(RUNNING_KERNEL_BTF));
        let unusable = || format!("cannot read the kernel's types from {}", path.display());
        let btf = read_btf(path).with_context(unusable)?;
        let types = Types::parse(&btf).with_context(unusable)?;

        let cpu_mount = Mount::of_cpu_controller();
        let can_name_kernel_code = KernelSymbols::are_visible();
        let settings = settings(&types, &options, sizes, cpu_mount.as_ref(), can_name_kernel_code)?;
        log::debug!("{sizes:?}, {settings:?}");
        let mut programs =
            Programs::load(&types, &settings, sizes).context("cannot load the eBPF programs")?;
        programs.attach(&types, &settings, options.enqueue).map_err(explain_refusal)?;

        let mut notices = Vec::new();
        let watches_run_queues = programs
            .attach_throttling(&settings)
            .inspect_err(|error| log::debug!("{error:#}"))
            .is_err();
        let syscalls = settings.layout.regs_syscall != ABSENT;
        for (is_seen, notice) in [
            (syscalls, "This kernel does not tell which system call a thread waits in."),
            (
                can_name_kernel_code,
                "Kernel functions have no names, because reading them needs CAP_SYSLOG.",
            ),
        ] {
            notices.extend((!is_seen).then(|| notice.to_owned()));
        }
        let sees = Visibility {
            uninterruptible: true,
            migrations: true,
            enqueue: options.enqueue,
            syscalls,
            blocked_functions: can_name_kernel_code,
            throttling: true,
            stacks: options.stacks,
            ..Visibility::default()
        };

        let ebpf = &mut programs.ebpf;
        let shared_ring = |name| {
            Ok(RingBuf::try_from(ebpf.take_map(name).context("the eBPF object lacks a ring")?)?)
        };
        Ok(Self {
            shared_rings: ["LIFETIMES", "CHANGES", "STACKS"]
                .into_iter()
                .map(shared_ring)
                .collect::<Result<_>>()?,
            rings: CpuRing::all(
                Mapping::new(ebpf.map("CPUS"))?,
                Mapping::new(ebpf.map("SLOTS"))?,
                sizes.slots_per_cpu,
            ),
            muted: Mapping::new(ebpf.map("MUTED"))?,
            logger: EbpfLogger::init(ebpf)?,
            host: host(&options, &settings, sizes, sees, watches_run_queues)?,
            hotplug: Hotplug::default(),
            awaits_quota: watches_run_queues,
            task_record_bytes: TaskRecord::FIXED_BYTES + settings.affinity_bytes as usize,
            clock: KernelClock::detect(),
            options,
            sizes,
            cpu_mount,
            notices,
            programs,
            kernel_symbols: KernelSymbols::default(),
        })
    }

    pub fn sees(&self) -> Visibility {
        self.host.info.sees
    }

    /// Moves all that does not travel in a CPU's ring into the merge.
    pub(super) fn collect(&mut self, merge: &mut Merge<Note>) {
        let mut saw_quota = false;
        for ring in &mut self.shared_rings {
            while let Some(bytes) = ring.next() {
                if padded::<RecordKind>(&bytes) != RecordKind::WAKER_KERNEL_STACK {
                    saw_quota |= add_record(merge, self.clock, &bytes);
                    continue;
                }
                let mut record: StackRecord = padded(&bytes);
                let frames = record.frames.get(..record.frame_count.into()).unwrap_or_default();
                record.interrupt_frames =
                    self.kernel_symbols.interrupt_frames(&mut self.programs, frames) as u8;
                add_record(merge, self.clock, bytemuck::bytes_of(&record));
            }
        }
        self.watch_run_queues_if(saw_quota);
        for (cpu, ring) in (0..).map(Cpu).zip(&self.rings) {
            for (since, cpu) in
                [(ring.take_tasks_lost_since(), None), (ring.take_hotplug_since(), Some(cpu))]
            {
                if let Some(since) = since {
                    merge.add(self.clock.convert(since), Note::Loss(cpu));
                    if let Some(cpu) = cpu {
                        // Only the first step is dated, and a survey may have begun since.
                        merge.add(clock::now(), Note::Loss(Some(cpu)));
                        self.hotplug.note_step(cpu);
                    }
                }
            }
        }
        self.logger.flush();
    }

    pub(super) fn survey(&mut self, merge: &mut Merge<Note>) -> Result<()> {
        let bytes = self.programs.survey()?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let size = if padded::<RecordKind>(rest).is_stack() {
                size_of::<StackRecord>()
            } else {
                self.task_record_bytes
            };
            let record = rest.split_off(..size).context("the list of tasks is cut short")?;
            let saw_quota = add_record(merge, self.clock, record);
            self.watch_run_queues_if(saw_quota);
        }
        Ok(())
    }

    pub(super) fn watch_run_queues_if(&mut self, saw_quota: bool) {
        if saw_quota && std::mem::take(&mut self.awaits_quota) {
            self.notices.push(match self.programs.watch_run_queues() {
                Ok(()) => "This kernel does not let throttling be probed, so each throttle can seem up to a tick too long.".into(),
                Err(error) => format!("Throttled time cannot be told from waiting for a CPU: {}.", explain_refusal(error)),
            });
        }
    }

    pub(super) fn notices(&self) -> Vec<String> {
        let mut notices = self.notices.clone();
        if self.rings.iter().any(|ring| ring.queues_unwatched() > 0) {
            notices.push("Too many cgroups shared a CPU to watch them all, so some throttling counts as waiting for a CPU.".into());
        }
        notices
    }

    pub(super) fn kernel_namer(&mut self) -> impl FnMut(StackId, &[u64]) -> Stack {
        |id, addresses| self.kernel_symbols.stack(&mut self.programs, id, addresses)
    }

    pub(super) fn mute(&self, tokens: &[(TaskKey, u64)]) {
        for (task, token) in tokens {
            if let Some(bucket) = self.muted.words().get(task.bucket() as usize) {
                bucket.store(*token, Relaxed);
            }
        }
    }

    /// Returns whether the scope's path leads to a new cgroup, whose threads only a survey finds.
    pub(super) fn follow_scope_cgroup(&self) -> bool {
        let id = self.options.scope.cgroup.as_ref().and_then(Cgroup::id);
        let is_new = id.is_some_and(|id| self.rings[0].set_scope_cgroup(id));
        if is_new {
            self.muted.words().iter().for_each(|bucket| bucket.store(0, Relaxed));
        }
        is_new
    }

    pub(super) fn lost(&self) -> LossCounts {
        LossCounts {
            by_cpu: self.rings.iter().map(CpuRing::lost).collect(),
            shared: self.rings.iter().map(CpuRing::tasks_lost).sum(),
        }
    }

    pub(super) fn missed_events(&self) -> u64 {
        self.programs.missed_events()
    }

    pub(super) fn stacks_skipped(&self) -> u64 {
        self.rings.iter().map(CpuRing::stacks_skipped).sum()
    }

    /// Returns how many slots it dropped.
    pub(super) fn discard_until(&mut self, end: Timestamp) -> u64 {
        let mut count = 0;
        for ring in &mut self.rings {
            while ring.peek(0).is_some_and(|slot| self.clock.convert(slot.time()) <= end) {
                ring.advance();
                count += 1;
            }
        }
        count
    }
}

fn host(
    options: &Options,
    settings: &Settings,
    sizes: Sizes,
    sees: Visibility,
    watches_run_queues: bool,
) -> Result<Host> {
    Ok(Host {
        info: options.describe(Source::Ebpf, sees)?,
        possible_cpus: sizes.cpus as usize,
        own_pid: Pid(std::process::id()),
        surveys_all_tasks: settings.pid_namespace == 0,
        throttles_tasks: settings.layout.task_throttled != ABSENT,
        watches_run_queues,
        has_run_delay: settings.layout.task_run_delay != ABSENT,
        irq_name,
    })
}
