//! Turns ids into names.

use std::collections::BTreeMap;

use super::history::{Doing, History, length};
use super::model::*;
use super::publish::is_share;
use crate::analysis::summary::policy_name;
use crate::text::interrupts;
use crate::text::wanted::stem;
use crate::timeline::*;

const LEAST_RUN: Nanos = Nanos::from_millis(10);

/// What Docker, containerd, CRI-O, Podman or LXC calls the innermost container on a cgroup's path.
fn container(path: &Name) -> Option<Name> {
    const ID_LENGTH: usize = 64;
    const SHORT_ID_LENGTH: usize = 12;
    path.0.rsplit(|&byte| byte == b'/').find_map(|folder| {
        let is_id =
            |word: &&[u8]| word.len() == ID_LENGTH && word.iter().all(u8::is_ascii_hexdigit);
        let id = folder.split(|byte| b"-.:".contains(byte)).find(is_id);
        let name = id.map(|id| &id[..SHORT_ID_LENGTH]).or(folder.strip_prefix(b"lxc.payload."));
        name.map(Name::from)
    })
}

impl History {
    pub(super) fn pid(&self, thread: Utid) -> Option<Pid> {
        self.catalog.pid_of(self.info(thread))
    }

    pub(super) fn cgroup(&self, thread: Utid) -> Option<&CgroupInfo> {
        self.catalog.cgroups.get(&self.info(thread).context.cgroup?).map(|info| &**info)
    }

    pub(super) fn who(&self, utid: Utid) -> Who {
        let info = self.info(utid);
        let cgroup = self.cgroup(utid).map(|cgroup| cgroup.path.clone());
        Who {
            tid: info.tid,
            name: info.name.clone(),
            ran_as: self.ran_as(utid),
            pid: self.pid(utid),
            utid,
            kernel_thread: info.kernel_thread,
            container: cgroup.as_ref().and_then(container),
            cgroup,
            policy: info.context.policy.and_then(policy_name),
            nice: info.context.nice,
        }
    }

    fn ran_as(&self, thread: Utid) -> Option<Name> {
        let former = self.former_names.get(&thread)?;
        let (mut times, mut last) = (BTreeMap::<&Name, Nanos>::new(), Nanos::ZERO);
        let (mut names, mut earlier) = (former.iter().peekable(), Nanos::ZERO);
        let runs = self.doings(thread).filter(|(_, doing)| matches!(doing, Doing::Running(_)));
        for (mut run, _) in runs {
            while let Some((name, until)) = names.peek() {
                let part = run.start..run.start.max(*until).min(run.end);
                *times.entry(name).or_default() += length(&part);
                (earlier, run.start) = (earlier + length(&part), part.end);
                if names.next_if(|(_, until)| *until <= run.end).is_none() {
                    break;
                }
            }
            last += length(&run);
            if last > earlier && names.peek().is_none() {
                return None;
            }
        }
        let (name, time) = times.into_iter().max_by_key(|&(_, time)| time)?;
        // Starting a program takes a moment under its starter's name.
        let is_most = time >= LEAST_RUN && is_share(time, 67, earlier + last);
        (is_most && *name != self.info(thread).name).then(|| name.clone())
    }

    fn common_parent(&self, times: &BTreeMap<Utid, Nanos>) -> Option<Parent> {
        let mut parents = BTreeMap::<_, Nanos>::new();
        for (&thread, &time) in times {
            let process = self.catalog.processes.get(self.info(thread).upid);
            *parents.entry(process.and_then(|it| it.parent)).or_default() += time;
        }
        let whole = times.values().copied().sum();
        let (parent, _) = parents.into_iter().find(|&(_, time)| is_share(time, 67, whole))?;
        self.catalog.processes.get(parent?).map(|it| Parent { pid: it.pid, name: it.name.clone() })
    }

    pub(super) fn group(&self, shares: impl Iterator<Item = (Utid, Nanos)>) -> Option<Group> {
        let mut times = BTreeMap::<_, Nanos>::new();
        shares.for_each(|(thread, time)| *times.entry(thread).or_default() += time);
        let (&first, &most) = times.iter().rev().max_by_key(|(_, time)| **time)?;
        let threads: Vec<_> = times.keys().copied().collect();
        let (info, family) = (self.info(first), self.life(first).family);
        let name = if threads.iter().all(|&thread| self.info(thread).name == info.name) {
            Some(info.name.clone())
        } else {
            let is_one_family = threads.iter().all(|&thread| self.life(thread).family == family);
            is_one_family.then(|| Name([stem(info), b"*"].concat().into()))
        };
        let traits = |thread| {
            let Context { cgroup, policy, nice, .. } = self.info(thread).context;
            (cgroup, policy, nice)
        };
        let is_alike = threads.iter().all(|&thread| traits(thread) == traits(first));
        let is_crowd = name.is_none() && !is_share(most, 10, times.values().copied().sum());
        let (count, parent) =
            (threads.len() as u64, is_crowd.then(|| self.common_parent(&times)).flatten());
        Some(Group { count, name, first: self.who(first), is_crowd, parent, is_alike })
    }

    pub(super) fn limit(&self, cgroup: CgroupId) -> Limit {
        let info = self.catalog.cgroups.get(&cgroup);
        let quota = info.and_then(|info| info.quota);
        let (quota_ns, period_ns) = quota.map(|quota| (quota.runtime, quota.period)).unzip();
        Limit { cgroup: info.map(|info| info.path.clone()), quota_ns, period_ns }
    }

    pub(super) fn interrupt(&self, waker: Waker) -> Option<String> {
        match waker {
            Waker::Irq(line) => {
                Some(interrupts::irq(line, self.catalog.irqs.get(&line).map(|it| &**it)))
            }
            Waker::Softirq(vector) => Some(interrupts::softirq(vector)),
            _ => None,
        }
    }

    pub(super) fn function(&self, stack: StackId) -> Option<Name> {
        self.catalog.stacks.get(&stack)?.innermost_function().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each runtime's way of naming a cgroup gives the id that its `ps` shows.
    #[test]
    fn containers_are_recognised() {
        let id = "0123456789abcdef".repeat(4);
        for path in [
            format!("/docker/{id}"),
            format!("/system.slice/docker-{id}.scope"),
            format!("/kubepods.slice/kubepods-pod12_34.slice/cri-containerd-{id}.scope"),
            format!("/machine.slice/libpod-{id}.scope/container"),
        ] {
            assert_eq!(container(&path.as_str().into()), Some("0123456789ab".into()), "{path}");
        }
        assert_eq!(container(&"/lxc.payload.web/init.scope".into()), Some("web".into()));
        assert_eq!(container(&"/system.slice/docker.service".into()), None);
    }
}
