use super::*;

const THREAD: Utid = Utid(0);

fn audit(s: &mut Script, switches: u64, running: u64) {
    let (running, waiting) = (Nanos(7 * MS + running), Some(Nanos::ZERO));
    let switches = 1000 + switches;
    s.push(|ts| Event::Audit(Box::new(Audit { ts, thread: THREAD, switches, running, waiting })));
}

/// A thread runs for `burst` and sleeps for as long, 100 times. The kernel's counters grow by
/// `switches` and `running`.
fn bursts(burst: u64, switches: u64, running: u64, steal: Option<u64>) -> Vec<Event> {
    let mut s = Script::new(1);
    s.thread("worker");
    let sample_cpu = |s: &mut Script, steal: u64| {
        for (id, value) in (0..).zip([steal as i64, 0, 0]) {
            let (counter, owner) = (CounterId(id), Owner::Cpu(Cpu(0)));
            s.push(|ts| Event::Sample(Sample { ts, counter, owner, value }));
        }
    };
    for (id, name) in (0..).zip(["cpu.steal_time", "cpu.irq_time", "cpu.softirq_time"]) {
        let (id, name, unit, description) =
            (CounterId(id), name.into(), "ns".into(), String::new());
        let info = CounterInfo { id, name, unit, cumulative: true, description };
        s.push(|_| Event::Counter(Box::new(info)));
    }
    steal.inspect(|_| sample_cpu(&mut s, 0));
    audit(s.found(THREAD, State::Sleeping, false), 0, 0);
    for round in 0..100 {
        s.at((2 * round + 1) * burst).wake(THREAD, 0, Waker::Timer).run(0, THREAD);
        s.at((2 * round + 2) * burst).leave(0, State::Sleeping);
    }
    audit(s.at(201 * burst), switches, running);
    steal.inspect(|&steal| sample_cpu(&mut s, steal));
    s.end()
}

fn verdict(events: &[Event]) -> Verdict {
    summarise(SummaryBuilder::brief(), events).self_check.verdict
}

/// One racing switch is allowed, and two are not.
#[test]
fn switches_must_match() {
    let verdicts = [98, 99, 100, 101, 102].map(|n| verdict(&bursts(MS, n, 100 * MS, Some(0))));
    use Verdict::*;
    assert_eq!(verdicts, [Disagree, Agree, Agree, Agree, Disagree]);
    assert_eq!(verdict(&story(|_| {})), NotChecked);
}

/// Whichever switches are removed from a trace, the check fails and names the thread.
#[test]
fn removed_events_are_caught() {
    let removals: [fn(&Switch) -> bool; 2] = [|_| true, |switch| switch.next == Occupant::Idle];
    for is_removed in removals {
        let mut events = bursts(MS, 100, 100 * MS, Some(0));
        let hole = Timestamp(50 * MS)..Timestamp(60 * MS);
        events
            .retain(|it| !matches!(it, Event::Switch(s) if hole.contains(&s.ts) && is_removed(s)));
        let check = full(&events).self_check;
        assert_eq!(check.verdict, Verdict::Disagree);
        let Disagreement { tid, comparison, .. } = check.disagreements[0];
        assert_eq!((tid, comparison.traced_switches), (Some(Tid(100)), 95));
    }
}

/// CPU time that is far off fails, unless steal or rapid switching can explain it.
#[test]
fn times_must_be_explicable() {
    let with = |running, steal| verdict(&bursts(20 * MS, 100, running * MS, steal));
    assert_eq!(with(3000, Some(0)), Verdict::Disagree);
    assert_eq!(with(1000, Some(0)), Verdict::Disagree);
    assert_eq!(with(1000, Some(1000 * MS)), Verdict::Agree);
    assert_eq!(with(1000, None), Verdict::Agree);
    assert_eq!(verdict(&bursts(5000, 100, 100 * 2500, Some(0))), Verdict::Agree);
}

/// A run that is open at both audits is counted between them, whatever the window.
#[test]
fn a_spinner_is_measured_between_its_audits() {
    let mut s = Script::new(1);
    s.thread("spinner");
    audit(s.edge(0, Occupant::Thread(THREAD)).at(100 * MS), 0, 0);
    audit(s.at(5100 * MS), 0, 4996 * MS);
    let window = Window { from: Timestamp(0), to: Timestamp(MS) };
    let check = summarise(SummaryBuilder::within(window), &s.at(5200 * MS).end()).self_check;
    assert_eq!((check.verdict, check.total.traced_running_ns), (Verdict::Agree, Nanos(5000 * MS)));
}

/// A gap excuses only the threads whose time it hid, and its loss is counted.
#[test]
fn gaps_are_allowed_for() {
    for (stayed_put, expected) in [(false, Verdict::NotChecked), (true, Verdict::Disagree)] {
        let mut s = Script::new(1);
        s.thread("worker");
        audit(s.found(THREAD, State::Sleeping, false), 0, 0);
        s.at(MS).gap(0).at(9 * MS).gap_end(0, 40).found(THREAD, State::Sleeping, stayed_put);
        audit(s.at(10 * MS), 20, MS);
        let summary = full(&s.end());
        assert_eq!((summary.self_check.verdict, summary.lost_events), (expected, 40));
    }
}
