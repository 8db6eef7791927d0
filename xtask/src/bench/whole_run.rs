//! What a recording or a report costs as a whole.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use schedtrace_tests::{Finished, Process, run};

use super::recorder::{Cost, Recorder};
use super::table::{Samples, print_limit, print_ratio};
use super::{Bench, WORKLOAD_CPU};

pub const MIB: f64 = (1 << 20) as f64;

/// Loss and memory, with a ping-pong on every CPU for 20 s.
pub fn loss(bench: &Bench) -> Result<()> {
    let lab = &bench.lab;
    let recording = lab.start_recording("trace.fxt", "--force --max-size 100GiB")?;
    let recorder = procfs::process::Process::new(recording.process.pid() as i32)?;
    let peak_mib =
        || anyhow::Ok(recorder.status()?.vmhwm.context("the recorder died")? as f64 / 1024.0);

    let allowed = rustix::thread::sched_getaffinity(None)?;
    let loads = (0..rustix::thread::CpuSet::MAX_CPU)
        .filter(|&cpu| allowed.is_set(cpu))
        .map(|cpu| Process::spawn(&mut lab.workload(&format!("ping-pong -d 20s --cpus {cpu}"))))
        .collect::<Result<Vec<_>>>()?;
    std::thread::sleep(Duration::from_secs(10));
    let halfway = peak_mib()?;
    loads.into_iter().try_for_each(|load| load.wait()?.success().map(drop))?;
    let (peak, maps) = (peak_mib()?, bpf_memory_bytes(recording.process.pid())? as f64 / MIB);
    let report = recording.stop()?.report()?;

    let switches: u64 = report.threads.iter().filter_map(|thread| thread.switches).sum();
    bench.note(format!(
        "The 20 s recording holds {switches} switches. Its memory is {peak:.1} MiB resident and \
         {maps:.1} MiB in the kernel, where mapped rings count in both."
    ));
    print_limit("ping-pong on every CPU for 20 s: lost events", report.lost_events as f64, 0.0);
    print_limit("the same: peak MiB, with eBPF maps", peak + maps, 100.0);
    let [peak, halfway] = [peak, halfway].map(|mib| Samples::from_iter([mib]));
    print_ratio("the same: peak resident MiB", &peak, "after 10 s", &halfway, Some(1.1));
    Ok(())
}

/// What the kernel charges for the process's eBPF maps and programs, each counted once.
fn bpf_memory_bytes(pid: u32) -> Result<u64> {
    let mut objects = std::collections::BTreeMap::new();
    for entry in std::fs::read_dir(format!("/proc/{pid}/fdinfo"))? {
        // The recorder may have closed this one meanwhile.
        let Ok(info) = std::fs::read_to_string(entry?.path()) else { continue };
        let id =
            info.lines().find(|line| line.starts_with("map_id:") || line.starts_with("prog_id:"));
        let bytes = info.lines().find_map(|line| line.strip_prefix("memlock:"));
        if let Some((id, bytes)) = id.zip(bytes) {
            objects.insert(id.to_owned(), bytes.trim().parse::<u64>()?);
        }
    }
    Ok(objects.values().sum())
}

/// `record -- true`, from start to exit.
pub fn start_up(bench: &Bench) -> Result<()> {
    let lab = &bench.lab;
    let command = |recorder: &Recorder| match recorder {
        Recorder::Schedtrace { binary, .. } => {
            lab.command(binary, "record --force -o trace.fxt -- true")
        }
        _ => lab.command("perf", "sched record -o perf.data -- true"),
    };
    for (name, other) in bench.others_with_commands() {
        let [ours, theirs] =
            alternate(bench, [command(&bench.ours("trace.fxt")), command(&other)])?;
        let target = matches!(other, Recorder::Peer(_)).then_some(0.2);
        print_ratio(
            "`record -- true`: ms",
            &milliseconds(&ours),
            name,
            &milliseconds(&theirs),
            target,
        );
    }
    Ok(())
}

/// An idle target beside a ping-pong, against the whole system.
pub fn scoped(bench: &Bench) -> Result<()> {
    let lab = &bench.lab;
    let load = || lab.run_workload(&format!("ping-pong -d 4s --cpus {WORKLOAD_CPU}"));
    let binary = lab.binary("schedtrace");
    let scoped = Recorder::Schedtrace { binary, file: "trace.fxt", system_wide: false };
    let mut runs = Vec::new();
    for _ in 0..bench.runs {
        runs.push([scoped.record(lab, load)?.1, bench.ours("trace.fxt").record(lab, load)?.1]);
    }
    let compare = |measure: &str, figure: fn(&Cost) -> f64, target| {
        let [ours, whole] = [0, 1].map(|side| runs.iter().map(|run| figure(&run[side])).collect());
        let measure = format!("idle target beside a ping-pong for 4 s: {measure}");
        print_ratio(&measure, &ours, "system-wide", &whole, Some(target));
    };
    compare("file KiB", |cost| cost.file_bytes as f64 / 1024.0, 0.01);
    compare("recorder's CPU ms", |cost| cost.cpu_time.as_secs_f64() * 1e3, 0.25);
    Ok(())
}

pub fn alternate(bench: &Bench, mut commands: [Command; 2]) -> Result<[Vec<Finished>; 2]> {
    let mut runs = [Vec::new(), Vec::new()];
    for _ in 0..bench.runs {
        for (command, runs) in commands.iter_mut().zip(&mut runs) {
            runs.push(run(command)?.success()?);
        }
    }
    Ok(runs)
}

pub fn milliseconds(runs: &[Finished]) -> Samples {
    runs.iter().map(|run| run.elapsed.as_secs_f64() * 1e3).collect()
}
