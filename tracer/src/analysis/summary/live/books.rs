//! The open accounts of the present period.

use super::model::*;
use super::quotas::Quotas;
use super::rows::{Names, Rows};
use super::sheet::{Obstacle, Sheet};
use crate::analysis::latency::Wait;
use crate::analysis::summary::account::Bucket;
use crate::analysis::summary::holders::{History, Sampled, Waited};
use crate::analysis::summary::members::Members;
use crate::timeline::*;

/// The table of names is made anew after this many declarations, and as many as there are threads.
const NAMES_SLACK: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Books {
    pub has_started: bool,
    pub start: Timestamp,
    /// Of the threads in scope, and those that were in this period.
    accounts: IdMap<Utid, Box<Account>>,
    cpus: Vec<CpuBook>,
    idle_cpus: u32,
    members: Members,
    declarations: usize,
    quotas: Quotas,
    rows: Rows,
    open_gaps: usize,
    has_gap: bool,
    lost_events: u64,
}

#[derive(Debug, Default)]
struct CpuBook {
    history: History,
    queued: Nanos,
}

#[derive(Debug)]
struct Account {
    sheet: Sheet,
    holders: Waited,
    now: Now,
    spent: Spent,
    /// When the kernel's counters last moved.
    counted_at: Timestamp,
    /// How much of the wait that the kernel will count next lies before this period.
    waited_before: Nanos,
    info: ThreadInfo,
}

/// Hears of what has not ended as a period does.
pub(super) struct UnderWay<'a> {
    books: &'a mut Books,
    /// Every thread has been read since.
    swept: Timestamp,
}

impl Books {
    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch) {
        cpu_book(&mut self.cpus, switch.cpu).history.switch(switch, &mut self.idle_cpus);
    }

    /// The tracker has heard of it first.
    pub fn event(&mut self, event: &Event, catalog: &Catalog) {
        match *event {
            Event::Start(ref trace) => (self.has_started, self.start) = (true, trace.ts),
            Event::Thread(ref info) => self.declare(info),
            Event::Exit { thread, .. } => {
                if let Some(mut account) = self.accounts.remove(thread) {
                    let sheet = account.take_sheet(&self.quotas, catalog);
                    let names = Names { catalog, members: &self.members };
                    self.rows.add_thread(&account.info, sheet, None, names);
                    self.rows.forget_lesser();
                }
                self.members.depart(thread);
            }
            Event::ProcessExit { process, .. } => {
                self.rows.end_process(process, Names { catalog, members: &self.members });
            }
            Event::Usage(ref usage) => {
                if let Some(account) = self.accounts.get_mut(usage.thread) {
                    let waiting = usage.spent.waiting - std::mem::take(&mut account.waited_before);
                    account.spent += Spent { waiting, ..usage.spent };
                    account.counted_at = usage.ts;
                }
            }
            Event::Sample(ref sample) => self.quotas.sample(sample, catalog),
            Event::Gap { .. } => (self.open_gaps, self.has_gap) = (self.open_gaps + 1, true),
            Event::GapEnd { lost, .. } => {
                self.open_gaps = self.open_gaps.saturating_sub(1);
                self.lost_events = self.lost_events.saturating_add(lost);
            }
            _ => {}
        }
    }

    fn declare(&mut self, info: &ThreadInfo) {
        self.members.declare(info);
        self.declarations += 1;
        match self.accounts.get_mut(info.utid) {
            Some(account) => account.info = info.clone(),
            None if info.in_scope => _ = self.accounts.insert(info.utid, Account::new(info).into()),
            None => {}
        }
    }

    pub fn under_way(&mut self, swept: Timestamp) -> UnderWay<'_> {
        UnderWay { books: self, swept }
    }

    pub fn close(&mut self, end: Timestamp, catalog: &Catalog) -> Period {
        let names = Names { catalog, members: &self.members };
        let (mut rows, mut left) = (std::mem::take(&mut self.rows), Vec::new());
        for (thread, account) in self.accounts.iter_mut() {
            let sheet = account.take_sheet(&self.quotas, catalog);
            let now = account.info.in_scope.then_some(account.now);
            rows.add_thread(&account.info, sheet, now, names);
            left.extend(now.is_none().then_some(thread));
        }
        left.into_iter().for_each(|thread| _ = self.accounts.remove(thread));
        let (total, [threads, processes, cgroups]) =
            rows.finish(&std::mem::take(&mut self.quotas.withheld), names);
        if self.declarations > NAMES_SLACK + 2 * total.threads as usize {
            (self.members, self.declarations) = Default::default();
            catalog.threads.iter().for_each(|(_, info)| _ = self.members.declare(info));
        }
        let queued = self.cpus.iter_mut().map(|cpu| std::mem::take(&mut cpu.queued)).collect();
        Period {
            trace: catalog.trace.clone(),
            start: std::mem::replace(&mut self.start, end),
            end,
            lost_events: self.lost_events,
            has_gap: std::mem::replace(&mut self.has_gap, self.open_gaps > 0),
            queued: (!catalog.trace.sees.only_totals).then_some(queued),
            total,
            threads,
            processes,
            cgroups,
        }
    }
}

