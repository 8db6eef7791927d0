//! What each recorder costs a switch: in the workload's time, its own CPU time, and bytes.

use anyhow::Result;

use super::recorder::{Cost, Peer, Recorder};
use super::table::{Samples, print_ratio};
use super::{Bench, WORKLOAD_CPU};

struct Run {
    added_ns: f64,
    cost: Cost,
}

pub fn measure(bench: &Bench, title: &str, workload: &str) -> Result<()> {
    let lab = &bench.lab;
    let arguments = format!("{workload} --cpus {WORKLOAD_CPU}");
    let load = || lab.run_workload(&arguments)?.figure("ns_per_switch");

    let mut recorders = vec![("schedtrace", bench.ours("trace.fxt"))];
    recorders.extend(bench.others());
    let mut untraced = Vec::new();
    let mut runs: Vec<Vec<Run>> = recorders.iter().map(|_| Vec::new()).collect();
    for _ in 0..bench.runs {
        let base = load()?;
        untraced.push(base);
        for ((name, recorder), runs) in recorders.iter().zip(&mut runs) {
            let (traced, cost) = recorder.record(lab, load)?;
            bench.note_loss(name, title, &cost);
            runs.push(Run { added_ns: traced - base, cost });
        }
    }
    bench.note(format!("Untraced, {title} takes {} ns a switch.", Samples::from_iter(untraced)));

    let bytes = |cost: &Cost| cost.file_bytes as f64 / cost.switches as f64;
    let compare =
        |measure: &str, figure: &dyn Fn(&Run) -> f64, [perf, perfetto]: [Option<f64>; 2]| {
            let samples = |runs: &[Run]| runs.iter().map(figure).collect::<Samples>();
            for ((name, recorder), theirs) in recorders.iter().zip(&runs).skip(1) {
                let target = match recorder {
                    Recorder::Peer(Peer::Perf) => perf,
                    Recorder::Peer(Peer::Perfetto) => perfetto,
                    _ => None,
                };
                print_ratio(
                    &format!("{title}: {measure}"),
                    &samples(&runs[0]),
                    name,
                    &samples(theirs),
                    target,
                );
            }
        };
    compare("ns added to a switch", &|run| run.added_ns, [Some(1.0 / 6.0), Some(0.5)]);
    let cpu_ns = |run: &Run| run.cost.cpu_time.as_nanos() as f64 / run.cost.switches as f64;
    compare("recorder's CPU ns a switch", &cpu_ns, [None, Some(1.0)]);
    compare("bytes a switch", &|run| bytes(&run.cost), [Some(1.0 / 3.0), None]);

    let is_perfetto = |recorder: &Recorder| matches!(recorder, Recorder::Peer(Peer::Perfetto));
    if let Some(index) = recorders.iter().position(|(_, recorder)| is_perfetto(recorder)) {
        let (_, cost) = bench.ours("trace.fxt.zst").record(lab, load)?;
        bench.note_loss("schedtrace with zstd", title, &cost);
        let theirs = runs[index].iter().map(|run| bytes(&run.cost)).collect();
        let measure = format!("{title}: bytes a switch, as `.fxt.zst`");
        print_ratio(
            &measure,
            &Samples::from_iter([bytes(&cost)]),
            recorders[index].0,
            &theirs,
            Some(1.0),
        );
    }
    Ok(())
}
