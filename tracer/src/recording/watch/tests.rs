use std::fs;
use std::io::Write;

use super::*;
use crate::timeline::testing::Script;

const MS: u64 = 1_000_000;
const IDLE_POLICY: u8 = libc::SCHED_IDLE as u8;
const SETTINGS: Settings = Settings {
    limits: Limits {
        cpu_wait: Some(Nanos::from_millis(20)),
        throttled: None,
        uninterruptible: None,
    },
    before: Nanos::from_millis(500),
    after: Nanos::from_millis(100),
    cool_down: Nanos::from_millis(1000),
    memory: usize::MAX,
};

/// `victim`, with the tid and pid 100, sleeps while `hog` runs.
fn stage() -> (Script, Utid, Utid) {
    let mut script = Script::new(2);
    let [victim, hog] = ["victim", "hog"].map(|name| script.thread(name));
    script.found(victim, State::Sleeping, false).run(0, hog);
    (script, victim, hog)
}

fn stall(script: &mut Script, victim: Utid, from_ms: u64, to_ms: u64) {
    let hog = script.occupant(0);
    script.at(from_ms * MS).wake(victim, 0, Waker::Timer);
    script.at(to_ms * MS).run(0, victim).switch(0, State::Sleeping, hog);
}

/// Plays the events as the drain does, 10 ms at a time, and then stops it.
fn play(settings: Settings, detector: Detector, events: Vec<Event>) -> Vec<Job> {
    let (mut watcher, mut jobs) = (Watcher::with(settings, detector), Vec::new());
    let (request, mut reached) = (Request::new(), Timestamp(0));
    for event in events {
        while event.ts() > Some(reached) {
            watcher.review(reached, &request);
            jobs.extend(watcher.due().and_then(|it| watcher.job(it, &Health::default(), "")));
            reached = reached + Nanos(10 * MS);
        }
        watcher.emit(event);
    }
    watcher.review(Timestamp(0), &request);
    jobs.extend(watcher.last_jobs());
    jobs
}

fn jobs(settings: Settings, events: Vec<Event>) -> Vec<Job> {
    play(settings, Detector::new(settings.limits, |_| Some(0)), events)
}

/// Each as `kind at: wait, in trace`, in milliseconds.
fn drawn(jobs: &[Job]) -> Vec<String> {
    let draw = |Job { clip, trigger, .. }: &Job| {
        let stall = trigger.stall.unwrap();
        let (kind, mark) = (trigger.kind.name(), if stall.clipped { "+" } else { "" });
        let [at, start, length, from, to] =
            [trigger.ts.0, stall.start.0, stall.length.0, clip.start().0, clip.end.ts.0]
                .map(|ns| ns / MS);
        format!("{kind} {at}: {length}{mark} from {start}, in {from}-{to}")
    };
    jobs.iter().map(draw).collect()
}

/// Waits in a trace's time after, and in its cool-down, are counted and get no trace of their own.
#[test]
fn one_trace_for_each_cool_down() {
    let (mut script, victim, _) = stage();
    for (from, to) in [(100, 120), (1000, 1030), (1050, 1080), (1500, 1530), (3000, 3025)] {
        stall(&mut script, victim, from, to);
    }
    let jobs = jobs(SETTINGS, script.at(3060 * MS).end());
    let expected =
        ["cpu_wait 1020: 30 from 1000, in 500-1130", "cpu_wait 3020: 25 from 3000, in 2500-3060"];
    assert_eq!(drawn(&jobs), expected);
    let counts: Vec<_> = jobs.iter().map(|job| (job.other_waits, job.skipped_waits)).collect();
    assert_eq!(counts, [(1, 0), (0, 1)]);
}

/// A wait that never ends triggers once, though no event follows it.
#[test]
fn an_endless_wait_triggers_once() {
    let (mut script, victim, _) = stage();
    let events = script.at(900 * MS).wake(victim, 0, Waker::Timer).at(9000 * MS).end();
    assert_eq!(drawn(&jobs(SETTINGS, events)), ["cpu_wait 920: 120+ from 900, in 400-1020"]);
}

