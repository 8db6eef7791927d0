//! Adding the tracker's intervals and waits to a summary.

use super::*;

/// The recorder runs this for each switch, so what a brief summary leaves out is either
/// tiny or out of line. That gets a copy of the interval, so that the original can stay in registers.
impl Observer for SummaryBuilder {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        self.add_interval(interval, false);
    }

    #[inline]
    fn cpu_slice(&mut self, slice: &CpuSlice) {
        if !self.brief && slice.occupant == Occupant::Idle {
            let length = self.window.overlap(slice.start, slice.end).unwrap_or_default();
            cpu_account(&mut self.cpus, slice.cpu).idle += length;
        }
    }

    #[inline(always)]
    fn cpu_wait(&mut self, episode: &CpuWait) {
        let Some(account) = self.living.get_mut(episode.thread) else { return };
        let (length, window) = (std::mem::take(&mut account.waited), self.window);
        // An empty wait counts only if it was seen whole, and no quota had a part in it.
        if length == Nanos::ZERO
            && (episode.clipped || episode.end > episode.start || !window.contains(episode.end))
        {
            return;
        }
        let wait = || {
            let clipped = episode.clipped || episode.start < window.from || episode.end > window.to;
            Wait { start: episode.start.max(window.from), length, clipped }
        };
        if self.brief {
            account.totals.waits.add_unranked(length, wait);
        } else {
            rank_wait(account, &mut self.cpus, episode.cpu, wait());
        }
    }
}

impl SummaryBuilder {
    #[inline(always)]
    fn add_interval(&mut self, interval: &Interval, is_cut_to_window: bool) {
        let Some(account) = self.living.get_mut(interval.thread) else { return };
        if interval.end >= account.plain_until && !is_cut_to_window {
            return self.add_at_edge(&{ *interval });
        }
        let (bucket, length) = (Bucket::of(interval), interval.duration());
        account.totals.times[bucket as usize] += length;
        match (bucket, interval.cpu) {
            (Bucket::Running, _) => account.totals.count_switch(interval.end_state),
            (Bucket::Runnable, Some(cpu)) => {
                account.waited += length;
                if let Some(weight) = account.holders.weigh(length) {
                    let (who, start) = (account.who, interval.start);
                    let wait =
                        Sampled { who, start, length, weight, has_spare: self.idle_cpus > 0 };
                    let history = &cpu_account(&mut self.cpus, cpu).history;
                    account.holders.look_up(wait, history, &self.members);
                }
            }
            (Bucket::Throttled, _) => add_throttling(&mut self.throttling, account, &{ *interval }),
            (Bucket::Uninterruptible | Bucket::Io, _)
                if length > account.rare.worst_stuck.length =>
            {
                let Interval { start, clipped, .. } = *interval;
                account.rare.worst_stuck = Wait { start, length, clipped };
            }
            (Bucket::Other, _) => add_stop(account, &{ *interval }),
            _ => {}
        }
        if bucket.is_off_queue() && interval.end_state == Some(State::Running) {
            self.unwoken += u64::from(interval.state.is_blocked());
        }
        match (bucket, interval.cpu) {
            _ if self.brief => {}
            (Bucket::Running, Some(cpu)) => {
                let cpu = cpu_account(&mut self.cpus, cpu);
                *if account.was_in_scope { &mut cpu.running } else { &mut cpu.outsiders } += length;
            }
            (Bucket::Runnable, Some(cpu)) => cpu_account(&mut self.cpus, cpu).runnable += length,
            _ if interval.state.is_blocked() => {
                let Interval { state, syscall, stacks, .. } = *interval;
                add_blockage(account, Blockage { state, syscall, stacks }, length);
                if bucket == Bucket::Sleeping && matches!(interval.waker, Some(Waker::Thread(_))) {
                    account.awaited += Tally::of(length);
                }
            }
            _ => {}
        }
    }

    /// For an interval that may hold an audit, or lie partly or wholly outside the window.
    #[cold]
    #[inline(never)]
    fn add_at_edge(&mut self, interval: &Interval) {
        let Some(account) = self.living.get_mut(interval.thread) else { return };
        let (window, bucket) = (self.window, Bucket::of(interval));
        let (inside, has_ended) =
            (window.overlap(interval.start, interval.end), window.contains(interval.end));
        let switch = interval.end_state.filter(|_| bucket == Bucket::Running);
        account.rare.ledger.settle(interval, bucket, &account.totals);
        let outside = interval.duration() - inside.unwrap_or_default();
        account.rare.ledger.add_outside(bucket, outside, switch.is_some() && !has_ended);
        account.in_window |= inside.is_some() || (switch.is_some() && has_ended);
        if account.in_window {
            account.plain_until = account.rare.ledger.next_audit().min(window.to);
        }
        match inside {
            Some(length) => {
                let start = interval.start.max(window.from);
                let end_state = interval.end_state.filter(|_| has_ended);
                self.add_interval(
                    &Interval { start, end: start + length, end_state, ..*interval },
                    true,
                );
            }
            None => account.totals.count_switch(switch.filter(|_| has_ended)),
        }
    }
}

#[inline(never)]
fn add_blockage(account: &mut ThreadAccount, blockage: Blockage, length: Nanos) {
    account.blocked.add(blockage, Tally::of(length));
}

#[inline(never)]
fn add_stop(account: &mut ThreadAccount, interval: &Interval) {
    let Interval { state, start, clipped, .. } = *interval;
    if matches!(state, State::Stopped | State::Traced) {
        let (rare, length) = (&mut account.rare, interval.duration());
        rare.stopped += length;
        if length > rare.worst_stop.length {
            rare.worst_stop = Wait { start, length, clipped };
        }
    }
}

#[inline(never)]
fn rank_wait(
    account: &mut ThreadAccount,
    cpus: &mut Vec<CpuAccount>,
    cpu: Option<Cpu>,
    wait: Wait,
) {
    account.totals.waits.add(wait);
    if let Some(cpu) = cpu {
        cpu_account(cpus, cpu).waits.add(wait);
    }
}

/// A migration splits a throttled stretch, which counts as one all the same.
#[inline(never)]
fn add_throttling(
    throttling: &mut BTreeMap<CgroupId, Tally>,
    account: &mut ThreadAccount,
    interval: &Interval,
) {
    let Some(cgroup) = interval.throttled_by else { return };
    let length = interval.duration();
    let goes_on = |&(by, until, _): &_| (by, until) == (cgroup, interval.start);
    let so_far = account.rare.last_throttled.filter(goes_on).map(|(.., so_far)| so_far);
    let stretch = so_far.unwrap_or_default() + length;
    account.rare.last_throttled = Some((cgroup, interval.end, stretch));
    let count = u64::from(so_far.is_none());
    *throttling.entry(cgroup).or_default() += Tally { count, total_ns: length, worst_ns: stretch };
}

#[inline(always)]
pub(super) fn cpu_account(cpus: &mut Vec<CpuAccount>, cpu: Cpu) -> &mut CpuAccount {
    #[cold]
    #[inline(never)]
    fn add(cpus: &mut Vec<CpuAccount>, cpu: Cpu) -> &mut CpuAccount {
        cpus.resize_with(cpus.len().max(cpu.index() + 1), CpuAccount::default);
        cpus[cpu.index()].exists = true;
        &mut cpus[cpu.index()]
    }
    if cpus.get(cpu.index()).is_some_and(|account| account.exists) {
        &mut cpus[cpu.index()]
    } else {
        add(cpus, cpu)
    }
}
