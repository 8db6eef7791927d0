//! `schedtrace diff`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};

use super::values::parse_count;
use crate::analysis::{diff, summary};
use crate::output;
use crate::timeline::Nanos;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier or healthy trace
    before: PathBuf,

    /// The trace to compare with it
    after: PathBuf,

    /// Print every pool of threads, as JSON
    #[arg(long)]
    json: bool,

    /// Findings and pools to show
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_count::<usize>, conflicts_with = "json")]
    top: usize,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let paths = [&*args.before, &*args.after];
    ensure!(paths != [Path::new("-"); 2], "only one of the traces can come from stdin");
    let read =
        |path| summary::of_file(path, &summary::Request { rows: Some(0), ..Default::default() });
    let (before, after) = std::thread::scope(|scope| {
        let before = scope.spawn(|| read(paths[0]));
        let after = read(paths[1]);
        anyhow::Ok((before.join().map_err(|_| anyhow!("the reader failed"))??, after?))
    })?;
    for (path, summary) in paths.into_iter().zip([&before, &after]) {
        let name = crate::fxt::input_name(path);
        ensure!(
            summary.duration_ns > Nanos::ZERO,
            "{name} covers no time, so it cannot be compared"
        );
    }
    let diff = diff::compare(&before, &after);
    super::print(|out| match args.json {
        true => output::json::write(out, &diff),
        false => out.write_all(output::diff(&diff, paths, args.top).as_bytes()),
    })?;
    Ok(ExitCode::SUCCESS)
}
