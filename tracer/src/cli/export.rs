//! `schedtrace export`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::output::{export, folded, parquet, perfetto};

#[derive(clap::Args)]
pub struct Args {
    /// The trace: .fxt, .fxt.gz or .fxt.zst, or - for stdin
    file: PathBuf,

    /// The format to write
    #[arg(long, value_enum, ignore_case = true, value_name = "FORMAT")]
    to: Format,

    /// Where to write it, or - for stdout. A name that ends in .gz or .zst is compressed. For
    /// parquet, a folder that many traces can share
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Replace OUT if it exists. Parquet needs no --force: it replaces only the same trace's files
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Perfetto's protobuf, with all the detail that its UI can show
    Perfetto,
    /// The tables of `query`, for DuckDB, Spark and the like
    Parquet,
    /// Off-CPU stacks and their nanoseconds, for flame graph tools
    Folded,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { file, output, force, .. } = &args;
    let notices = match args.to {
        Format::Perfetto => export::write(file, output, *force, |out| perfetto::export(file, out))?,
        Format::Parquet => {
            let parquet::Exported { trace_id, bytes, mut caveats } = parquet::export(file, output)?;
            let (size, folder) = (bytesize::ByteSize(bytes), output.display());
            caveats.push(format!("wrote trace {trace_id} to {folder} ({size})"));
            caveats
        }
        Format::Folded => export::write(file, output, *force, |out| folded::export(file, out))?,
    };
    notices.iter().for_each(super::notify);
    Ok(ExitCode::SUCCESS)
}
