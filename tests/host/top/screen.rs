//! The screen, steered by keys.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use schedtrace_tests::Why;

use super::*;

fn spin(lab: &Lab, name: &str, nice: i32) -> Result<(Process, u32)> {
    let arguments = format!("-n {nice} workload spinner --cpus 1 --name {name} -d 1h");
    let process = Process::spawn(&mut lab.command("nice", &arguments))?;
    let tid = thread_of(process.pid(), name)?.tid as u32;
    Ok((process, tid))
}

/// The victim leads with its culprit at two sizes. After a pause, and with both long gone, Enter
/// and the saved trace still tell of them.
#[test]
fn shows_explains_and_saves_a_victim() -> Result<()> {
    let lab = Lab::new()?;
    let ((victim, tid), (hog, hog_tid)) = (spin(&lab, "victim", 0)?, spin(&lab, "hog", -20)?);
    let terminal = Terminal::open(&lab)?;
    start_top(&lab, &terminal, "-d 500ms --keep 500ms")?;
    terminal.press("F4")?;
    terminal.enter(&format!("{tid}|{hog_tid}"))?;
    let culprit = format!("hog ({hog_tid})");
    let blames = |screen: &str| {
        let first = screen.split("CULPRIT").nth(1).and_then(|table| table.lines().nth(1));
        let row = rows(first.unwrap_or_default(), tid).next();
        row.is_some_and(|row| row.wait > Some(80.0) && row.line.contains(&culprit))
    };
    let screen = terminal.wait_until("the victim", |it| blames(it) && it.contains("2 of "))?;
    assert!(screen.contains(" 1[|||") && !screen.contains("NOW"), "{screen}");
    assert!(terminal.styled_screen()?.contains("[38;5;"));
    terminal.resize(160, 40)?;
    let is_wide = |screen: &str| screen.contains("NOW") && screen.lines().nth(39) > Some("F1");
    terminal.wait_until("more columns", |it| is_wide(it) && blames(it))?;
    terminal.resize(80, 24)?;

    wait_until("a pause on the victim", || {
        terminal.press("Z")?;
        let is_right = blames(
            &terminal.wait_until("the pause", |it| it.contains("PAUSED") && !it.contains("NOW"))?,
        );
        if !is_right {
            terminal.press("Z")?;
            terminal.wait_until("the victim", |it| blames(it) && !it.contains("PAUSED"))?;
        }
        Ok(is_right)
    })?;
    drop((victim, hog));
    std::thread::sleep(Duration::from_millis(1200));
    terminal.press("Enter")?;
    let screen = terminal.wait_for("CAUSE")?;
    assert!(
        screen.contains(&format!("victim (tid {tid})")) && screen.contains(&culprit),
        "{screen}"
    );
    terminal.press("s")?;
    terminal.wait_for("saved ")?;
    terminal.press("Escape")?;
    terminal.wait_until("the table", blames)?;
    terminal.press("q")?;
    terminal.wait_for("schedtrace: saved ")?;

    let trace = lab.trace(lab.shell("ls *.fxt")?.trim());
    let why: Why = trace.json("why", &tid.to_string())?;
    assert_eq!(why.cause.blames(), ("cpu_wait", Some(hog_tid)));
    let report = trace.report()?;
    assert!(report.complete && report.duration_ns == why.wall_ns && why.wall_ns <= 500_000_000);
    Ok(())
}

/// The weaker sources say what they hide, explain and save too, and `NO_COLOR` is respected.
#[test]
fn works_on_the_weaker_sources() -> Result<()> {
    let lab = Lab::new()?;
    let (spinner, tid) = spin(&lab, "solo", 0)?;
    let terminal = Terminal::open(&lab)?;
    terminal.enter("export NO_COLOR=1")?;
    for source in ["perf", "proc"] {
        let scope = format!("--source {source} -p {} -d 300ms", spinner.pid());
        start_top(&lab, &terminal, &scope)?;
        let is_shown = |screen: &str| {
            rows(screen, tid).any(|row| row.running > Some(0.0) && row.throttled.is_none())
        };
        let screen = terminal.wait_until("the spinner", is_shown)?;
        assert!(screen.contains(&format!("{source} sees")), "{screen}");
        let styled = terminal.styled_screen()?;
        assert!(styled.contains("7m") && !styled.contains("[38;"), "{styled:?}");
        ["H", "Enter"].into_iter().try_for_each(|key| terminal.press(key))?;
        terminal.wait_for(&format!("process {} (", spinner.pid()))?;
        ["s", "C-c"].into_iter().try_for_each(|key| terminal.press(key))?;
        terminal.wait_for("schedtrace: saved")?;
        lab.shell("mv schedtrace-*.fxt trace.fxt")?;
        assert!(lab.trace("trace.fxt").text("why", "solo")?.contains("CAUSE"));
    }
    Ok(())
}

/// With 20,000 threads, keys need no refresh, and cost less than reading each thread's `stat` once.
#[test]
fn keys_answer_with_20000_threads() -> Result<()> {
    let lab = Lab::new()?;
    let crowd = |number| {
        lab.run_workload_and_hold(&format!("server --threads 2000 -d 1ms --name crowd{number}"))
    };
    let crowds = (0..10).map(crowd).collect::<Result<Vec<_>>>()?;
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
    let began = cpu_time()?;
    for thread in crowds.iter().flat_map(|(truth, _)| &truth.threads) {
        std::fs::read(format!("/proc/{}/task/{}/stat", thread.pid, thread.tid))?;
    }
    let reading_all = cpu_time()? - began;

    let terminal = Terminal::open(&lab)?;
    let pid = start_top(&lab, &terminal, "--source ebpf -d 1h -F crowd")?;
    terminal.wait_for("20,000 of ")?;
    let screen_thread = thread_of(pid, "schedtrace-tty")?;
    let before = screen_thread.schedstat()?.sum_exec_runtime;
    let steps = [
        ("N", "by id"),
        (">", " crowd0-1000 "),
        ("End", " crowd9-999 "),
        ("I", "inverted"),
        ("/crowd5-1234", " crowd5-1234 "),
    ];
    for (keys, shown) in steps {
        terminal.press(keys)?;
        terminal.wait_until(shown, |it| it.lines().take(23).any(|line| line.contains(shown)))?;
    }
    let spent = Duration::from_nanos(screen_thread.schedstat()?.sum_exec_runtime - before);
    println!("{spent:?} for the keys, and {reading_all:?} to read /proc");
    assert!(spent < reading_all * steps.len() as u32);
    terminal.press("Enter")?;
    terminal.press("Enter")?;
    terminal.wait_for("crowd5-1234 (tid").map(drop)
}
