//! `report --html` in Chromium, and folded stacks.

use anyhow::{Context, Result, ensure};
use schedtrace_tests::judge::Chromium;
use schedtrace_tests::{Lab, Trace, Truth, run};
use serde_json::Value;

/// Markup, the end of a script, a chart library's templates, and characters that upset a screen.
/// Each comes with the text that must stand for it.
const NAMES: [(&str, &str); 4] = [
    ("<img src=x>", "<img src=x>"),
    ("</script><!--", "</script><!--"),
    ("\"'&lt;{a|b}{c}", "\"'&lt;{a|b}{c}"),
    ("a\u{202e};\x1b[J\nb", r"a\u{202e};\u{1b}[J\nb"),
];

/// Opens the trace's page, and fails unless it draws without an error or any other request.
fn show(chromium: &mut Chromium, trace: &Trace, arguments: &str) -> Result<()> {
    let page = trace.path.with_file_name("page.html");
    trace.text("report", &format!("--html {} --force {arguments}", page.display()))?;
    chromium.open(&format!("file://{}", page.display()))?;
    assert_quiet(chromium)?;
    chromium.wait_for("document.body.dataset.drawn")
}

fn assert_quiet(chromium: &mut Chromium) -> Result<()> {
    let log = chromium.log()?;
    let asks_nothing = log.requests.iter().all(|url| url.ends_with("/page.html"));
    ensure!(log.errors.is_empty() && asks_nothing, "{log:?}");
    Ok(())
}

fn text(chromium: &mut Chromium, selector: &str) -> Result<String> {
    chromium.evaluate(&format!("document.querySelector('{selector}').innerText"))
}

/// The tooltip at a point of a chart. `point` is JavaScript for its pixel, which may use `chart`.
fn tip(chromium: &mut Chromium, id: &str, point: &str) -> Result<String> {
    let [x, y]: [f64; 2] = chromium.evaluate(&format!(
        "(host => {{
            host.scrollIntoView();
            const [chart, box] = [echarts.getInstanceByDom(host), host.getBoundingClientRect()];
            const [x, y] = {point};
            return [box.left + x, box.top + y];
        }})(document.getElementById('{id}'))"
    ))?;
    chromium.point_at(0.0, 0.0)?;
    chromium.point_at(x, y)?;
    chromium.wait_for("!document.getElementById('tip').hidden")?;
    text(chromium, "#tip")
}

/// The tooltip of a row, halfway through the trace.
fn row_tip(chromium: &mut Chromium, id: &str, row: usize) -> Result<String> {
    tip(chromium, id, &format!("chart.convertToPixel('grid', [edges[edges.length >> 1], {row}])"))
}

/// A thread's time in one colour, by its row in the chart.
fn charted_ns(chromium: &mut Chromium, tid: u32, key: &str) -> Result<f64> {
    chromium.evaluate(&format!(
        "data.threads.rows.find(row => row.tid === {tid})
            .values[data.threads.layers.findIndex(layer => layer.key === '{key}')]
            .reduce((sum, share, at) => sum + share / 1000 * (edges[at + 1] - edges[at]), 0)"
    ))
}

