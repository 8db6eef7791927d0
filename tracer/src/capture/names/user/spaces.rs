//! Which file each address of each process belonged to, at any recent time. It does no I/O.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::binary::Binary;
use crate::timeline::{Pid, Timestamp};

/// Past this, a process forgets its oldest mappings.
const MAX_PER_PROCESS: usize = 4096;
/// Past this, a process that maps or forks forgets all of its own.
const MAX_TOTAL: usize = 1 << 20;

/// A place in a file.
#[derive(Clone)]
pub struct Location {
    pub binary: Arc<Binary>,
    /// 0 where there is no file.
    pub offset: u64,
}

/// One program's run in one process. The kernel reports no unmapping, so a later mapping simply
/// hides an earlier one.
#[derive(Default)]
struct Space {
    since: Timestamp,
    /// While exec loads a program, the registers still point into the previous one.
    loading_until: Timestamp,
    parent: Option<Pid>,
    mappings: Vec<Arc<Binary>>,
}

#[derive(Default)]
pub struct Spaces {
    /// Oldest first. A pid has several after an exec, or when it is reused.
    by_pid: FxHashMap<Pid, Vec<Space>>,
    total: usize,
    /// No question will be about an earlier time.
    passed: Timestamp,
}

impl Spaces {
    pub fn fork(&mut self, ts: Timestamp, pid: Pid, parent: Pid) {
        let inherited = self.latest(parent).filter(|_| self.total < MAX_TOTAL);
        let mappings = inherited.map(|space| space.mappings.clone()).unwrap_or_default();
        self.begin(pid, Space { since: ts, parent: Some(parent), mappings, ..Space::default() });
    }

    pub fn exec(&mut self, ts: Timestamp, pid: Pid) {
        let (parent, loading_until) = (self.parent(pid), Timestamp::MAX);
        self.begin(pid, Space { since: ts, loading_until, parent, mappings: Vec::new() });
    }

    /// From `ts` on, nothing is known of the process but what is mapped anew.
    pub fn reset(&mut self, ts: Timestamp, pid: Pid) {
        self.begin(pid, Space { since: ts, ..Space::default() });
    }

    pub fn reset_all(&mut self, ts: Timestamp) {
        for (pid, spaces) in std::mem::take(&mut self.by_pid) {
            let (kept, dropped): (Vec<_>, _) = spaces.into_iter().partition(|it| it.since < ts);
            self.total -= size(&dropped);
            self.by_pid.insert(pid, kept);
            self.reset(ts, pid);
        }
    }

    pub fn map(&mut self, pid: Pid, of: Arc<Binary>) {
        let (ts, at) = (of.ts, &of.mapped.range);
        if self.latest(pid).is_none() || self.total >= MAX_TOTAL {
            self.reset(ts, pid);
        }
        let Some(space) = self.by_pid.get_mut(&pid).and_then(|it| it.last_mut()) else { return };
        if of.is_vdso() {
            // It is the last thing that exec maps.
            space.loading_until = space.loading_until.min(ts);
        }
        // A compiler at run time makes the same memory executable again and again.
        let mut earlier = space.mappings.iter().map(|old| (old, &old.mapped.range));
        if let Some((old, range)) = earlier.rfind(|(_, it)| it.start < at.end && at.start < it.end)
            && !(old.has_file() || of.has_file())
            && (range.start <= at.start && at.end <= range.end)
        {
            return;
        }
        if space.mappings.len() == MAX_PER_PROCESS {
            space.mappings.remove(0);
            self.total -= 1;
        }
        space.mappings.push(of);
        self.total += 1;
    }

    /// The process ended at `ts`. Its pid may have a new owner already.
    pub fn forget(&mut self, ts: Timestamp, pid: Pid) {
        self.passed = ts;
        let Some(spaces) = self.by_pid.get_mut(&pid) else { return };
        let ended = spaces.partition_point(|space| space.since <= ts);
        self.total -= size(spaces.drain(..ended).as_slice());
        if spaces.is_empty() {
            self.by_pid.remove(&pid);
        }
    }

