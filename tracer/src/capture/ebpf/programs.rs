//! Loads the embedded object and attaches its programs. Closing their descriptors, however the
//! process ends, removes them from the kernel.

use std::io::Read;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result, ensure};
use aya::maps::Array;
use aya::programs::{BtfTracePoint, FEntry, Iter, Program, ProgramError, RawTracePoint};
use aya::{Btf, Ebpf, EbpfLoader};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use schedtrace_common::{ABSENT, BUCKETS, CAST_PLACEHOLDER, NAMES_PER_CALL, Settings};

use super::btf::Types;
use super::refusals::{explain_memory_limit, refusal};
use super::sizes::Sizes;
use crate::capture::names::Backtracer;

static OBJECT: &[u8] = include_bytes!("programs.o");

/// Threads outside our pid namespace that can be named at one time.
const MAX_INTRODUCED: u32 = 1 << 16;

/// Interrupts that can wake a thread and have a pair of tracepoints, on some architecture.
const HARD_INTERRUPTS: [&str; 8] = [
    "irq_handler",
    "local_timer",
    "call_function",
    "call_function_single",
    "irq_work",
    "x86_platform_ipi",
    "thermal_apic",
    "ipi",
];

/// A skipped run of one of these is a lost event.
const EVENT_PROGRAMS: [&str; 6] = [
    "sched_switch",
    "sched_waking",
    "sched_wakeup",
    "sched_migrate_task",
    "sched_wakeup_new",
    "cgroup_attach_task",
];

const TYPED: [&str; 4] = ["sched_switch", "sched_migrate_task", "sched_wakeup", "sched_waking"];
const THROTTLING: [&str; 2] = ["tg_unthrottle_up", "tg_throttle_down"];
pub const CAST: &str = "bpf_rdonly_cast";

pub struct Programs {
    pub ebpf: Ebpf,
    btf: Btf,
}

impl Programs {
    pub fn load(types: &Types, settings: &Settings, sizes: Sizes) -> Result<Self> {
        let only_if = |flag: u32, entries: u32| if flag != 0 { entries } else { 1 };
        let log_level =
            if log::log_enabled!(log::Level::Debug) { aya_log::Level::Debug as u8 } else { 0 };
        let ebpf = loader()
            .override_global("SETTINGS", bytemuck::bytes_of(settings), true)
            .override_global(aya_log::LEVEL, &log_level, true)
            .map_max_entries("CPUS", sizes.cpus)
            .map_max_entries("WATCHED", sizes.cpus)
            .map_max_entries("SLOTS", sizes.cpus * sizes.slots_per_cpu)
            .map_max_entries("LIFETIMES", sizes.shared_bytes * 2)
            .map_max_entries("CHANGES", sizes.shared_bytes)
            .map_max_entries(
                "STACKS",
                if settings.stacks != 0 { sizes.shared_bytes * 2 } else { sizes.shared_bytes / 4 },
            )
            .map_max_entries("MUTED", only_if(settings.scoped, BUCKETS))
            .map_max_entries("USER_STACKS", only_if(settings.stacks, BUCKETS))
            .map_max_entries("INTRODUCED", only_if(settings.pid_namespace, MAX_INTRODUCED))
            .load(&object(types))
            .map_err(|error| explain_memory_limit(error.into()))?;
        let outline = types
            .outline(&["bpf_iter_task", "bpf_iter_bpf_map", THROTTLING[0], THROTTLING[1]], &TYPED);
        Ok(Self { ebpf, btf: outline })
    }

    /// Whatever ends a state is attached before what begins it.
    pub fn attach(&mut self, types: &Types, settings: &Settings, enqueue: bool) -> Result<()> {
        program::<Iter>(&mut self.ebpf, "snapshot")?
            .load("task", &self.btf)
            .with_context(|| refusal("snapshot"))?;
        if settings.pid_namespace != 0 {
            // This tells the other programs how deep our namespace is.
            self.survey()?;
        }
        if settings.bracket_interrupts != 0 {
            let present = HARD_INTERRUPTS
                .iter()
                .filter(|name| types.has_tracepoint(&format!("{name}_entry")));
            for edge in ["exit", "entry"] {
                let tracepoints: Vec<String> =
                    present.clone().map(|name| format!("{name}_{edge}")).collect();
                self.attach_raw(&format!("hardirq_{edge}"), &tracepoints)?;
                self.attach_raw(&format!("timer_{edge}"), &[format!("hrtimer_expire_{edge}")])?;
            }
            self.attach_raw("softirq_exit", &["softirq_exit"])?;
        }
        for name in [
            "irq_handler_exit",
            "irq_handler_entry",
            "softirq_entry",
            "softirq_raise",
            "cgroup_attach_task",
        ] {
            self.attach_raw(name, &[name])?;
        }
        self.attach_raw("task_changed", &["task_rename", "sched_process_exec"])?;
        self.attach_raw("cpuhp_step", &["cpuhp_enter", "cpuhp_exit"])?;
        for name in TYPED.into_iter().filter(|name| enqueue || *name != "sched_wakeup") {
            let program: &mut BtfTracePoint = program(&mut self.ebpf, name)?;
            program
                .load(name, &self.btf)
                .and_then(|()| program.attach())
                .with_context(|| refusal(name))?;
        }
        self.attach_raw("sched_wakeup_new", &["sched_wakeup_new"])
    }

