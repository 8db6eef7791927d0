//! Closes the accounts.

use std::cmp::Reverse;

use super::naming::Names;
use super::*;

impl SummaryBuilder {
    /// Adds a thread that has ended to its groups, and frees what only they needed.
    pub(super) fn retire(&mut self, mut account: Box<ThreadAccount>) {
        self.checker.close(&mut account.rare.ledger, &account.info);
        account.close_glimpse(self.now, self.window);
        account.wakers.settle();
        account.blocked.settle();
        account.totals.explain(account.rare.spent);
        account.in_window &= self.filter.passes(&account.info, account.rare.pid);
        if account.was_in_scope && account.in_window {
            self.total.add(&account.totals);
            self.cases.judge(&account, &self.catalog.trace);
            if !self.brief {
                let Window { from, to } = self.window;
                self.pools.add(&account, account.rare.first_seen.max(from), self.now.min(to));
                let process = self.processes.get_or_insert_with(account.info.upid, Box::default);
                process.add(&account.totals);
            }
        }
        account.totals.waits.settle();
        account.holders.suspects = Default::default();
        self.ended.push(account);
        self.forget_threads();
    }

    pub fn finish(mut self) -> Summary {
        while let Some((&cpu, _)) = self.open_gaps.first_key_value() {
            self.close_gap(cpu, None);
        }
        self.gaps.sort_by_key(|gap| gap.start_ns);
        for thread in self.living.iter().map(|(thread, _)| thread).collect::<Vec<_>>() {
            if let Some(account) = self.living.remove(thread) {
                self.retire(Box::new(account));
            }
        }
        let trace = self.catalog.trace.clone();
        let start_ns = trace.ts.max(self.window.from);
        let duration_ns = self.now.min(self.window.to) - start_ns;
        let threads = self.threads();
        let stats: BTreeMap<_, _> = self.end.iter().flat_map(|end| end.stats.clone()).collect();
        let missed = stats.get(End::EVENTS_MISSED).copied().unwrap_or(0);
        let has_all_waits = !self.brief && !trace.sees.only_totals;
        let mut summary = Summary {
            findings: Vec::new(),
            file: None,
            omitted: std::mem::take(&mut self.omitted),
            filtered: !self.filter.is_empty(),
            cpu_wait_histogram: has_all_waits.then(|| self.total.totals.waits.histogram()),
            pools: std::mem::take(&mut self.pools).finish(trace.sees, &self.members),
            source: trace.source.name(),
            sampled: trace.sees.only_totals,
            complete: self.end.is_some(),
            fault: None,
            lost_events: self.lost_in_gaps.saturating_add(missed),
            start_ns,
            duration_ns,
            trace_start_ns: trace.ts,
            trace_duration_ns: self.now - trace.ts,
            wall_offset_ns: trace.wall_offset_ns,
            end_reason: self.end.as_ref().map(|end| end.reason.clone()),
            trigger: self.trigger.take(),
            total: self.total.group(trace.sees),
            processes: self.processes(),
            cpus: self.cpus(duration_ns),
            throttling: self.throttling(),
            stacks: naming::stacks(&self.catalog, &threads),
            threads,
            counters: self.counters.take_all(&self.catalog),
            notices: self.notices(),
            self_check: self.checker.finish(&self.catalog),
            gaps: self.gaps,
            stats,
            scope: trace.scope,
            scoped: trace.scoped,
            host: trace.host,
            kernel: trace.kernel,
        };
        summary.findings = self.cases.finish(&summary, &self.catalog, &self.members);
        summary
    }

