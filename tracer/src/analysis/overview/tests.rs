use proptest::prelude::*;

use super::threads::MOST_CHARTED;
use super::*;
use crate::analysis::summary::tests::{MS, story};
use crate::analysis::summary::{Activity, Request, of_file_with};
use crate::analysis::{Bounds, Moment};
use crate::fxt::Encoder;
use crate::timeline::testing::{Script, config, stream};

pub(crate) fn file_of(events: &[Event]) -> tempfile::NamedTempFile {
    let (file, mut encoder) = (tempfile::NamedTempFile::new().unwrap(), Encoder::default());
    events.iter().for_each(|event| encoder.event(event));
    std::fs::write(&file, encoder.swap(Vec::new())).unwrap();
    file
}

/// As `report --html` reads a file. `None` if it refuses the request.
pub(crate) fn read(events: &[Event], request: &Request) -> Option<(Summary, OverviewBuilder)> {
    let mut builder = OverviewBuilder::default();
    Some((of_file_with(file_of(events).path(), request, &mut builder).ok()?, builder))
}

fn between(from_ns: u64, to_ns: u64) -> Request {
    let [from, to] = [from_ns, to_ns].map(|ns| Some(Moment::Offset(Nanos(ns))));
    Request { bounds: Bounds { from, to }, ..Request::default() }
}

fn sum(columns: &[StateTimes], buckets: &[Bucket]) -> u64 {
    columns.iter().flat_map(|times| buckets.iter().map(|&it| times[it as usize].0)).sum()
}

/// Spreading a total rounds once in each column.
fn assert_agree(columns: &[StateTimes], activity: &Activity) {
    let waiting =
        activity.runnable_ns.unwrap_or_default() + activity.throttled_ns.unwrap_or_default();
    for (buckets, expected) in [
        (&[Bucket::Running][..], activity.running_ns),
        (&[Bucket::Runnable, Bucket::Throttled], waiting),
        (&[Bucket::Unknown], activity.unknown_ns),
    ] {
        let charted = sum(columns, buckets);
        assert!(
            charted.abs_diff(expected.0) <= 2 * columns.len() as u64,
            "{charted}: {activity:?}"
        );
    }
}

proptest! {
    #![proptest_config(config(100))]

    /// In any window, the columns of each thread and CPU add up to the summary's figures.
    #[test]
    fn columns_add_up(events in stream(), from in 0..3_u64, to in 3..7_u64) {
        let length = read(&events, &Request::default()).unwrap().0.duration_ns.0;
        let request = between(length * from / 5, length * to / 5 + 1);
        let Some((summary, builder)) = read(&events, &request) else { return Ok(()) };
        let overview = builder.finish(&summary, 100);
        for ((_, columns), cpu) in overview.cpus.iter().zip(&summary.cpus) {
            let sum = |part: fn(&CpuTimes) -> Nanos| columns.iter().map(part).sum::<Nanos>();
            let sums = [sum(|it| it.running + it.others), sum(|it| it.idle), sum(|it| it.unknown)];
            prop_assert_eq!(sums, [cpu.running_ns + cpu.outsiders_ns, cpu.idle_ns, cpu.unknown_ns]);
        }
        for row in overview.threads.iter().filter(|_| !summary.sampled) {
            let observed: Nanos = row.states.iter().flatten().copied().sum();
            prop_assert_eq!(observed, row.thread.activity.observed_ns);
            prop_assert_eq!(sum(&row.states, &[Bucket::Running]), row.thread.activity.running_ns.0);
            prop_assert!(row.uncharted.iter().all(|&time| time == Nanos::ZERO));
        }
    }
}

/// Each state, wait and waker of the story lands where it happened, in a window too.
#[test]
fn the_story_is_charted() {
    let (summary, builder) = read(&story(|_| {}), &between(15 * MS, 95 * MS)).unwrap();
    let overview = builder.finish(&summary, 20);
    let column = |ms: u64| ((ms - 15) * MS / overview.grid.width().0) as usize;
    let worker = overview.threads.iter().find(|row| row.thread.name == "worker".into()).unwrap();
    use Bucket::*;
    for (ms, bucket) in [(17, Runnable), (25, Running), (50, Throttled), (65, Io), (93, Sleeping)] {
        assert_eq!(worker.states[column(ms)][bucket as usize], overview.grid.width(), "{ms} ms");
    }
    assert_agree(&overview.total, &summary.total.activity);
    assert_eq!(worker.woken_by[&Some(Waker::Irq(IrqLine(24)))], Nanos(8 * MS));
    let waits = overview.waits.unwrap();
    let step = |ms| WAIT_STEPS.iter().position(|&step| step == Nanos(ms * MS)).unwrap();
    assert_eq!(
        [waits[0][step(5)], waits[column(30)][step(20)], waits[column(70)][step(10)]],
        [1; 3]
    );
    assert_eq!(waits.iter().flatten().sum::<u64>(), 4);
}

