//! Adding the tracker's intervals and waits to a summary.

use super::*;

impl Observer for SummaryBuilder {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        if self.brief {
            self.add_interval::<true>(interval)
        } else {
            self.add_interval::<false>(interval)
        }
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
        if self.brief { self.add_wait::<true>(episode) } else { self.add_wait::<false>(episode) }
    }
}

/// A brief summary is made as the trace is recorded. It has copies of its own of these, without the
/// window and the CPUs' figures.
impl SummaryBuilder {
    #[inline(always)]
    pub(crate) fn add_interval<const BRIEF: bool>(&mut self, interval: &Interval) {
        let window = if BRIEF { Window::default() } else { self.window };
        let Some(account) = self.living.get_mut(interval.thread) else { return };
        let bucket = Bucket::of(interval);
        account.ledger.add(interval, bucket);
        if let (Bucket::Running, Some(left_as)) = (bucket, interval.end_state)
            && window.contains(interval.end)
        {
            account.totals.switches += 1;
            account.totals.preemptions += u64::from(left_as.waits_for_cpu());
            account.in_window = true;
        }
        let Some(length) = window.overlap(interval.start, interval.end) else { return };
        account.in_window = true;
        account.totals.times[bucket as usize] += length;
        match (bucket, interval.cpu) {
            (Bucket::Running, _) if BRIEF => {}
            (Bucket::Running, Some(cpu)) => {
                let cpu = cpu_account(&mut self.cpus, cpu);
                *if account.was_in_scope { &mut cpu.running } else { &mut cpu.outsiders } += length;
            }
            (Bucket::Runnable, Some(cpu)) => {
                account.waited += length;
                if !BRIEF {
                    cpu_account(&mut self.cpus, cpu).runnable += length;
                }
                if let Some(weight) = account.holders.weigh(length) {
                    let (thread, start) = (interval.thread, interval.start.max(window.from));
                    let wait =
                        Sampled { thread, start, length, weight, has_spare: self.idle_cpus > 0 };
                    account.holders.look_up(
                        wait,
                        &cpu_account(&mut self.cpus, cpu).history,
                        &self.members,
                    );
                }
            }
            (Bucket::Throttled, _) => {
                add_throttling(&mut self.throttling, account, interval, length)
            }
            _ if interval.state.is_blocked() => {
                self.unwoken += u64::from(interval.end_state == Some(State::Running));
                if interval.state.is_uninterruptible() && length > account.worst_stuck.length {
                    let start = interval.start.max(window.from);
                    account.worst_stuck = Wait { start, length, clipped: interval.clipped };
                }
                if !BRIEF {
                    add_blockage(account, interval, length);
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    pub(crate) fn add_wait<const BRIEF: bool>(&mut self, episode: &CpuWait) {
        let window = if BRIEF { Window::default() } else { self.window };
        let Some(account) = self.living.get_mut(episode.thread) else { return };
        let length = std::mem::take(&mut account.waited);
        // An empty wait counts only if it was seen whole, and no quota had a part in it.
        if length == Nanos::ZERO
            && (episode.clipped || episode.end > episode.start || !window.contains(episode.end))
        {
            return;
        }
        let Window { from, to } = window;
        let clipped = episode.clipped || episode.start < from || episode.end > to;
        let wait = Wait { start: episode.start.max(from), length, clipped };
        account.totals.waits.add(wait, !BRIEF);
        if let Some(cpu) = episode.cpu.filter(|_| !BRIEF) {
            cpu_account(&mut self.cpus, cpu).waits.add(wait, !BRIEF);
        }
    }
}

/// A migration splits a throttled stretch, which counts as one all the same.
fn add_throttling(
    throttling: &mut BTreeMap<CgroupId, Tally>,
    account: &mut ThreadAccount,
    interval: &Interval,
    length: Nanos,
) {
    let Some(cgroup) = interval.throttled_by else { return };
    let goes_on = |&(by, until, _): &_| (by, until) == (cgroup, interval.start);
    let so_far = account.last_throttled.filter(goes_on).map(|(.., so_far)| so_far);
    let stretch = so_far.unwrap_or_default() + length;
    account.last_throttled = Some((cgroup, interval.end, stretch));
    let count = u64::from(so_far.is_none());
    throttling.entry(cgroup).or_default().merge(Tally {
        count,
        total_ns: length,
        worst_ns: stretch,
    });
}

fn add_blockage(account: &mut ThreadAccount, interval: &Interval, length: Nanos) {
    let Interval { state, syscall, stacks, .. } = *interval;
    account
        .blocked
        .entry(Blockage { state, syscall, stacks })
        .or_default()
        .merge(Tally::of(length));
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
