//! Where the time of each thread, process and CPU went, in one pass over a stream.

mod account;
mod counters;
mod file;
mod filter;
mod findings;
mod finish;
mod holders;
mod intervals;
mod leaders;
pub mod live;
mod members;
mod model;
mod naming;
mod pools;
mod self_check;
mod sums;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;

pub use self::account::Bucket;
use self::account::*;
use self::counters::Counters;
pub use self::counters::{CounterSummary, Reading, describe as owner_name};
pub use self::file::{Companion, Request, of_file, of_file_with};
pub use self::filter::Filter;
pub use self::findings::{CgroupQuota, Finding, FindingKind, Victims};
use self::holders::Sampled;
use self::intervals::cpu_account;
pub use self::model::*;
pub use self::naming::policy as policy_name;
use self::self_check::Checker;
pub use self::self_check::{Disagreement, SelfCheck, Verdict};
use super::latency::Wait;
use super::{Triggered, Victim, Window};
use crate::timeline::*;

/// Give each event to `Tracker::apply` with this as the observer, and then to `event`. If the
/// stream has no `End`, call `Tracker::finish` before `finish`.
#[derive(Debug, Default)]
pub struct SummaryBuilder {
    brief: bool,
    window: Window,
    filter: Filter,
    /// How many ended threads and processes to keep at the top of each ranking. `None` is all.
    leaders: Option<usize>,
    threads_kept: usize,
    ended_processes: Vec<Upid>,
    omitted: Omitted,
    /// Of the threads that were forgotten.
    wakeups_made: rustc_hash::FxHashMap<Utid, u64>,
    now: Timestamp,
    /// All but threads, whose accounts hold their declarations.
    catalog: Catalog,
    living: IdMap<Utid, ThreadAccount>,
    #[expect(clippy::vec_box, reason = "accounts move here as they are")]
    ended: Vec<Box<ThreadAccount>>,
    processes: IdMap<Upid, Box<GroupAccount>>,
    total: GroupAccount,
    members: members::Members,
    pools: pools::Pools,
    cases: findings::Cases,
    idle_cpus: u32,
    cpus: Vec<CpuAccount>,
    throttling: BTreeMap<CgroupId, Tally>,
    counters: Counters,
    /// Kept apart, since a brief summary needs them too.
    cgroup_counters: Counters,
    checker: Checker,
    open_gaps: BTreeMap<Option<Cpu>, Timestamp>,
    gaps: Vec<Gap>,
    lost_in_gaps: u64,
    /// Sleeps that ended in a switch, with no wakeup before it.
    unwoken: u64,
    trigger: Option<Triggered>,
    end: Option<Box<End>>,
}

impl SummaryBuilder {
    /// For the recorder: cheap, and with memory that follows the living threads. It leaves out
    /// percentiles, processes, pools, the CPUs' figures, wakers, what threads blocked in, their
    /// counters, all but the busiest threads, and all but the first gaps.
    pub fn brief() -> Self {
        Self { brief: true, leaders: Some(16), ..Self::default() }
    }

    #[cfg(test)]
    pub fn within(window: Window) -> Self {
        Self { window, ..Self::default() }
    }