    /// Stops at the first address that is no code: from there on, a stack is garbage.
    pub fn locate(&mut self, ts: Timestamp, pid: Pid, addresses: &[u64]) -> Vec<Location> {
        self.passed = ts;
        let mut spaces = self.by_pid.get(&pid).into_iter().flatten();
        let space = spaces.rfind(|space| space.since <= ts).filter(|it| it.loading_until <= ts);
        let locate = |address: &u64| {
            let holds = |it: &&Arc<Binary>| it.ts <= ts && it.mapped.range.contains(address);
            let binary = space?.mappings.iter().rfind(holds)?;
            let offset = binary.mapped.offset.wrapping_add(address - binary.mapped.range.start);
            let offset = if binary.has_file() { offset } else { 0 };
            Some(Location { binary: binary.clone(), offset })
        };
        addresses.iter().map_while(locate).collect()
    }

    pub fn parent(&self, pid: Pid) -> Option<Pid> {
        self.latest(pid)?.parent
    }

    pub fn has_changed_since(&self, ts: Timestamp, pid: Pid) -> bool {
        self.latest(pid).is_some_and(|space| {
            space.since >= ts || space.mappings.last().is_some_and(|it| it.ts >= ts)
        })
    }

    fn latest(&self, pid: Pid) -> Option<&Space> {
        self.by_pid.get(&pid)?.last()
    }

    fn begin(&mut self, pid: Pid, space: Space) {
        let spaces = self.by_pid.entry(pid).or_default();
        let obsolete = spaces.partition_point(|it| it.since <= self.passed).saturating_sub(1);
        self.total -= size(spaces.drain(..obsolete).as_slice());
        self.total += space.mappings.len();
        spaces.push(space);
    }
}

fn size(spaces: &[Space]) -> usize {
    spaces.iter().map(|space| space.mappings.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::super::binary::Mapped;
    use super::*;

    const PID: Pid = Pid(7);

    fn map(spaces: &mut Spaces, ts: u64, pid: Pid, start: u64, path: &str) {
        let inode = path.starts_with('/').into();
        let mapped =
            Mapped { range: start..start + 100, offset: 1000, device: 0, inode, path: path.into() };
        let binary = Binary::new(mapped, Timestamp(ts), [None; 2], Arc::default());
        spaces.map(pid, binary.into());
    }

    fn locate(spaces: &mut Spaces, ts: u64, addresses: &[u64]) -> String {
        let show = |it: &Location| format!("{}+{} ", it.binary.mapped.path.display(), it.offset);
        spaces.locate(Timestamp(ts), PID, addresses).iter().map(show).collect()
    }

    /// One address has the file of its time: through a reload, an exec, and the pid's reuse.
    #[test]
    fn later_events_never_change_an_answer() {
        let mut spaces = Spaces::default();
        map(&mut spaces, 1, Pid(1), 100, "/parent");
        map(&mut spaces, 10, PID, 100, "/first");
        map(&mut spaces, 20, PID, 100, "/reloaded");
        spaces.exec(Timestamp(30), PID);
        map(&mut spaces, 31, PID, 100, "/second");
        map(&mut spaces, 35, PID, 900, "[vdso]");
        spaces.fork(Timestamp(50), PID, Pid(1));
        spaces.reset_all(Timestamp(60));

        let answers = [5, 15, 25, 33, 36].map(|ts| locate(&mut spaces, ts, &[105]));
        assert_eq!(answers, ["", "/first+1005 ", "/reloaded+1005 ", "", "/second+1005 "]);
        spaces.forget(Timestamp(40), PID);
        assert_eq!([55, 65].map(|ts| locate(&mut spaces, ts, &[105])), ["/parent+1005 ", ""]);
        [PID, Pid(1)].into_iter().for_each(|pid| spaces.forget(Timestamp(70), pid));
        assert_eq!((spaces.total, spaces.by_pid.len()), (0, 0));
    }

    /// Memory without a file gives no offset, and nothing follows an address that is no code.
    #[test]
    fn neither_addresses_nor_garbage_get_through() {
        let mut spaces = Spaces::default();
        map(&mut spaces, 1, PID, 100, "/program");
        map(&mut spaces, 1, PID, 300, "jit");
        assert_eq!(locate(&mut spaces, 2, &[305, 101, 7, 102]), "jit+0 /program+1001 ");
    }
}