/// A wait that outlasts a cool-down triggers then, with the length that it had before its trace.
#[test]
fn a_wait_keeps_its_true_length() {
    let (mut script, victim, _) = stage();
    stall(&mut script, victim, 1000, 1030);
    stall(&mut script, victim, 1200, 2200);
    let jobs = jobs(SETTINGS, script.at(4000 * MS).end());
    assert_eq!(drawn(&jobs)[1], "cpu_wait 2130: 1000 from 1200, in 1610-2300");

    let mut file = tempfile::NamedTempFile::new().unwrap();
    let Job { mut clip, trigger, .. } = jobs.into_iter().nth(1).unwrap();
    clip.trigger = Some(trigger);
    clip.write(&mut file).unwrap();
    let subject = crate::analysis::blame::Subject::WorstVictim;
    let blame = crate::analysis::blame::of_file(file.path(), &subject, Default::default()).unwrap();
    assert_eq!(blame.trigger.unwrap().duration_ns, Some(Nanos(1000 * MS)));
    assert_eq!(blame.cause.part.thread.unwrap().name, "hog".into());
    assert_eq!(blame.wall_ns, Nanos(590 * MS));
}

/// Time in a gap never triggers, nor does a wait that proves not to have been one.
#[test]
fn unknown_time_never_triggers() {
    let (mut script, victim, _) = stage();
    script.at(100 * MS).wake(victim, 0, Waker::Timer).at(110 * MS).gap(1);
    script.at(900 * MS).gap_end(1, 5).found(victim, State::Sleeping, false);
    script.at(960 * MS).wake(victim, 0, Waker::Timer).at(1050 * MS).retract(victim);
    assert_eq!(drawn(&jobs(SETTINGS, script.at(3000 * MS).end())), [""; 0]);
}

/// Each limit holds for its own part of a wait.
#[test]
fn throttling_and_io_have_their_own_limits() {
    let (mut script, victim, hog) = stage();
    script.at(1000 * MS).wake(victim, 0, Waker::Timer).at(1010 * MS);
    script.push(|ts| Event::Throttle { ts, thread: victim, by: Some(CgroupId(1)) });
    script.at(1090 * MS).run(0, victim).switch(0, State::Sleeping, Occupant::Thread(hog));
    script.at(3000 * MS).leave(0, State::UninterruptibleIo);
    let events = script.at(3070 * MS).wake(hog, 0, Waker::Timer).run(0, hog).at(4000 * MS).end();
    assert!(jobs(SETTINGS, events.clone()).is_empty());
    let limit = Some(Nanos(50 * MS));
    let limits = Limits { throttled: limit, uninterruptible: limit, ..SETTINGS.limits };
    let expected = [
        "throttled 1060: 80 from 1000, in 510-1190",
        "uninterruptible 3050: 70 from 3000, in 2500-3170",
    ];
    assert_eq!(drawn(&jobs(Settings { limits, ..SETTINGS }, events)), expected);
}

/// The kernel's word on a policy beats the trace's, which counts only for a thread that has gone.
/// Our own threads never trigger.
#[test]
fn idle_and_own_threads_never_trigger() {
    let triggers = |first, last, recorder, ask| {
        let (mut script, victim, _) = stage();
        script.redeclare(victim, |info| {
            (info.context.policy, info.recorder) = (Some(first), recorder)
        });
        stall(&mut script, victim, 1000, 1030);
        script.at(1060 * MS).redeclare(victim, |info| info.context.policy = Some(last));
        let events = script.push(|ts| Event::Exit { ts, thread: victim }).at(2000 * MS).end();
        play(SETTINGS, Detector::new(SETTINGS.limits, ask), events).len()
    };
    assert_eq!(triggers(IDLE_POLICY, IDLE_POLICY, false, |_| Some(0)), 1);
    assert_eq!(triggers(0, 0, false, |_| Some(IDLE_POLICY)), 0);
    assert_eq!(triggers(IDLE_POLICY, 0, false, |_| None), 1);
    assert_eq!(triggers(0, IDLE_POLICY, false, |_| None), 0);
    assert_eq!(triggers(0, 0, true, |_| Some(0)), 0);
}

