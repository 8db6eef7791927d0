//! Tries each source and feature, for `doctor`.

use std::fs;
use std::path::Path;

use bytesize::ByteSize;
use rustix::process::geteuid;

use super::cgroups::Mount;
use super::ebpf::{Probes, check_capabilities};
use super::names::Mappings;
use super::perf::{self, Reach, Rings};
use super::{Options, proc};

pub struct Check {
    pub name: &'static str,
    /// The checks that follow a source, up to the next, are its features.
    pub is_source: bool,
    pub gives: &'static str,
    pub fault: Option<Fault>,
}

pub struct Fault {
    pub why: String,
    pub fix: &'static str,
}

const SUDO: &str = "sudo schedtrace record";

pub fn checks() -> Vec<Check> {
    [ebpf(), perf(), proc()].into_iter().flatten().collect()
}

fn source(name: &'static str, gives: &'static str, fault: Option<Fault>) -> Check {
    Check { name, is_source: true, gives, fault }
}

fn feature(
    name: &'static str,
    gives: &'static str,
    works: bool,
    why: &str,
    fix: &'static str,
) -> Check {
    Check { name, is_source: false, gives, fault: (!works).then(|| Fault { why: why.into(), fix }) }
}

fn ebpf() -> Vec<Check> {
    let gives = "every switch and wakeup, each wait's cause, --stacks and --enqueue";
    let sees = match Probes::attach(Options::default()) {
        Ok(probes) => probes.sees(),
        Err(error) => {
            let lockdown = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
            let why = format!("{error:#}");
            let fix = match check_capabilities() {
                _ if lockdown.contains("[confidentiality]") || why.contains("lockdown") => {
                    "boot with lockdown=integrity"
                }
                Err(_) if geteuid().is_root() => {
                    "docker run --cap-add BPF --cap-add PERFMON --cap-add SYSLOG"
                }
                Err(_) => SUDO,
                Ok(()) if !Path::new("/sys/kernel/btf/vmlinux").exists() => {
                    "schedtrace record --btf VMLINUX"
                }
                Ok(()) => {
                    "run on the host, on Linux 5.10 or later; schedtrace -v doctor shows the kernel's answer"
                }
            };
            return vec![source("ebpf", gives, Some(Fault { why, fix }))];
        }
    };
    let no_mappings = Mappings::check().map_err(|error| format!("{error:#}")).err();
    vec![
        source("ebpf", gives, None),
        feature(
            "system calls",
            "the call in which each sleep happens",
            sees.syscalls,
            "this kernel does not tell eBPF",
            "use Linux 5.15 or later",
        ),
        feature(
            "kernel functions",
            "where an uninterruptible wait blocks",
            sees.blocked_functions,
            "/proc/kallsyms hides its addresses",
            "sudo sysctl kernel.kptr_restrict=1, and record with CAP_SYSLOG",
        ),
        feature(
            "user stacks",
            "a program's own frames under --stacks",
            no_mappings.is_none(),
            &no_mappings.unwrap_or_default(),
            "sudo sysctl kernel.perf_event_paranoid=2",
        ),
    ]
}

fn perf() -> Vec<Check> {
    const SMALL_RING: usize = 512 << 10;
    let gives = "exact runs and preemptions of your own processes";
    let bytes = match Rings::open(Reach::Threads, None) {
        Ok(rings) => rings.bytes,
        Err(error) => {
            let why = format!("{error:#}");
            let fix = match perf::paranoia() {
                None => "use a kernel with CONFIG_PERF_EVENTS",
                Some(_) if why.contains("ulimit") => "ulimit -l 65536",
                Some(3..) if why.contains("paranoid") => "sudo sysctl kernel.perf_event_paranoid=2",
                Some(_) => "allow perf_event_open, as docker run --cap-add PERFMON does",
            };
            return vec![source("perf", gives, Some(Fault { why, fix }))];
        }
    };
    let whole = Rings::open(Reach::Cpus, None).map_err(|error| format!("{error:#}")).err();
    vec![
        source("perf", gives, None),
        feature(
            "whole CPUs",
            "the same for every process, and who preempted a thread",
            whole.is_none(),
            &whole.unwrap_or_default(),
            "sudo sysctl kernel.perf_event_paranoid=0",
        ),
        feature(
            "large rings",
            "no loss while threads switch fast",
            bytes >= SMALL_RING,
            &format!("locked memory allows {} for each CPU", ByteSize(bytes as u64)),
            "ulimit -l 65536",
        ),
    ]
}

fn proc() -> Vec<Check> {
    let (gives, root) = ("each thread's totals, and samples of its state", Path::new("/proc"));
    if let Err(error) = proc::check(root) {
        let why = error.to_string();
        let fix = if why.contains("/proc") {
            "mount -t proc proc /proc"
        } else {
            "use a kernel with CONFIG_SCHEDSTATS"
        };
        return vec![source("proc", gives, Some(Fault { why, fix }))];
    }
    let holds =
        |file: &str, text| fs::read_to_string(root.join(file)).is_ok_and(|all| all.contains(text));
    vec![
        source("proc", gives, None),
        feature(
            "other users",
            "the threads of every user",
            !proc::hides_processes(),
            "/proc is mounted with hidepid",
            "sudo mount -o remount,hidepid=0 /proc",
        ),
        feature(
            "system calls",
            "the call in which a thread of yours sleeps",
            proc::may_trace(root, false),
            "Yama restricts debugging; at level 1 a command that record starts is exempt",
            "sudo sysctl kernel.yama.ptrace_scope=0",
        ),
        feature(
            "throttling",
            "each cgroup's time under its CPU quota",
            Mount::of_cpu_controller().is_some(),
            "no cgroup file system is mounted",
            "sudo mount -t cgroup2 none /sys/fs/cgroup",
        ),
        feature(
            "iowait counters",
            "thread.iowait_time and thread.iowait_count",
            holds("self/sched", "iowait_sum"),
            "the scheduler's statistics are off",
            match root.join("sys/kernel/sched_schedstats").exists() {
                true => "sudo sysctl kernel.sched_schedstats=1",
                false => "use a kernel with CONFIG_SCHEDSTATS",
            },
        ),
        feature(
            "pressure counters",
            "stall times for CPU, I/O and memory",
            holds("pressure/cpu", "some"),
            "the kernel does not count stalls",
            "boot with psi=1",
        ),
    ]
}
