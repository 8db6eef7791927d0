//! Turns the bytes of a /proc file into named numbers. Nothing here does I/O.
//!
//! What cannot be understood is left out, so a missing field is never taken for zero.

use procfs::FromRead;
use procfs::process::{Schedstat, Stat, StatM};

use super::table::Source;
use crate::timeline::{Cpu, IrqLine, Owner, Softirq};

/// `stat` shows the kernel's priority less this.
pub(crate) const REAL_TIME_PRIORITIES: i16 = 100;

/// One number, in the kernel's unit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field<'a> {
    /// Set where one file describes several owners.
    pub owner: Option<Owner>,
    pub name: &'a [u8],
    pub value: i128,
}

impl Source {
    pub(crate) fn parse(self, bytes: &[u8], mut emit: impl FnMut(Field)) {
        let mut owned = |owner, name: &[u8], value| emit(Field { owner, name, value });
        let mut plain = |name: &[u8], value| owned(None, name, value);
        match self {
            Self::ThreadStat => thread_stat(bytes, plain),
            Self::Schedstat => schedstat(bytes, plain),
            Self::Sched => sched(bytes, plain),
            Self::Statm => statm(bytes, plain),
            Self::Vmstat | Self::Meminfo => {
                lines(bytes).filter_map(keyed).for_each(|(name, value)| plain(name, value))
            }
            Self::CpuPressure | Self::IoPressure | Self::MemoryPressure => pressure(bytes, plain),
            Self::Cpufreq => {
                number(bytes.trim_ascii()).into_iter().for_each(|value| plain(b"frequency", value))
            }
            Self::KernelStat => cpu_times(bytes, owned),
            Self::Softirqs => per_cpu_counts(bytes, softirq, owned),
            Self::Interrupts => per_cpu_counts(bytes, irq, owned),
        }
    }
}

/// Whether the /proc that gave this `self/status` belongs to the reader's own pid namespace. If
/// not, it lists one id for each namespace on the way down.
pub(crate) fn is_own_namespace(status: &[u8]) -> bool {
    status_field(status, "NSpid").is_none_or(|ids| words(ids).count() == 1)
}

/// What follows `name:` in a `status` file.
pub(crate) fn status_field<'a>(status: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let value = |line: &'a [u8]| line.strip_prefix(name.as_bytes())?.strip_prefix(b":");
    lines(status).find_map(value).map(<[u8]>::trim_ascii)
}

/// The number after `name`, in a file with one name on each line.
pub(crate) fn field(bytes: &[u8], name: &str) -> Option<u64> {
    lines(bytes).filter_map(keyed).find(|(key, _)| *key == name.as_bytes())?.1.try_into().ok()
}

/// A thread's `stat`, and its name byte for byte.
pub(crate) fn stat(bytes: &[u8]) -> Option<(Stat, &[u8])> {
    // The procfs crate slices beside the parentheses without looking at what is there.
    let opens = bytes.iter().position(|&byte| byte == b'(');
    let closes = bytes.iter().rposition(|&byte| byte == b')');
    let is_framed = opens.zip(closes).is_some_and(|(opens, closes)| {
        opens < closes
            && matches!(bytes[..opens], [b'0'..=b'9', .., b' '])
            && matches!(bytes[closes..], [_, b' ', b'A'..=b'z', ..])
    });
    let stat = is_framed.then(|| Stat::from_read(bytes))?.ok()?;
    Some((stat, &bytes[opens? + 1..closes?]))
}

fn thread_stat(bytes: &[u8], mut emit: impl FnMut(&[u8], i128)) {
    let Some((stat, _)) = stat(bytes) else { return };
    emit(b"utime+stime", i128::from(stat.utime) + i128::from(stat.stime));
    emit(b"stime", stat.stime.into());
    emit(b"minflt", stat.minflt.into());
    emit(b"majflt", stat.majflt.into());
    emit(b"state", u32::from(stat.state).into());
    emit(b"prio", i128::from(stat.priority) + i128::from(REAL_TIME_PRIORITIES));
    if let Some(cpu) = stat.processor {
        emit(b"processor", cpu.into());
    }
}

fn schedstat(bytes: &[u8], mut emit: impl FnMut(&[u8], i128)) {
    // A kernel that has this accounting switched off prints zeros.
    if let Ok(stat) = Schedstat::from_read(bytes)
        && (stat.sum_exec_runtime, stat.pcount) != (0, 0)
    {
        emit(b"sum_exec_runtime", stat.sum_exec_runtime.into());
        emit(b"run_delay", stat.run_delay.into());
    }
}

