//! Puts intervals in order of time without sorting. An interval is told of as it ends, but takes
//! its slot as it starts.

use std::collections::VecDeque;

use super::rows::*;
use crate::prefetch::prefetch;
use crate::timeline::*;

const EMPTY: StateRow = StateRow {
    ts: Timestamp(0),
    dur: Nanos::ZERO,
    thread: Utid(0),
    state: State::Unknown,
    clipped: false,
    detail: Detail::Blocked { syscall: None, stack: None },
};

#[derive(Default)]
pub(super) struct Slots {
    held: VecDeque<StateRow>,
    /// How many have been taken away.
    taken: usize,
    /// The rows that came after their slots were taken away.
    pub late: Vec<(usize, StateRow)>,
}

impl Slots {
    pub fn len(&self) -> usize {
        self.held.len()
    }

    #[inline]
    pub fn reserve(&mut self) -> usize {
        self.held.push_back(EMPTY);
        self.taken + self.held.len() - 1
    }

    /// The slot is about to be filled.
    #[inline]
    pub fn expect(&self, slot: usize) {
        self.held.get(slot.wrapping_sub(self.taken)).map(prefetch);
    }

    #[inline]
    pub fn fill(&mut self, slot: usize, row: StateRow) {
        match slot.checked_sub(self.taken) {
            Some(position) => self.held[position] = row,
            None if row.is_void() => {}
            None => self.late.push((slot, row)),
        }
    }

    #[inline]
    pub fn fill_idle(&mut self, slot: usize, &CpuSlice { cpu, start, end, .. }: &CpuSlice) {
        self.fill(
            slot,
            StateRow { ts: start, dur: end - start, detail: Detail::Idle(cpu), ..EMPTY },
        );
    }

    /// The number of the oldest slot, and up to `count` slots from there on.
    pub fn take(&mut self, count: usize) -> (usize, impl Iterator<Item = StateRow>) {
        let (first, count) = (self.taken, count.min(self.len()));
        self.taken += count;
        (first, self.held.drain(..count))
    }

    pub fn into_rest(self) -> Vec<StateRow> {
        self.held.into()
    }
}

impl StateRow {
    /// Unknown time has no row.
    fn is_void(&self) -> bool {
        self.state == State::Unknown && !matches!(self.detail, Detail::Idle(_))
    }
}

impl Rows {
    /// Turns the slots in `states` into the rows of `states` and `idle`.
    pub(super) fn settle_slots(&mut self) {
        let mut states_before = 0;
        self.idle.clear();
        self.states.retain(|&StateRow { ts, dur, state, detail, .. }| {
            if let Detail::Idle(cpu) = detail {
                self.idle.push(IdleRow { ts, dur, cpu, states_before });
            }
            states_before += u32::from(state != State::Unknown);
            state != State::Unknown
        });
    }
}
