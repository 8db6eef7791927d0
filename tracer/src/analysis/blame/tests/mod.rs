mod chains;
mod disguises;
mod event_loops;
mod limits;
mod properties;
mod signals;
mod subjects;

use super::*;
use crate::analysis::Window;
use crate::timeline::testing::Script;

pub(crate) const MS: u64 = 1_000_000;

pub(crate) fn history_within(events: &[Event], window: Window) -> History {
    let mut builder = HistoryBuilder::within(window);
    events.iter().for_each(|event| builder.event(event));
    builder.finish()
}

pub(crate) fn history(events: &[Event]) -> History {
    history_within(events, Window::default())
}

pub(crate) fn explain(events: &[Event], name: &str) -> Blame {
    history(events).explain(&Subject::Named(name.into())).unwrap()
}

fn leaves(nodes: &[Node]) -> Vec<&Part> {
    let mut found = Vec::new();
    for Node { part, children } in nodes {
        found.extend(if children.is_empty() { vec![part] } else { leaves(children) });
    }
    found
}

/// `CpuWait:hog 30`, with the reason of what is unknown.
fn sketch(part: &Part) -> String {
    let mut text = format!("{:?}", part.kind);
    text.extend(part.details.reason.map(|reason| format!("/{reason:?}")));
    text.extend(part.thread.iter().map(|it| format!(":{}", crate::text::escape::text(&it.name))));
    format!("{text} {}", part.duration_ns.0)
}

/// A tree on one line, with each node's children in brackets.
fn draw(nodes: &[Node]) -> String {
    let one = |node: &Node| match node.children.is_empty() {
        true => sketch(&node.part),
        false => format!("{} [{}]", sketch(&node.part), draw(&node.children)),
    };
    nodes.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// The answer as it is printed, on one line.
fn text(blame: &Blame) -> String {
    crate::output::why(blame, "x".as_ref()).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn die(s: &mut Script, cpu: u16, thread: Utid) {
    s.leave(cpu, State::Dead).push(|ts| Event::Exit { ts, thread });
}

/// Declares threads that are asleep.
pub(crate) fn sleepers<const N: usize>(s: &mut Script, names: [&str; N]) -> [Utid; N] {
    let threads = names.map(|name| s.thread(name));
    threads.iter().for_each(|&thread| _ = s.found(thread, State::Sleeping, false));
    threads
}

/// Puts the CPU's occupant to sleep in a system call.
pub(crate) fn sleep_in(s: &mut Script, cpu: u16, name: &str) {
    let id = SyscallId(name.len() as u16);
    s.push(|_| Event::Syscall { id, name: name.into() });
    s.leave(cpu, State::Sleeping).amend(|switch| switch.syscall = Some(id));
}

/// Ten rounds of 100 units, in which `indexer` starves the `logger` that `worker` waits for.
///
/// ```text
///          0       10                     90      100
/// worker   | run   | futex                         |    CPU 0
/// logger   | S     | R                    | run    |    CPU 1
/// indexer  | run                          | R+     |    CPU 1
/// ```
pub(crate) fn starved_logger(unit: u64) -> Vec<Event> {
    let mut s = Script::new(2);
    let [logger] = sleepers(&mut s, ["logger"]);
    let [worker, indexer] = ["worker", "indexer"].map(|name| s.thread(name));
    let id = CgroupId(1);
    s.push(|_| Event::Cgroup(Box::new(CgroupInfo { id, path: "/batch".into(), quota: None })));
    s.redeclare(indexer, |info| info.context.cgroup = Some(id));
    s.redeclare(logger, |info| info.context.affinity = Some("1".into()));
    s.run(0, worker).run(1, indexer);
    for start in (0..10).map(|round| round * 100) {
        s.at((start + 10) * unit).wake(logger, 1, Waker::Thread(worker));
        sleep_in(&mut s, 0, "futex");
        s.at((start + 90) * unit).run(1, logger);
        s.at((start + 100) * unit).wake(worker, 0, Waker::Thread(logger)).run(0, worker);
        s.switch(1, State::Sleeping, Occupant::Thread(indexer));
    }
    s.end()
}