/// Names stay text in the findings, the table, every tooltip and folded lines, and the page's
/// commands work.
#[test]
fn names_stay_text() -> Result<()> {
    let lab = Lab::new()?;
    let script = r#"for name; do workload bursts --name "$name" --burst 8ms --sleep 2ms --cpus 0 -d 600ms & done; wait"#;
    let mut record = lab.record_command("<b>'.fxt", "--stacks -- sh -c");
    run(record.args([script, "sh"]).args(NAMES.map(|name| name.0)))?.success()?;
    let (trace, mut chromium) = (lab.trace("<b>'.fxt"), Chromium::start()?);
    show(&mut chromium, &trace, "")?;
    assert_eq!(chromium.evaluate::<String>("document.title")?, "<b>'.fxt · schedtrace");

    let mut tips = [String::new(), String::new(), String::new()];
    for row in 0..chromium.evaluate("data.threads.rows.length")? {
        tips[0] += &row_tip(&mut chromium, "threads", row)?;
    }
    let node = |at| {
        format!(
            "(it => [it.x + 184, it.y + 10 + it.dy / 2])(chart.getModel().getSeriesByIndex(0).getData().getItemLayout({at}))"
        )
    };
    for waiter in 0..NAMES.len() {
        tips[1] += &tip(&mut chromium, "holders", &node(waiter))?;
    }
    let frames = "data.flames[0].frames";
    let middles = format!(
        "{frames}.filter(it => it.depth === 1).map(it => [(it.start + it.ns / 2) / {frames}[0].ns, it.ns / {frames}[0].ns])"
    );
    for (middle, _) in
        chromium.evaluate::<Vec<(f64, f64)>>(&middles)?.into_iter().filter(|it| it.1 > 0.003)
    {
        tips[2] += &tip(&mut chromium, "flame", &format!("[box.width * {middle}, 28]"))?;
    }
    let table = text(&mut chromium, "#states")?;
    let folded = trace.text("export", "--to folded -o -")?;
    for (_, shown) in NAMES {
        assert!(
            tips.iter().chain([&table]).all(|it| it.contains(shown)),
            "{shown}: {tips:#?} {table}"
        );
        let root = format!("{};", shown.replace(';', ":"));
        assert!(folded.lines().any(|line| line.starts_with(&root)), "{shown}: {folded}");
    }
    let findings = text(&mut chromium, "#findings")?;
    assert!(NAMES.iter().all(|name| findings.contains(name.1)), "{findings}");
    assert_eq!(chromium.evaluate::<u32>("document.querySelectorAll('img, h1 b, td b').length")?, 0);

    assert!(lab.shell(&text(&mut chromium, "#findings code")?)?.contains("CAUSE"));
    chromium.click("#views button")?;
    chromium.click("#flame")?;
    chromium.resize(1, 1)?;
    chromium.wait_for("document.querySelector('#holders canvas').offsetWidth < 300")?;
    chromium.resize(1280, 720)?;
    chromium.click("#cpus")?;
    lab.shell(&text(&mut chromium, "#command code")?)?;
    assert_quiet(&mut chromium)
}

/// With each source, a thread's row adds up to the kernel's own account of it. What a source cannot
/// see is unknown, and a narrow, dark window has room for it all.
#[test]
fn every_source_is_drawn_as_the_kernel_counted() -> Result<()> {
    let lab = Lab::new()?;
    let mut chromium = Chromium::start()?;
    chromium.resize(390, 800)?;
    chromium.prefer_dark(true)?;
    for source in ["ebpf", "perf", "proc"] {
        let arguments =
            format!("--source {source} -- workload spinner --threads 2 --cpus 0 -d 700ms");
        let (trace, finished) = lab.record(&format!("{source}.fxt"), &arguments)?;
        let truth: Truth = finished.stdout.parse()?;
        show(&mut chromium, &trace, "")?;
        for thread in &truth.threads {
            // What follows a thread's last sample is unknown, and the kernel leaves out stolen time.
            let unknown = trace.json::<Value>("report", &format!("-t {}", thread.tid))?;
            let unknown = unknown["total"]["unknown_ns"].as_f64().context("no unknown_ns")?;
            let slack = unknown + (thread.end_ns - thread.start_ns) as f64 / 10.0;
            for (key, counted) in [("running", thread.running_ns), ("waiting", thread.runnable_ns)]
            {
                let charted = charted_ns(&mut chromium, thread.tid, key)?;
                assert!(
                    (charted - counted as f64).abs() < slack,
                    "{source} {key}: {charted}, {thread:?}"
                );
            }
        }
        let cpu = row_tip(&mut chromium, "cpus", 0)?;
        assert_eq!(cpu.contains("100% unknown"), source == "proc", "{source}: {cpu}");
        assert_eq!(
            chromium.evaluate::<bool>("!!document.getElementById('heat')")?,
            source == "ebpf"
        );
        assert!(text(&mut chromium, "header")?.contains(source));
        assert!(chromium.evaluate::<bool>("document.documentElement.scrollWidth <= innerWidth")?);
    }

    let whole = lab.trace("ebpf.fxt");
    show(&mut chromium, &whole, "--from 200ms --to 300ms --thread spinner-0")?;
    let chosen: (u64, u64, u64) =
        chromium.evaluate("[edges[0], edges.at(-1), data.threads.rows.length]")?;
    assert_eq!(chosen, (200_000_000, 300_000_000, 1));
    assert!(row_tip(&mut chromium, "cpus", 0)?.contains("running"));
    show(&mut chromium, &whole, "--to 1ns")?;
    lab.shell("head -c $(($(wc -c < ebpf.fxt) / 2)) ebpf.fxt > cut.fxt")?;
    show(&mut chromium, &lab.trace("cut.fxt"), "")?;
    assert!(text(&mut chromium, "header .warning")?.contains("INCOMPLETE"));
    Ok(())
}