/// Of a wait that began under `SCHED_IDLE`, the time in which it was seen so does not count.
#[test]
fn a_wait_counts_once_its_thread_is_no_longer_idle() {
    let (mut script, victim, _) = stage();
    let mut detector = Detector::new(SETTINGS.limits, |_| Some(IDLE_POLICY));
    script.wake(victim, 0, Waker::Timer).events.iter().for_each(|event| detector.event(event));
    assert_eq!(detector.alarm(Timestamp(5000 * MS)), None);
    detector.ask_policy = |_| Some(0);
    assert_eq!(detector.alarm(Timestamp(5010 * MS)), None);
    let stall = detector.alarm(Timestamp(5030 * MS)).unwrap().trigger.stall.unwrap();
    assert_eq!((stall.start, stall.length), (Timestamp(5000 * MS), Nanos(30 * MS)));
}

/// When memory is short, the time after never pushes the wait itself out.
#[test]
fn memory_wins_and_the_wait_stays() {
    let (mut script, victim, hog) = stage();
    let ticker = script.thread("ticker");
    for ms in 0..3000 {
        script.at(ms * MS).wake(ticker, 1, Waker::Timer).run(1, ticker).leave(1, State::Sleeping);
        match ms {
            1000 => _ = script.wake(victim, 0, Waker::Timer),
            1030 => _ = script.run(0, victim).switch(0, State::Sleeping, Occupant::Thread(hog)),
            _ => {}
        }
    }
    let memory = 200 * 3 * size_of::<Event>();
    let jobs = jobs(Settings { memory, after: Nanos(1000 * MS), ..SETTINGS }, script.end());
    let [Job { clip, is_short: true, .. }] = &jobs[..] else { panic!("{:?}", drawn(&jobs)) };
    assert!(clip.start() < Timestamp(950 * MS) && clip.end.ts > Timestamp(1100 * MS));
}

/// The caps hold across runs, and cost no file that another wrote, copied or changed.
#[test]
fn caps_delete_only_its_own_traces() -> Result<()> {
    let place = tempfile::tempdir()?;
    fs::write(place.path().join(".schedtrace-watch.partial"), "left by a crash")?;
    let add = |files, bytes, size| {
        let folder = Folder::open(place.path(), Caps { files, bytes })?;
        assert!(Folder::open(place.path(), Caps { files, bytes }).is_err());
        std::thread::sleep(std::time::Duration::from_millis(15));
        folder.add(jiff::Timestamp::now(), |out| out.write_all(&vec![0; size]).map(|()| 0))
    };
    let [copied, changed, first, second] =
        [1, 2, 3, 4].map(|size| add(9, 100, size).unwrap().unwrap());
    fs::copy(&copied, place.path().join("copy"))?;
    fs::rename(place.path().join("copy"), &copied)?;
    fs::write(&changed, "notes")?;
    let third = add(2, 100, 50)?.unwrap();
    assert!(!first.exists() && second.exists() && third.exists());
    assert_eq!(add(9, 100, 101)?, None);
    assert!(second.exists() && third.exists());
    let last = add(9, 100, 60)?.unwrap();
    assert!(copied.exists() && changed.exists() && last.exists());
    assert_eq!(fs::read_dir(place.path())?.count(), 3);
    Ok(())
}

/// A trace has the anomalies of its own time, not those of the whole watch.
#[test]
fn counts_are_those_of_the_trace() {
    let (mut tallies, totals) = (Tallies::default(), |count| vec![("late".to_owned(), count)]);
    for (second, count) in [(0, 0), (1, 5), (2, 5), (3, 7)] {
        tallies.update(Timestamp(second * 1000 * MS), Timestamp(0), || totals(count));
    }
    assert_eq!(tallies.since(Timestamp(2500 * MS), &totals(8)), totals(3));
}
