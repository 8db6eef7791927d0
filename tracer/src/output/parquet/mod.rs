//! `query`'s tables as Parquet files, in a folder that many traces share. `docs/fleet.md` describes
//! it.

mod chunk;
mod folder;
mod parallel;
mod table;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::folder::Folder;
use self::table::TableWriter;
use super::file::{Draft, cannot_write, uninterrupted};
use crate::analysis::sql::{Survey, TABLES};
use crate::fxt;
use crate::invoker::Invoker;
use crate::timeline::Timestamp;

pub struct Exported {
    pub trace_id: String,
    pub bytes: u64,
    /// What a reader of the tables should know, one sentence each.
    pub caveats: Vec<String>,
}

/// What tells a trace's rows from those of other traces.
struct Origin {
    host: Option<String>,
    trace_id: String,
    start: Timestamp,
    wall_offset_ns: Option<i64>,
}

/// Adds `trace` to the data set in `folder`, or replaces it there. The trace `-` is standard input.
pub fn export(trace: &Path, folder: &Path) -> Result<Exported> {
    ensure!(folder != Path::new("-"), "Parquet files go into a folder, not to stdout");
    ensure!(!folder.as_os_str().is_empty(), "the output path is empty");
    let invoker = Invoker::detect()?;
    let name = fxt::input_name(trace);
    let (survey, source) = survey(trace).with_context(|| format!("cannot read {name}"))?;
    write(survey, source, folder, &invoker).map_err(|error| cannot_write(folder, &invoker, &error))
}

/// Reads the trace once, and returns the same bytes for a second reading.
fn survey(trace: &Path) -> Result<(Survey, impl Read + use<>)> {
    let mut file = fxt::open(trace)?;
    let survey = if file.metadata()?.is_file() && file.stream_position()? == 0 {
        Survey::of(&file)?
    } else {
        let copy = tempfile::tempfile().context("cannot make a temporary copy")?;
        let source = std::mem::replace(&mut file, copy);
        Survey::of(Tee { source, copy: &file })?
    };
    // A recorder may still be adding to it.
    let len = file.stream_position()?;
    file.rewind()?;
    Ok((survey, file.take(len)))
}

/// Copies no more than is read, so an endless stream that is no trace fills no disk.
struct Tee<'a> {
    source: File,
    copy: &'a File,
}

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        self.copy.write_all(&buffer[..len]).map(|()| len)
    }
}

fn write(
    survey: Survey,
    source: impl Read + Send,
    folder: &Path,
    invoker: &Invoker,
) -> Result<Exported> {
    let (origin, caveats) = (Origin::of(&survey), survey.caveats().to_vec());
    let (folder, drafts) = invoker.act(|| {
        let folder = Folder::create(folder)?;
        let drafts = TABLES.iter().map(|table| folder.draft(table)).collect::<Result<Vec<_>>>()?;
        Ok((folder, drafts))
    })?;
    let start =
        |(table, draft): (_, &Draft)| TableWriter::new(table, &origin, draft.file.try_clone()?);
    let mut writers: Vec<_> = TABLES.iter().zip(&drafts).map(start).collect::<Result<_>>()?;
    survey.stream(source, |table, rows| {
        let mut own = writers.iter_mut().filter(|writer| writer.table.name == table.name);
        own.try_for_each(|writer| writer.write(rows))
    })?;
    writers.into_iter().try_for_each(TableWriter::finish)?;
    let bytes = uninterrupted(|| invoker.act(|| folder.publish(&origin.trace_id, drafts)))?;
    Ok(Exported { trace_id: origin.trace_id, bytes, caveats })
}

impl Origin {
    fn of(Survey { trace, digest, .. }: &Survey) -> Self {
        let mut origin = Self {
            host: trace.host.clone(),
            trace_id: format!("{digest:016x}"),
            start: trace.ts,
            wall_offset_ns: trace.wall_offset_ns,
        };
        if let Some(micros) = origin.wall_time_of_start()
            && let Ok(start) = jiff::Timestamp::from_microsecond(micros)
        {
            origin.trace_id = format!("{}-{digest:016x}", start.strftime("%Y%m%dT%H%M%SZ"));
        }
        origin
    }

    /// Microseconds since the Unix epoch: Spark reads no finer timestamp.
    fn wall_time(&self, ts: i64) -> Option<i64> {
        Some(ts.checked_add(self.wall_offset_ns?)?.div_euclid(1000))
    }

    fn wall_time_of_start(&self) -> Option<i64> {
        self.wall_time(self.start.0.try_into().ok()?)
    }
}
