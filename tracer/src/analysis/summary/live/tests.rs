use proptest::prelude::*;

use super::*;
use crate::analysis::summary::Holder;
use crate::timeline::testing::{self, Script};

pub(crate) const MS: u64 = 1_000_000;

/// Hands over what the script has added, and ends a period at `millis`.
pub(crate) fn cut(live: &mut Live, script: &mut Script, millis: u64) -> Period {
    script.at(millis * MS).events.drain(..).for_each(|event| live.event(&event));
    live.cut(script.now, Some(Timestamp((millis - 10) * MS)))
}

fn figures(period: &Period, thread: Utid) -> &Figures {
    &period.threads.iter().find(|row| row.key == Key::Thread(thread)).unwrap().figures
}

fn millis(time: Option<Nanos>) -> Option<u64> {
    time.map(|time| time.0 / MS)
}

fn sampled() -> Script {
    let sees = Visibility { only_totals: true, only_samples: true, ..Visibility::default() };
    Script::with(0, |trace| trace.sees = sees)
}

fn glimpse(script: &mut Script, thread: Utid, state: State) {
    script.push(|ts| Event::Glimpse(Glimpse { ts, thread, state, syscall: None, function: None }));
}

fn usage(script: &mut Script, thread: Utid, running: u64, waiting: u64) {
    let [running, waiting] = [running, waiting].map(Nanos::from_millis);
    let spent = Spent { running, waiting, ..Spent::default() };
    script
        .push(|ts| Event::Usage(Usage { ts, thread, start: Timestamp(0), end: ts, spent }.into()));
}

fn thread_in(script: &mut Script, cgroup: &str) -> Utid {
    let thread = script.thread(cgroup);
    let (id, path) = (CgroupId(thread.0), cgroup.into());
    script.push(|_| Event::Cgroup(CgroupInfo { id, path, quota: None }.into()));
    script.redeclare(thread, |info| info.context.cgroup = Some(id));
    thread
}

/// A thread that starves shows in each period while it does, and none of its wait counts twice.
#[test]
fn a_wait_counts_before_it_ends() {
    let (mut live, mut script) = (Live::default(), Script::new(1));
    let (victim, hog) = (script.thread("victim"), script.thread("hog"));
    script.run(0, victim).at(400 * MS).run(0, hog);
    let mut periods = vec![cut(&mut live, &mut script, 1000), cut(&mut live, &mut script, 2000)];
    script.at(2250 * MS).switch(0, State::Sleeping, Occupant::Thread(victim));
    periods.push(cut(&mut live, &mut script, 3000));

    let expected = [(600, 600, true), (1000, 1600, true), (250, 1850, false)];
    for (period, (waited, longest, goes_on)) in periods.iter().zip(expected) {
        let Figures { activity, culprit, .. } = figures(period, victim);
        let latency = activity.cpu_wait.unwrap();
        assert_eq!(millis(activity.runnable_ns), Some(waited));
        assert_eq!((millis(latency.p99_ns), latency.worst_clipped), (Some(longest), goes_on));
        let Some(Culprit { cause: Cause::Held(Holder::Threads(holder)), time }) = culprit else {
            panic!("{culprit:?}")
        };
        assert_eq!((&holder.name, millis(*time)), (&"hog".into(), Some(waited)));
        assert_eq!(period.queued, Some(vec![Nanos::from_millis(waited)]));
    }
}

/// A quota or a disk is the culprit where it cost more than any holder of the CPU.
#[test]
fn quotas_and_disks_are_culprits_too() {
    let (mut live, mut script) = (Live::default(), Script::new(1));
    let (capped, writer) = (script.thread("capped"), script.thread("writer"));
    script.thread("bystander");
    let pod = CgroupInfo { id: CgroupId(7), path: "/pod".into(), quota: None };
    script.push(|_| Event::Cgroup(pod.into())).run(0, capped).run(0, writer);
    script.at(100 * MS).push(|ts| Event::Throttle { ts, thread: capped, by: Some(CgroupId(7)) });
    script.leave(0, State::UninterruptibleIo);
    let period = cut(&mut live, &mut script, 1000);
    let causes = [capped, writer].map(|it| figures(&period, it).culprit.clone().unwrap().cause);
    let disk = Cause::Uninterruptible { is_io: true, syscall: None };
    assert_eq!(causes, [Cause::Quota(Some("/pod".into())), disk]);
    assert_eq!(millis(period.total.activity.throttled_ns), Some(900));
    assert_eq!(period.worst_hit(&period.cgroups[0]), [capped, writer]);
}

/// Time in a gap is unseen, and the loss stays on record after the gap's periods.
#[test]
fn a_gap_is_unseen() {
    let (mut live, mut script) = (Live::default(), Script::new(1));
    let thread = script.thread("sleeper");
    script.found(thread, State::Sleeping, false).at(500 * MS).gap(0);
    let first = cut(&mut live, &mut script, 1000);
    script.at(1100 * MS).gap_end(0, 42).found(thread, State::Sleeping, false);
    let periods = [first, cut(&mut live, &mut script, 2000), cut(&mut live, &mut script, 3000)];
    let seen = periods.map(|it| (figures(&it, thread).unseen.0 / MS, it.has_gap, it.lost_events));
    assert_eq!(seen, [(500, true, 0), (100, true, 42), (0, false, 42)]);
}

