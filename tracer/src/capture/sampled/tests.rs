//! Sweeps over the guests' real /proc files.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};

use super::*;
use crate::analysis::summary::tests::{MS, summarise};
use crate::analysis::summary::{Summary, SummaryBuilder};
use crate::counters;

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
    let events = SampledCapture::start(prepared, Vec::new())?.finish("done".into())?;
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
