//! Other programs' files.

use super::*;
use crate::fxt::wire::{IDLE_WEIGHT, Koid, ObjectType, ThreadState, Writer};

const IDLE: u64 = 99;

/// A file with a tick of one microsecond, whose idle thread is known only by its weight.
struct File(Writer);

impl File {
    fn new() -> Self {
        let mut out = Writer::default();
        out.magic();
        out.provider(1, "kernel", 1_000_000);
        for (index, text) in (1..).zip(["incoming_weight", "outgoing_weight", "waker", "process"]) {
            out.string(index, text);
        }
        Self(out)
    }

    fn switch(mut self, ticks: u64, cpu: u16, from: u64, state: ThreadState, to: u64) -> Self {
        let weight = |koid| if koid == IDLE { IDLE_WEIGHT } else { 5 };
        self.0
            .context_switch(ticks, cpu, (Koid(from), state), Koid(to))
            .signed(1u16, weight(to))
            .signed(2u16, weight(from));
        self
    }

    fn wake(mut self, ticks: u64, thread: u64, waker: u64) -> Self {
        self.0.thread_wakeup(ticks, 0, Koid(thread)).koid(3u16, Koid(waker));
        self
    }

    /// One line for each event about scheduling, with threads under their tids.
    fn lines(&self) -> (Vec<String>, ReadOutcome) {
        let (events, outcome) = decode(&self.0.bytes).unwrap();
        let mut tids = Vec::new();
        let mut lines = Vec::new();
        for event in &events {
            let tid = |utid: Utid| format!("{}", tids[utid.index()]);
            let name = |occupant| match occupant {
                Occupant::Thread(utid) => tid(utid),
                other => format!("{other:?}"),
            };
            let line = match *event {
                Event::Switch(Switch { cpu, prev, prev_state, next, edge, .. }) => {
                    let state = if edge { "edge" } else { prev_state.letters() };
                    format!("cpu{cpu} {} {state} {}", name(prev), name(next))
                }
                Event::Wake(Wake { thread, waker: Waker::Thread(waker), .. }) => {
                    format!("{} wakes {}", tid(waker), tid(thread))
                }
                Event::Wake(wake) => format!("{:?} wakes {}", wake.waker, tid(wake.thread)),
                Event::Retract { thread, .. } => format!("retract {}", tid(thread)),
                Event::Exit { thread, .. } => format!("exit {}", tid(thread)),
                Event::Thread(ref info) => {
                    tids.push(info.tid.unwrap());
                    continue;
                }
                _ => continue,
            };
            lines.push(format!("{} {line}", event.ts().unwrap().0 / 1000));
        }
        (lines, outcome)
    }
}

const BLOCKED: ThreadState = ThreadState::BLOCKED;
const RUNNING: ThreadState = ThreadState::RUNNING;

/// A file with one CPU's records after the other's, and a thread that changes CPU within one tick.
fn by_cpu() -> File {
    File::new()
        .switch(5, 0, IDLE, RUNNING, 1)
        .wake(8, 2, 1)
        .switch(20, 0, 1, BLOCKED, 2)
        .wake(25, 1, IDLE)
        .switch(30, 0, 2, ThreadState::DEAD, 1)
        .switch(10, 1, IDLE, RUNNING, 2)
        .switch(20, 1, 2, RUNNING, IDLE)
}

pub fn sample() -> Vec<u8> {
    by_cpu().0.bytes
}

/// Records are sorted by time, and a thread leaves one CPU before it gets the next.
#[test]
fn per_cpu_buffers_are_merged() {
    let (lines, outcome) = by_cpu().lines();
    let expected = [
        "5 cpu0 Unknown edge Idle",
        "5 cpu0 Idle ? 1",
        "8 1 wakes 2",
        "10 cpu1 Unknown edge Idle",
        "10 cpu1 Idle ? 2",
        "20 cpu1 2 R+ Idle",
        "20 cpu0 1 S 2",
        "25 Unknown wakes 1",
        "30 cpu0 2 X 1",
        "30 exit 2",
    ];
    assert_eq!(lines, expected);
    assert_eq!(outcome, ReadOutcome::default());
}

/// In a cut file, a CPU is unknown after its last switch, however long the others go on.
#[test]
fn a_cut_leaves_cpus_unknown() {
    let mut file = by_cpu();
    file.0.bytes.pop();
    let (lines, outcome) = file.lines();
    assert_eq!(lines[4..6], ["10 cpu1 Idle ? 2", "10 cpu1 2 edge Unknown"]);
    assert!(matches!(outcome.fault, Some(Fault::Cut { .. })));
}

/// Time next to a missing switch or wakeup becomes unknown, and a running thread is not woken.
#[test]
fn contradictions_become_unknown() {
    let (lines, outcome) = File::new()
        .switch(1, 0, 2, BLOCKED, 1)
        .wake(2, 1, 0)
        .switch(3, 0, 3, BLOCKED, 2)
        .switch(4, 0, 2, BLOCKED, IDLE)
        .switch(5, 0, 1, BLOCKED, IDLE)
        .lines();
    let expected = [
        "1 cpu0 Unknown edge 2",
        "1 cpu0 2 S 1",
        "3 retract 1",
        "3 cpu0 Unknown edge 3",
        "3 retract 2",
        "3 cpu0 3 S 2",
        "4 cpu0 2 S Unknown",
        "5 cpu0 Unknown edge 1",
        "5 cpu0 1 S Idle",
    ];
    assert_eq!(lines, expected);
    let counts = [("missing_switches", 1), ("missing_wakeups", 1), ("wakeups_of_awake_threads", 1)];
    assert_eq!(outcome.skipped, counts.into());
}

/// Each provider keeps its own tick rate and tables, legacy switches count, and late names apply.
#[test]
fn providers_and_legacy_switches_are_read() {
    let mut file = File::new();
    file.0.provider(2, "legacy", 1000);
    file.0.string(1, "something else");
    file.0.thread(1, wire::Thread { process: Koid(40), thread: Koid(41) });
    // On CPU 3 at tick 2, from an inline idle thread to entry 1 at priority 16. Then provider 1.
    let words = [0x0100_0010_0103_0048, 2, 0, IDLE, 0x0012_0010];
    file.0.bytes.extend(words.into_iter().flat_map(u64::to_le_bytes));
    let mut file = file.switch(2500, 3, 41, BLOCKED, IDLE);
    file.0.kernel_object(ObjectType::THREAD, Koid(41), "worker").koid(4u16, Koid(40));
    let expected = ["2000 cpu3 Unknown edge Idle", "2000 cpu3 Idle ? 41", "2500 cpu3 41 S Idle"];
    assert_eq!(file.lines().0, expected);

    let (events, _) = decode(&file.0.bytes).unwrap();
    let [Event::Start(start), Event::Process(process), Event::Thread(thread), ..] = &events[..]
    else {
        panic!("{events:?}")
    };
    assert_eq!((start.source, start.sees), (Source::Foreign, Visibility::default()));
    assert_eq!((process.pid, &thread.name), (Some(Pid(40)), &"worker".into()));
    assert!(!matches!(events.last(), Some(Event::End(_))));
}