impl Account {
    fn new(info: &ThreadInfo) -> Self {
        Self {
            sheet: Sheet::default(),
            holders: Waited::new(info.utid),
            now: Now {
                state: State::Unknown,
                is_sampled: false,
                is_throttled: false,
                delayed_for: None,
                cpu: None,
            },
            spent: Spent::default(),
            counted_at: info.ts,
            waited_before: Nanos::ZERO,
            info: info.clone(),
        }
    }

    fn take_sheet(&mut self, quotas: &Quotas, catalog: &Catalog) -> Sheet {
        let mut sheet = std::mem::take(&mut self.sheet);
        sheet.suspects = std::mem::take(&mut self.holders.suspects);
        if catalog.trace.sees.only_totals {
            sheet.totals.explain(std::mem::take(&mut self.spent));
            let quota = self.info.context.cgroup.and_then(|id| quotas.worst_over(id, catalog));
            let waited = sheet.totals.time(&[Bucket::Runnable]);
            sheet.likely_quota = quota.map(|(cgroup, time)| (cgroup, time.min(waited)));
        } else {
            sheet.unseen = sheet.totals.time(&[Bucket::Unknown]);
        }
        sheet
    }
}

impl Observer for Books {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        let Some(account) = self.accounts.get_mut(interval.thread) else { return };
        let (start, bucket) = (interval.start.max(self.start), Bucket::of(interval));
        let (length, sheet) = (interval.end - start, &mut account.sheet);
        sheet.totals.times[bucket as usize] += length;
        match (bucket, interval.cpu, interval.throttled_by) {
            (Bucket::Running, cpu, _) => {
                sheet.totals.switches += u64::from(interval.end_state.is_some());
                account.now.cpu = cpu;
            }
            (Bucket::Runnable, Some(cpu), _) => {
                let cpu = cpu_book(&mut self.cpus, cpu);
                cpu.queued += length;
                if let Some(weight) = account.holders.weigh(length)
                    && let Some(who) = self.members.who(interval.thread)
                {
                    let wait =
                        Sampled { who, start, length, weight, has_spare: self.idle_cpus > 0 };
                    account.holders.look_up(wait, &cpu.history, &self.members);
                }
            }
            (Bucket::Throttled, _, Some(cgroup)) => sheet.charge(Obstacle::Quota(cgroup), length),
            // Some of the kernel's threads idle in this state.
            (Bucket::Uninterruptible, ..) if account.info.kernel_thread => {}
            (Bucket::Uninterruptible | Bucket::Io, ..) => {
                let (is_io, syscall) = (bucket == Bucket::Io, interval.syscall);
                sheet.charge(Obstacle::Uninterruptible { is_io, syscall }, length);
            }
            _ => {}
        }
    }

    /// A wait counts whole in each period that it reaches.
    #[inline(always)]
    fn cpu_wait(&mut self, wait: &CpuWait) {
        let length = wait.end - wait.start - wait.throttled;
        if let Some(account) = self.accounts.get_mut(wait.thread).filter(|_| length > Nanos::ZERO) {
            let wait = Wait { start: wait.start, length, clipped: wait.clipped };
            account.sheet.totals.waits.add(wait);
        }
    }
}

impl Observer for UnderWay<'_> {
    fn interval(&mut self, interval: &Interval) {
        self.books.interval(interval);
        let Some(account) = self.books.accounts.get_mut(interval.thread) else { return };
        account.now = Now {
            state: interval.sampled.unwrap_or(interval.state),
            is_sampled: interval.sampled.is_some(),
            is_throttled: interval.throttled_by.is_some(),
            delayed_for: interval.state.is_uninterruptible().then(|| interval.duration()),
            cpu: interval.cpu.or(account.now.cpu),
        };
        // The kernel counts a wait only as it ends. Until then the thread is runnable, and its
        // counters stand still, as they also can for a while on a CPU without a tick.
        let since = interval.start.max(account.counted_at);
        if interval.sampled.is_some_and(State::waits_for_cpu) && since < self.swept {
            account.waited_before = interval.end - since;
            let stalled = interval.end - since.max(self.books.start);
            if self.swept - since > Usage::LONGEST_TICK {
                account.spent.waiting += stalled;
                (account.now.is_sampled, account.now.delayed_for) =
                    (false, Some(account.waited_before));
            } else {
                account.sheet.unseen += stalled;
            }
        }
    }

    fn cpu_wait(&mut self, wait: &CpuWait) {
        self.books.cpu_wait(wait);
        if let Some(account) = self.books.accounts.get_mut(wait.thread) {
            account.now.delayed_for = Some(wait.end - wait.start);
        }
    }
}

#[inline(always)]
fn cpu_book(cpus: &mut Vec<CpuBook>, cpu: Cpu) -> &mut CpuBook {
    if cpu.index() >= cpus.len() {
        cpus.resize_with(cpu.index() + 1, CpuBook::default);
    }
    &mut cpus[cpu.index()]
}