fn statm(bytes: &[u8], mut emit: impl FnMut(&[u8], i128)) {
    // An exiting thread has let go of its process's memory, and shows zeros like a kernel thread.
    if let Ok(memory) = StatM::from_read(bytes)
        && memory.size != 0
    {
        emit(b"resident", memory.resident.into());
        emit(b"shared", memory.shared.into());
    }
}

/// Durations come out in nanoseconds.
fn sched(bytes: &[u8], mut emit: impl FnMut(&[u8], i128)) {
    // The name in the heading can look like fields, but is too short to look like the rule below it.
    let fields = lines(bytes).skip_while(|line| !line.starts_with(&[b'-'; 32]));
    for (name, value) in fields.filter_map(keyed) {
        emit(name.strip_prefix(b"se.statistics.").unwrap_or(name), value);
    }
}

/// Line by line, since older kernels have no `full` line for the CPU.
fn pressure(bytes: &[u8], mut emit: impl FnMut(&[u8], i128)) {
    for line in lines(bytes).filter_map(|line| str::from_utf8(line).ok()) {
        if let Some((kind @ ("some" | "full"), _)) = line.split_once(' ')
            && let Ok(record) = procfs::parse_pressure_record(line)
        {
            emit(kind.as_bytes(), record.total.into());
        }
    }
}

/// The procfs crate drops the CPUs' numbers, which have holes where CPUs are offline.
pub(super) fn cpu_times(bytes: &[u8], mut emit: impl FnMut(Option<Owner>, &[u8], i128)) {
    const COLUMNS: [&str; 8] =
        ["user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"];
    for mut words in lines(bytes).take_while(|line| line.starts_with(b"cpu")).map(words) {
        let Some(cpu) = words.next().and_then(cpu) else { continue };
        for (column, value) in COLUMNS.iter().zip(words.map_while(number)) {
            emit(Some(Owner::Cpu(cpu)), column.as_bytes(), value);
        }
    }
}

/// `cpu7`, as /proc and /sys name it.
pub(crate) fn cpu(name: &[u8]) -> Option<Cpu> {
    let cpu = Cpu(number(name.strip_prefix(b"cpu")?)?.try_into().ok()?);
    (cpu.index() < Cpu::LIMIT).then_some(cpu)
}

/// Sums each row of a table whose first line names its CPUs.
fn per_cpu_counts(
    bytes: &[u8],
    owner: fn(&[u8]) -> Option<Owner>,
    mut emit: impl FnMut(Option<Owner>, &[u8], i128),
) {
    let mut lines = lines(bytes);
    let cpus = lines.next().map_or(0, |heading| words(heading).count());
    for mut words in lines.map(words) {
        let owner = words.next().and_then(|label| owner(label.strip_suffix(b":")?));
        let sum: Option<i128> = (0..cpus).map(|_| number(words.next()?)).sum();
        if let Some((owner, sum)) = owner.zip(sum).filter(|_| cpus > 0) {
            emit(Some(owner), b"count", sum);
        }
    }
}

fn softirq(label: &[u8]) -> Option<Owner> {
    let vector = Softirq::NAMES.iter().position(|name| name.as_bytes() == label)?;
    Some(Owner::Softirq(Softirq(vector as u32)))
}

/// Rows such as `LOC` are no lines.
fn irq(label: &[u8]) -> Option<Owner> {
    Some(Owner::Irq(IrqLine(number(label)?.try_into().ok()?)))
}

/// `name 5`, `Name: 5 kB`, `name : 5`, or `name : 5.000000` milliseconds, as nanoseconds.
fn keyed(line: &[u8]) -> Option<(&[u8], i128)> {
    let (name, rest) = line.split_at(line.iter().position(|byte| matches!(byte, b' ' | b':'))?);
    let rest = rest.trim_ascii_start();
    let text = words(rest.strip_prefix(b":").unwrap_or(rest)).next()?;
    let value = match text.split_last_chunk::<6>() {
        Some(([millis @ .., b'.'], nanos)) => number(millis)? * 1_000_000 + number(nanos)?,
        _ => number(text)?,
    };
    Some((name, value))
}

fn number(digits: &[u8]) -> Option<i128> {
    let add = |sum: u64, &digit: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    };
    digits.first().and(digits.iter().try_fold(0, add)).map(i128::from)
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == b'\n')
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
