mod figures;
pub(crate) mod findings;
mod self_check;
mod usage;

use super::*;
use crate::timeline::testing::Script;

pub(crate) const MS: u64 = 1_000_000;

pub(crate) fn summarise(mut builder: SummaryBuilder, events: &[Event]) -> Summary {
    let mut tracker = Tracker::default();
    for event in events {
        tracker.apply(event, &mut builder);
        builder.event(event);
    }
    tracker.finish(&mut builder);
    builder.finish()
}

/// As `report` reads a file for its text.
pub(crate) fn for_rows(rows: usize) -> SummaryBuilder {
    SummaryBuilder { leaders: Some(rows), ..SummaryBuilder::default() }
}

fn full(events: &[Event]) -> Summary {
    summarise(SummaryBuilder::default(), events)
}

/// 100 ms on two CPUs. `worker` meets each kind of wait, and `hog` has CPU 0 the rest of the time.
///
/// ```text
/// ms      0   10  20    30   40          60    62  70  82    90  100
/// worker  | S | R | run | R+ | throttled | run | D | R | run | S |
/// ```
pub(crate) fn story(adjust: impl FnOnce(&mut TraceInfo)) -> Vec<Event> {
    let mut s = Script::with(2, adjust);
    let [thread, hog] = ["worker", "hog"].map(|name| s.thread(name));
    let (cgroup, stack, read, line) = (CgroupId(3), StackId(9), SyscallId(0), IrqLine(24));
    let context = Context {
        policy: Some(0),
        nice: Some(5),
        affinity: Some("0-1".into()),
        cgroup: Some(cgroup),
    };
    s.redeclare(thread, |info| info.context = context);
    s.push(|_| Event::Syscall { id: read, name: "read".into() });
    s.push(|_| Event::Irq { line, name: "nvme0q1".into() });
    s.found(thread, State::Sleeping, false).run(0, hog);
    s.at(10 * MS).wake(thread, 0, Waker::Thread(hog));
    s.at(20 * MS).run(0, thread).at(30 * MS).run(0, hog);
    s.at(40 * MS).push(|ts| Event::Throttle { ts, thread, by: Some(cgroup) });
    s.at(60 * MS).push(|ts| Event::Migrate { ts, thread, to: Cpu(1) }).run(1, thread);
    s.at(62 * MS).leave(1, State::UninterruptibleIo).amend(|switch| switch.syscall = Some(read));
    s.at(70 * MS).push(|ts| Event::WaitStack { ts, thread, role: StackRole::Kernel, stack });
    s.wake(thread, 1, Waker::Irq(line));
    s.at(82 * MS).run(1, thread).at(90 * MS).leave(1, State::Sleeping).at(100 * MS);
    let frame = |name: &str| Frame { function: Some(name.into()), ..Frame::default() };
    let frames = vec![frame("folio_wait_bit"), frame("vfs_read")];
    s.push(|_| Event::Stack(Box::new(Stack { id: stack, frames, cut_short: false })));
    let quota = Some(Quota { runtime: Nanos(10 * MS), period: Nanos(100 * MS) });
    s.push(|_| Event::Cgroup(Box::new(CgroupInfo { id: cgroup, path: "/app".into(), quota })));
    s.end()
}
