//! The sums of one period for a thread or a group of threads, and whom they blame.

use super::model::*;
use crate::analysis::summary::Holder;
use crate::analysis::summary::account::{Bucket, GroupAccount, Totals};
use crate::analysis::summary::members::{Members, Suspects};
use crate::timeline::*;

/// A shorter delay has too few samples of who held the CPU.
const LEAST_BLAMED: Nanos = Nanos::from_millis(2);

/// What holds a thread up, other than the holder of its CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Obstacle {
    Quota(CgroupId),
    Uninterruptible { is_io: bool, syscall: Option<SyscallId> },
}

#[derive(Debug, Default)]
pub(super) struct Sheet {
    pub totals: Totals,
    pub suspects: Suspects,
    pub obstacles: Vec<(Obstacle, Nanos)>,
    pub unseen: Nanos,
    /// A quota that ran out, where the source cannot tell which waits it caused.
    pub likely_quota: Option<(CgroupId, Nanos)>,
}

#[derive(Debug, Default)]
pub(super) struct GroupSheet {
    pub living: u64,
    account: GroupAccount,
    /// All but its totals.
    rest: Sheet,
}

impl Sheet {
    pub fn charge(&mut self, obstacle: Obstacle, time: Nanos) {
        match self.obstacles.iter_mut().find(|(known, _)| *known == obstacle) {
            Some((_, total)) => *total += time,
            None => self.obstacles.push((obstacle, time)),
        }
    }

    pub fn figures(mut self, threads: u64, catalog: &Catalog, members: &Members) -> Figures {
        let waited = self.totals.time(&[Bucket::Runnable]);
        let delay = waited + self.obstacles.iter().map(|(_, time)| *time).sum();
        Figures {
            threads,
            delay,
            unseen: self.unseen,
            culprit: (delay >= LEAST_BLAMED).then(|| self.culprit(waited, catalog, members)),
            activity: self.totals.activity(catalog.trace.sees, true),
        }
    }

    fn culprit(&self, waited: Nanos, catalog: &Catalog, members: &Members) -> Culprit {
        let quota = |id| Cause::Quota(catalog.cgroups.get(&id).map(|cgroup| cgroup.path.clone()));
        if let Some((cgroup, _)) = self.likely_quota.filter(|&(_, time)| time + time >= waited) {
            return Culprit { cause: quota(cgroup), time: None };
        }
        let (holder, held) = self.holder(waited, members);
        let worst = self.obstacles.iter().max_by_key(|(_, time)| *time);
        let (cause, time) = match worst.filter(|(_, time)| *time >= held) {
            Some(&(Obstacle::Quota(cgroup), time)) => (quota(cgroup), time),
            Some(&(Obstacle::Uninterruptible { is_io, syscall }, time)) => {
                let syscall = syscall.and_then(|id| catalog.syscalls.get(&id).cloned());
                (Cause::Uninterruptible { is_io, syscall }, time)
            }
            None => (Cause::Held(holder), held),
        };
        Culprit { cause, time: Some(time) }
    }

    /// Who held the CPU longest. Nobody is named for a small part of a wait that is mostly unseen.
    fn holder(&self, waited: Nanos, members: &Members) -> (Holder, Nanos) {
        let mut shares = self.suspects.describe(members);
        // Samples can add up to a little more than the wait.
        let sampled = shares.iter().map(|held| held.duration_ns).sum::<Nanos>().max(waited);
        let scaled =
            |time: Nanos| Nanos((time.0 as f64 * waited.0 as f64 / sampled.0 as f64) as u64);
        shares.retain(|held| held.holder != Holder::Unknown);
        let unknown = waited - scaled(shares.iter().map(|held| held.duration_ns).sum());
        let first = shares.into_iter().next().map(|held| (held.holder, scaled(held.duration_ns)));
        let is_fair = |&(_, time): &(Holder, Nanos)| time.0 >= unknown.0 / 4;
        first.filter(is_fair).unwrap_or((Holder::Unknown, unknown))
    }
}

impl GroupSheet {
    pub fn add(&mut self, thread: &Sheet, is_living: bool) {
        self.absorb(&thread.totals, thread, is_living.into());
    }

    pub fn merge(&mut self, other: &Self) {
        self.absorb(&other.account.totals, &other.rest, other.living);
    }

    fn absorb(&mut self, totals: &Totals, other: &Sheet, living: u64) {
        self.living += living;
        self.account.add(totals);
        let rest = &mut self.rest;
        rest.suspects.merge(&other.suspects, |_| true);
        other.obstacles.iter().for_each(|&(obstacle, time)| rest.charge(obstacle, time));
        rest.unseen += other.unseen;
        if let Some((cgroup, time)) = other.likely_quota {
            let (known, total) = rest.likely_quota.get_or_insert((cgroup, Nanos::ZERO));
            if *known == cgroup {
                *total += time;
            }
        }
    }

    pub fn figures(self, catalog: &Catalog, members: &Members) -> Figures {
        Sheet { totals: self.account.totals, ..self.rest }.figures(self.living, catalog, members)
    }
}
