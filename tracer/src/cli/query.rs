//! `schedtrace query`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::analysis::sql::{Database, Rows, Script};
use crate::output::rows::{Format, Printer};

#[derive(clap::Args)]
#[command(after_help = "\
Tables, with Perfetto's names: thread_state, sched, thread, process, cpu, counter, slice, args, \
track, gap, stats, metadata; from sampled sources, thread_usage and state_sample.
`PRAGMA table_info(sched)` lists a table's columns. Times are nanoseconds.

Example:
  schedtrace query run.fxt \"SELECT name, state, sum(dur) / 1e6 AS ms
    FROM thread_state JOIN thread USING (utid) GROUP BY utid, state ORDER BY ms DESC LIMIT 10\"")]
pub struct Args {
    /// The trace: .fxt, .fxt.gz or .fxt.zst, or - for stdin
    file: PathBuf,

    /// SQLite statements, or a file that holds them. Without it, or with -, they are read from stdin
    #[arg(allow_hyphen_values = true)]
    sql: Option<OsString>,

    /// How to print the results
    #[arg(long, value_enum, default_value = "table")]
    format: Format,

    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let is_swapped = !args.file.exists() && args.file.as_os_str().as_bytes().contains(&b' ');
    let has_other_file = args.sql.as_ref().is_some_and(|sql| Path::new(sql).is_file());
    ensure!(
        !(is_swapped && has_other_file),
        "there is no such trace; it comes first, and then the SQL"
    );
    let script = Script::parse(&sql(&args)?)?;
    let rows = Rows::of_file(&args.file)?;
    rows.caveats.iter().for_each(super::notify);
    let database = Database::new(rows)?;
    let format = if args.json { Format::Json } else { args.format };
    let mut outcome = Ok(());
    super::print(|out| {
        if let Err(error) = database.run(&script, &mut Printer::new(out, format)) {
            outcome = Err(error.downcast::<io::Error>().map_or_else(Ok, Err)?);
        }
        Ok(())
    })?;
    outcome.map(|()| ExitCode::SUCCESS)
}

fn sql(args: &Args) -> Result<Vec<u8>> {
    let read = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        source.take(Script::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let Some(argument) = args.sql.as_ref().filter(|&sql| sql != "-") else {
        ensure!(args.file != Path::new("-"), "the trace and the SQL cannot both come from stdin");
        let is_forgotten = args.sql.is_none() && io::stdin().is_terminal();
        ensure!(!is_forgotten, "give the SQL after the trace's name, or a file that holds it");
        return read(&mut io::stdin()).context("cannot read the SQL from standard input");
    };
    let (path, bytes) = (Path::new(argument), argument.as_bytes());
    let is_one_word = !bytes.iter().any(|byte| byte.is_ascii_whitespace() || b"*;(".contains(byte));
    ensure!(!(is_one_word && bytes.starts_with(b"-")), "there is no option {}", path.display());
    if path.exists() || is_one_word && (bytes.contains(&b'.') || bytes.contains(&b'/')) {
        let sql = File::open(path).and_then(|mut file| read(&mut file));
        return sql.with_context(|| format!("cannot read {}", path.display()));
    }
    Ok(bytes.into())
}
