//! Perfetto's own trace processor.

use std::io::{BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::rpc::{self, CellsBatch, QueryArgs, Rpc};

/// A trace processor with one trace loaded. Loading FXT takes it time quadratic in the number of
/// wakeups, so keep files under 80,000 switches.
pub struct Perfetto {
    node: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    sent: i64,
}

impl Perfetto {
    pub fn load(trace: &Path) -> Result<Self> {
        let bytes = std::fs::read(trace).with_context(|| format!("{}", trace.display()))?;
        let mut node = Command::new("node")
            .arg(super::script("trace-processor.mjs"))
            .arg(super::tool("trace-processor")?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start `node`")?;
        let requests = node.stdin.take().context("no stdin")?;
        let replies = BufReader::new(node.stdout.take().context("no stdout")?);
        let mut perfetto = Self { node, requests, replies, sent: 0 };

        for chunk in bytes.chunks(1 << 20) {
            let append = Rpc { append_trace_data: Some(chunk.to_vec()), ..Rpc::default() };
            perfetto.send(rpc::APPEND_TRACE_DATA, append)?;
            check(&perfetto.receive()?.append_result.unwrap_or_default().error)?;
        }
        perfetto.send(rpc::FINALIZE_TRACE_DATA, Rpc::default())?;
        check(&perfetto.receive()?.finalize_data_result.unwrap_or_default().error)?;
        Ok(perfetto)
    }

    /// Loads a trace, and fails if Perfetto counts any error or finds no scheduling in it.
    pub fn load_cleanly(trace: &Path) -> Result<Self> {
        let mut perfetto = Self::load(trace)?;
        let errors: Vec<(String, i64)> = perfetto
            .rows("SELECT name, value FROM stats WHERE value > 0 AND severity != 'info'")?;
        ensure!(errors.is_empty(), "Perfetto counts errors in {}: {errors:?}", trace.display());
        for table in ["sched", "thread_state"] {
            let rows: u64 = perfetto.value(&format!("SELECT count(*) FROM {table}"))?;
            ensure!(rows > 0, "Perfetto finds no `{table}` rows in {}", trace.display());
        }
        Ok(perfetto)
    }

    /// The result's rows, each as a tuple or a struct whose fields are in the columns' order.
    pub fn rows<Row: DeserializeOwned>(&mut self, sql: &str) -> Result<Vec<Row>> {
        let query_args = Some(QueryArgs { sql_query: sql.to_owned() });
        self.send(rpc::QUERY_STREAMING, Rpc { query_args, ..Rpc::default() })?;
        let (mut width, mut cells) = (1, Vec::new());
        loop {
            let result = self.receive()?.query_result.context("no query result")?;
            check(&result.error).with_context(|| sql.to_owned())?;
            width = width.max(result.column_names.len());
            for batch in &result.batch {
                append_cells(batch, &mut cells)?;
            }
            if result.batch.last().is_some_and(|batch| batch.is_last_batch) {
                break;
            }
        }
        let parse = |row: &[Value]| Row::deserialize(Value::from(row));
        cells
            .chunks(width)
            .map(|row| parse(row).with_context(|| format!("{sql}: {row:?}")))
            .collect()
    }

    /// The result of a query for one row of one column.
    pub fn value<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T> {
        match <[(T,); 1]>::try_from(self.rows(sql)?) {
            Ok([(value,)]) => Ok(value),
            Err(rows) => bail!("{sql}: {} rows, not one", rows.len()),
        }
    }

    fn send(&mut self, method: i32, arguments: Rpc) -> Result<()> {
        let message = Rpc { seq: Some(self.sent), request: Some(method), ..arguments };
        self.sent += 1;
        self.requests.write_all(&[rpc::FRAME_TAG])?;
        Ok(self.requests.write_all(&message.encode_length_delimited_to_vec())?)
    }

    fn receive(&mut self) -> Result<Rpc> {
        ensure!(self.read_byte()? == rpc::FRAME_TAG, "the trace processor's reply is garbled");
        let mut length = vec![self.read_byte()?];
        while length[length.len() - 1] >= 0x80 {
            length.push(self.read_byte()?);
        }
        let mut message = vec![0; prost::decode_length_delimiter(&length[..])?];
        self.replies.read_exact(&mut message)?;
        let reply = Rpc::decode(&message[..])?;
        check(reply.fatal_error())?;
        Ok(reply)
    }

    fn read_byte(&mut self) -> Result<u8> {
        let mut byte = [0];
        self.replies.read_exact(&mut byte).context("the trace processor died")?;
        Ok(byte[0])
    }
}

impl Drop for Perfetto {
    fn drop(&mut self) {
        let _ = self.node.kill();
        let _ = self.node.wait();
    }
}

fn check(error: &str) -> Result<()> {
    ensure!(error.is_empty(), "Perfetto: {error}");
    Ok(())
}

fn append_cells(batch: &CellsBatch, cells: &mut Vec<Value>) -> Result<()> {
    let mut integers = batch.varint_cells.iter().copied();
    let mut floats = batch.float64_cells.iter().copied();
    let mut strings = batch.string_cells.split(|&byte| byte == 0).map(String::from_utf8_lossy);
    for &kind in &batch.cells {
        let cell = match kind {
            rpc::CELL_NULL => Some(Value::Null),
            rpc::CELL_VARINT => integers.next().map(Value::from),
            rpc::CELL_FLOAT64 => floats.next().map(Value::from),
            rpc::CELL_STRING => strings.next().map(Value::from),
            _ => bail!("cell type {kind} is not supported: select a blob through hex()"),
        };
        cells.push(cell.context("a batch is short of cells")?);
    }
    Ok(())
}
