//! `query`, judged by Perfetto's trace processor and by the kernel.

use anyhow::Result;
use schedtrace_tests::judge::Perfetto;
use schedtrace_tests::{Lab, run};
use serde_json::Value;

/// The rows of a result whose columns are named `a`, `b` and so on.
fn query(lab: &Lab, file: &str, sql: &str) -> Result<Vec<Vec<Value>>> {
    let finished =
        run(lab.schedtrace(&format!("query {file} --format json")).arg(sql))?.success()?;
    let rows: Vec<std::collections::BTreeMap<String, Value>> =
        serde_json::from_str(&finished.stdout)?;
    Ok(rows.into_iter().map(|row| row.into_values().collect()).collect())
}

fn assert_agree(lab: &Lab, file: &str, perfetto: &mut Perfetto, sql: &str) -> Result<()> {
    let ours = query(lab, file, sql)?;
    assert!(!ours.is_empty(), "{sql}");
    assert_eq!(ours, perfetto.rows::<Vec<Value>>(sql)?, "{sql}");
    Ok(())
}

/// On a real recording, runs and wakers are Perfetto's, and switch counts are the kernel's.
#[test]
fn a_recording_gives_perfettos_rows() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.start_recording("trace.fxt", "")?;
    let (truth, _held) = lab.run_workload_and_hold("ping-pong --rounds 1000 --cpus 0")?;
    // A process's counters come with a sweep, and the workload is over before the first.
    std::thread::sleep(std::time::Duration::from_millis(600));
    let trace = recording.stop()?;
    let mut perfetto = Perfetto::load_cleanly(&trace.path)?;

    let (thread, other) = (&truth.threads[0], truth.threads[1].tid);
    let tid = thread.tid;
    let count = format!("SELECT count(*) a FROM sched JOIN thread USING (utid) WHERE tid = {tid}");
    assert_eq!(query(&lab, "trace.fxt", &count)?, [[thread.switches]]);
    for sql in [
        "SELECT ts a, dur b, cpu c, priority d, thread.name e, process.pid f FROM sched_slice
         LEFT JOIN thread USING (utid) LEFT JOIN process USING (upid) WHERE tid = $TID ORDER BY ts",
        "SELECT ts a, s.dur b, sched.cpu c FROM thread_state s LEFT JOIN sched USING (ts, utid)
         JOIN thread USING (utid) WHERE tid = $TID AND state = 'Running' ORDER BY ts",
        "SELECT ts a FROM thread_state s JOIN thread t USING (utid)
         JOIN thread w ON w.utid = waker_utid WHERE t.tid = $TID AND w.tid = $OTHER ORDER BY ts",
    ] {
        let sql = sql.replace("$TID", &tid.to_string()).replace("$OTHER", &other.to_string());
        assert_agree(&lab, "trace.fxt", &mut perfetto, &sql)?;
    }
    // Every kind of span join, with and without partitions.
    let views = format!(
        "CREATE VIEW runs AS SELECT ts, dur, cpu, tid FROM sched JOIN thread USING (utid)
           WHERE tid IN ({tid}, {other}) AND dur > 0;
         CREATE VIEW marks AS SELECT ts + dur / 2 AS ts, lead(ts) OVER (ORDER BY ts) - ts - dur AS dur,
           cpu, ts AS mark FROM runs WHERE tid = {tid};
         CREATE VIEW some AS SELECT ts, dur, mark % 2 AS cpu, mark FROM marks WHERE dur > 0;
         CREATE VIEW plain AS SELECT ts, dur, mark FROM some;"
    );
    perfetto.rows::<Value>(&views)?;
    for (number, join) in ["SPAN_JOIN", "SPAN_LEFT_JOIN", "SPAN_OUTER_JOIN"].iter().enumerate() {
        for (variant, right) in ["some PARTITIONED cpu", "plain"].iter().enumerate() {
            let sql = format!(
                "CREATE VIRTUAL TABLE j{number}{variant} USING {join}(runs PARTITIONED cpu, {right});
                 SELECT ts a, dur b, cpu c, tid d, mark e FROM j{number}{variant} ORDER BY 3, 1, 2"
            );
            let ours = query(&lab, "trace.fxt", &format!("{views} {sql}"))?;
            assert!(ours.len() > 100, "{sql}");
            assert_eq!(ours, perfetto.rows::<Vec<Value>>(&sql)?, "{sql}");
        }
    }
    let resident =
        "SELECT max(value) > 0 a FROM counter JOIN process_counter_track t ON t.id = track_id
         JOIN track parent ON parent.id = t.parent_id JOIN process USING (upid)
         WHERE t.name = 'process.resident' AND parent.type = 'process' AND pid > 0";
    assert_eq!(query(&lab, "trace.fxt", resident)?, [[1]]);
    Ok(())
}

