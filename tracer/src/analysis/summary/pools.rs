//! Totals for each pool of threads, which outlive the threads' own accounts.

use std::collections::BTreeMap;

use super::account::{GroupAccount, ThreadAccount};
use super::members::{Members, NameId, Suspects, Who};
use super::model::{PoolSummary, Tally};
use crate::timeline::*;

#[derive(Debug, Default)]
pub(super) struct Pools(BTreeMap<NameId, PoolAccount>);

#[derive(Debug)]
struct PoolAccount {
    who: Who,
    kernel_thread: bool,
    recorder: bool,
    first_seen: Timestamp,
    last_seen: Timestamp,
    group: GroupAccount,
    suspects: Suspects,
    awaited: Tally,
}

impl Pools {
    pub fn add(&mut self, thread: &ThreadAccount, first_seen: Timestamp, last_seen: Timestamp) {
        let (who, &ThreadInfo { kernel_thread, recorder, .. }) = (thread.who, &*thread.info);
        let pool = self.0.entry(who.pool).or_insert_with(|| {
            let (group, suspects, awaited) = Default::default();
            PoolAccount {
                who,
                kernel_thread,
                recorder,
                first_seen,
                last_seen,
                group,
                suspects,
                awaited,
            }
        });
        pool.who.join(who);
        pool.kernel_thread &= kernel_thread;
        pool.recorder &= recorder;
        pool.first_seen = pool.first_seen.min(first_seen);
        pool.last_seen = pool.last_seen.max(last_seen);
        pool.group.add(&thread.totals);
        pool.awaited += thread.awaited;
        pool.suspects.merge(&thread.holders.suspects, |_| true);
    }

    pub fn finish(self, sees: Visibility, members: &Members) -> Vec<PoolSummary> {
        let summarise = |mut pool: PoolAccount| {
            let group = pool.group.group(sees);
            let seen = group.activity.observed_ns - group.activity.unknown_ns;
            PoolSummary {
                threads: members.describe(pool.who),
                kernel_thread: pool.kernel_thread,
                recorder: pool.recorder,
                present_ns: seen.min(pool.last_seen - pool.first_seen),
                group,
                woken_by_threads: (!sees.only_totals).then_some(pool.awaited),
                held_by: pool.suspects.describe(members),
            }
        };
        self.0.into_values().map(summarise).collect()
    }
}
