//! The SQL engines that read a fleet's Parquet files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::{script, tool};
use crate::{Lab, run};

pub type Row = Map<String, Value>;

#[derive(Clone, Copy)]
pub enum Engine {
    DuckDb,
    /// `cargo xtask spark` installs it.
    Spark,
}

impl Engine {
    /// Runs the statements of `setup` and then the `queries` in the lab's folder, and returns the
    /// rows of each query. All have a column `wall_time`, which comes in microseconds.
    pub fn rows(self, lab: &Lab, setup: &str, queries: &[String]) -> Result<Vec<Vec<Row>>> {
        let first = match self {
            Self::DuckDb => duckdb(lab, setup, queries)?,
            Self::Spark => spark(lab, setup, queries)?,
        };
        let read = |number| json_lines(&fs::read_to_string(lab.path(&format!("{number}.json")))?);
        (first..first + queries.len()).map(read).collect()
    }
}

fn json_lines(text: &str) -> Result<Vec<Row>> {
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// Returns the number of the first query's file, as does `spark`.
fn duckdb(lab: &Lab, setup: &str, queries: &[String]) -> Result<usize> {
    let mut sql = format!("SET autoinstall_known_extensions = false; {setup}");
    for (number, query) in queries.iter().enumerate() {
        let columns = "* REPLACE (epoch_us(wall_time) AS wall_time)";
        sql += &format!("COPY (SELECT {columns} FROM ({query})) TO '{number}.json';");
    }
    run(lab.command(tool("duckdb/bin/duckdb")?, "-no-init -bail -c").arg(sql))?.success()?;
    Ok(0)
}

fn spark(lab: &Lab, setup: &str, queries: &[String]) -> Result<usize> {
    let setup: Vec<_> = setup.trim().split_terminator(';').map(String::from).collect();
    fs::write(lab.path("statements.json"), serde_json::to_vec(&[&setup, queries].concat())?)?;
    // Its ports have no password, so they open where nothing else can reach them.
    let mut command = lab.command("unshare", "--net sh -ec");
    command.args(["ip link set lo up; exec \"$@\" statements.json", "sh"]);
    command.arg(tool("spark/bin/python")?).arg(script("spark_sql.py"));
    command.envs([("SPARK_LOCAL_IP", "127.0.0.1"), ("SPARK_LOCAL_HOSTNAME", "localhost")]);
    command.env("SPARK_SCALA_VERSION", "2.13").env("SPARK_WORKER_DIR", lab.path("work"));
    let processes = serde_json::from_str(&run(&mut command)?.success()?.stdout)?;
    check_executors(lab, &processes)?;
    Ok(setup.len())
}

/// By Spark's own log, two executors read the files, and by /proc, each was a process of its own.
fn check_executors(lab: &Lab, processes: &BTreeMap<u32, String>) -> Result<()> {
    let log = lab.path("events").read_dir()?.flatten();
    let log = log.filter(|file| !file.file_name().as_encoded_bytes().starts_with(b".")).last();
    let events = json_lines(&fs::read_to_string(log.context("Spark left no log")?.path())?)?;
    let readers: BTreeSet<_> = (events.iter())
        .filter(|event| event["Event"] == "SparkListenerTaskEnd")
        .filter(|task| task["Task Metrics"]["Input Metrics"]["Records Read"].as_u64() > Some(0))
        .filter_map(|task| task["Task Info"]["Executor ID"].as_str())
        .collect();
    ensure!(readers.len() == 2, "the files were read by {readers:?}");
    let find = |words: &str| {
        let found = processes.iter().find(|(_, command)| command.contains(words));
        found.map(|(pid, _)| pid).with_context(|| format!("no process has `{words}`"))
    };
    let mut pids = BTreeSet::from([find("SparkSubmit ")?]);
    println!("Spark's driver was process {pids:?}");
    for executor in readers {
        let pid = find(&format!("--executor-id {executor} "))?;
        ensure!(pids.insert(pid), "executor {executor} shared process {pid}");
        println!("Executor {executor} read Parquet files, and was process {pid}");
    }
    Ok(())
}
