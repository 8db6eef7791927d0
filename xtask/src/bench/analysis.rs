//! What it costs to read a trace of 1 and of 10 million switches.

use std::time::Instant;

use anyhow::{Result, ensure};
use schedtrace_tests::judge::Perfetto;
use schedtrace_tests::{Finished, run};

use super::recorder::{Peer, Recorder};
use super::table::{Samples, print_ratio};
use super::whole_run::{MIB, alternate, milliseconds};
use super::{Bench, WORKLOAD_CPU};

const MILLIONS: [u32; 2] = [1, 10];
pub const GROUP_BY: &str =
    "SELECT utid, state, count(*), sum(dur) FROM thread_state GROUP BY utid, state";

/// Records a workload whose every round is two switches, and keeps the file as `kept`.
fn prepare(bench: &Bench, by: &Recorder, workload: &str, millions: u32, kept: &str) -> Result<()> {
    let (lab, rounds) = (&bench.lab, millions * 500_000);
    let load = || lab.run_workload(&format!("{workload} --rounds {rounds} --cpus {WORKLOAD_CPU}"));
    bench.note_loss(by.file(), "the recording to analyse", &by.record(lab, load)?.1);
    Ok(std::fs::rename(lab.path(by.file()), lab.path(kept))?)
}

pub fn peak_mib(runs: &[Finished]) -> Samples {
    runs.iter().map(|run| run.peak_rss_bytes as f64 / MIB).collect()
}

pub fn report(bench: &Bench) -> Result<()> {
    let lab = &bench.lab;
    for (name, other) in bench.others_with_commands() {
        let is_perf = matches!(other, Recorder::Peer(Peer::Perf));
        let name = if is_perf { "`perf sched timehist -s`" } else { name };
        let (mut peaks, mut why_paces) = (Vec::new(), Vec::<Samples>::new());
        for millions in MILLIONS {
            prepare(bench, &bench.ours("trace.fxt"), "ping-pong", millions, "ours.fxt")?;
            prepare(bench, &other, "ping-pong", millions, "theirs")?;
            let compare = |verb: &str, subject: &str, targets: [Option<f64>; 2]| {
                let theirs = match &other {
                    Recorder::Schedtrace { binary, .. } => {
                        lab.command(binary, &format!("{verb} theirs {subject}"))
                    }
                    _ => lab.command("perf", "sched timehist -s -i theirs"),
                };
                let ours = lab.schedtrace(&format!("{verb} ours.fxt {subject}"));
                let [ours, theirs] = alternate(bench, [ours, theirs])?;
                let [time, memory] = targets.map(|target| target.filter(|_| is_perf));
                let measure = format!("`{verb}` on {millions} million switches: ms");
                print_ratio(&measure, &milliseconds(&ours), name, &milliseconds(&theirs), time);
                print_ratio(
                    "the same: peak MiB",
                    &peak_mib(&ours),
                    name,
                    &peak_mib(&theirs),
                    memory,
                );
                anyhow::Ok(ours)
            };
            peaks.push(peak_mib(&compare("report", "", [Some(1.0 / 3.0), Some(0.25)])?));
            // Both threads, as a pool: every wait of each is followed.
            let runs = compare("why", "ping-pong", [Some(1.0), None])?;
            let pace = |run: &Finished| run.elapsed.as_secs_f64() * 1e3 / f64::from(millions);
            why_paces.push(runs.iter().map(pace).collect());
        }
        let measure = "`report` on 10 million switches: peak MiB";
        print_ratio(measure, &peaks[1], "on 1 million", &peaks[0], Some(1.2));
        let measure = "`why` on 10 million switches: ms a million";
        print_ratio(measure, &why_paces[1], "on 1 million", &why_paces[0], Some(1.2));
    }
    Ok(())
}

/// The workload makes no wakeups, which the trace processor loads in quadratic time.
pub fn query(bench: &Bench) -> Result<()> {
    crate::setup::trace_processor()?;
    let lab = &bench.lab;
    for millions in MILLIONS {
        prepare(bench, &bench.ours("trace.fxt"), "yielders", millions, "ours.fxt")?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        let perfetto = || {
            let started = Instant::now();
            let mut perfetto = Perfetto::load(&lab.path("ours.fxt"))?;
            ensure!(!perfetto.rows::<serde_json::Value>(GROUP_BY)?.is_empty(), "it finds no rows");
            Ok(started.elapsed().as_secs_f64() * 1e3)
        };
        for _ in 0..bench.runs {
            ours.push(run(lab.schedtrace("query ours.fxt").arg(GROUP_BY))?.success()?);
            theirs.push(perfetto());
        }
        let switches =
            lab.trace("ours.fxt").report()?.threads.iter().flat_map(|it| it.switches).sum::<u64>();
        let measure = format!(
            "`query`, load and GROUP BY, on {:.1} million switches: ms",
            switches as f64 / 1e6
        );
        let (times, peak) = (milliseconds(&ours), peak_mib(&ours));
        match theirs.into_iter().collect::<Result<Samples>>() {
            Ok(theirs) => {
                print_ratio(&measure, &times, "Perfetto's trace processor", &theirs, Some(0.2))
            }
            Err(error) => bench.note(format!("{measure}: {times}. Perfetto failed: {error}.")),
        }
        bench.note(format!("`query` on {millions} million switches peaks at {peak} MiB."));
    }
    Ok(())
}
