//! Ranks what explains the subject's time.

use super::history::{ChainEnd, length};
use super::model::*;
use super::publish::{Bundle, bundle_by, is_share, total};
use super::tally::{Entry, ROOT, Tally, What};
use crate::timeline::*;

const CAUSES_BY_NAME: usize = 5;
/// Where threads wait for whatever comes next, by the start of the system call's name.
const EVENT_SYSCALLS: [&str; 8] =
    ["epoll", "poll", "ppoll", "select", "pselect", "accept", "pause", "rt_sig"];

impl Tally<'_> {
    pub fn wall(&self) -> Nanos {
        self.entries[ROOT].time
    }

    /// `None` if the tally is empty.
    pub fn cause(&self) -> Option<Cause> {
        let bundles = bundle_by(self.leaves(), |leaf| (leaf.key.kind(), leaf.key.culprit()));
        bundles.iter().find(|bundle| self.can_win(bundle)).map(|bundle| self.describe(bundle))
    }

    pub fn causes_by_name(&self) -> Vec<Cause> {
        let key = |leaf: &Entry| {
            let variety = match leaf.key.what {
                What::CpuWait(_) => Some((leaf.key.what, false)),
                What::End(ChainEnd::Unknown(_)) => Some((leaf.key.what, leaf.key.state.is_some())),
                _ => None,
            };
            // A sleep and a timeout mean different things.
            let call = leaf.key.syscall.filter(|_| leaf.key.kind() == Kind::Timer);
            (leaf.key.kind(), variety, call, self.family(leaf))
        };
        let mut bundles = bundle_by(self.leaves(), key);
        // A crowd of many names is one cause too.
        let is_rival = |leaf: &Entry| leaf.key.what == What::CpuWait(HeldBy::Other);
        let rivals = || bundles.iter().filter(|bundle| is_rival(bundle[0])).map(|it| total(it));
        if rivals().next().is_some_and(|largest| largest + largest < rivals().sum()) {
            bundles = bundle_by(self.leaves(), |leaf| (!is_rival(leaf)).then(|| key(leaf)));
        }
        let mut causes = Vec::new();
        for bundle in bundles.iter().filter(|it| self.can_win(it) && !is_unrecorded(it[0])) {
            // However many kinds of idleness a process has, there is room for what delayed it.
            let is_new = || causes.iter().all(|cause: &Cause| !cause.idle);
            if causes.len() < CAUSES_BY_NAME && (!self.is_idle(bundle[0]) || is_new()) {
                causes.push(self.describe(&straggler(bundle).unwrap_or_else(|| bundle.clone())));
            }
        }
        // Of many threads most may be idle, which is not why the others were slow.
        let least = length(&self.history.window).0 / 20;
        let is_delay = |cause: &Cause| !cause.idle && cause.part.duration_ns.0 >= least;
        if let Some(first_delay) = causes.iter().position(is_delay).filter(|_| self.is_of_many()) {
            causes[..=first_delay].rotate_right(1);
        }
        causes
    }

    fn is_of_many(&self) -> bool {
        self.subject.len() > 1
    }

    /// The subject's own running wins only above 90%.
    fn can_win(&self, bundle: &Bundle) -> bool {
        let is_own_running = bundle[0].key.what == What::Running && bundle[0].parent == ROOT;
        !is_own_running || u128::from(total(bundle).0) * 10 > u128::from(self.wall().0) * 9
    }

    /// From the leaf's parent up to the subject's own wait.
    fn links<'a>(&'a self, leaf: &Entry) -> impl Iterator<Item = &'a Entry> {
        let ids = std::iter::successors(Some(leaf.parent), |&id| Some(self.entries[id].parent));
        ids.take_while(|&id| id != ROOT).map(|id| &self.entries[id])
    }

    fn describe(&self, bundle: &Bundle) -> Cause {
        let route = |leaf: &Entry| self.links(leaf).map(|it| it.key.family).collect::<Vec<_>>();
        let main = bundle_by(bundle.iter().copied(), route).swap_remove(0);
        let mut through: Vec<_> = self.links(main[0]).map(|link| self.part(&[link])).collect();
        through.reverse();
        let mut part = self.part(bundle);
        let other_routes = !is_share(total(&main), 80, part.duration_ns);
        if !other_routes && part.kind == Kind::CpuWait {
            part.waiters = self.parties(&main);
        }
        Cause { part, through, other_routes, idle: self.is_idle(main[0]) }
    }

    /// A scheduler cannot tell a wait for work from a wait for a reply, so this is only a sign.
    fn is_idle(&self, leaf: &Entry) -> bool {
        let own = self.links(leaf).last().unwrap_or(leaf).key;
        let syscall = self.history.syscall(own.syscall).unwrap_or_default();
        let awaits_events = own.state == Some(State::Idle)
            || EVENT_SYSCALLS.iter().any(|stem| syscall.starts_with(stem));
        let sleeps = matches!(own.state, Some(State::Sleeping | State::Idle) | None);
        match leaf.key.kind() {
            Kind::Timer | Kind::Unwoken if leaf.parent == ROOT => sleeps,
            Kind::Timer | Kind::Unwoken | Kind::Irq => sleeps && awaits_events,
            _ if leaf.key.what == What::End(ChainEnd::Unknown(Reason::OutOfScope)) => awaits_events,
            // Nothing is owed to a thread that has no client, or to a kernel thread with no work.
            _ => own.state == Some(State::Idle) || syscall.starts_with("accept"),
        }
    }
}

/// The subject's own time outside the scope explains nothing.
fn is_unrecorded(leaf: &Entry) -> bool {
    leaf.parent == ROOT && leaf.key.what == What::End(ChainEnd::Unknown(Reason::OutOfScope))
}

/// The leaves of the one thread that has most of a name's time. The others must not hide it.
fn straggler<'a>(bundle: &Bundle<'a>) -> Option<Bundle<'a>> {
    let largest = bundle_by(bundle.iter().copied(), |leaf| leaf.key.thread).into_iter().next()?;
    is_share(total(&largest), 80, total(bundle)).then_some(largest)
}
