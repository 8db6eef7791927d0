//! What `watch` costs beside `record`, on an idle machine, and in the long run.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use schedtrace_tests::{Process, Signal, Watch};

use super::recorder::{Recorder, on_recorder_cpu};
use super::table::{Samples, print_limit, print_ratio};
use super::{Bench, WORKLOAD_CPU, idle_threads};

const IDLE_TIME: Duration = Duration::from_secs(10);
/// The soak is judged by the median of each tenth of these.
const SOAK_READINGS: u32 = 200;

pub fn overhead(bench: &Bench) -> Result<()> {
    let lab = &bench.lab;
    for (title, workload) in [("ping-pong", "ping-pong -d 10s"), ("server", "server --meter -d 5s")]
    {
        let arguments = format!("{workload} --cpus {WORKLOAD_CPU}");
        let load = || lab.run_workload(&arguments)?.figure("ns_per_switch");
        let mut runs = Vec::new();
        for _ in 0..bench.runs {
            let base = load()?;
            let measure = |recorder: Recorder| {
                let (traced, cost) = recorder.record(lab, load)?;
                bench.note_loss("`watch` or `record`", title, &cost);
                anyhow::Ok([traced - base, cost.cpu_time.as_nanos() as f64 / cost.switches as f64])
            };
            runs.push([measure(Recorder::Watch)?, measure(bench.ours("trace.fxt"))?]);
        }
        // Both load the same programs, so only noise can tell their first figures apart.
        let figures = [("ns added to a switch", None), ("recorder's CPU ns a switch", Some(1.0))];
        for (index, (measure, target)) in figures.into_iter().enumerate() {
            let [ours, record] = [0, 1].map(|side| runs.iter().map(|it| it[side][index]).collect());
            print_ratio(
                &format!("`watch`, {title}: {measure}"),
                &ours,
                "`record`",
                &record,
                target,
            );
        }
    }

    let mut crowds = Vec::new();
    for threads in [0, 20_000] {
        idle_threads::gather(lab, &mut crowds, threads)?;
        let watch = start(bench, "--over 1s")?;
        // By then its memory has filled.
        sleep(IDLE_TIME);
        let before = cpu_ns(&watch)?;
        sleep(IDLE_TIME);
        let percent = 100.0 * (cpu_ns(&watch)? - before) as f64 / IDLE_TIME.as_nanos() as f64;
        print_limit(&format!("`watch`, idle, {threads} more threads: % of a core"), percent, 0.5);
    }
    Ok(())
}

/// The whole system, with process churn, and spinners whose waits trigger again and again.
pub fn soak(bench: &Bench, duration: Duration) -> Result<()> {
    let lab = &bench.lab;
    let watch = start(bench, "--over 10ms --cooldown 4s --max-files 10")?;
    let loads = [format!("churn --rate 500 --children {}", u32::MAX), "server -d 1y".into()];
    let loads = loads.iter().map(|arguments| Process::spawn(&mut lab.workload(arguments)));
    let loads = loads.collect::<Result<Vec<_>>>()?;
    let process = procfs::process::Process::new(watch.process.pid() as i32)?;
    let (mut mib, mut descriptors) = (Vec::new(), Vec::new());
    for reading in 0..SOAK_READINGS {
        if reading == SOAK_READINGS / 4 {
            // A burst fills the memory, which must be given back.
            lab.run_workload(&format!("ping-pong -d 3s --cpus {WORKLOAD_CPU}"))?;
        }
        let crowd = format!("spinner --threads 8 --cpus {WORKLOAD_CPU} -d 200ms");
        let _crowd = Process::spawn(&mut lab.workload(&crowd))?;
        sleep(duration / SOAK_READINGS);
        mib.push(process.status()?.vmrss.context("the watch died")? as f64 / 1024.0);
        descriptors.push(process.fd_count()? as f64);
    }
    drop(loads);
    let finished = watch.process.stop(Signal::INT)?.success()?;

    let title = format!("`watch` for {}, with churn", humantime::format_duration(duration));
    // Files are opened until the sampler has been round all the threads once.
    let measures =
        [("resident MiB", mib, 1, "early on"), ("open files", descriptors, 4, "halfway")];
    for (measure, readings, base, when) in measures {
        let tenths: Vec<_> = readings.chunks(readings.len() / 10).collect();
        let [early, late] =
            [base, 9].map(|tenth| Samples::from_iter(tenths[tenth].iter().copied()));
        print_ratio(&format!("{title}: {measure} at the end"), &late, when, &early, Some(1.1));
    }
    print_limit("the same: lost events", lost_events(&finished.stderr)?, 0.0);
    let kept = lab.list("traces")?;
    print_limit("the same: files kept", kept.len() as f64, 10.0);
    let reports = kept.iter().map(|name| lab.trace(&format!("traces/{name}")).report());
    let flawed = reports.filter(|it| !it.as_ref().is_ok_and(|it| it.complete)).count();
    print_limit("the same: files that are not whole", flawed as f64, 0.0);
    bench.note(format!("The soak wrote {} traces.", finished.stdout.lines().count()));
    Ok(())
}

/// From the closing line, which counts those between the traces too.
pub fn lost_events(stderr: &str) -> Result<f64> {
    let part = stderr.split("; ").find(|part| part.contains(" lost"));
    Ok(part.and_then(|part| part.split(' ').next()).unwrap_or("0").replace(',', "").parse()?)
}

fn start(bench: &Bench, arguments: &str) -> Result<Watch> {
    let (lab, arguments) = (&bench.lab, format!("watch --json -o traces {arguments}"));
    Watch::start(lab, &mut on_recorder_cpu(lab, lab.binary("schedtrace"), &arguments))
}

fn cpu_ns(watch: &Watch) -> Result<u64> {
    let tasks = procfs::process::Process::new(watch.process.pid() as i32)?.tasks()?;
    tasks.map(|task| Ok(task?.schedstat()?.sum_exec_runtime)).sum()
}
