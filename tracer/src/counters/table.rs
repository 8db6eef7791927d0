//! Every counter, one row each.

use Accrual::{Cumulative, Level};
use Scale::{Count, Kib, Kilohertz, Micros, Nanos, Pages, Plain, Ticks};
use Source::*;

#[derive(Debug)]
pub(crate) struct Counter {
    /// The part before the dot is a group.
    pub name: &'static str,
    pub source: Source,
    /// As `Source::parse` calls it. With a final `*`, the sum of all fields that start so.
    pub field: &'static str,
    pub scale: Scale,
    pub accrual: Accrual,
    pub description: &'static str,
}

/// A kind of file. It decides who owns a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    ThreadStat,
    Schedstat,
    Sched,
    Statm,
    Vmstat,
    Meminfo,
    CpuPressure,
    IoPressure,
    MemoryPressure,
    KernelStat,
    Softirqs,
    Interrupts,
    Cpufreq,
}

/// What the kernel counts in. It decides the counter's unit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scale {
    /// A number that is no quantity.
    Plain,
    Count,
    Nanos,
    Micros,
    Ticks,
    Kib,
    Pages,
    Kilohertz,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accrual {
    Cumulative,
    Level,
}

macro_rules! table {
    ($($name:literal, $source:ident $field:literal, $scale:expr, $accrual:ident, $description:literal;)*) => {
        &[$(Counter {
            name: $name,
            source: $source,
            field: $field,
            scale: $scale,
            accrual: $accrual,
            description: $description,
        }),*]
    };
}

pub(crate) const COUNTERS: &[Counter] = table! {
    "thread.cpu_time", ThreadStat "utime+stime", Ticks, Cumulative, "CPU time, in whole clock ticks.";
    "thread.kernel_time", ThreadStat "stime", Ticks, Cumulative, "CPU time in the kernel, in whole clock ticks.";
    "thread.minor_faults", ThreadStat "minflt", Count, Cumulative, "Page faults that needed no I/O.";
    "thread.major_faults", ThreadStat "majflt", Count, Cumulative, "Page faults that waited for I/O.";
    "thread.state", ThreadStat "state", Plain, Level, "The ASCII code of the state's letter: 82 is R, 83 is S, 68 is D.";
    "thread.last_cpu", ThreadStat "processor", Plain, Level, "The CPU that it last ran on.";
    "thread.priority", ThreadStat "prio", Plain, Level, "The kernel's priority: below 100 is real-time, and 120 is nice 0.";
    "thread.running", Schedstat "sum_exec_runtime", Nanos, Cumulative, "Precise CPU time.";
    "thread.cpu_wait", Schedstat "run_delay", Nanos, Cumulative, "Time on a run queue, throttling included, added as each wait ends.";
    "thread.voluntary_switches", Sched "nr_voluntary_switches", Count, Cumulative, "Times that it left a CPU to wait.";
    "thread.involuntary_switches", Sched "nr_involuntary_switches", Count, Cumulative, "Times that it left a CPU while runnable.";
    "thread.iowait_time", Sched "iowait_sum", Nanos, Cumulative, "Time blocked on I/O.";
    "thread.iowait_count", Sched "iowait_count", Count, Cumulative, "Times that it blocked on I/O.";
    "process.resident", Statm "resident", Pages, Level, "Resident memory.";
    "process.shared", Statm "shared", Pages, Level, "Resident memory that is backed by a file or shared.";
    "vmstat.free", Vmstat "nr_free_pages", Pages, Level, "Free pages.";
    "vmstat.dirty", Vmstat "nr_dirty", Pages, Level, "Pages that wait to be written back.";
    "vmstat.writeback", Vmstat "nr_writeback", Pages, Level, "Pages being written back.";
    "vmstat.pgpgin", Vmstat "pgpgin", Kib, Cumulative, "Data read from block devices.";
    "vmstat.pgpgout", Vmstat "pgpgout", Kib, Cumulative, "Data written to block devices.";
    "vmstat.pgmajfault", Vmstat "pgmajfault", Count, Cumulative, "Page faults that waited for I/O.";
    "vmstat.pgsteal_kswapd", Vmstat "pgsteal_kswapd*", Pages, Cumulative, "Memory that kswapd reclaimed.";
    "vmstat.pageoutrun", Vmstat "pageoutrun", Count, Cumulative, "Times that kswapd set out to reclaim memory.";
    "vmstat.allocstall", Vmstat "allocstall*", Count, Cumulative, "Allocations that stalled to reclaim memory.";
    "meminfo.free", Meminfo "MemFree", Kib, Level, "Free memory.";
    "meminfo.cached", Meminfo "Cached", Kib, Level, "The page cache.";
    "meminfo.active", Meminfo "Active", Kib, Level, "Memory in recent use.";
    "meminfo.inactive", Meminfo "Inactive", Kib, Level, "Memory that is first in line for reclaim.";
    "meminfo.dirty", Meminfo "Dirty", Kib, Level, "Memory that waits to be written back.";
    "meminfo.writeback", Meminfo "Writeback", Kib, Level, "Memory being written back.";
    "pressure.cpu", CpuPressure "some", Micros, Cumulative, "Time in which some thread waited for a CPU.";
    "pressure.io", IoPressure "some", Micros, Cumulative, "Time in which some thread stalled on I/O.";
    "pressure.io_full", IoPressure "full", Micros, Cumulative, "Time in which all busy threads stalled on I/O.";
    "pressure.memory", MemoryPressure "some", Micros, Cumulative, "Time in which some thread stalled on memory.";
    "pressure.memory_full", MemoryPressure "full", Micros, Cumulative, "Time in which all busy threads stalled on memory.";
    "cpu.irq_time", KernelStat "irq", Ticks, Cumulative, "Time in interrupt handlers, in whole clock ticks.";
    "cpu.softirq_time", KernelStat "softirq", Ticks, Cumulative, "Time in softirqs, in whole clock ticks.";
    "cpu.steal_time", KernelStat "steal", Ticks, Cumulative, "Time that the hypervisor withheld, in whole clock ticks.";
    "softirq.count", Softirqs "count", Count, Cumulative, "Times that the softirq ran, on all CPUs.";
    "irq.count", Interrupts "count", Count, Cumulative, "Interrupts on the line, on all CPUs.";
    "cpufreq.frequency", Cpufreq "frequency", Kilohertz, Level, "The CPU's clock frequency.";
};

