//! Who waits for whom.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Label;
use crate::analysis::overview::{Overview, ThreadRow};
use crate::analysis::summary::*;
use crate::output::summary::{holder_label, thread_label, threads, threads_label};
use crate::text::units;
use crate::timeline::{Nanos, Waker};

const MOST_WAITERS: usize = 8;
const CAUSES_PER_WAITER: usize = 4;
/// A link is too thin to draw if it is less than one part in this many of the whole.
const THINNEST: u64 = 200;

#[derive(Serialize)]
pub struct Link {
    waiter: Label,
    cause: Label,
    ns: Nanos,
    time: String,
}

type Causes = Vec<(String, Nanos)>;

/// Each pool's waits for a CPU, by who held it.
pub fn holders(summary: &Summary) -> Vec<Link> {
    let causes = |pool: &PoolSummary| {
        let label = |held: &Held| (holder_label(&held.holder), held.duration_ns);
        let seen = pool.held_by.iter().filter(|held| held.holder != Holder::Unknown);
        let mut causes: Causes = seen.map(label).collect();
        // A sampled source sees the holders of only some waits.
        let unseen = pool.group.activity.runnable_ns.unwrap_or_default() - total(&causes);
        let unknown = pool.held_by.iter().find(|held| held.holder == Holder::Unknown);
        let unknown = unknown.map(|held| held.duration_ns).unwrap_or_default();
        causes
            .push((holder_label(&Holder::Unknown), if summary.sampled { unseen } else { unknown }));
        (threads_label(&pool.threads), causes)
    };
    let mut links = links(summary.pools.iter().map(causes).collect());
    if links.iter().all(|link| link.cause.0 == holder_label(&Holder::Unknown)) {
        links.clear();
    }
    links
}

/// The charted threads' blocked time, by who ended it. Who waits for a timer waits for nobody.
pub fn wakers(overview: &Overview) -> Vec<Link> {
    let rows = overview.threads.iter().filter(|row| !row.thread.recorder);
    let causes = |row: &ThreadRow| (thread_label(&row.thread.name, row.thread.tid), woken_by(row));
    links(rows.map(causes).collect())
}

/// Several wakers of one pool count as one.
fn woken_by(row: &ThreadRow) -> Causes {
    let mut causes = BTreeMap::<String, (String, Nanos)>::new();
    for WokenBy { waker: named, .. } in row.thread.woken_by.iter().flatten() {
        let waker = match *named {
            NamedWaker::Timer => continue,
            NamedWaker::Thread { utid, .. } => Waker::Thread(utid),
            NamedWaker::Irq { line, .. } => Waker::Irq(line),
            NamedWaker::Softirq { vector, .. } => Waker::Softirq(vector),
            NamedWaker::Interrupt => Waker::Interrupt,
            NamedWaker::Unknown => Waker::Unknown,
        };
        let Some(&time) = row.woken_by.get(&Some(waker)) else { continue };
        let group = match named {
            NamedWaker::Thread { name: Some(name), .. } => {
                let pool = name.pool();
                threads_label(&Threads { name: pool.clone(), pool, tid: None, several: true })
            }
            _ => threads::waker(named),
        };
        let join = |cause: &mut (String, Nanos)| *cause = (group.clone(), cause.1 + time);
        causes.entry(group.clone()).and_modify(join).or_insert((threads::waker(named), time));
    }
    causes.into_values().chain(row.woken_by.get(&None).map(|&time| (OTHERS.into(), time))).collect()
}

const OTHERS: &str = "others";

fn total(causes: &[(String, Nanos)]) -> Nanos {
    causes.iter().map(|cause| cause.1).sum()
}

fn links(mut waiters: Vec<(String, Causes)>) -> Vec<Link> {
    waiters.sort_by_key(|(_, causes)| Reverse(total(causes)));
    waiters.truncate(MOST_WAITERS);
    let least = Nanos(waiters.iter().map(|(_, causes)| total(causes)).sum::<Nanos>().0 / THINNEST);
    let mut links = Vec::new();
    for (waiter, mut causes) in waiters {
        let whole = total(&causes);
        causes.retain(|(cause, time)| *time > least && cause != OTHERS);
        causes.sort_by_key(|cause| Reverse(cause.1));
        causes.truncate(CAUSES_PER_WAITER);
        causes.push((OTHERS.into(), whole - total(&causes)));
        links.extend(causes.into_iter().filter(|cause| cause.1 > least).map(|(cause, ns)| Link {
            waiter: Label::new(&waiter),
            cause: Label::new(cause),
            ns,
            time: units::duration(ns),
        }));
    }
    links
}
