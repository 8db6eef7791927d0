//! Which threads a question is about.

use super::*;
use crate::analysis::overview::tests::read;
use crate::analysis::summary::{Filter, Request};

fn machine() -> History {
    let mut s = Script::new(1);
    let names = ["db", "db", "http-1", "http-2", "tokio-runtime-w", "old"];
    let [.., old] = sleepers(&mut s, names);
    let [kworker, hog] = ["kworker/0:1", "hog"].map(|name| s.thread(name));
    s.redeclare(kworker, |info| info.kernel_thread = true).run(0, kworker).run(0, hog);
    s.at(50).push(|ts| Event::Exit { ts, thread: old });
    let [heir] = sleepers(&mut s, ["heir"]);
    s.redeclare(heir, |info| info.tid = Some(Tid(105))).at(80).wake(heir, 0, Waker::Timer);
    history(&s.at(100).end())
}

fn utids(subject: Subject) -> Vec<u32> {
    machine().explain(&subject).unwrap().threads.iter().map(|who| who.utid.0).collect()
}

/// A name finds its pool, however it was typed.
#[test]
fn names_are_read_as_typed() {
    let named = |name: &str| utids(Subject::Named(name.into()));
    assert_eq!(named("db"), [0, 1]);
    assert_eq!(named("http-2"), [3]);
    assert_eq!(named("102"), [2]);
    assert_eq!(named("tokio-runtime-worker"), [4]);
    for pool in ["http", "http-", "http-*"] {
        assert_eq!(named(pool), [2, 3]);
    }
    assert_eq!(utids(Subject::Process(Pid(101))), [1]);
}

/// What matches nothing is refused, with what may have been meant.
#[test]
fn misses_are_explained() {
    let error = |subject| machine().explain(&subject).unwrap_err().to_string();
    assert_eq!(error(Subject::Named("Hog".into())), "no thread is named Hog; did you mean hog?");
    assert!(error(Subject::Named("zebra".into())).contains("report --all"));
    assert_eq!(error(Subject::Named("7".into())), "no thread in the trace has the tid 7");
    assert_eq!(error(Subject::Process(Pid(7))), "no process in the trace has the pid 7");
}

/// Two lifetimes of a tid are never summed, and a note tells of the other.
#[test]
fn a_reused_tid_means_one_lifetime() {
    let blame = machine().explain(&Subject::Named("105".into())).unwrap();
    assert_eq!((blame.threads.len(), &blame.threads[0].name), (1, &"heir".into()));
    assert_eq!(blame.notes[0], Note::ReusedId { other_ts: Timestamp(0) });
}

/// The worst victim is a program's thread, though a kernel thread waited longer.
#[test]
fn the_worst_victim_is_no_kernel_thread() {
    assert_eq!(utids(Subject::WorstVictim), [8]);
}

/// A pool's members are the subject itself, so no thread is named for the CPU that they share.
#[test]
fn a_pool_has_itself_to_blame() {
    let mut s = Script::new(1);
    let pool = sleepers(&mut s, ["pool"; 3]);
    pool.iter().for_each(|&thread| _ = s.wake(thread, 0, Waker::Timer));
    for (turn, thread) in (0..).zip(pool) {
        s.at(10 * turn).run(0, thread);
    }
    let cause = explain(&s.at(30).end(), "pool").cause.part;
    assert_eq!(
        (sketch(&cause), cause.details.held_by),
        ("CpuWait 60".into(), Some(HeldBy::Subject))
    );
}

/// A process whose main thread and three others sleep, while `pool-1-job-2` waits behind `hog`.
fn service() -> History {
    let mut s = Script::new(1);
    let [_, a, b, c] = sleepers(&mut s, ["service", "parked", "parked", "parked"]);
    let [worker, hog] = ["pool-1-job-2", "hog"].map(|name| s.thread(name));
    for thread in [a, b, c, worker] {
        s.redeclare(thread, |info| info.upid = Upid(0));
    }
    s.run(0, worker).at(30 * MS).run(0, hog);
    history(&s.at(100 * MS).end())
}

/// A pid or a process's name does not clear a process in which another thread starves.
#[test]
fn a_main_thread_points_to_its_starved_sibling() {
    for typed in ["100", "service"] {
        let blame = service().explain(&Subject::Named(typed.into())).unwrap();
        let text = crate::output::why(&blame, std::path::Path::new("a.fxt"));
        let note = "NOTE   This is only the main thread. pool-1-job-2 was held up for 70.0ms";
        assert!(
            text.lines().nth(2).unwrap().starts_with(note) && text.contains("-p 100"),
            "{text}"
        );
    }
}

/// Idle threads do not outrank what delayed the others, and a pool has the name that `report` gives it.
#[test]
fn a_process_is_explained_by_its_delays() {
    for subject in [Subject::Process(Pid(100)), Subject::Named("pool-*-job-*".into())] {
        let blame = service().explain(&subject).unwrap();
        assert_eq!(sketch(&blame.causes_by_name[0].part), format!("CpuWait:hog {}", 70 * MS));
    }
}

/// `why` and `report` find the same threads for what is typed.
#[test]
fn report_reads_names_alike() {
    let mut s = Script::new(1);
    let names = ["api", "api-1", "apex", "server-1", "server-2", "7", "tokio-runtime-w"];
    let [.., gone, _, _] = sleepers(&mut s, names);
    s.at(50).push(|ts| Event::Exit { ts, thread: gone });
    let events = s.at(100).end();
    for (typed, expected) in [
        ("api", &[0][..]),
        ("ap*", &[0, 1, 2]),
        ("server", &[3, 4]),
        ("server-*", &[3, 4]),
        ("server-2", &[4]),
        ("101", &[1]),
        ("7", &[5]),
        ("tokio-runtime-worker*", &[6]),
    ] {
        let filter = Filter { threads: vec![typed.into()], pids: vec![] };
        let (report, _) = read(&events, &Request { filter, ..Request::default() }).unwrap();
        let mut reported: Vec<_> = report.threads.iter().map(|it| it.utid.0).collect();
        reported.sort();
        let asked: Vec<_> = explain(&events, typed).threads.iter().map(|it| it.utid.0).collect();
        assert_eq!([asked, reported], [expected; 2], "{typed}");
    }
}

/// A thread is refused for time in which it was outside the scope, and that time is never a cause.
#[test]
fn an_outsider_was_not_recorded() {
    let mut s = Script::with(1, |it| (it.scoped, it.scope) = (true, "cgroup /a".into()));
    let [outsider, joiner] = ["outsider", "joiner"].map(|name| s.outsider(name));
    s.run(0, outsider).at(90).redeclare(joiner, |info| info.in_scope = true);
    let events = s.found(joiner, State::Sleeping, false).at(100).end();
    let error = |name: &str, to| {
        let history = history_within(&events, Window { from: Timestamp(0), to: Timestamp(to) });
        history.explain(&Subject::Named(name.into())).unwrap_err().to_string()
    };
    assert_eq!(
        error("outsider", 100),
        "outsider was not recorded, as it was outside the scope (cgroup /a); record with -p 100 or -a"
    );
    assert!(error("joiner", 50).starts_with("joiner was not recorded"));
    assert!(error("zebra", 100).contains("only cgroup /a was recorded"));
    let text = text(&explain(&events, "joiner"));
    assert!(text.contains("CAUSE 10ns") && text.contains("record with -a"), "{text}");
}