/// Lost events are the first thing said, and their time is hatched for threads and CPUs.
#[test]
fn loss_is_drawn_as_unknown() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, _) =
        lab.record("trace.fxt", "--buffer-size 3KiB -a -- workload ping-pong --cpus 0 -d 500ms")?;
    let mut chromium = Chromium::start()?;
    show(&mut chromium, &trace, "")?;
    assert!(text(&mut chromium, "header .warning")?.contains("LOST"));
    for chart in ["threads", "cpus", "load"] {
        let unknown = format!(
            "data.{chart}.rows[0].values[data.{chart}.layers.findIndex(it => it.key === 'unknown')]"
        );
        let column = format!("{unknown}.findIndex((share, at) => share > 500 && data.gaps[at])");
        let point =
            format!("chart.convertToPixel('grid', [edges[{column}] + data.column_ns / 2, 0])");
        let tip = tip(&mut chromium, chart, &format!("{point}.map((it, axis) => it - axis)"))?;
        assert!(tip.contains("unknown") && tip.contains("lost"), "{chart}: {tip}");
    }
    Ok(())
}

/// Folded lines hold a sleeper's own count of its time, under its system call. Neither output
/// replaces a file unasked, or the trace at all.
#[test]
fn folded_stacks_hold_the_time_asleep() -> Result<()> {
    let lab = Lab::new()?;
    let (trace, finished) =
        lab.record("trace.fxt", "--stacks -- workload sleeper --period 20ms -d 400ms")?;
    let truth: Truth = finished.stdout.parse()?;
    let sleeper = truth.thread("sleeper")?;
    let (mut asleep, mut with_stack) = (0, 0);
    for line in trace.text("export", "--to folded -o -")?.lines() {
        let (frames, time) = line.rsplit_once(' ').context("no count")?;
        if frames.starts_with("sleeper;") {
            asleep += time.parse::<u64>()?;
            with_stack += time.parse::<u64>()? * u64::from(frames.contains("nanosleep_[k]"));
        }
    }
    let expected = sleeper.end_ns - sleeper.start_ns - sleeper.running_ns - sleeper.runnable_ns;
    assert!(asleep.abs_diff(expected) < expected / 10, "{asleep}: {sleeper:?}");
    // Others on this machine can use up the budget for stacks.
    assert!(with_stack > asleep / 2, "{with_stack} of {asleep}");

    lab.record("proc.fxt", "--source proc -- true")?;
    std::fs::write(lab.path("old"), "precious")?;
    for (arguments, complaint) in [
        ("export proc.fxt --to folded -o old --force", "record --stacks"),
        ("report trace.fxt --html old", "--force replaces it"),
        ("report trace.fxt --html old --force --thread nobody", "no thread matches"),
        ("report trace.fxt --html trace.fxt --force", "the trace itself"),
    ] {
        let refusal = run(&mut lab.schedtrace(arguments))?;
        assert!(!refusal.status.success() && refusal.stderr.contains(complaint), "{refusal:?}");
    }
    assert_eq!(std::fs::read_to_string(lab.path("old"))?, "precious");
    Ok(())
}