/// A thread that gets busy after thousands of others has a row, whose start is not passed off as sleep.
#[test]
fn a_late_hog_is_charted_among_thousands() {
    let mut s = Script::new(1);
    let hog = s.thread("hog");
    s.run(0, hog).at(1).leave(0, State::Sleeping);
    for number in 1..=4 * MOST_CHARTED as u64 {
        let thread = s.at(number * 1000).thread("brief");
        s.run(0, thread).at(number * 1000 + 500).leave(0, State::Dead);
        s.push(|ts| Event::Exit { ts, thread });
    }
    s.at(5 * MS).wake(hog, 0, Waker::Timer).run(0, hog).at(10 * MS);
    let (summary, builder) = read(&s.end(), &Request::default()).unwrap();
    let overview = builder.finish(&summary, 20);
    let row = &overview.threads[0];
    assert_eq!((row.thread.utid, sum(&row.states, &[Bucket::Running])), (hog, 5 * MS));
    assert_eq!(row.uncharted.iter().copied().sum::<Nanos>(), Nanos(5 * MS));
    assert_eq!(sum(&overview.total, &[Bucket::Running]), summary.total.activity.running_ns.0);
}

/// The kernel's totals fill the time around an exact run, and what follows the last sample stays unknown.
#[test]
fn totals_take_the_place_of_unknown_time() {
    let mut s = Script::with(1, |trace| {
        trace.sees = Visibility { only_totals: true, ..Visibility::default() }
    });
    let thread = s.thread("worker");
    s.at(20 * MS).run(0, thread).at(40 * MS).leave(0, State::Unknown).at(80 * MS);
    let spent = Spent { waiting: Nanos(15 * MS), sleeping: Nanos(45 * MS), ..Spent::default() };
    s.push(|ts| Event::Usage(Box::new(Usage { ts, thread, start: Timestamp(0), end: ts, spent })));
    let (summary, builder) = read(&s.at(100 * MS).end(), &Request::default()).unwrap();
    let overview = builder.finish(&summary, 20);
    assert_agree(&overview.threads[0].states, &summary.threads[0].activity);
    let end = &overview.total[(81 * MS / overview.grid.width().0) as usize..];
    assert_eq!(sum(end, &[Bucket::Running, Bucket::Runnable, Bucket::Sleeping]), 0);
    assert!(overview.waits.is_none());
}

/// The kernel counts a wait as it ends, and yet one thread never shows as more than one at work.
#[test]
fn a_late_total_takes_no_other_threads_time() {
    let mut s = Script::with(0, |trace| {
        trace.sees = Visibility { only_totals: true, only_samples: true, ..Visibility::default() }
    });
    let [busy, sleeper] = ["busy", "sleeper"].map(|name| s.thread(name));
    let mut usage = |thread, from, to, times: [u64; 3]| {
        let [running, waiting, sleeping] = times.map(Nanos::from_millis);
        let spent = Spent { running, waiting, sleeping, ..Spent::default() };
        let usage = |ts| Usage { ts, thread, start: Timestamp(from * MS), end: ts, spent };
        s.at(to * MS).push(|ts| Event::Usage(usage(ts).into()));
    };
    usage(busy, 0, 50, [20, 0, 0]);
    usage(busy, 50, 100, [30, 50, 0]);
    usage(sleeper, 0, 100, [0, 0, 100]);
    let (summary, builder) = read(&s.end(), &Request::default()).unwrap();
    let overview = builder.finish(&summary, 20);
    assert_agree(&overview.total, &summary.total.activity);
    for (column, width) in overview.total.chunks(1).zip(overview.grid.widths()) {
        assert!(sum(column, &Bucket::ACTIVE).abs_diff(width.0) < 1000, "{column:?}");
    }
}

/// A burst after a long rest is drawn where it happened, and nothing is drawn before the first reading.
#[test]
fn a_counter_grows_only_since_the_round_before() {
    let mut s = Script::new(1);
    for (id, name) in [(0, "steady"), (1, "burst")] {
        let (name, unit, description) = (name.into(), "count".into(), String::new());
        let info = CounterInfo { id: CounterId(id), name, unit, cumulative: true, description };
        s.push(|_| Event::Counter(Box::new(info)));
    }
    for round in 1..10 {
        let mut sample = |id, value| {
            let sample = |ts| Sample { ts, counter: CounterId(id), owner: Owner::System, value };
            s.at(round * 100 * MS).push(|ts| Event::Sample(sample(ts)));
        };
        sample(0, round as i64);
        if round == 1 || round == 7 {
            sample(1, 50 * i64::from(round == 7));
        }
    }
    let (summary, builder) = read(&s.at(1000 * MS).end(), &Request::default()).unwrap();
    let overview = builder.finish(&summary, 20);
    let rates = [50, 550, 650, 850, 950].map(|ms| {
        overview.counters[1].values[(ms * MS / overview.grid.width().0) as usize].map(f64::round)
    });
    assert_eq!(rates, [None, Some(0.0), Some(500.0), Some(0.0), None]);
}
