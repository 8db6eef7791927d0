//! A value for every moment: each holds until the next change.

use std::marker::PhantomData;
use std::ops::Range;

use super::history::Stretch;
use crate::timeline::Timestamp;

pub(super) trait Packed: Copy {
    fn pack(self) -> u32;
    fn unpack(bits: u32) -> Self;
}

#[derive(Debug)]
pub(super) struct Track<T> {
    /// The low half of each change's time, and its value.
    changes: Vec<(u32, u32)>,
    /// Runs of changes whose times share the high half, which is about four seconds. Never empty.
    epochs: Vec<Epoch>,
    /// That of the last epoch.
    high: u32,
    values: PhantomData<T>,
}

/// A track that is being written. With thousands of tracks, the end of each is slow to reach, so the
/// latest changes wait here, beside the rest of their owner's data.
#[derive(Debug)]
pub(super) struct Draft<T> {
    track: Track<T>,
    held: usize,
    latest: [(u32, u32); 16],
}

#[derive(Clone, Copy, Debug)]
struct Epoch {
    high: u32,
    first: usize,
}

/// A change, and the epoch that it is in.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cursor {
    index: usize,
    epoch: usize,
}

fn halves(ts: Timestamp) -> (u32, u32) {
    ((ts.0 >> 32) as u32, ts.0 as u32)
}

#[inline(always)]
fn whole(high: u32, low: u32) -> Timestamp {
    Timestamp(u64::from(high) << 32 | u64::from(low))
}

impl<T: Packed> Track<T> {
    fn new(first: T) -> Self {
        let (changes, epochs) = (vec![(0, first.pack())], vec![Epoch { high: 0, first: 0 }]);
        Self { changes, epochs, high: 0, values: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.changes.len()
    }

    fn push(&mut self, ts: Timestamp, value: T) {
        let (high, low) = halves(ts);
        if high != self.high {
            self.high = high;
            self.epochs.push(Epoch { high, first: self.len() });
        }
        self.changes.push((low, value.pack()));
    }

    /// The change that holds at `ts`. It is quickest if that lies just past `hint`.
    #[inline]
    pub fn seek(&self, ts: Timestamp, hint: Cursor) -> Cursor {
        let (high, low) = halves(ts);
        let epoch = match self.epochs[hint.epoch].high == high {
            true => hint.epoch,
            false => self.epochs.partition_point(|epoch| epoch.high <= high) - 1,
        };
        let Epoch { high: own, first } = self.epochs[epoch];
        let end = self.epochs.get(epoch + 1).map_or(self.len(), |next| next.first);
        let changes = &self.changes[..end];
        let mut at = match hint.epoch == epoch && changes[hint.index].0 <= low {
            _ if own < high => return Cursor { index: end - 1, epoch },
            true => hint.index,
            false if changes[first].0 <= low => first,
            false => return Cursor { index: first - 1, epoch: epoch - 1 },
        };
        let mut stride = 1;
        while changes.get(at + stride).is_some_and(|change| change.0 <= low) {
            (at, stride) = (at + stride, stride * 2);
        }
        let rest = &changes[at + 1..end.min(at + stride)];
        Cursor { index: at + rest.partition_point(|change| change.0 <= low), epoch }
    }

    /// The value at `cursor`, and when it stops holding. Moves on to the next, if there is one.
    #[inline(always)]
    pub fn step(&self, cursor: &mut Cursor) -> (T, Timestamp) {
        let value = T::unpack(self.changes[cursor.index].1);
        let Some(&(low, _)) = self.changes.get(cursor.index + 1) else {
            return (value, Timestamp::MAX);
        };
        cursor.index += 1;
        let is_new = self.epochs.get(cursor.epoch + 1).is_some_and(|it| it.first == cursor.index);
        cursor.epoch += usize::from(is_new);
        (value, whole(self.epochs[cursor.epoch].high, low))
    }

    /// The pieces that tile `stretch`. `hint` is moved to the first.
    #[inline]
    pub fn during<'a>(&'a self, stretch: Stretch, hint: &mut Cursor) -> Pieces<'a, T> {
        *hint = self.seek(stretch.start, *hint);
        Pieces { track: self, cursor: *hint, true_end: stretch.start, left: stretch }
    }

    /// The same pieces, latest first.
    pub fn backwards(&self, mut left: Stretch) -> impl Iterator<Item = (Stretch, T)> {
        let Cursor { mut index, mut epoch } = self.seek(left.end, Cursor::default());
        std::iter::from_fn(move || {
            while !left.is_empty() {
                let (low, value) = self.changes[index];
                let start = whole(self.epochs[epoch].high, low).max(left.start);
                let piece = start..std::mem::replace(&mut left.end, start);
                epoch = epoch.saturating_sub(usize::from(self.epochs[epoch].first == index));
                index = index.saturating_sub(1);
                if !piece.is_empty() {
                    return Some((piece, T::unpack(value)));
                }
            }
            None
        })
    }
}

