//! The longest unbroken delays.

use super::history::*;
use crate::timeline::*;

const KEPT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Hindrance {
    CpuWait,
    Throttled,
    Uninterruptible,
}

#[derive(Clone, Debug)]
pub(super) struct Episode {
    pub victim: Utid,
    pub stretch: Stretch,
    /// The victim, or a thread that it waited for.
    hindered: Utid,
    hindrance: Hindrance,
}

#[derive(Debug, Default)]
pub(super) struct Episodes {
    open: Option<Episode>,
    /// Longest first.
    worst: Vec<Episode>,
}

impl Hindrance {
    #[inline]
    pub fn of(history: &History, doing: Doing) -> Option<Self> {
        match doing {
            Doing::Running(_) => None,
            Doing::CpuWait(_) => Some(Self::CpuWait),
            Doing::Waiting(id) => history.hindrances[id.0 as usize],
        }
    }

    pub fn of_wait(wait: &Wait) -> Option<Self> {
        match wait {
            Wait { until: Until::End(ChainEnd::Throttled(_)), .. } => Some(Self::Throttled),
            Wait { manner: Manner::Late, .. } => Some(Self::CpuWait),
            wait => wait.state.is_uninterruptible().then_some(Self::Uninterruptible),
        }
    }
}

impl Episodes {
    /// Takes each victim's pieces in order of time, and returns whether this one is a delay.
    #[inline]
    pub fn add(
        &mut self,
        history: &History,
        victim: Utid,
        hindered: Utid,
        piece: &Stretch,
        doing: Doing,
    ) -> bool {
        let Some(hindrance) = Hindrance::of(history, doing) else { return false };
        match &mut self.open {
            Some(open)
                if (open.victim, open.hindered, open.hindrance, open.stretch.end)
                    == (victim, hindered, hindrance, piece.start) =>
            {
                open.stretch.end = piece.end;
            }
            _ => {
                self.close();
                self.open = Some(Episode { victim, stretch: piece.clone(), hindered, hindrance });
            }
        }
        true
    }

    pub fn finish(mut self) -> Vec<Episode> {
        self.close();
        self.worst
    }

    #[inline]
    fn close(&mut self) {
        let Some(episode) = self.open.take() else { return };
        let is_longer = |other: &Episode| length(&episode.stretch) > length(&other.stretch);
        if !self.worst.get(KEPT - 1).is_none_or(is_longer) {
            return;
        }
        // One delay can hold up many threads of a pool.
        let id = |it: &Episode| (it.hindered, it.stretch.end);
        match self.worst.iter().position(|other| id(other) == id(&episode)) {
            Some(same) if is_longer(&self.worst[same]) => _ = self.worst.remove(same),
            Some(_) => return,
            None => {}
        }
        let rank = self.worst.partition_point(|other| !is_longer(other));
        self.worst.insert(rank, episode);
        self.worst.truncate(KEPT);
    }
}
