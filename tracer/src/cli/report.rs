//! `schedtrace report`.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::values::{parse_count, parse_pid};
use crate::analysis::overview::OverviewBuilder;
use crate::analysis::{Bounds, summary};
use crate::output::{self, export, html};
use crate::timeline::Pid;

#[derive(clap::Args)]
pub struct Args {
    /// The trace: .fxt, .fxt.gz or .fxt.zst, or - for stdin
    file: PathBuf,

    #[command(flatten)]
    bounds: Bounds,

    /// Only this thread: a tid, a name, or a pool such as 'worker-*'. Repeat it for more
    #[arg(short, long, value_name = "THREAD")]
    thread: Vec<OsString>,

    /// Only the threads of this process. Repeat it for more
    #[arg(short, long, value_delimiter = ',', value_parser = parse_pid)]
    pid: Vec<u32>,

    /// Print every figure of every thread, as JSON
    #[arg(long)]
    json: bool,

    /// Write one page with charts, which needs no network, to OUT or to - for stdout
    #[arg(long, value_name = "OUT", conflicts_with_all = ["json", "top", "all"])]
    html: Option<PathBuf>,

    /// Replace OUT if it exists
    #[arg(long, requires = "html")]
    force: bool,

    /// Rows in each table
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_count::<usize>, conflicts_with_all = ["all", "json"])]
    top: usize,

    /// Show every row
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let filter = summary::Filter {
        threads: args.thread.iter().map(|thread| thread.as_bytes().into()).collect(),
        pids: args.pid.iter().copied().map(Pid).collect(),
    };
    let rows = (!args.all && !args.json).then_some(args.top);
    let request = summary::Request { bounds: args.bounds, filter, rows };
    if let Some(out) = &args.html {
        return page(
            &args.file,
            summary::Request { rows: Some(html::ROWS), ..request },
            out,
            args.force,
        );
    }
    let summary = summary::of_file(&args.file, &request)?;
    summary.fault.iter().for_each(super::notify);
    super::print(|out| match args.json {
        true => output::json::write(out, &output::ReportJson::of(&summary)),
        false => out.write_all(output::report(&summary, rows).as_bytes()),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn page(
    file: &Path,
    request: summary::Request,
    out: &Path,
    force: bool,
) -> anyhow::Result<ExitCode> {
    export::write(file, out, force, |out| {
        let mut builder = OverviewBuilder::default();
        let summary = summary::of_file_with(file, &request, &mut builder)?;
        summary.fault.iter().for_each(super::notify);
        let page = html::page(&summary, &builder.finish(&summary, html::ROWS))?;
        Ok(out.write_all(page.as_bytes())?)
    })?;
    Ok(ExitCode::SUCCESS)
}
