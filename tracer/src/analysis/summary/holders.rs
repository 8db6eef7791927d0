//! Who held the CPU while a thread waited for it.
//!
//! Waits are sampled, so that a switch costs the recorder only one entry in a ring. A long wait is
//! looked up at up to `MOST_POINTS` moments. Short ones add up, and the one that completes a `STEP`
//! stands for them all.

use std::collections::VecDeque;

use super::members::{Members, Suspect, Suspects, Who};
use crate::timeline::*;

const STEP: Nanos = Nanos(500_000);
const MOST_POINTS: u64 = 16;
const RECENT: usize = 64;
/// At one for each step, they cover at least four seconds.
const OLDER: usize = 8192;
/// An idle CPU takes less than this to wake up.
const WAKING_UP: Nanos = Nanos::from_millis(2);

#[derive(Clone, Copy, Debug)]
struct Tenure {
    end: Timestamp,
    occupant: Occupant,
    /// As it ended, some CPU was idle.
    had_spare: bool,
}

/// A CPU's past occupants.
#[derive(Debug)]
pub(super) struct History {
    occupant: Occupant,
    switches: usize,
    recent: [Tenure; RECENT],
    /// Those that ran as a step ended.
    older: VecDeque<Tenure>,
    next_step: Timestamp,
    forgotten_until: Timestamp,
}

impl Default for History {
    fn default() -> Self {
        let (occupant, end) = (Occupant::Unknown, Timestamp(0));
        Self {
            occupant,
            switches: 0,
            recent: [Tenure { end, occupant, had_spare: false }; RECENT],
            older: VecDeque::new(),
            next_step: end,
            forgotten_until: end,
        }
    }
}

impl History {
    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch, idle_cpus: &mut u32) {
        let believed = std::mem::replace(&mut self.occupant, switch.next);
        let occupant = if believed == switch.prev { believed } else { Occupant::Unknown };
        let tenure = Tenure { end: switch.ts, occupant, had_spare: *idle_cpus > 0 };
        *idle_cpus += u32::from(switch.next == Occupant::Idle);
        *idle_cpus -= u32::from(believed == Occupant::Idle);
        self.recent[self.switches % RECENT] = tenure;
        self.switches += 1;
        if switch.ts >= self.next_step {
            self.keep_latest();
        }
    }

    #[cold]
    fn keep_latest(&mut self) {
        let tenure = self.recent[(self.switches - 1) % RECENT];
        if self.older.len() == OLDER {
            self.forgotten_until = self.older.pop_front().unwrap_or(tenure).end;
        }
        self.older.push_back(tenure);
        self.next_step = tenure.end + Nanos(STEP.0 - tenure.end.0 % STEP.0);
    }

    /// Who ran at `ts`, or before the recent switches, at the end of its step.
    fn at(&self, ts: Timestamp, has_spare: bool) -> Tenure {
        let mut found = Tenure { end: ts, occupant: self.occupant, had_spare: has_spare };
        for back in 1..=RECENT {
            let tenure = self.recent[self.switches.wrapping_sub(back) % RECENT];
            if tenure.end <= ts {
                return found;
            }
            found = tenure;
        }
        if ts < self.forgotten_until {
            return Tenure { end: ts, occupant: Occupant::Unknown, had_spare: false };
        }
        let older = self.older.get(self.older.partition_point(|tenure| tenure.end <= ts));
        older.copied().filter(|older| older.end < found.end).unwrap_or(found)
    }
}

/// What is known of one thread's waits.
#[derive(Debug)]
pub(super) struct Waited {
    /// Of short waits, since the last sample.
    unsampled: Nanos,
    /// Keeps samples from falling in step with threads that take regular turns.
    phase: u16,
    pub suspects: Suspects,
}

impl Waited {
    /// Each thread starts elsewhere in a step, so that short-lived ones get their share of samples.
    pub fn new(thread: Utid) -> Self {
        let phase = (thread.0 as u16).wrapping_mul(GOLDEN);
        Self { unsampled: fraction(STEP, phase), phase, suspects: Suspects::default() }
    }

    /// The time that a wait of this length stands for, if it is to be looked up.
    #[inline(always)]
    pub fn weigh(&mut self, length: Nanos) -> Option<Nanos> {
        if length >= STEP {
            return Some(length);
        }
        self.unsampled.0 += length.0;
        (self.unsampled >= STEP).then(|| {
            self.unsampled.0 -= STEP.0;
            STEP
        })
    }

    #[cold]
    pub fn look_up(&mut self, wait: Sampled, history: &History, members: &Members) {
        self.suspects.expect();
        let points = (wait.length.0 / STEP.0).clamp(1, MOST_POINTS);
        let spacing = Nanos(wait.length.0 / points);
        for point in 0..points {
            self.phase = self.phase.wrapping_add(GOLDEN);
            let ts = wait.start + Nanos(spacing.0 * point) + fraction(spacing, self.phase);
            let tenure = history.at(ts, wait.has_spare);
            let rest = if point == 0 { wait.weight.0 % points } else { 0 };
            let time = Nanos(wait.weight.0 / points + rest);
            let (suspect, who) = match tenure.occupant {
                Occupant::Thread(holder) => members.suspect(holder, wait.who),
                Occupant::Idle if wait.length < WAKING_UP => (Suspect::WakingCpu, None),
                Occupant::Idle => (Suspect::IdleCpu, None),
                Occupant::Unknown => (Suspect::Unknown, None),
            };
            let beside_idle = if tenure.had_spare && who.is_some() { time } else { Nanos::ZERO };
            self.suspects.charge(suspect, who, time, beside_idle);
        }
    }
}

/// A wait that `Waited::weigh` chose.
pub(super) struct Sampled {
    pub who: Who,
    pub start: Timestamp,
    pub length: Nanos,
    pub weight: Nanos,
    pub has_spare: bool,
}

/// 65,536 over the golden ratio.
const GOLDEN: u16 = 40_503;

fn fraction(whole: Nanos, of_65536: u16) -> Nanos {
    Nanos(((u128::from(whole.0) * u128::from(of_65536)) >> 16) as u64)
}
