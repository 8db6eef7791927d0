//! Programs to trace. Each prints what the kernel and its own clock say of its threads.
//!
//! To add one, write a module whose `Options::spawn` adds threads to the [`Crew`], and list it here.

mod batches;
mod bursts;
mod churn;
mod crew;
mod exec;
mod ping_pong;
mod relay;
mod server;
mod sleeper;
mod slowdowns;
mod spinner;
mod stall;
mod yielders;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crew::Crew;

#[derive(Parser)]
#[command(about = "Programs to trace. Each prints its threads' truth as JSON lines")]
struct Cli {
    #[command(flatten)]
    shared: crew::Options,
    #[command(subcommand)]
    workload: Workload,
}

#[derive(Subcommand)]
enum Workload {
    /// Two threads, NAME-0 and NAME-1, pass a byte through pipes
    PingPong(ping_pong::Options),
    /// Many threads sleep for milliseconds and work for microseconds
    Server(server::Options),
    /// Forks processes, NAME-0, NAME-1 and so on, that exit at once
    Churn(churn::Options),
    /// Never sleeps
    Spinner(spinner::Options),
    /// Two threads, NAME-0 and NAME-1, yield to each other
    Yielders(yielders::Options),
    /// Only sleeps
    Sleeper(sleeper::Options),
    /// Computes for milliseconds and sleeps in turn
    Bursts(bursts::Options),
    /// Calls exec from a second thread, and prints nothing
    Exec(exec::Options),
    /// Processes that each wait for the next, of which the last computes
    Relay(relay::Options),
    /// `hog` keeps `victim` off its CPU for 30 ms, on cue, beside eight tickers. All are real-time
    Stall(stall::Options),
    #[command(flatten)]
    Slowdown(slowdowns::Slowdown),
}

fn main() -> Result<()> {
    let Cli { shared, workload } = Cli::parse();
    let mut crew = Crew::new(shared);
    match workload {
        Workload::PingPong(options) => options.spawn(&mut crew),
        Workload::Server(options) => options.spawn(&mut crew),
        Workload::Churn(options) => options.spawn(&mut crew),
        Workload::Spinner(options) => options.spawn(&mut crew),
        Workload::Yielders(options) => options.spawn(&mut crew),
        Workload::Sleeper(options) => options.spawn(&mut crew),
        Workload::Bursts(options) => options.spawn(&mut crew),
        Workload::Exec(options) => options.spawn(&mut crew),
        Workload::Relay(options) => options.spawn(&mut crew),
        Workload::Stall(options) => options.spawn(&mut crew),
        Workload::Slowdown(slowdown) => slowdown.spawn(&mut crew),
    }?;
    crew.finish()
}
