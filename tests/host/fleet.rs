//! `export --to parquet`, judged by the engines that read it.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use schedtrace_tests::judge::{Engine, Row};
use schedtrace_tests::{Lab, run};
use serde_json::Value;

const MANUAL: &str = include_str!("../../docs/fleet.md");
/// It has gaps, throttling and migrations.
const FIXTURE: &[u8] = include_bytes!("../../tracer/fixtures/version-1.fxt.zst");
const HOSTILE_HOST: &str = "../../b'é/";

/// A trace in the data set.
struct Member {
    file: &'static str,
    trace_id: String,
}

/// The manual's set-up for DuckDB and for Spark, and its query.
fn documented() -> [&'static str; 3] {
    let blocks = MANUAL.split("```sql\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.collect::<Vec<_>>().try_into().expect("the manual has three blocks of SQL")
}

fn names(lab: &Lab, folder: &str) -> Result<BTreeSet<String>> {
    let entries = fs::read_dir(lab.path(folder))?;
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

/// Each trace is exported into a folder of its own, and those are copied together. Then each is
/// exported there once more, from a pipe.
fn gather(lab: &Lab, rounds: u32) -> Result<Vec<Member>> {
    let ping_pong = format!("-- workload ping-pong --cpus 0 --rounds {rounds}");
    let spinners = "-- workload spinner --threads 3 --cpus 0 -d 300ms";
    for (host, arguments) in [
        ("alpha", format!("-o alpha.fxt {ping_pong}")),
        (HOSTILE_HOST, format!("-o beta.fxt.zst --enqueue {spinners}")),
        ("alpha", "-o sampled.fxt --source proc --interval 20ms -- sleep 0.3".into()),
    ] {
        let script =
            format!("printf %s \"$0\" >/proc/sys/kernel/hostname; schedtrace record {arguments}");
        run(lab.command("unshare", "--uts sh -ec").args([&script, host]))?.success()?;
    }
    fs::write(lab.path("fixture.fxt.zst"), FIXTURE)?;
    fs::write(lab.path("other.fxt"), crate::query::another_writers_file())?;
    let export = |file| {
        lab.shell(&format!(
            "schedtrace export {file} --to parquet -o {file}.out
             mkdir -p fleet; cp -r {file}.out/* fleet
             cat {file} | schedtrace export - --to parquet -o fleet"
        ))?;
        let name = names(lab, &format!("{file}.out/sched"))?.pop_first().context("no file")?;
        Ok(Member { file, trace_id: name.replace(".parquet", "") })
    };
    ["alpha.fxt", "beta.fxt.zst", "sampled.fxt", "fixture.fxt.zst", "other.fxt"]
        .map(export)
        .into_iter()
        .collect()
}

impl Member {
    /// Runs `sql` with `query`, where `table`s stand under their names as the manual describes them.
    fn query(&self, lab: &Lab, tables: &[&str], sql: &str) -> Result<Vec<Row>> {
        let mut script = String::new();
        for &table in tables {
            let source = if ["args", "track"].contains(&table) { "_" } else { "" };
            let timeless =
                ["thread", "process", "cpu", "args", "track", "stats", "metadata", "trace_bounds"];
            let ts = if timeless.contains(&table) { "(SELECT start FROM origin)" } else { "ts" };
            script += &format!(
                "CREATE TEMP VIEW {table} AS SELECT (SELECT host FROM origin) AS host, '{}' AS trace_id,
                   ({ts} + (SELECT wall_offset FROM origin)) / 1000 AS wall_time, * FROM main.{source}{table};",
                self.trace_id
            );
        }
        let origin = "CREATE TABLE origin AS SELECT trace_start() AS start,
            (SELECT str_value FROM metadata WHERE name = 'host') AS host,
            (SELECT int_value FROM metadata WHERE name = 'wall_offset_ns') AS wall_offset;";
        let mut query = lab.schedtrace(&format!("query {} --json", self.file));
        Ok(serde_json::from_str(
            &run(query.arg([origin, &script, sql].concat()))?.success()?.stdout,
        )?)
    }
}

fn assert_same_rows(table: &str, found: &[Row], expected: &[Row]) -> Result<()> {
    assert!(!expected.is_empty(), "no trace has rows in {table}");
    let sorted = |rows: &[Row]| {
        let mut lines = rows.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        lines.sort_unstable();
        anyhow::Ok(lines)
    };
    assert_eq!(found.len(), expected.len(), "rows in {table}");
    for (found, expected) in sorted(found)?.iter().zip(&sorted(expected)?) {
        assert_eq!(found, expected, "in {table}");
    }
    Ok(())
}

fn matches_query(engine: Engine) -> Result<()> {
    let lab = Lab::new()?;
    // That is more than one row group.
    let members = gather(&lab, 24_000)?;
    let [duckdb_setup, spark_setup, worst] = documented();
    let (setup, whole): (_, fn(&String) -> String) = match engine {
        Engine::DuckDb => (duckdb_setup, |table| format!("FROM 'fleet/{table}/*.parquet'")),
        Engine::Spark => (spark_setup, |table| format!("SELECT * FROM parquet.`fleet/{table}`")),
    };
    let tables = names(&lab, "fleet")?;
    let mut queries: Vec<_> = tables.iter().map(whole).collect();
    queries.push(worst.trim_end().trim_end_matches(';').into());
    let mut results = engine.rows(&lab, setup, &queries)?;

    let mut expected = Vec::new();
    for member in &members {
        let own = member.query(&lab, &["thread_state", "thread"], worst)?;
        if member.file != "sampled.fxt" && member.file != "other.fxt" {
            let report: Value = lab.trace(member.file).json("report", "")?;
            assert_eq!(
                own[0]["wait_ns"], report["total"]["cpu_wait"]["worst_ns"],
                "{}",
                member.file
            );
        }
        expected.extend(own);
    }
    let order = |row: &Row| (row["wait_ns"].as_i64().map(|it| -it), row["trace_id"].to_string());
    expected.sort_by_key(order);
    assert_eq!(results.pop().context("no result")?, expected[..10]);

    let hosts: BTreeSet<_> = results.iter().flatten().map(|row| row["host"].as_str()).collect();
    assert!(hosts.is_superset(&[Some("alpha"), Some(HOSTILE_HOST), None].into()), "{hosts:?}");
    let offered = members[0].query(
        &lab,
        &[],
        "SELECT ltrim(name, '_') AS name FROM sqlite_schema WHERE sql LIKE 'CREATE VIRTUAL%'",
    )?;
    assert_eq!(
        tables,
        offered.iter().filter_map(|row| row["name"].as_str()).map(String::from).collect()
    );
    for (table, found) in tables.iter().zip(&results) {
        assert_eq!(names(&lab, &format!("fleet/{table}"))?.len(), members.len());
        let mut expected = Vec::new();
        for member in &members {
            expected.extend(member.query(&lab, &[table], &format!("SELECT * FROM {table}"))?);
        }
        assert_same_rows(table, found, &expected)?;
    }
    Ok(())
}

/// For several hosts' traces, DuckDB finds `query`'s rows in every table, and the same worst waits.
#[test]
fn duckdb_matches_query() -> Result<()> {
    let outcome = matches_query(Engine::DuckDb);
    // A child's peak memory starts at this process's present size, and later tests measure that.
    // SAFETY: it only hands free memory back to the kernel.
    unsafe { libc::malloc_trim(0) };
    outcome
}

/// So does Spark, with executors in other processes.
#[test]
#[ignore = "`cargo xtask spark` runs it"]
fn spark_matches_query() -> Result<()> {
    matches_query(Engine::Spark)
}

/// A trace three times as long takes no more memory, whereas `query` takes much more.
#[test]
fn memory_does_not_grow_with_the_trace() -> Result<()> {
    let lab = Lab::new()?;
    let peaks = |rounds: u32| {
        let file = format!("{rounds}.fxt");
        lab.record(&file, &format!("-- workload ping-pong --cpus 0 --rounds {rounds}"))?;
        let peak = |arguments: String| {
            anyhow::Ok(run(&mut lab.schedtrace(&arguments))?.success()?.peak_rss_bytes)
        };
        let export = peak(format!("export {file} --to parquet -o fleet"))?;
        anyhow::Ok([export, peak(format!("query {file} VALUES(1)"))?].map(|bytes| bytes as i64))
    };
    let ([export, query], [long_export, long_query]) = (peaks(130_000)?, peaks(390_000)?);
    assert!(
        long_export - export < (long_query - query) / 4,
        "{export} {long_export} {query} {long_query}"
    );
    Ok(())
}

/// Bad input gets one line that names the cause, and a bad trace leaves no folder.
#[test]
fn refusals_name_their_cause() -> Result<()> {
    let lab = Lab::new()?;
    fs::write(lab.path("good.fxt"), FIXTURE)?;
    fs::write(lab.path("notes"), "no trace")?;
    for (arguments, cause) in [
        ("notes -o fleet", "not an FXT trace"),
        ("/dev/zero -o fleet", "not an FXT trace"),
        ("missing -o fleet", "cannot read missing"),
        ("good.fxt -o notes", "not a directory"),
        ("good.fxt -o fleet/deeper", "No such file or directory"),
        ("good.fxt -o -", "not to stdout"),
    ] {
        let failed = run(&mut lab.schedtrace(&format!("export --to parquet {arguments}")))?;
        assert!(!failed.status.success() && failed.stderr.lines().count() == 1, "{failed:?}");
        assert!(failed.stderr.contains(cause), "{}", failed.stderr);
    }
    assert_eq!(names(&lab, ".")?.len(), 2);
    Ok(())
}
