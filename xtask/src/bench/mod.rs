//! schedtrace against its peers, in one run. docs/benchmark.md has the method.

mod analysis;
mod idle_threads;
mod per_switch;
mod perfetto;
mod recorder;
mod redis;
mod replay;
mod scale;
mod table;
mod watch;
mod whole_run;

use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use schedtrace_tests::Lab;

use crate::binaries::{self, Arch, Profile};
use crate::setup;
use recorder::{Cost, Peer, Recorder};

const RECORDER_CPU: u32 = 0;
const WORKLOAD_CPU: u32 = 1;
const TRACEFS: &str = "/sys/kernel/tracing";

#[derive(clap::Args)]
pub struct Options {
    /// [default: all]
    #[arg(long, value_name = "SECTION", value_delimiter = ',')]
    only: Vec<Section>,
    /// How often to repeat each measurement
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    #[arg(long, value_name = "PEER", value_delimiter = ',')]
    skip: Vec<Peer>,
    /// How long the section `soak` lasts
    #[arg(long, value_name = "TIME", default_value = "20m")]
    soak_for: humantime::Duration,
    /// Another schedtrace binary to compare with
    #[arg(long, value_name = "BINARY")]
    against: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    PingPong,
    Server,
    Loss,
    StartUp,
    Scoped,
    IdleThreads,
    Report,
    Query,
    Redis,
    Replay,
    RealTraces,
    LargeTraces,
    Watch,
    Soak,
}

struct Bench {
    lab: Lab,
    runs: u32,
    peers: Vec<Peer>,
    against: Option<PathBuf>,
    /// Printed below the table.
    notes: RefCell<Vec<String>>,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "the benchmark needs root");
    let against = options.against.as_ref().map(|path| path.canonicalize().context("--against"));
    let against = against.transpose()?;
    let mut peers = Peer::value_variants().to_vec();
    peers.retain(|peer| !options.skip.contains(peer));
    let mut notes = vec![format!("Medians of {} runs, ± their median deviation.", options.runs)];
    if peers.contains(&Peer::Perfetto) && !perfetto::PROGRAMS.into_iter().all(setup::is_on_path) {
        peers.retain(|&peer| peer != Peer::Perfetto);
        notes.push(format!("Perfetto is left out: it needs {:?} on PATH.", perfetto::PROGRAMS));
    }
    ensure!(!peers.is_empty() || against.is_some(), "nothing is left to compare with");
    if peers.contains(&Peer::Perf) {
        setup::program("perf", "linux-perf")?;
    }

    let built = binaries::build(Arch::HOST, Profile::default())?;
    mount_private_tracefs().context("cannot mount tracefs")?;
    let lab = Lab::with_binaries(built.schedtrace.parent().context("no folder")?)?;
    let bench = Bench { lab, runs: options.runs, peers, against, notes: notes.into() };

    println!("{}\n", describe_machine()?);
    table::print_header();
    for section in if options.only.is_empty() { Section::value_variants() } else { &options.only } {
        match section {
            Section::PingPong => {
                per_switch::measure(&bench, "ping-pong", "ping-pong --rounds 400000")
            }
            Section::Server => per_switch::measure(&bench, "server", "server --meter -d 2s"),
            Section::Loss => whole_run::loss(&bench),
            Section::StartUp => whole_run::start_up(&bench),
            Section::Scoped => whole_run::scoped(&bench),
            Section::IdleThreads => idle_threads::measure(&bench),
            Section::Report => analysis::report(&bench),
            Section::Watch => watch::overhead(&bench),
            Section::Soak => watch::soak(&bench, options.soak_for.into()),
            Section::Query => analysis::query(&bench),
            Section::Redis => redis::measure(&bench),
            Section::Replay => replay::measure(&bench),
            Section::RealTraces => scale::real(&bench),
            Section::LargeTraces => scale::made_up(&bench),
        }?;
    }
    println!("\n- {}", bench.notes.take().join("\n- "));
    Ok(())
}

impl Bench {
    fn ours(&self, file: &'static str) -> Recorder {
        Recorder::schedtrace(&self.lab.binary("schedtrace"), file)
    }

    /// All that schedtrace is compared with, by name.
    fn others(&self) -> impl Iterator<Item = (&'static str, Recorder)> {
        let peers = self.peers.iter().map(|&peer| match peer {
            Peer::Perf => ("`perf sched`", Recorder::Peer(peer)),
            Peer::Perfetto => ("Perfetto", Recorder::Peer(peer)),
        });
        let against = self.against.iter().map(|binary| Recorder::schedtrace(binary, "trace.fxt"));
        peers.chain(against.map(|recorder| ("the other build", recorder)))
    }

    /// Those that can record a command and summarise their file.
    fn others_with_commands(&self) -> impl Iterator<Item = (&'static str, Recorder)> {
        self.others().filter(|(_, recorder)| !matches!(recorder, Recorder::Peer(Peer::Perfetto)))
    }

    fn note(&self, note: String) {
        let mut notes = self.notes.borrow_mut();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    fn note_loss(&self, recorder: &str, load: &str, cost: &Cost) {
        if cost.lost_events {
            self.note(format!("**{recorder} lost events in {load}**, which flatters its figures."));
        }
    }
}

/// The peers need tracefs. Only this process and its children see the mount.
fn mount_private_tracefs() -> Result<()> {
    // SAFETY: the hazard is in unsharing the table of file descriptors, which this leaves alone.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS) }?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    if !std::path::Path::new(TRACEFS).join("events").exists() {
        mount("tracefs", TRACEFS, "tracefs", MountFlags::empty(), None)?;
    }
    Ok(())
}

fn describe_machine() -> Result<String> {
    let cpus = <procfs::CpuInfo as procfs::Current>::current()?;
    let model = cpus.model_name(0).unwrap_or("unknown model");
    let system = rustix::system::uname();
    Ok(format!("{} CPUs, {model}, Linux {}", cpus.num_cores(), system.release().to_string_lossy()))
}