    fn threads(&mut self) -> Vec<ThreadSummary> {
        let mut accounts = std::mem::take(&mut self.ended);
        accounts.sort_by_key(|account| account.info.utid);
        let mut wakeups_made = std::mem::take(&mut self.wakeups_made);
        accounts.iter().for_each(|account| account.count_wakeups(&mut wakeups_made, |_| true));
        let names = Names { catalog: &self.catalog, members: &self.members };
        accounts.retain(|account| account.in_window);
        let summarise = |mut account: Box<ThreadAccount>| {
            let in_scope = account.was_in_scope;
            let is_detailed = in_scope && !self.brief;
            let ThreadInfo { utid, upid, tid, name, kernel_thread, recorder, context, .. } =
                *account.info;
            ThreadSummary {
                utid,
                upid,
                tid,
                pid: account.rare.pid,
                name,
                in_scope,
                kernel_thread,
                recorder,
                activity: account.totals.activity(self.catalog.trace.sees, in_scope),
                policy: context.policy.and_then(naming::policy),
                nice: context.nice,
                affinity: context.affinity,
                cgroup: context
                    .cgroup
                    .and_then(|id| Some(self.catalog.cgroups.get(&id)?.path.clone())),
                wakeups_made: (!self.catalog.trace.sees.only_totals)
                    .then(|| wakeups_made.get(&utid).copied().unwrap_or(0)),
                woken_by: (is_detailed && !self.catalog.trace.sees.only_totals)
                    .then(|| names.woken_by(&account.wakers)),
                blocked_in: is_detailed.then(|| names.blocked_in(&account.blocked)),
                top_stacks: names.top_stacks(&account.blocked),
                counters: self.counters.take(Owner::Thread(utid), &self.catalog),
            }
        };
        accounts.into_iter().map(summarise).collect()
    }

    fn processes(&mut self) -> Vec<ProcessSummary> {
        let mut accounts = std::mem::take(&mut self.processes);
        let summarise = |(upid, account): (Upid, &mut Box<GroupAccount>)| {
            let info = self.catalog.processes.remove(upid)?;
            let group = account.group(self.catalog.trace.sees);
            let counters = self.counters.take(Owner::Process(upid), &self.catalog);
            Some(ProcessSummary { upid, pid: info.pid, name: info.name, group, counters })
        };
        accounts.iter_mut().filter_map(summarise).collect()
    }

    fn cpus(&mut self, duration: Nanos) -> Vec<CpuSummary> {
        let sees = self.catalog.trace.sees;
        let accounts = self.cpus.iter_mut().zip(0..=u16::MAX).filter(|(it, _)| it.exists);
        let summarise = |(account, number): (&mut CpuAccount, u16)| CpuSummary {
            cpu: Cpu(number),
            running_ns: account.running,
            outsiders_ns: account.outsiders,
            idle_ns: account.idle,
            unknown_ns: duration - account.running - account.outsiders - account.idle,
            switches: (!sees.only_totals).then_some(account.switches),
            migrations: sees.migrations.then_some(account.migrations),
            runnable_ns: (!sees.only_totals).then_some(account.runnable),
            cpu_wait: (!sees.only_totals).then(|| account.waits.settle()),
        };
        accounts.map(summarise).collect()
    }

    fn throttling(&mut self) -> Option<Vec<Throttling>> {
        let traced = self.throttling.iter().map(|(&id, &Tally { count, total_ns, worst_ns })| {
            (id, Tally { count, total_ns, worst_ns: Some(worst_ns) })
        });
        let tallies = match self.catalog.trace.sees.throttling {
            true => traced.collect(),
            false => self.cgroup_counters.throttling(&self.catalog)?,
        };
        let summarise = |(id, tally)| {
            let cgroup: Option<&CgroupInfo> = self.catalog.cgroups.get(&id).map(|info| &**info);
            let quota = cgroup.and_then(|cgroup| cgroup.quota);
            Throttling {
                cgroup: cgroup.map(|cgroup| cgroup.path.clone()),
                quota_ns: quota.map(|quota| quota.runtime),
                period_ns: quota.map(|quota| quota.period),
                tally,
            }
        };
        let mut cgroups: Vec<_> = Vec::into_iter(tallies).map(summarise).collect();
        cgroups.sort_by_key(|cgroup| Reverse(cgroup.tally.total_ns));
        Some(cgroups)
    }

    fn notices(&self) -> Vec<String> {
        let mut notices = self.end.as_ref().map(|end| end.notices.clone()).unwrap_or_default();
        if self.unwoken > 0 {
            notices.push(format!(
                "Sleeps with no wakeup in the trace: {}. Any CPU wait after them counts as sleep.",
                self.unwoken
            ));
        }
        notices
    }
}
