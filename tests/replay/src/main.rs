//! Replays a made-up machine through the recorder: merge, normaliser, tracker and writer. It makes
//! traces of machines that nobody has at hand, and times all of recording that is not the kernel's.

mod machine;

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use schedtrace::capture::ebpf::Sizes;
use schedtrace::capture::merge::Merge;
use schedtrace::capture::normaliser::{Host, LossCounts, Normaliser, Note, Surveyed};
use schedtrace::capture::{EventSink, Options};
use schedtrace::clock::{self, KernelClock};
use schedtrace::output::sink::{Compression, Sink};
use schedtrace::recording::TraceWriter;
use schedtrace::timeline::*;

use machine::Machine;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 256)]
    cpus: u16,
    #[arg(long, default_value_t = 50_000)]
    threads: u32,
    #[arg(long, default_value_t = 20_000_000)]
    switches: u64,
    output: PathBuf,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let cpus: Vec<Cpu> = (0..args.cpus).map(Cpu).collect();
    let period = Nanos::from(Sizes::new(cpus.len(), None)?.drain_period());
    let compression = Compression::for_path(args.output.as_path());
    let sink = Sink::spawn(File::create(&args.output)?, compression, u64::MAX)?;
    let mut normaliser = Normaliser::new(host(&cpus), Options::default(), TraceWriter::new(sink));
    let mut merge = Merge::new(KernelClock::default());
    let mut machine = Machine::new(args.cpus, args.threads);

    normaliser.take_resync_request();
    merge.add(machine.now, Note::Resync);
    machine.survey(&mut merge);
    let surveyed = Surveyed { online: cpus, lost: LossCounts::default() };
    merge.add(machine.now, Note::Surveyed(surveyed.into()));
    merge.release(&mut machine.rings, machine.now, &mut normaliser);

    let mut draining = Nanos::ZERO;
    while machine.switches < args.switches {
        machine.run_for(period, args.switches);
        let started = clock::thread_cpu_time();
        while !merge.release(&mut machine.rings, machine.now, &mut normaliser) {
            ensure!(!normaliser.sink.is_closed(), "cannot write the trace");
            std::thread::sleep(Duration::from_millis(1));
        }
        normaliser.errands = Default::default();
        draining += clock::thread_cpu_time() - started;
    }

    let anomalies = normaliser.stats().into_iter().filter(|(_, count)| *count > 0);
    let anomalies: Vec<_> = anomalies.collect();
    ensure!(anomalies.is_empty(), "the machine did what no kernel does: {anomalies:?}");
    let reason = "replay finished".into();
    let end = End { ts: machine.now, reason, stats: Vec::new(), notices: Vec::new() };
    normaliser.sink.emit(Event::End(end.into()));
    normaliser.sink.finish()?;
    // This thread also ran the machine. Any other wrote the file.
    let writing = clock::process_cpu_time() - clock::thread_cpu_time();
    let (events, switches) = (machine.events, machine.switches);
    let figures = serde_json::json!({
        "events": events, "switches": switches, "draining_ns": draining, "writing_ns": writing,
    });
    println!("{figures}");
    Ok(())
}

fn host(cpus: &[Cpu]) -> Host {
    let sees = Visibility {
        uninterruptible: true,
        migrations: true,
        syscalls: true,
        throttling: true,
        ..Visibility::default()
    };
    let info = TraceInfo {
        source: Source::Ebpf,
        sees,
        scope: "system".into(),
        cpus: cpus.to_vec(),
        host: Some("replay".into()),
        wall_offset_ns: Some(0),
        ..TraceInfo::default()
    };
    Host {
        info,
        possible_cpus: cpus.len(),
        own_pid: Pid(1),
        surveys_all_tasks: true,
        throttles_tasks: false,
        watches_run_queues: false,
        has_run_delay: true,
        irq_name: |_| Some("disk".into()),
    }
}
