use proptest::prelude::*;

use super::annotations::Annotations;
use super::load::Loader;
use super::*;
use crate::analysis::summary::tests::story;
use crate::fxt::{Ahead, ReadOutcome};
use crate::output::rows::{Format, Printer};
use crate::timeline::testing::{Observed, config, stream};
use crate::timeline::{Event, State, Tracker};

fn database(events: &[Event]) -> Database {
    let (mut tracker, mut loader) = (Tracker::default(), Loader::default());
    events.iter().for_each(|event| loader.apply(&mut tracker, event, Ahead::default()));
    tracker.finish(&mut loader);
    let rows = loader.finish(tracker.now(), Annotations::default(), ReadOutcome::default());
    Database::new(rows).unwrap()
}

fn print(database: &Database, sql: impl AsRef<[u8]>, format: Format) -> Result<String> {
    let mut out = Vec::new();
    database.run(&Script::parse(sql.as_ref())?, &mut Printer::new(&mut out, format))?;
    Ok(String::from_utf8(out)?)
}

/// The rows of the story's result, with bare cells.
fn ask(sql: impl AsRef<[u8]>) -> Vec<String> {
    let csv = print(&database(&story(|_| {})), sql, Format::Csv).unwrap();
    csv.lines().skip(1).map(|line| line.replace('"', "")).collect()
}

fn refusal(sql: &str) -> String {
    print(&database(&story(|_| {})), sql, Format::Csv).unwrap_err().to_string()
}