    #[inline(always)]
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Switch(switch) => self.switch(switch),
            Event::Wake(wake) => self.wake(wake),
            _ => self.rare_event(event),
        }
    }

    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch) {
        let Switch { ts, cpu, edge, .. } = *switch;
        self.now = self.now.max(ts);
        let cpu = cpu_account(&mut self.cpus, cpu);
        if !self.brief {
            cpu.switches += u64::from(!edge && self.window.contains(ts));
        }
        cpu.history.switch(switch, &mut self.idle_cpus);
    }

    #[inline(always)]
    pub fn wake(&mut self, wake: &Wake) {
        self.now = self.now.max(wake.ts);
        if !self.brief {
            self.count_waker(wake);
        }
    }

    /// Events of this thread are about to come.
    #[inline(always)]
    pub fn expect(&self, thread: Utid) {
        self.living.expect(thread);
    }

    /// Some time after `expect`: asks for what the thread's account points to.
    #[inline(always)]
    fn expect_details(&self, thread: Utid) {
        if let Some(account) = self.living.get(thread) {
            account.wakers.expect();
            account.totals.waits.expect();
            self.members.expect(thread);
        }
    }

    #[inline(never)]
    fn count_waker(&mut self, wake: &Wake) {
        if let Some(account) = self.living.get_mut(wake.thread)
            && self.window.contains(wake.ts)
        {
            account.wakers.add(wake.waker, 1);
        }
    }

    #[inline(never)]
    fn rare_event(&mut self, event: &Event) {
        self.now = self.now.max(event.ts().unwrap_or_default());
        match *event {
            Event::Thread(ref info) => return self.declare_thread(info),
            Event::Stack(_) if self.brief => return,
            Event::Start(ref trace) => {
                trace.cpus.iter().for_each(|&cpu| _ = cpu_account(&mut self.cpus, cpu));
            }
            Event::Migrate { ts, thread, to } if self.window.contains(ts) => {
                if let Some(account) = self.living.get_mut(thread) {
                    account.totals.migrations += 1;
                    cpu_account(&mut self.cpus, to).migrations += 1;
                }
            }
            Event::Exit { thread, .. } => {
                if self.brief {
                    self.members.depart(thread);
                }
                if let Some(account) = self.living.remove(thread) {
                    self.retire(Box::new(account));
                }
            }
            Event::ProcessExit { .. } if self.brief => self.catalog.forget(event),
            Event::ProcessExit { process, .. } => {
                self.processes.get_mut(process).map(|account| account.totals.waits.settle());
                self.end_process(process);
            }
            Event::Gap { ts, cpu } => _ = self.open_gaps.entry(cpu).or_insert(ts),
            Event::GapEnd { cpu, lost, .. } => self.close_gap(cpu, Some(lost)),
            Event::Glimpse(glimpse) if !self.brief => {
                if let Some(account) = self.living.get_mut(glimpse.thread) {
                    account.close_glimpse(self.now, self.window);
                    account.rare.glimpse = Some(glimpse);
                }
            }
            Event::Usage(ref usage) => {
                if let Some(account) = self.living.get_mut(usage.thread) {
                    account.rare.spent += usage.within(self.window);
                }
            }
            Event::Sample(ref sample) => {
                if let Owner::Cgroup(_) = sample.owner {
                    self.cgroup_counters.add(sample, self.window);
                }
                self.checker.sample(sample);
                if !self.brief || matches!(sample.owner, Owner::System | Owner::Cpu(_)) {
                    self.counters.add(sample, self.window);
                }
            }
            Event::Audit(ref audit) => {
                if let Some(account) = self.living.get_mut(audit.thread) {
                    self.checker.audit(account, audit, !self.open_gaps.is_empty());
                }
            }
            Event::Trigger(ref trigger) => {
                let account = trigger.stall.and_then(|stall| self.living.get(stall.thread?));
                let victim = account.map(|account| Victim::new(&account.info, &self.catalog));
                self.trigger = Some(Triggered::new(trigger, victim));
            }
            Event::End(ref end) => self.end = Some(end.clone()),
            _ => {}
        }
        self.catalog.declare(event);
    }

    fn declare_thread(&mut self, info: &ThreadInfo) {
        let who = self.members.declare(info);
        let new = || ThreadAccount::new(Box::new(info.clone()), who);
        let account = self.living.get_or_insert_with(info.utid, new);
        account.who = who;
        if *account.info != *info {
            *account.info = info.clone();
        }
        account.rare.pid = self.catalog.pid_of(info);
        account.was_in_scope |= info.in_scope;
        account.in_window |= self.window.contains(info.ts);
        if !info.in_scope {
            account.close_glimpse(self.now, self.window);
            self.checker.close(&mut account.rare.ledger, &account.info);
        }
    }

    fn close_gap(&mut self, cpu: Option<Cpu>, lost: Option<u64>) {
        const BRIEF_GAPS: usize = 1000;
        let Some(start_ns) = self.open_gaps.remove(&cpu) else { return };
        self.checker.gap_ended();
        if self.window.overlap(start_ns, self.now).is_some() {
            self.lost_in_gaps = self.lost_in_gaps.saturating_add(lost.unwrap_or(0));
            if !self.brief || self.gaps.len() < BRIEF_GAPS {
                self.gaps.push(Gap { start_ns, duration_ns: self.now - start_ns, cpu, lost });
            }
        }
    }
}
