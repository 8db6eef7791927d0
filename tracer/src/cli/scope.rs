//! The options that choose whom to trace and how, for every command that captures.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::values::{parse_duration, parse_size};
use crate::capture::Options;
use crate::capture::cgroups::Cgroup;
use crate::capture::ebpf::check_capabilities;
use crate::capture::launch::Launch;
use crate::capture::scope::{Scope, Watched};
use crate::capture::source::Choice;
use crate::counters::{self, Selection};
use crate::text::escape;
use crate::timeline::Source;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Whom to trace, and how")]
pub struct Args {
    /// Trace the whole system, although COMMAND or PID sets how long
    #[arg(short, long, conflicts_with = "cgroup")]
    all: bool,

    /// Trace these processes and their descendants, until they exit
    #[arg(short, long, value_name = "PID", value_parser = parse_pids, num_args = 1.., allow_negative_numbers = true)]
    pid: Vec<Vec<u32>>,

    /// Trace the threads in this cgroup and below it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,

    /// Where events come from
    #[arg(long, value_enum, default_value_t)]
    source: SourceChoice,

    /// Counters to sample: names or groups with commas between, `all` or `none`
    #[arg(long, value_name = "LIST", default_value = "default")]
    counters: Selection,

    /// How often to sample counters and, without eBPF, threads [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    interval: Option<Duration>,

    /// Sample no counters of these threads: a tid, a name, or a pattern such as 'worker-*'
    #[arg(long, value_name = "THREAD")]
    exclude: Vec<OsString>,

    /// Record kernel and user stacks of long waits and of their wakers
    #[arg(long)]
    stacks: bool,

    /// Split each wait for a CPU into in flight and queued, at the cost of one more event
    #[arg(long)]
    enqueue: bool,

    /// Each CPU's ring buffer [default: 6MiB, or 4MiB for perf, or less where all would exceed 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    buffer_size: Option<ByteSize>,

    /// Read the kernel's layouts from this vmlinux or BTF file
    #[arg(long, value_name = "FILE")]
    btf: Option<PathBuf>,

    /// Run this, and trace it and its descendants until it exits
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum SourceChoice {
    /// The best that works here
    #[default]
    Auto,
    /// Every switch, wakeup and reason; needs root
    Ebpf,
    /// Every switch, but no wakeups
    Perf,
    /// Samples and the kernel's totals; works for any user
    Proc,
}

/// All that can be checked before anything is attached.
pub struct Targets {
    pub options: Options,
    pub processes: Vec<Watched>,
    pub command: Option<Launch>,
}

impl Args {
    pub fn resolve(self) -> Result<Targets> {
        let mut processes: Vec<Watched> =
            self.pid.concat().into_iter().map(Watched::open).collect::<Result<_>>()?;
        processes.sort_by_key(|process| process.pid);
        processes.dedup_by_key(|process| process.pid);
        ensure!(
            processes.iter().all(|process| process.pid.0 != std::process::id()),
            "that pid is the recorder's own"
        );
        let command =
            (!self.command.is_empty()).then(|| Launch::prepare(&self.command)).transpose()?;
        let scope = Scope {
            pids: processes.iter().map(|process| process.pid).collect(),
            cgroup: self.cgroup.as_deref().map(Cgroup::find).transpose()?,
            command: command.as_ref().map(|command| escape::text(&command.name())),
        };
        let options = Options {
            scope: if self.all { Scope::default() } else { scope },
            source: match self.source {
                SourceChoice::Auto => None,
                SourceChoice::Ebpf => Some(Source::Ebpf),
                SourceChoice::Perf => Some(Source::Perf),
                SourceChoice::Proc => Some(Source::Proc),
            },
            counters: counters::Config {
                selection: self.counters,
                interval: self.interval,
                exclude: self.exclude.iter().map(|it| it.as_encoded_bytes().into()).collect(),
                ..counters::Config::default()
            },
            enqueue: self.enqueue,
            stacks: self.stacks,
            buffer_size: self.buffer_size,
            btf: self.btf,
        };
        Ok(Targets { options, processes, command })
    }
}

/// Why `auto` settled for less than eBPF, and the command that would do better.
pub fn explain(choice: &Choice) -> Option<String> {
    if choice.obstacles.is_empty() {
        return None;
    }
    let better = if check_capabilities().is_err() && !rustix::process::geteuid().is_root() {
        let words = std::env::args_os().map(|word| escape::shell(word.as_encoded_bytes()));
        format!("to see wakeups and culprits, run: sudo {}", words.collect::<Vec<_>>().join(" "))
    } else {
        "for the fix, run: schedtrace doctor".into()
    };
    Some(format!(
        "using {}, because {}; {better}",
        choice.source.name(),
        choice.obstacles.join(" and ")
    ))
}

/// Takes a list too, as `pgrep` and `pidof` print it.
fn parse_pids(text: &str) -> Result<Vec<u32>, &'static str> {
    let words = text.split(|character: char| character == ',' || character.is_whitespace());
    let pids: Result<Vec<u32>, _> = words.filter(|word| !word.is_empty()).map(str::parse).collect();
    pids.ok().filter(|pids| !pids.is_empty()).ok_or("a pid is a positive number")
}