impl<T: Packed> Draft<T> {
    pub fn new(first: T) -> Self {
        Self { track: Track::new(first), held: 0, latest: Default::default() }
    }

    pub fn len(&self) -> usize {
        self.track.len() + self.held
    }

    /// `ts` is not before the last change.
    #[inline(always)]
    pub fn push(&mut self, ts: Timestamp, value: T) {
        let (high, low) = halves(ts);
        match self.latest.get_mut(self.held) {
            Some(free) if high == self.track.high => {
                *free = (low, value.pack());
                self.held += 1;
            }
            _ => self.flush_and_push(ts, value),
        }
    }

    /// Replaces the values of some changes.
    pub fn revise(&mut self, changes: Range<usize>, mut replace: impl FnMut(T) -> T) {
        for at in changes {
            let (_, bits) = match at.checked_sub(self.track.len()) {
                Some(at) => &mut self.latest[at],
                None => &mut self.track.changes[at],
            };
            *bits = replace(T::unpack(*bits)).pack();
        }
    }

    pub fn finish(mut self) -> Track<T> {
        self.flush();
        self.track
    }

    #[inline(never)]
    fn flush_and_push(&mut self, ts: Timestamp, value: T) {
        self.flush();
        self.track.push(ts, value);
    }

    fn flush(&mut self) {
        self.track.changes.extend_from_slice(&self.latest[..std::mem::take(&mut self.held)]);
    }
}

pub(super) struct Pieces<'a, T> {
    track: &'a Track<T>,
    cursor: Cursor,
    left: Stretch,
    /// Of the latest piece, which the stretch may have cut.
    pub true_end: Timestamp,
}

impl<T: Packed> Iterator for Pieces<'_, T> {
    type Item = (Stretch, T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.left.is_empty() {
            return None;
        }
        let (value, end) = self.track.step(&mut self.cursor);
        let piece = self.left.start..end.min(self.left.end);
        (self.left.start, self.true_end) = (piece.end, end);
        Some((piece, value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::timeline::{Occupant, Utid, testing};

    proptest! {
        #![proptest_config(testing::config(200))]

        /// Across epochs, and from any hint, it finds what a search of the plain times does.
        #[test]
        fn it_agrees_with_a_list(mut times in vec(0..48u64, 0..300), asked in vec(0..56u64, 1..30)) {
            let ts = |number: u64| Timestamp(number << 30);
            let value = |index: usize| Occupant::Thread(Utid(index as u32));
            let (mut draft, mut hint) = (Draft::new(value(0)), Cursor::default());
            times.push(0);
            times.sort();
            (1..times.len()).for_each(|index| draft.push(ts(times[index]), value(index)));
            let track = draft.finish();
            for at in asked {
                let next = times.partition_point(|&time| time <= at);
                let end = times.get(next).map_or(Timestamp::MAX, |&time| ts(time));
                let first = track.during(ts(at)..Timestamp::MAX, &mut hint).next();
                prop_assert_eq!(first, Some((ts(at)..end, value(next - 1))));

                let forwards = track.during(ts(at / 2)..ts(at), &mut hint);
                let mut forwards: Vec<_> = forwards.filter(|(it, _)| !it.is_empty()).collect();
                forwards.reverse();
                prop_assert_eq!(track.backwards(ts(at / 2)..ts(at)).collect::<Vec<_>>(), forwards);
            }
        }
    }
}
