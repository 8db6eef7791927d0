//! Forgets the ended threads and processes that no table would show, so that memory follows the
//! living. Their time stays in the totals and pools.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::*;

/// How many times as many as there are leaders may end before the rest are forgotten.
const SLACK: usize = 8;

/// Each order in which the output lists threads.
const RANKINGS: [fn(&ThreadAccount) -> Nanos; 8] = [
    |it| it.totals.time(&[Bucket::Running]),
    |it| it.totals.time(&Bucket::ACTIVE),
    |it| it.totals.time(&Bucket::ACTIVE[1..]),
    |it| it.totals.time(&[Bucket::Uninterruptible, Bucket::Io]),
    |it| it.totals.waits.worst().unwrap_or_default().length,
    |it| it.blocked.iter().map(|(_, tally)| tally.total_ns).max().unwrap_or_default(),
    |it| it.blocked_with_stacks(),
    |it| if it.was_in_scope { Nanos::ZERO } else { it.totals.time(&[Bucket::Running]) },
];

impl SummaryBuilder {
    pub(super) fn forget_threads(&mut self) {
        let Some(leaders) = self.leaders else { return };
        if self.ended.len() < self.threads_kept * 2 + leaders * SLACK {
            return;
        }
        let shown = || self.ended.iter().filter(|it| it.in_window);
        let mut kept: FxHashSet<_> = (self.counters)
            .largest(shown().map(|it| Owner::Thread(it.info.utid)), &self.catalog)
            .collect();
        for rank in RANKINGS {
            let ranked = shown().map(|it| (rank(it), Owner::Thread(it.info.utid)));
            kept.extend(top(ranked, leaders));
        }
        for account in std::mem::take(&mut self.ended) {
            let owner = Owner::Thread(account.info.utid);
            // An outsider may yet turn out to be a chief waker.
            if kept.contains(&owner) || !(account.was_in_scope || self.brief) {
                self.ended.push(account);
            } else if !self.brief {
                self.counters.forget(owner, account.in_window, &self.catalog, &mut self.omitted);
                self.omitted.threads += u64::from(account.in_window);
                account.count_wakeups(&mut self.wakeups_made, |waker| {
                    !self.members.was_in_scope(waker)
                });
            }
        }
        self.threads_kept = self.ended.len();
    }

    pub(super) fn end_process(&mut self, process: Upid) {
        let Some(leaders) = self.leaders else { return };
        self.ended_processes.push(process);
        if self.ended_processes.len() < leaders * SLACK {
            return;
        }
        let accounts =
            || self.ended_processes.iter().filter_map(|&it| Some((it, self.processes.get(it)?)));
        let ranked =
            accounts().map(|(upid, it)| (it.totals.time(&Bucket::ACTIVE), Owner::Process(upid)));
        let owners = accounts().map(|(upid, _)| Owner::Process(upid));
        let kept: FxHashSet<_> =
            top(ranked, leaders).chain(self.counters.largest(owners, &self.catalog)).collect();
        for process in
            self.ended_processes.extract_if(.., |it| !kept.contains(&Owner::Process(*it)))
        {
            let is_shown = self.processes.remove(process).is_some();
            self.counters.forget(
                Owner::Process(process),
                is_shown,
                &self.catalog,
                &mut self.omitted,
            );
            self.catalog.processes.remove(process);
        }
    }
}

/// Of equals, the earliest.
fn top(ranked: impl Iterator<Item = (Nanos, Owner)>, count: usize) -> impl Iterator<Item = Owner> {
    let mut ranked: Vec<_> = ranked.map(|(rank, owner)| (Reverse(rank), owner)).collect();
    if ranked.len() > count {
        ranked.select_nth_unstable(count);
    }
    ranked.into_iter().take(count).map(|(_, owner)| owner)
}