impl Counter {
    pub(crate) fn takes(&self, field: &[u8]) -> bool {
        match self.field.as_bytes() {
            [prefix @ .., b'*'] => field.starts_with(prefix),
            exact => field == exact,
        }
    }

    pub(crate) fn is_sum(&self) -> bool {
        self.field.ends_with('*')
    }
}

impl Source {
    /// Relative to /proc, to a thread's directory in it, or to a CPU's directory in /sys.
    pub(crate) fn file(self) -> &'static str {
        match self {
            ThreadStat | KernelStat => "stat",
            Schedstat => "schedstat",
            Sched => "sched",
            Statm => "statm",
            Vmstat => "vmstat",
            Meminfo => "meminfo",
            CpuPressure => "pressure/cpu",
            IoPressure => "pressure/io",
            MemoryPressure => "pressure/memory",
            Softirqs => "softirqs",
            Interrupts => "interrupts",
            Cpufreq => "cpufreq/scaling_cur_freq",
        }
    }

    /// It describes a thread or a process.
    pub(crate) fn is_per_task(self) -> bool {
        matches!(self, ThreadStat | Schedstat | Sched | Statm)
    }

    /// Reading it takes each line's lock or interrupts each CPU, so it is read only on request.
    pub(crate) fn disturbs(self) -> bool {
        matches!(self, Interrupts | Cpufreq)
    }

    /// The kernel hands it out a page at a time, so a short read is not its end.
    pub(crate) fn comes_in_pieces(self) -> bool {
        matches!(self, Vmstat | Interrupts)
    }
}

impl Scale {
    pub(crate) fn unit(self) -> &'static str {
        match self {
            Plain => "",
            Count => "count",
            Nanos | Micros | Ticks => "ns",
            Kib | Pages => "bytes",
            Kilohertz => "Hz",
        }
    }

    /// From the kernel's number to the unit.
    pub(crate) fn factor(self) -> i128 {
        match self {
            Plain | Count | Nanos => 1,
            Micros | Kilohertz => 1000,
            Ticks => (1_000_000_000 / procfs::ticks_per_second()).into(),
            Kib => 1024,
            Pages => procfs::page_size().into(),
        }
    }
}

/// The counters that can be read from a task itself, as eBPF does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskCounts {
    pub running_ns: u64,
    pub waiting_ns: Option<u64>,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
    pub minor_faults: u64,
    pub major_faults: u64,
}

impl TaskCounts {
    pub(crate) fn get(&self, counter: &Counter) -> Option<u64> {
        match counter.name {
            "thread.running" => Some(self.running_ns),
            "thread.cpu_wait" => self.waiting_ns,
            "thread.voluntary_switches" => Some(self.voluntary_switches),
            "thread.involuntary_switches" => Some(self.involuntary_switches),
            "thread.minor_faults" => Some(self.minor_faults),
            "thread.major_faults" => Some(self.major_faults),
            _ => None,
        }
    }
}
