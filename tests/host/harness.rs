//! The judges and workloads themselves, without which the other tests prove nothing.

use anyhow::Result;
use schedtrace_tests::Lab;
use schedtrace_tests::judge::{Chromium, Perfetto, count_fxt_records};

/// FXT's magic number record.
const EMPTY_FXT: [u8; 8] = 0x0016_5478_4604_0010_u64.to_le_bytes();

/// Cells of each type and results of many batches arrive whole, and bad SQL is an error.
#[test]
fn perfetto_answers_queries() -> Result<()> {
    let lab = Lab::new()?;
    std::fs::write(lab.path("empty.fxt"), EMPTY_FXT)?;
    let mut perfetto = Perfetto::load(&lab.path("empty.fxt"))?;

    let cells: Vec<(i64, f64, String, Option<u8>)> = perfetto.rows("SELECT -1, 0.5, 'a', NULL")?;
    assert_eq!(cells, [(-1, 0.5, "a".to_owned(), None)]);
    let numbers: Vec<(u32,)> = perfetto.rows(
        "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99999) \
         SELECT i FROM n",
    )?;
    assert!(numbers.into_iter().map(|(i,)| i).eq(0..100_000));
    assert!(perfetto.value::<u32>("SELECT 1 FROM no_such_table").is_err());
    Ok(())
}

/// The judges refuse a trace with nothing in it, and one that is not FXT.
#[test]
fn judges_refuse_bad_traces() -> Result<()> {
    let lab = Lab::new()?;
    let path = lab.path("bad.fxt");
    std::fs::write(&path, EMPTY_FXT)?;
    let error = Perfetto::load_cleanly(&path).err().expect("an empty trace passed");
    assert!(error.to_string().contains("no `sched` rows"), "{error}");
    assert!(count_fxt_records(&path)?.is_empty());

    std::fs::write(&path, "not a trace at all")?;
    assert!(Perfetto::load(&path).is_err());
    assert!(count_fxt_records(&path).is_err());
    Ok(())
}

/// Chromium runs a page, works its controls, and reports its errors and its requests.
#[test]
fn chromium_reports_what_a_page_does() -> Result<()> {
    let lab = Lab::new()?;
    let page = r#"<img src="missing.png"><button onclick="window.clicks = 1; oops()">Go</button>"#;
    std::fs::write(lab.path("page.html"), page)?;
    let mut chromium = Chromium::start()?;
    chromium.open(&format!("file://{}", lab.path("page.html").display()))?;
    chromium.click("button")?;
    chromium.wait_for("window.clicks")?;
    assert_eq!(chromium.evaluate::<String>("document.body.innerText")?, "Go");
    assert!(chromium.evaluate::<()>("no_such_function()").is_err());
    chromium.screenshot(&lab.path("page.png"))?;
    assert!(std::fs::read(lab.path("page.png"))?.starts_with(b"\x89PNG"));
    let log = chromium.log()?;
    assert!(log.errors.iter().any(|error| error.contains("oops")), "{log:?}");
    assert!(log.requests.iter().any(|url| url.ends_with("missing.png")), "{log:?}");
    Ok(())
}

/// A held workload's threads do not switch after it has printed their counts.
#[test]
fn held_truth_is_final() -> Result<()> {
    let lab = Lab::new()?;
    let (truth, _held) = lab.run_workload_and_hold("ping-pong --rounds 1000 --cpus 0")?;
    assert_eq!(truth.threads.len(), 2);
    for thread in &truth.threads {
        let status = procfs::process::Process::new(thread.tid as i32)?.status()?;
        let counts = status.voluntary_ctxt_switches.zip(status.nonvoluntary_ctxt_switches);
        assert_eq!(counts.map(|(voluntary, forced)| voluntary + forced), Some(thread.switches));
        assert!(thread.switches >= 1000, "{thread:?}");
    }
    Ok(())
}
