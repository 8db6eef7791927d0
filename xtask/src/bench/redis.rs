//! A real server under load on loopback, and what each recorder costs it.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use anyhow::{Context, Result};
use schedtrace_tests::{Lab, Process, run};

use super::table::{Samples, print_ratio};
use super::{Bench, WORKLOAD_CPU};

/// Few clients make a switch for nearly every request, which is the worst case for a recorder.
const CLIENTS: u32 = 4;

pub struct Redis<'a> {
    lab: &'a Lab,
    port: u16,
    _server: Process,
}

#[derive(Clone, Copy)]
struct Service {
    requests_a_second: f64,
    p99_us: f64,
}

impl<'a> Redis<'a> {
    pub fn start(lab: &'a Lab) -> Result<Self> {
        // Debian's `redis-server` is this link, and a service that nobody asked for.
        crate::setup::program("redis-benchmark", "redis-tools")?;
        lab.shell("ln -sf \"$(command -v redis-check-rdb)\" redis-server")?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut command = pinned(lab, &format!("./redis-server --bind 127.0.0.1 --port {port}"));
        let server = Process::spawn(command.args(["--save", ""]))?;
        server.wait_for("its port", |_| Ok(TcpStream::connect(("127.0.0.1", port)).is_ok()))?;
        Ok(Self { lab, port, _server: server })
    }

    pub fn client(&self, requests: u32) -> Command {
        let load = format!("-c {CLIENTS} -n {requests} -t set -r 100000 --csv");
        pinned(self.lab, &format!("redis-benchmark -h 127.0.0.1 -p {} {load}", self.port))
    }

    fn serve(&self) -> Result<Service> {
        let csv = run(&mut self.client(100_000))?.success()?.stdout.replace('"', "");
        let mut rows = csv.lines().map(|line| line.split(','));
        let columns: Vec<_> = rows.next().into_iter().flatten().zip(rows.flatten()).collect();
        let figure = |wanted| {
            let column = columns.iter().find(|(name, _)| *name == wanted);
            anyhow::Ok(column.context("redis-benchmark's columns have changed")?.1.parse::<f64>()?)
        };
        Ok(Service { requests_a_second: figure("rps")?, p99_us: figure("p99_latency_ms")? * 1e3 })
    }
}

fn pinned(lab: &Lab, command: &str) -> Command {
    lab.command("taskset", &format!("--cpu-list {WORKLOAD_CPU} {command}"))
}

pub fn measure(bench: &Bench) -> Result<()> {
    let redis = Redis::start(&bench.lab)?;
    redis.serve()?;
    let mut recorders = vec![("schedtrace", bench.ours("trace.fxt"))];
    recorders.extend(bench.others());
    // By recorder: each run untraced, and then traced.
    let mut pairs = vec![Vec::new(); recorders.len()];
    for _ in 0..bench.runs {
        for ((name, recorder), pairs) in recorders.iter().zip(&mut pairs) {
            let untraced = redis.serve()?;
            let (traced, cost) = recorder.record(&bench.lab, || redis.serve())?;
            bench.note_loss(name, "Redis", &cost);
            pairs.push([untraced, traced]);
        }
    }
    let untraced = |figure: fn(&Service) -> f64| -> Samples {
        pairs.iter().flatten().map(|[untraced, _]| figure(untraced)).collect()
    };
    bench.note(format!(
        "Untraced, Redis serves {} requests a second, with a p99 of {} µs.",
        untraced(|service| service.requests_a_second),
        untraced(|service| service.p99_us),
    ));
    let compare = |measure: &str, loss: fn(&[Service; 2]) -> f64| {
        let losses = |pairs: &[[Service; 2]]| pairs.iter().map(loss).collect::<Samples>();
        for ((name, _), theirs) in recorders.iter().zip(&pairs).skip(1) {
            print_ratio(measure, &losses(&pairs[0]), name, &losses(theirs), Some(0.5));
        }
    };
    compare("Redis: % of throughput lost", |[untraced, traced]| {
        100.0 * (1.0 - traced.requests_a_second / untraced.requests_a_second)
    });
    compare("Redis: µs added to p99", |[untraced, traced]| traced.p99_us - untraced.p99_us);
    Ok(())
}
