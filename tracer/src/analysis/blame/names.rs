//! Turns ids into names.

use std::collections::BTreeMap;

use super::history::History;
use super::model::*;
use crate::analysis::summary::policy_name;
use crate::text::interrupts;
use crate::text::wanted::stem;
use crate::timeline::*;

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
            pid: self.pid(utid),
            utid,
            kernel_thread: info.kernel_thread,
            container: cgroup.as_ref().and_then(container),
            cgroup,
            policy: info.context.policy.and_then(policy_name),
            nice: info.context.nice,
        }
    }

    pub(super) fn group(&self, shares: impl Iterator<Item = (Utid, Nanos)>) -> Option<Group> {
        let mut times = BTreeMap::<_, Nanos>::new();
        shares.for_each(|(thread, time)| *times.entry(thread).or_default() += time);
        let (&first, _) = times.iter().rev().max_by_key(|(_, time)| **time)?;
        let threads: Vec<_> = times.into_keys().collect();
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
        Some(Group { count: threads.len() as u64, name, first: self.who(first), is_alike })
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
