//! What can be said of a trace that has the kernel's totals in place of wakeups.

use rustc_hash::FxHashMap;

use super::history::*;
use super::model::{HeldBy, Note, Reason};
use super::tally::{Key, ROOT, Tally, What};
use crate::timeline::*;

const UNSEEN: ChainEnd = ChainEnd::Unknown(Reason::Source);

impl Tally<'_> {
    /// Splits a thread's own unknown time by its totals. They name no culprit and no waker.
    pub fn apply_totals(&mut self, thread: Utid) {
        let life = self.history.life(thread);
        let Some(unseen) = &life.unseen else { return };
        let unknown = Key::of(What::End(UNSEEN));
        let cpu_wait = Key { family: life.family, ..Key::of(What::CpuWait(HeldBy::Unknown)) };
        let from = self.child(ROOT, unknown);
        for (key, total) in [
            (Key::of(What::Running), unseen.running),
            (cpu_wait, unseen.waiting),
            (Key { state: Some(State::Unknown), ..unknown }, unseen.sleeping),
        ] {
            let (to, time) = (self.child(ROOT, key), total.min(self.entries[from].time));
            self.entries[from].time = self.entries[from].time - time;
            self.entries[to].time += time;
            if key == cpu_wait {
                self.involve(to, thread);
            }
        }
    }
}

impl History {
    /// Where samples most often found the threads blocked.
    pub(super) fn sampled(&self, threads: &[Utid]) -> Option<Note> {
        let mut places = FxHashMap::<_, Nanos>::default();
        for unseen in threads.iter().filter_map(|&thread| self.life(thread).unseen.as_ref()) {
            unseen.sampled.iter().for_each(|(&at, &time)| *places.entry(at).or_default() += time);
        }
        let of_ns = places.values().copied().sum();
        let ((syscall, stack), duration_ns) =
            places.into_iter().max_by_key(|&(at, time)| (time, at))?;
        let syscall = self.syscall(syscall).map(Box::from);
        let blocked_function = stack.and_then(|stack| self.function(stack));
        let is_named = syscall.is_some() || blocked_function.is_some();
        is_named.then_some(Note::Sampled { syscall, blocked_function, duration_ns, of_ns })
    }
}