/// Each of a thread's states has its row, with the details that belong to it.
#[test]
fn thread_state_tells_the_story() {
    let rows =
        ask("SELECT time_to_ms(ts), time_to_ms(dur), state, cpu, rq_cpu, throttled, io_wait,
        syscall, blocked_function, waker_utid, irq_context, waker_irq, clipped
        FROM thread_state JOIN thread USING (utid) WHERE name = 'worker' ORDER BY ts");
    let expected = [
        "0,10,S,,,0,,,,,,,1",
        "10,10,R,,0,0,,,,2,0,,0",
        "20,10,Running,0,,0,,,,,,,0",
        "30,10,R+,,0,0,,,,,,,0",
        "40,20,R+,,0,1,,,,,,,0",
        "60,0,R+,,1,1,,,,,,,0",
        "60,2,Running,1,,0,,,,,,,0",
        "62,8,D,,,0,1,read,folio_wait_bit,,,,0",
        "70,12,R,,1,0,,,,,1,irq 24 nvme0q1,0",
        "82,8,Running,1,,0,,,,,,,0",
        "90,10,S,,,0,,,,,,,1",
    ];
    assert_eq!(rows, expected);
    let wakers =
        "SELECT b.utid, b.state, b.ts FROM thread_state a JOIN thread_state b ON b.id = a.waker_id";
    assert_eq!(ask(wakers), ["2,Running,0"]);
    let busy = "SELECT cpu, is_idle, time_to_ms(sum(dur)) FROM sched JOIN thread USING (utid) GROUP BY 1, 2";
    assert_eq!(ask(busy), ["0,0,100", "1,0,10", "1,1,90"]);
}

/// Every view can be read, and every state has its display name.
#[test]
fn views_and_functions_work() {
    for view in ask("SELECT name FROM sqlite_schema") {
        ask(format!("SELECT * FROM {view}"));
    }
    let names = ask("SELECT translate_state(column1, column2) FROM (VALUES ('Running', NULL),
        ('R+', NULL), ('D', 1), ('DK', 0), ('S', 0), ('Created', NULL), (NULL, NULL))");
    let expected = "Running|Runnable (Preempted)|Uninterruptible Sleep (IO)|\
        Uninterruptible Sleep (non-IO) + Wake Kill|Sleeping|Created|";
    assert_eq!(names.join("|"), expected);
    assert_eq!(
        ask("SELECT percentile(column1, 75) FROM (VALUES (30), (NULL), (10), (20))"),
        ["25.0"]
    );
}

/// Byte order marks, line ends, comments and pasted spaces change nothing.
#[test]
fn scripts_are_read_as_saved() {
    let script = "\u{feff}-- it's; a comment\r\nINCLUDE PERFETTO MODULE time.conversion;\r\n\
        CREATE PERFETTO VIEW v AS /* ; */ SELECT\u{a0}'a;--b' AS [c;];;\r\nSELECT * FROM v -- end";
    assert_eq!(ask(script), ["a;--b"]);
    assert_eq!(
        ask(script.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        ["a;--b"]
    );
    assert!(refusal("SELECT 1;\n/*\n*/ SELECT\nnope").contains("line 4: no such column: nope"));
    assert!(refusal("-- nothing").contains("no statement"));
    assert!(refusal("INCLUDE PERFETTO MODULE android.startup").contains("only sched.states"));
}

/// No statement changes the trace's tables, or reaches a file.
#[test]
fn nothing_can_be_written() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("out.db").display().to_string();
    for sql in [
        format!("ATTACH '{file}' AS other"),
        format!("ATTACH '{file}' || '' AS other"),
        format!("VACUUM INTO '{file}'"),
        format!("SELECT load_extension('{file}')"),
        "PRAGMA temp_store = FILE".into(),
        "DELETE FROM sched".into(),
        "UPDATE thread SET name = 'x'".into(),
    ] {
        assert!(refusal(&sql).starts_with("SQL error"), "{sql}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

/// A name is text in every format, and columns of one name stay apart.
#[test]
fn names_stay_text() {
    let database = database(&story(|_| {}));
    let sql = "SELECT '=1+1\"' AS a, char(27, 10) AS a, -1 AS n, NULL AS z";
    let show = |format| print(&database, sql, format).unwrap();
    assert_eq!(show(Format::Csv), "\"a\",\"a\",\"n\",\"z\"\n\"'=1+1\"\"\",\"\\u{1b}\\n\",-1,\n");
    assert_eq!(
        show(Format::Json),
        "[{\"a\":\"=1+1\\\"\",\"a_2\":\"\\u001b\\n\",\"n\":-1,\"z\":null}]\n"
    );
    assert_eq!(show(Format::Table), "a      a          n  z\n=1+1\"  \\u{1b}\\n  -1  NULL\n");
}

/// The stated join and look-ups search an index, and a GROUP BY needs no sort.
#[test]
fn lookups_use_indexes() {
    let plan =
        ask("EXPLAIN QUERY PLAN SELECT state, sum(dur) FROM thread_state GROUP BY utid, state");
    assert!(!plan.concat().contains("B-TREE"), "{plan:?}");
    for (sql, arguments) in [
        ("thread_state LEFT JOIN sched USING (ts, utid)", "2"),
        ("thread_state WHERE id = 3", "1"),
        ("sched WHERE utid = 1 AND ts BETWEEN 5 AND 9", "3"),
    ] {
        // The filter's instruction follows the one that says how many arguments it has.
        let program = ask(format!("EXPLAIN SELECT * FROM {sql}"));
        let filter = program.iter().rposition(|line| line.contains(",VFilter,")).unwrap();
        assert_eq!(program[filter - 1].split(',').nth(2), Some(arguments), "{program:#?}");
    }
}

proptest! {
    #![proptest_config(config(24))]

    /// The rows are the tracker's known intervals, and indexes answer as SQLite's own tables do.
    #[test]
    fn indexes_agree_with_plain_tables(events in stream()) {
        let database = database(&events);
        let csv = |sql: &str| print(&database, sql, Format::Csv).unwrap();
        let known = Observed::of(&events).intervals.into_iter().filter(|it| it.state != State::Unknown);
        let count = csv("CREATE TABLE a AS SELECT * FROM thread_state; CREATE TABLE b AS SELECT * FROM sched;
            SELECT count(*) AS n FROM thread_state");
        prop_assert_eq!(count, format!("\"n\"\n{}\n", known.count()));
        for sql in [
            "SELECT utid, state, sum(dur) FROM $A GROUP BY 1, 2",
            "SELECT syscall, cpu, count(*) FROM $A WHERE utid IN (1, 3) GROUP BY 1, 2",
            "SELECT dur, id FROM $A ORDER BY dur DESC, id DESC",
            "SELECT id FROM $A WHERE utid = '2' AND state = 'S' ORDER BY ts, id",
            "SELECT id FROM $A WHERE state = 'running' COLLATE NOCASE AND utid = 1.0 ORDER BY id",
            "SELECT id FROM $A WHERE ts > (SELECT avg(ts) FROM a) AND ts <= 1e30 ORDER BY ts DESC, id DESC",
            "SELECT id FROM $A WHERE id < 7.5 AND id > 2 AND cpu IS NULL ORDER BY 1",
            "SELECT x.id, y.id FROM $A x LEFT JOIN $B y USING (ts, utid) ORDER BY 1, 2",
            "SELECT x.id, y.id FROM $A x JOIN $B y ON y.cpu = x.rq_cpu AND y.ts < x.ts + x.dur AND y.ts >= x.ts ORDER BY 1, 2",
        ] {
            let with = |a, b| csv(&sql.replace("$A", a).replace("$B", b));
            prop_assert_eq!(with("thread_state", "sched"), with("a", "b"), "{}", sql);
        }
    }
}

/// A span join cuts spans where they meet, and refuses those that it would get wrong.
#[test]
fn span_joins_cut_spans() {
    let views = "CREATE VIEW runs AS SELECT ts, dur, cpu, utid FROM sched WHERE utid = 1;
        CREATE VIEW part AS SELECT 25000000 ts, 36000000 dur, 'x' tag;";
    let join = |how: &str| format!("{views} CREATE VIRTUAL TABLE j USING {how};");
    let rows = |how| ask(join(how) + "SELECT ts / 1000000, dur / 1000000, cpu, tag FROM j");
    assert_eq!(rows("SPAN_JOIN(runs PARTITIONED cpu, part)"), ["25,5,0,x", "60,1,1,x"]);
    let left = ["20,5,0,", "25,5,0,x", "60,1,1,x", "61,1,1,", "82,8,1,"];
    assert_eq!(rows("span_left_join (runs, part)"), left);
    assert!(refusal(&join("SPAN_JOIN(sched, part)")).contains("spans of sched overlap"));
    assert!(refusal(&join("SPAN_JOIN(runs)")).contains("takes two tables"));
    assert!(refusal(&join("SPAN_JOIN(thread, part)")).contains("no such column: ts"));
}
