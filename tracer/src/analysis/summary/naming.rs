//! Turns ids into names. That waits for the stream's end, since a definition can follow its use.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::account::Blockage;
use super::members::Members;
use super::model::*;
use super::sums::Sums;
use crate::timeline::*;

const STACKS_PER_THREAD: usize = 10;

pub(super) struct Names<'a> {
    pub catalog: &'a Catalog,
    pub members: &'a Members,
}

impl Names<'_> {
    pub fn woken_by(&self, wakers: &Sums<Waker, u64>) -> Vec<WokenBy> {
        let name = |&(waker, count)| WokenBy { waker: self.waker(waker), count };
        let mut named: Vec<_> = wakers.iter().map(name).collect();
        named.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.waker.cmp(&b.waker)));
        named
    }

    fn waker(&self, waker: Waker) -> NamedWaker {
        match waker {
            Waker::Thread(utid) => {
                let (tid, name) = self.members.identify(utid).unzip();
                NamedWaker::Thread { utid, tid: tid.flatten(), name }
            }
            Waker::Timer => NamedWaker::Timer,
            Waker::Irq(line) => {
                NamedWaker::Irq { line, name: self.catalog.irqs.get(&line).cloned() }
            }
            Waker::Softirq(vector) => NamedWaker::Softirq { vector, name: vector.name() },
            Waker::Interrupt => NamedWaker::Interrupt,
            Waker::Unknown => NamedWaker::Unknown,
        }
    }

    pub fn blocked_in(&self, blocked: &Sums<Blockage, Tally>) -> Vec<BlockedIn> {
        let Catalog { trace, syscalls, stacks, .. } = self.catalog;
        let groups = regroup(blocked, |blockage| {
            let Blockage { state, syscall, .. } = *blockage;
            let stack = blockage.stacks[StackRole::Kernel as usize].and_then(|id| stacks.get(&id));
            let function = stack.and_then(|stack| stack.innermost_function());
            let io_wait = trace.sees.uninterruptible.then_some(state == State::UninterruptibleIo);
            Some((state.letters(), io_wait, syscall.and_then(|id| syscalls.get(&id)), function))
        });
        let named =
            groups.into_iter().map(|((state, io_wait, syscall, function), tally)| BlockedIn {
                state,
                io_wait,
                syscall: syscall.cloned(),
                blocked_function: function.cloned(),
                sampled: trace.sees.only_totals,
                tally,
            });
        named.collect()
    }

    pub fn top_stacks(&self, blocked: &Sums<Blockage, Tally>) -> Vec<BlockedAt> {
        let groups = regroup(blocked, |blockage| {
            let is_defined = |id: &StackId| self.catalog.stacks.contains_key(id);
            let stacks = blockage.stacks.map(|id| id.filter(is_defined));
            (stacks != [None; 4]).then_some((blockage.state.letters(), stacks))
        });
        let top = groups.into_iter().take(STACKS_PER_THREAD);
        top.map(|((state, [kernel, user, waker_kernel, waker_user]), tally)| BlockedAt {
            state,
            kernel,
            user,
            waker_kernel,
            waker_user,
            tally,
        })
        .collect()
    }
}

/// Merges the tallies that share a key, and puts the longest first.
fn regroup<K: Ord>(
    blocked: &Sums<Blockage, Tally>,
    key: impl Fn(&Blockage) -> Option<K>,
) -> Vec<(K, Tally)> {
    let mut groups = BTreeMap::<K, Tally>::new();
    for (key, tally) in blocked.iter().filter_map(|(it, tally)| Some((key(it)?, *tally))) {
        *groups.entry(key).or_default() += tally;
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, tally)| Reverse(tally.total_ns));
    groups
}

pub(super) fn stacks(
    catalog: &Catalog,
    threads: &[ThreadSummary],
) -> BTreeMap<StackId, StackSummary> {
    let mut used = BTreeMap::new();
    for at in threads.iter().flat_map(|thread| &thread.top_stacks) {
        let ids = [at.kernel, at.user, at.waker_kernel, at.waker_user];
        for stack in ids.iter().flatten().filter_map(|id| catalog.stacks.get(id)) {
            let copy = || StackSummary { frames: stack.frames.clone(), cut_short: stack.cut_short };
            used.entry(stack.id).or_insert_with(copy);
        }
    }
    used
}

/// As `chrt` names the kernel's `SCHED_*` numbers.
pub fn policy(number: u8) -> Option<&'static str> {
    Some(match number {
        0 => "other",
        1 => "fifo",
        2 => "rr",
        3 => "batch",
        5 => "idle",
        6 => "deadline",
        7 => "ext",
        _ => return None,
    })
}
