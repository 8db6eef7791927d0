//! Merges a tally's entries into the parts of the answer.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::history::{ChainEnd, Family, Manner};
use super::model::*;
use super::tally::{Entry, EntryId, Key, ROOT, Tally, What};
use crate::timeline::*;

/// Past this many entries, the smallest under each parent are merged into one leaf of each kind.
const MAX_ENTRIES: usize = 1000;

/// Entries that are shown as one, longest first.
pub(super) type Bundle<'a> = Vec<&'a Entry>;

pub(super) fn total(bundle: &[&Entry]) -> Nanos {
    bundle.iter().map(|entry| entry.time).sum()
}

pub(super) fn is_share(part: Nanos, percent: u128, whole: Nanos) -> bool {
    u128::from(part.0) * 100 >= u128::from(whole.0) * percent
}

/// Longest first, and the same from run to run.
pub(super) fn bundle_by<'a, K: Hash + Eq>(
    entries: impl Iterator<Item = &'a Entry>,
    key: impl Fn(&Entry) -> K,
) -> Vec<Bundle<'a>> {
    let (mut places, mut bundles) = (FxHashMap::default(), Vec::<Bundle>::new());
    for entry in entries {
        let place = *places.entry(key(entry)).or_insert(bundles.len());
        bundles.resize_with(bundles.len().max(place + 1), Vec::new);
        bundles[place].push(entry);
    }
    bundles.iter_mut().for_each(|bundle| bundle.sort_by_key(|entry| Reverse(entry.time)));
    bundles.sort_by_cached_key(|bundle| Reverse(total(bundle)));
    bundles
}

/// The value that has 95% of the time, if any.
pub(super) fn nearly_all<T: Hash + Eq>(times: impl Iterator<Item = (T, Nanos)>) -> Option<T> {
    let mut sums = FxHashMap::<T, Nanos>::default();
    times.for_each(|(value, time)| *sums.entry(value).or_default() += time);
    let whole = sums.values().copied().sum();
    sums.into_iter().find(|&(_, sum)| is_share(sum, 95, whole)).map(|(value, _)| value)
}

impl Tally<'_> {
    pub fn family(&self, entry: &Entry) -> Option<Family> {
        entry.key.thread.map(|thread| self.history.life(thread).family)
    }

    pub fn parties(&self, bundle: &[&Entry]) -> Option<Group> {
        let shares = bundle.iter().flat_map(|it| it.parties.iter().map(|&party| (party, it.time)));
        self.history.group(shares)
    }

    /// `bundle` is not empty, and all of one kind.
    pub fn part(&self, bundle: &[&Entry]) -> Part {
        let (history, kind) = (self.history, bundle[0].key.kind());
        let parties = self.parties(bundle);
        let (group, waiters) = match kind {
            Kind::Blocked => (parties, None),
            _ => (
                history.group(bundle.iter().filter_map(|it| Some((it.key.thread?, it.time)))),
                parties,
            ),
        };
        let is_named = |entry: &&Entry| kind == Kind::Blocked || entry.key.culprit().is_some();
        let sole = group.as_ref().filter(|group| group.count == 1 && bundle.iter().all(is_named));
        let thread = sole.map(|group| group.first.clone());
        let details = self.details(bundle);
        Part { kind, thread, duration_ns: total(bundle), group, waiters, details }
    }

    fn details(&self, bundle: &[&Entry]) -> Details {
        let history = self.history;
        let keys = || bundle.iter().map(|entry| (entry.key, entry.time));
        let what = nearly_all(keys().map(|(key, time)| (key.what, time)));
        let state = nearly_all(keys().map(|(key, time)| (key.state.map(State::letters), time)));
        let syscall = nearly_all(keys().map(|(key, time)| (key.syscall, time))).flatten();
        let manner = nearly_all(keys().map(|(key, time)| (key.manner, time)));
        let stack = bundle.iter().filter_map(|entry| entry.longest_with_stack).max();
        let mut details = Details {
            waits: Some(bundle.iter().map(|entry| entry.waits).sum()).filter(|&waits| waits > 0),
            cpu: nearly_all(bundle.iter().flat_map(|entry| &entry.by_cpu).copied()),
            state: state.flatten(),
            syscall: history.syscall(syscall).map(Into::into),
            blocked_function: stack.and_then(|(_, stack)| history.function(stack)),
            late: manner == Some(Manner::Late),
            retried: manner == Some(Manner::Retried),
            unborn: what == Some(What::Unborn),
            shortened: bundle.iter().any(|entry| entry.shortened),
            ..Details::default()
        };
        match what {
            Some(What::CpuWait(held_by)) => details.held_by = Some(held_by),
            Some(What::End(ChainEnd::Throttled(by))) => details.limit = Some(history.limit(by)),
            Some(What::End(ChainEnd::Irq(waker))) => details.interrupt = history.interrupt(waker),
            Some(What::End(ChainEnd::Stopped { resumed_by })) => {
                details.resumed_by = resumed_by.map(|thread| history.who(thread));
            }
            Some(What::End(ChainEnd::Signalled { by })) => {
                details.signalled_by = Some(history.who(by))
            }
            _ => {}
        }
        // Unknown time always has a reason: that of its largest share.
        if let What::End(ChainEnd::Unknown(reason)) = bundle[0].key.what {
            details.reason = Some(reason);
        }
        details
    }

    /// The breakdown, and its outline.
    pub fn trees(&self) -> [Vec<Node>; 2] {
        let mut children = vec![Vec::new(); self.entries.len()];
        for (id, entry) in self.entries.iter().enumerate().skip(1) {
            if entry.time > Nanos::ZERO {
                children[entry.parent].push(id);
            }
        }
        let mut times: Vec<_> = self.entries.iter().map(|entry| Reverse(entry.time)).collect();
        let floor = match times.len() > MAX_ENTRIES {
            true => times.select_nth_unstable(MAX_ENTRIES).1.0,
            false => Nanos::ZERO,
        };
        [false, true]
            .map(|by_name| Pruner { tally: self, children: &children, floor, by_name }.nodes(ROOT))
    }
}

struct Pruner<'a> {
    tally: &'a Tally<'a>,
    children: &'a [Vec<EntryId>],
    /// What is no longer than this is merged.
    floor: Nanos,
    by_name: bool,
}

impl Pruner<'_> {
    /// It recurses no deeper than the tally goes.
    fn nodes(&self, parent: EntryId) -> Vec<Node> {
        let (tally, mut nodes, mut leaves) = (self.tally, Vec::new(), Vec::new());
        let mut pending = self.children[parent].clone();
        while let Some(id) = pending.pop() {
            let entry = &tally.entries[id];
            if entry.key.kind() != Kind::Blocked {
                leaves.push(entry);
            } else if entry.time > self.floor {
                nodes.push(Node { part: tally.part(&[entry]), children: self.nodes(id) });
            } else {
                pending.extend(&self.children[id]);
            }
        }
        let bundles = bundle_by(leaves.into_iter(), |entry| match entry.key {
            key if self.by_name => {
                (Key { thread: None, family: Family::default(), ..key }, tally.family(entry))
            }
            key => (key, None),
        });
        let (large, small): (Vec<_>, _) =
            bundles.into_iter().partition(|it| total(it) > self.floor);
        let rest =
            bundle_by(small.into_iter().flatten(), |it| (it.key.kind(), it.key.thread.is_some()));
        let leaf = |bundle: &Bundle| Node { part: tally.part(bundle), children: Vec::new() };
        nodes.extend(large.iter().chain(&rest).map(leaf));
        nodes.sort_by_key(|node| Reverse(node.part.duration_ns));
        nodes
    }
}