/// With samples alone, a stalled thread is first in doubt, then waiting, and is not counted twice.
#[test]
fn samples_show_a_starving_thread() {
    let (mut live, mut script) = (Live::default(), sampled());
    let thread = script.thread("victim");
    glimpse(&mut script, thread, State::Runnable);
    let mut periods = vec![cut(&mut live, &mut script, 1000), cut(&mut live, &mut script, 2000)];
    usage(script.at(2999 * MS), thread, 700, 2299);
    periods.push(cut(&mut live, &mut script, 3000));
    let seen = periods.iter().map(|it| figures(it, thread));
    let seen: Vec<_> = seen.map(|it| (it.unseen.0 / MS, it.delay.0 / MS)).collect();
    assert_eq!(seen, [(1000, 0), (0, 1000), (0, 299)]);
    let Figures { activity, culprit, .. } = figures(&periods[1], thread);
    assert_eq!((activity.throttled_ns, activity.io_wait_ns, activity.cpu_wait), (None, None, None));
    assert_eq!(culprit.as_ref().unwrap().cause, Cause::Held(Holder::Unknown));
}

/// With samples alone, an ancestor's quota that ran out is the likely cause of a wait.
#[test]
fn samples_suspect_a_quota() {
    let (mut live, mut script) = (Live::default(), sampled());
    let threads = ["/pod", "/pod/app", "/podium"].map(|path| {
        let thread = thread_in(&mut script, path);
        usage(&mut script, thread, 200, 800);
        thread
    });
    let (id, name) = (CounterId(0), CounterInfo::THROTTLED_TIME.into());
    let info =
        CounterInfo { id, name, unit: "ns".into(), cumulative: true, description: "".into() };
    script.push(|_| Event::Counter(info.into()));
    for value in [5000, 5800].map(|millis| millis * MS as i64) {
        let owner = Owner::Cgroup(CgroupId(0));
        script.push(|ts| Event::Sample(Sample { ts, counter: id, owner, value }));
    }
    let period = cut(&mut live, &mut script, 1000);
    let causes = threads.map(|it| figures(&period, it).culprit.clone().unwrap().cause);
    let quota = Cause::Quota(Some("/pod".into()));
    assert_eq!(causes, [quota.clone(), quota, Cause::Held(Holder::Unknown)]);
    let throttled = period.cgroups.iter().map(|row| millis(row.figures.activity.throttled_ns));
    assert_eq!(throttled.collect::<Vec<_>>(), [None, Some(800), None, None]);
}

/// A cgroup's row holds all below it, even if the stream has never named it.
#[test]
fn cgroups_count_in_their_ancestors() {
    let (mut live, mut script) = (Live::default(), sampled());
    let threads = [("/pod/a", 100), ("/pod/b", 200), ("/podium", 400)].map(|(path, waiting)| {
        let thread = thread_in(&mut script, path);
        usage(&mut script, thread, 0, waiting);
        thread
    });
    let period = cut(&mut live, &mut script, 1000);
    let row =
        |it: &Row| (it.labels.cgroup.clone().unwrap(), it.figures.threads, it.figures.delay.0 / MS);
    let expected = [
        ("/", 3, 700),
        ("/pod", 2, 300),
        ("/pod/a", 1, 100),
        ("/pod/b", 1, 200),
        ("/podium", 1, 400),
    ];
    assert_eq!(
        period.cgroups.iter().map(row).collect::<Vec<_>>(),
        expected.map(|(path, threads, delay)| (path.into(), threads, delay))
    );
    assert_eq!(period.worst_hit(&period.cgroups[1]), [threads[1], threads[0]]);
}

/// Of a flood of short-lived processes only some keep a row, for one period, yet all their time counts.
#[test]
fn ended_threads_are_forgotten() {
    let (mut live, mut script) = (Live::default(), Script::new(1));
    for number in 0..10_000 {
        let thread = script.thread("child");
        script.run(0, thread).at((number + 1) * MS).leave(0, State::Dead);
        script.push(|ts| Event::Exit { ts, thread });
        script.push(|ts| Event::ProcessExit { ts, process: Upid(thread.0) });
    }
    let period = cut(&mut live, &mut script, 10_000);
    assert!(period.threads.len().max(period.processes.len()) <= 2 * rows::ENDED_KEPT);
    assert_eq!(period.cgroups[0].figures.activity.running_ns, period.length());
    let next = cut(&mut live, &mut script, 11_000);
    assert!(next.threads.is_empty() && next.processes.is_empty() && next.cgroups.is_empty());
}

proptest! {
    #![proptest_config(testing::config(32))]

    /// Wherever a stream is cut, no thread has more time than the period, and groups add up.
    #[test]
    fn periods_hold_no_more_than_their_time(events in testing::stream(), every in 1..20usize) {
        let mut live = Live::default();
        for chunk in events[..events.len() - 1].chunks(every) {
            chunk.iter().for_each(|event| live.event(event));
            let period = live.cut(Timestamp(0), None);
            let observed = |row: &Row| row.figures.activity.observed_ns;
            prop_assert!(period.threads.iter().all(|row| observed(row) <= period.length()));
            let is_outermost = |row: &&Row| row.labels.cgroup.as_ref().is_none_or(|it| *it.0 == *b"/");
            let outermost: Vec<_> = period.cgroups.iter().filter(is_outermost).cloned().collect();
            for rows in [&period.threads, &period.processes, &outermost] {
                prop_assert_eq!(rows.iter().map(observed).sum::<Nanos>(), period.total.activity.observed_ns);
            }
        }
    }
}
