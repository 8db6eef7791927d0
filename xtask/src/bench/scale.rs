//! Every command that reads a trace, on three kinds of trace, each at two sizes ten times apart.

use std::process::Command;

use anyhow::Result;
use schedtrace_tests::{Finished, Process, run};

use super::analysis::{GROUP_BY, peak_mib};
use super::redis::Redis;
use super::table::print_ratio;
use super::whole_run::{MIB, alternate, milliseconds};
use super::{Bench, replay};

const FILES: [&str; 2] = ["small.fxt", "large.fxt"];
/// Ten times, and a fifth more for noise and for caches that no longer hold all threads.
const LINEAR: f64 = 12.0;

/// `FILE` is the trace, `POOL` a name that its threads share, and `OUT` a new file or folder.
const COMMANDS: [&str; 10] = [
    "report FILE",
    "report FILE --json",
    "report FILE --html OUT",
    "why FILE",
    "why FILE POOL",
    "query FILE SQL",
    "diff FILE FILE",
    "export FILE --to perfetto -o OUT",
    "export FILE --to parquet -o OUT",
    "export FILE --to folded -o OUT",
];

pub fn real(bench: &Bench) -> Result<()> {
    let lab = &bench.lab;
    let manifest = crate::root().join("Cargo.toml");
    let build = || {
        lab.shell("rm -rf built")?;
        let mut cargo = lab.command("cargo", "build --release -j 8 --target-dir built");
        cargo.arg("--manifest-path").arg(&manifest);
        Ok(cargo)
    };
    record_both(bench, build)?;
    time_commands(bench, "a build", "rustc", true)?;

    let redis = Redis::start(lab)?;
    record_both(bench, || Ok(redis.client(1_000_000_000)))?;
    drop(redis);
    time_commands(bench, "Redis", "redis-server", true)
}

pub fn made_up(bench: &Bench) -> Result<()> {
    replay::write(bench, FILES[0], 5_000, 2_000_000)?;
    replay::write(bench, FILES[1], 50_000, 20_000_000)?;
    time_commands(bench, "256 CPUs", "api", false)
}

/// Records the first 3 and the first 30 seconds of a load.
fn record_both(bench: &Bench, load: impl Fn() -> Result<Command>) -> Result<()> {
    for (file, seconds) in FILES.into_iter().zip([3, 30]) {
        let _load = Process::spawn(&mut load()?)?;
        bench.lab.record(file, &format!("--force --stacks -d {seconds}s"))?;
    }
    Ok(())
}

fn time_commands(bench: &Bench, title: &str, pool: &str, has_stacks: bool) -> Result<()> {
    let lab = &bench.lab;
    let mut sizes = Vec::new();
    for file in FILES {
        let sql = "SELECT (SELECT count(*) FROM sched) || ' runs of ' || count(*) FROM thread";
        let counts = run(lab.schedtrace(&format!("query {file} --format csv")).arg(sql))?;
        let counts = counts.success()?.stdout.lines().last().unwrap_or_default().replace('"', "");
        let bytes = lab.path(file).metadata()?.len() as f64;
        sizes.push((format!("{counts} threads in {:.0} MiB", bytes / MIB), bytes));
    }
    let growth = sizes[1].1 / sizes[0].1;
    bench.note(format!("{title}: {}, and {}.", sizes[0].0, sizes[1].0));

    for line in COMMANDS.into_iter().filter(|line| has_stacks || !line.contains("folded")) {
        let command = |file| {
            // A child's peak counts our memory at its fork, so large outputs must not reach us.
            let mut command = lab.command("sh", "-c");
            command.args([r#"exec schedtrace "$@" >/dev/null"#, "sh"]);
            command.args(line.split(' ').map(|word| match word {
                "FILE" => file,
                "POOL" => pool,
                "SQL" => GROUP_BY,
                "OUT" => "out",
                word => word,
            }));
            command.args(line.contains("OUT").then_some("--force"));
            command
        };
        lab.shell("rm -rf out")?;
        let [small, large]: [Vec<Finished>; 2] = alternate(bench, FILES.map(command))?;
        let target = Some(LINEAR * growth / 10.0);
        let measure = format!("{title}: `{line}`: ms");
        print_ratio(&measure, &milliseconds(&large), "the small", &milliseconds(&small), target);
        let measure = "the same: peak MiB";
        print_ratio(measure, &peak_mib(&large), "the small", &peak_mib(&small), target);
    }
    Ok(())
}
