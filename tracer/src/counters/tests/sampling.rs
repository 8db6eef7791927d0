use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::super::budget::Budget;
use super::*;
use crate::clock;

/// A real thread of this process, which has run and now waits to be ended.
struct Live {
    target: Target,
    stay: mpsc::Sender<()>,
}

impl Live {
    fn spawn(utid: u32) -> Self {
        let (stay, stayed) = mpsc::channel();
        let (tell, told) = mpsc::channel();
        thread::spawn(move || {
            tell.send(rustix::thread::gettid().as_raw_pid() as u32).unwrap();
            let _ = stayed.recv();
        });
        let (tid, pid) = (Tid(told.recv().unwrap()), Pid(std::process::id()));
        Self { target: Target { tid, pid, ..target(utid) }, stay }
    }

    fn copies(&self, count: u32) -> Vec<Target> {
        (0..count).map(|id| Target { thread: Utid(id), ..self.target.clone() }).collect()
    }

    fn end(self) -> Target {
        drop(self.stay);
        wait_until(|| !Path::new(&format!("/proc/self/task/{}", self.target.tid)).exists());
        self.target
    }
}

fn wait_until(mut done: impl FnMut() -> bool) {
    for _ in 0..20_000 {
        if done() {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
    panic!("timed out");
}

fn spawn(list: &str, interval_ms: Option<u64>) -> Sampler {
    let (selection, interval) = (select(list), interval_ms.map(Duration::from_millis));
    let exclude = vec!["secret".into()];
    Sampler::spawn(Config { selection, interval, exclude, ..Config::default() }).unwrap()
}

/// Offers the targets, and returns the owners that were sampled by the end of the sweep.
fn sweep(sampler: &Sampler, targets: Vec<Target>) -> Vec<Owner> {
    let mut samples = Vec::new();
    wait_until(|| sampler.wants_threads());
    sampler.offer(targets);
    wait_until(|| {
        let is_over = sampler.wants_threads();
        sampler.take(&mut samples);
        is_over
    });
    assert!(samples.is_sorted_by_key(|sample| sample.ts));
    samples.iter().map(|sample| sample.owner).collect()
}

fn stat(finished: &Finished, name: &str) -> u64 {
    finished.stats.iter().find(|(stat, _)| stat == name).unwrap().1
}

fn files_open_on(target: &Target) -> usize {
    let links =
        fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|fd| fs::read_link(fd.path()));
    links
        .filter(|link| link.starts_with(format!("/proc/{}/task/{}", target.pid, target.tid)))
        .count()
}

/// However long the interval, the system is read at the start and at the stop, to its last page.
#[test]
fn the_system_is_read_first_and_last() {
    let before = clock::now();
    let sampler = spawn("vmstat.pageoutrun", Some(3_600_000));
    assert!(!sampler.wants_threads());
    let samples = sampler.stop().samples;
    assert_eq!(samples.len(), 2);
    assert!([before, samples[0].ts, samples[1].ts, clock::now()].is_sorted());
}

/// A process is read once a sweep, through whichever thread is left, and an excluded thread never.
#[test]
fn an_exit_between_sweeps_skips_only_that_thread() {
    let sampler = spawn("minor_faults,resident", Some(1));
    let [first, second, secret] = [1, 2, 3].map(Live::spawn);
    let excluded = Target { name: "secret".into(), ..secret.target.clone() };
    let (thread, process) = (|id| Owner::Thread(Utid(id)), Owner::Process(Upid(1)));

    let owners = sweep(&sampler, vec![first.target.clone(), second.target.clone(), excluded]);
    assert_eq!(owners, [thread(1), process, thread(2)]);
    assert_eq!(sweep(&sampler, vec![first.end(), second.target.clone()]), [thread(2), process]);

    assert_eq!(files_open_on(&second.target), 2);
    sampler.forget(thread(2));
    sampler.forget(process);
    wait_until(|| files_open_on(&second.target) == 0);
    assert_eq!(stat(&sampler.stop(), "counter_threads_skipped"), 1);
}

/// A sweep that outlasts the budget's savings goes on where it paused, and reads each thread once.
#[test]
fn a_long_sweep_reaches_every_thread() {
    let live = Live::spawn(0);
    let mut threads = sweep(&spawn("stat", Some(1)), live.copies(3000));
    threads.dedup();
    assert!(threads.into_iter().eq((0..3000).map(|id| Owner::Thread(Utid(id)))));
}

/// With more work than the budget allows, the sampler keeps to the budget and says so.
#[test]
fn too_much_work_slows_the_sampler() {
    let (started, live) = (clock::now(), Live::spawn(0));
    let sampler = spawn("thread", None);
    sampler.offer(live.copies(5000));
    thread::sleep(Duration::from_millis(500));
    let finished = sampler.stop();
    // Taking in so long an offer is one step, which the budget cannot cut short.
    let allowed = (clock::now() - started).0 * 3 / 1000 + 25_000_000;
    assert!(stat(&finished, "counter_cpu_ns") < allowed);
    assert!(stat(&finished, "counter_threads_read") < 5000);
    assert!(finished.notices.iter().any(|notice| notice.contains("within 0.3% of a core")));
}

/// A debt is paid off at the budget's rate, and idleness saves up no more than a second's worth.
#[test]
fn the_budget_is_a_rate() {
    let at = |millis| Timestamp(Nanos::from_millis(millis).0);
    let mut budget = Budget::new(0.25, at(0));
    budget.spend(Nanos::from_millis(250), at(60_000));
    assert!(budget.is_solvent(at(60_000)));
    budget.spend(Nanos::from_millis(10), at(60_000));
    assert_eq!(budget.solvent_at(), at(60_040));
}

/// Past the number of files that may stay open, each is still read.
#[test]
fn a_low_file_limit_loses_no_thread() {
    let live = Live::spawn(0);
    let path = || PathBuf::from(format!("/proc/{}/task/{}/stat", live.target.pid, live.target.tid));
    let mut files = open_files::OpenFiles::within(8);
    for id in (0..10).chain(0..10) {
        assert!(
            files
                .read(Owner::Thread(Utid(id)), table::Source::ThreadStat, path)
                .unwrap()
                .ends_with(b"\n")
        );
    }
    assert_eq!(files_open_on(&live.target), 2);
}