/// An event of thread 8 in process 7, with inline strings and one 32-bit argument.
fn event(kind: u64, ts: u64, name: &str, (key, value): (&str, u32), last: Option<u64>) -> Vec<u64> {
    let word = |text: &str| text.bytes().rev().fold(0, |word, byte| word << 8 | u64::from(byte));
    let inline = |text: &str| 0x8000 | text.len() as u64;
    let argument = 1 | 2 << 4 | inline(key) << 16 | u64::from(value) << 32;
    let mut words = vec![0, ts, 7, 8, word("cat"), word(name), argument, word(key)];
    words.extend(last);
    let size = words.len() as u64;
    words[0] = 4 | size << 4 | kind << 16 | 1 << 20 | inline("cat") << 32 | inline(name) << 48;
    words
}

pub fn another_writers_file() -> Vec<u8> {
    const MAGIC: u64 = 0x0016_5478_4604_0010;
    let [instant, counter, begin, end, whole, async_begin, async_end] = [0, 1, 2, 3, 4, 5, 7];
    let words = [
        vec![MAGIC],
        event(begin, 100, "outer", ("a", 1), None),
        event(whole, 120, "leaf", ("a", 2), Some(130)),
        event(whole, 110, "inner", ("a", 3), Some(150)),
        event(instant, 160, "tick", ("a", 4), None),
        event(end, 200, "outer", ("b", 5), None),
        event(begin, 300, "unended", ("a", 6), None),
        event(async_begin, 105, "request", ("a", 7), Some(1)),
        event(async_begin, 115, "request", ("a", 8), Some(2)),
        event(async_end, 140, "request", ("b", 9), Some(1)),
        event(async_end, 190, "request", ("b", 10), Some(2)),
        event(counter, 170, "queue", ("depth", 11), Some(3)),
        event(counter, 125, "queue", ("depth", 12), Some(3)),
    ];
    words.concat().into_iter().flat_map(u64::to_le_bytes).collect()
}

/// Another writer's slices, instants, counters, asynchronous tracks and arguments are Perfetto's.
#[test]
fn another_writers_file_gives_perfettos_rows() -> Result<()> {
    let lab = Lab::new()?;
    std::fs::write(lab.path("other.fxt"), another_writers_file())?;
    let mut perfetto = Perfetto::load(&lab.path("other.fxt"))?;
    for sql in [
        "SELECT s.ts a, s.dur b, s.name c, s.category d, s.depth e, p.name f,
           extract_arg(s.arg_set_id, 'a') g, extract_arg(s.arg_set_id, 'b') h
         FROM slice s LEFT JOIN slice p ON p.id = s.parent_id ORDER BY s.ts",
        "INCLUDE PERFETTO MODULE slices.with_context;
         SELECT ts a, tid b, pid c FROM thread_slice ORDER BY ts",
        "SELECT count(DISTINCT track_id) a FROM slice WHERE name = 'request'",
        "SELECT ts a, key b, display_value c FROM instant JOIN args USING (arg_set_id)",
        "SELECT ts a, value b, t.name c, pid d FROM counter
         JOIN process_counter_track t ON t.id = track_id JOIN process USING (upid) ORDER BY ts",
    ] {
        assert_agree(&lab, "other.fxt", &mut perfetto, sql)?;
    }

    std::fs::write(
        lab.path("saved.sql"),
        "\u{feff}-- slices\r\nSELECT count(*) n\r\nFROM slice;\r\n",
    )?;
    let by_name = run(&mut lab.schedtrace("query other.fxt saved.sql"))?.success()?;
    assert_eq!(by_name.stdout, "n\n7\n");
    assert_eq!(lab.shell("schedtrace query other.fxt < saved.sql")?, by_name.stdout);
    assert_eq!(lab.shell("schedtrace query - saved.sql < other.fxt")?, by_name.stdout);
    let missing = run(&mut lab.schedtrace("query other.fxt typo.sql"))?;
    assert!(missing.stderr.contains("cannot read typo.sql"), "{}", missing.stderr);
    Ok(())
}