    fn attach_raw(&mut self, name: &str, tracepoints: &[impl AsRef<str>]) -> Result<()> {
        let program: &mut RawTracePoint = program(&mut self.ebpf, name)?;
        program.load().with_context(|| refusal(name))?;
        for tracepoint in tracepoints {
            program.attach(tracepoint.as_ref()).with_context(|| refusal(tracepoint.as_ref()))?;
        }
        Ok(())
    }

    /// These are internal functions, which a kernel need not let us probe.
    pub fn attach_throttling(&mut self, settings: &Settings) -> Result<()> {
        if settings.layout.cfs_rq_throttle_count == ABSENT {
            // This kernel has no quotas, so seeing none is the truth.
            return Ok(());
        }
        // With this off, a probe can attach and never run.
        let ftrace = std::fs::read("/proc/sys/kernel/ftrace_enabled").unwrap_or_default();
        ensure!(ftrace != b"0\n", "ftrace is switched off");
        for name in THROTTLING {
            let program: &mut FEntry = program(&mut self.ebpf, name)?;
            program
                .load(name, &self.btf)
                .and_then(|()| program.attach())
                .with_context(|| refusal(name))?;
        }
        Ok(())
    }

    /// Stands in for `attach_throttling`, at a cost to every switch and wakeup.
    pub fn watch_run_queues(&mut self) -> Result<()> {
        self.attach_raw("watch_charge", &["sched_stat_runtime"])?;
        self.attach_raw("watch_switch", &["sched_switch"])?;
        self.attach_raw("watch_wakeup", &["sched_wakeup", "sched_wakeup_new"])
    }

    /// The records of all tasks in our pid namespace, one after the other.
    pub fn survey(&mut self) -> Result<Vec<u8>> {
        iterate(program(&mut self.ebpf, "snapshot")?).context("cannot list the kernel's tasks")
    }

    /// How often the kernel skipped a program because it was already running on that CPU.
    pub fn missed_events(&self) -> u64 {
        let loaded = EVENT_PROGRAMS.iter().filter_map(|name| self.ebpf.program(name)?.fd().ok());
        loaded.map(recursion_misses).sum()
    }
}

impl Backtracer for Programs {
    fn print(&mut self, addresses: [u64; NAMES_PER_CALL]) -> Result<String> {
        let map = self.ebpf.map_mut("ADDRESSES").context("the eBPF object lacks an array")?;
        Array::<_, [u64; NAMES_PER_CALL]>::try_from(map)?.set(0, addresses, 0)?;
        let iterator: &mut Iter = program(&mut self.ebpf, "name_addresses")?;
        if iterator.fd().is_err() {
            iterator.load("bpf_map", &self.btf)?;
        }
        Ok(String::from_utf8(iterate(iterator)?)?)
    }
}

fn iterate(iterator: &mut Iter) -> Result<Vec<u8>> {
    let (link, mut bytes) = (iterator.attach()?, Vec::new());
    iterator.take_link(link)?.into_file()?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `EbpfLoader::new` parses all of the kernel's BTF, for relocations that our object does not have.
/// That is a third of start-up, and it is skipped only if the file cannot be opened. No other
/// thread of ours opens files this early.
fn loader<'a>() -> EbpfLoader<'a> {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..limit });
    let loader = EbpfLoader::new();
    let _ = setrlimit(Resource::Nofile, limit);
    loader
}

/// The object, with `CAST_PLACEHOLDER` resolved if this kernel can.
fn object(types: &Types) -> Vec<u8> {
    const CALL: u8 = 0x85;
    const KERNEL_FUNCTION: u8 = 0x20;
    let call = |kind: u8, target: u32| {
        u64::from_le_bytes([CALL, kind, 0, 0, 0, 0, 0, 0]) | (u64::from(target) << 32)
    };

    let mut object = OBJECT.to_vec();
    if let Some(id) = types.function_id(CAST) {
        for instruction in object.as_chunks_mut::<8>().0 {
            if u64::from_le_bytes(*instruction) == call(0, CAST_PLACEHOLDER) {
                *instruction = call(KERNEL_FUNCTION, id).to_le_bytes();
            }
        }
    }
    object
}

fn program<'a, T>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut T>
where
    &'a mut T: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(ebpf
        .program_mut(name)
        .with_context(|| format!("the eBPF object lacks {name}"))?
        .try_into()?)
}

/// aya does not expose this member of `bpf_prog_info`. A kernel that lacks it skips no runs.
fn recursion_misses(program: impl AsFd) -> u64 {
    const BPF_OBJ_GET_INFO_BY_FD: libc::c_long = 15;
    const RECURSION_MISSES_WORD: usize = 26;

    #[repr(C)]
    struct Request {
        fd: i32,
        info_len: u32,
        info: *mut u64,
    }

    let mut info = [0u64; RECURSION_MISSES_WORD + 1];
    let mut request = Request {
        fd: program.as_fd().as_raw_fd(),
        info_len: size_of_val(&info) as u32,
        info: info.as_mut_ptr(),
    };
    // SAFETY: the kernel writes at most `info_len` bytes to `info`, and its length to `request`.
    unsafe {
        libc::syscall(libc::SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &raw mut request, size_of::<Request>())
    };
    info[RECURSION_MISSES_WORD]
}
