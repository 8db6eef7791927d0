//! Sweeps over the guests' real /proc files, and the ledger's arithmetic.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};

use super::ledger::Ledger;
use super::*;
use crate::analysis::summary::tests::{MS, summarise};
use crate::analysis::summary::{Summary, SummaryBuilder};
use crate::counters::{self, TaskCounts};

/// A /proc whose process 1 is the fixture's `self`, and whose process 2 is hidden by `hidepid=1`.
fn tree(fixture: &Path) -> (TempDir, PathBuf) {
    let root = tempdir().unwrap();
    let thread = root.path().join("1/task/1");
    fs::create_dir_all(&thread).unwrap();
    fs::create_dir(root.path().join("2")).unwrap();
    std::os::unix::fs::symlink(fixture.join("self"), root.path().join("self")).unwrap();
    for file in ["stat", "status", "schedstat"] {
        fs::copy(fixture.join("self").join(file), thread.join(file)).unwrap();
    }
    (root, thread)
}

fn record(root: &Path, meanwhile: impl FnOnce()) -> Result<Summary> {
    let counters = counters::Config { root: root.into(), ..counters::Config::default() };
    let prepared = Prepared::new(Options { counters, ..Options::default() }, None)?;
    meanwhile();
    let events = ProcCapture::start(prepared, Vec::new())?.finish("done".into())?;
    assert!(events.iter().filter_map(Event::ts).is_sorted());
    assert!(!events.iter().any(|event| matches!(event, Event::Switch(_) | Event::Wake(_))));
    Ok(summarise(SummaryBuilder::default(), &events))
}

fn fixtures() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/counters/tests/fixtures");
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// With each kernel's files, a thread has its exact name, and the growth of the kernel's counters.
#[test]
fn every_kernels_files_give_the_kernels_totals() {
    for fixture in fixtures() {
        let (root, thread) = tree(&fixture);
        let summary = record(root.path(), || {
            let text = fs::read_to_string(thread.join("schedstat")).unwrap();
            let old: Vec<u64> = text.split_whitespace().map(|it| it.parse().unwrap()).collect();
            let new = format!("{} {} 99\n", old[0] + 3 * MS, old[1] + MS);
            fs::write(thread.join("schedstat"), new).unwrap();
            std::thread::sleep(Duration::from_millis(5));
        });
        let [thread] = &summary.unwrap().threads[..] else { panic!("{fixture:?}") };
        assert!(thread.name.0.starts_with(b"a) R (\n") && thread.name.0.ends_with(b" :"));
        let times = (thread.activity.running_ns, thread.activity.runnable_ns);
        assert_eq!(times, (Nanos(3 * MS), Some(Nanos(MS))), "{fixture:?}");
        assert_eq!(thread.blocked_in.as_ref().unwrap()[0].state, "T");
    }
}

/// A /proc that cannot give true totals is refused.
#[test]
fn a_kernel_without_the_counters_is_refused() {
    let (root, thread) = tree(&fixtures()[0]);
    fs::write(thread.join("schedstat"), "0 0 0\n").unwrap();
    fs::remove_file(root.path().join("self")).unwrap();
    let error = || record(root.path(), || ()).unwrap_err().to_string();
    assert!(error().contains("/proc is missing"));
    std::os::unix::fs::symlink(thread, root.path().join("self")).unwrap();
    assert!(error().contains("does not count waits"));
}

/// Each reading is the time, the kernel's running and waiting time, its voluntary switches, and the
/// state. Returns the running, waiting and sleeping time that the ledger finds. Times are in ms.
fn explained(mut ledger: Ledger, readings: &[(u64, u64, u64, u64, State)]) -> [u64; 3] {
    let mut total = Spent::default();
    for &(ts, running, waiting, voluntary_switches, state) in readings {
        let (running_ns, waiting_ns) = (running * MS, Some(waiting * MS));
        let counts =
            TaskCounts { running_ns, waiting_ns, voluntary_switches, ..TaskCounts::default() };
        let usages = ledger.read(Timestamp(ts * MS), counts, state, Timestamp(0));
        usages.into_iter().flatten().for_each(|usage| total += usage.spent);
    }
    [total.running, total.waiting, total.sleeping].map(|time| time.0 / MS)
}

/// The kernel counts a wait only as it ends, and that never turns it into sleep.
#[test]
fn a_wait_under_way_is_not_sleep() {
    use State::{Runnable as R, Sleeping as S};
    let new = || Ledger::new(Utid(0), Timestamp(0));
    let starved = [(0, 0, 0, 0, R), (100, 10, 0, 0, R), (400, 20, 380, 0, R)];
    assert_eq!(explained(new(), &starved), [20, 380, 0]);
    let woken = [(0, 0, 0, 1, S), (100, 0, 0, 1, R), (200, 10, 150, 1, R)];
    assert_eq!(explained(new(), &woken), [10, 150, 0]);
    let waiting_since_before = [(0, 0, 0, 0, R), (100, 10, 5000, 0, R), (200, 10, 5000, 1, S)];
    assert_eq!(explained(new(), &waiting_since_before), [10, 90, 100]);
}

/// With switches, only the wait that they did not show is taken from the kernel.
#[test]
fn what_switches_show_is_not_counted_twice() {
    let mut ledger = Ledger::new(Utid(0), Timestamp(0));
    ledger.start_from_zero();
    let (on, preempted) = (Place::On(Cpu(0)), Place::Preempted(Cpu(0)));
    for (ts, place) in [(0, on), (10, preempted), (30, on), (40, Place::Off), (90, on)] {
        ledger.enter(Timestamp(ts * MS), place);
    }
    assert_eq!(explained(ledger, &[(100, 30, 25, 1, State::Runnable)]), [0, 5, 45]);
}
