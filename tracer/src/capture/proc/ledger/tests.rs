use super::*;

const MS: u64 = 1_000_000;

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

/// A switch that a reading counts before it is traced, or after, is shown once.
#[test]
fn a_reading_that_races_a_switch_adds_none() {
    let mut balance = Balance::default();
    let spans = [(11, 10, 1), (9, 10, 0), (7, 10, 1), (13, 10, 0), (15, 10, 0)];
    let added = spans.map(|(counted, traced, doubt)| balance.settle(counted, traced, doubt));
    assert_eq!(added, [0, 0, 0, 0, 5]);
}
