//! What is on the screen, and where in it the user is.

use std::path::{Path, PathBuf};

use super::arrangement::matches;
use super::{Arrangement, Reading};
use crate::analysis::blame::Blame;
use crate::analysis::summary::live::{Key, Row};
use crate::timeline::Utid;

#[derive(Default)]
pub struct View {
    pub(super) reading: Option<Reading>,
    pub(super) arrangement: Arrangement,
    /// Indices of the rows shown.
    pub(super) order: Vec<usize>,
    /// Places in `order`: of the selection, and of the first row on the screen.
    pub(super) cursor: usize,
    pub(super) scroll: usize,
    /// Until the user chooses a row, the selection stays on the first.
    followed: Option<Key>,
    /// How many lines the table last had.
    pub(super) page: usize,
    pub(super) mode: Mode,
    pub(super) search: String,
    pub(super) is_paused: bool,
    /// Takes the place of the keys' line until the next key.
    pub(super) notice: Option<Result<String, String>>,
    /// Where the seconds that `why` explains have been saved.
    pub(super) saved: Option<PathBuf>,
    pub(super) has_colour: bool,
}

#[derive(Default)]
pub(super) enum Mode {
    #[default]
    Table,
    Search,
    Filter,
    /// With the place of the sort that is pointed at.
    SortMenu(usize),
    Help {
        scroll: usize,
    },
    /// The answer is `None` while it is being worked out.
    Why {
        about: Key,
        answer: Option<Result<Box<Blame>, String>>,
        scroll: usize,
    },
}

impl View {
    pub fn new(arrangement: Arrangement, has_colour: bool) -> Self {
        Self { arrangement, has_colour, ..Self::default() }
    }

    /// The user is looking at a moment that has passed, and no new reading may replace it.
    pub fn is_frozen(&self) -> bool {
        self.reading.is_some() && (self.is_paused || matches!(self.mode, Mode::Why { .. }))
    }

    pub fn show(&mut self, reading: Reading) {
        (self.reading, self.saved) = (Some(reading), None);
        self.arrange();
    }

    pub fn tell(&mut self, notice: Result<String, String>) {
        self.notice = Some(notice);
    }

    pub fn saved(&self) -> Option<&Path> {
        self.saved.as_deref()
    }

    pub fn set_saved(&mut self, path: PathBuf) {
        self.saved = Some(path);
    }

    /// The user may have moved on since asking.
    pub fn answer(&mut self, key: Key, blame: Result<Box<Blame>, String>) {
        if let Mode::Why { about, answer, .. } = &mut self.mode
            && *about == key
        {
            *answer = Some(blame);
        }
    }

    /// The threads that stand for the selected row, if it is a cgroup's. Most of the rest only sleep.
    pub fn worst_hit(&self) -> Vec<Utid> {
        let cgroup = self.row(self.cursor).filter(|row| matches!(row.key, Key::Cgroup(_)));
        self.reading.as_ref().zip(cgroup).map_or(Vec::new(), |(it, row)| it.period.worst_hit(row))
    }

    pub(super) fn row(&self, place: usize) -> Option<&Row> {
        let rows = self.arrangement.grouping.rows(&self.reading.as_ref()?.period);
        rows.get(*self.order.get(place)?)
    }

    pub(super) fn arrange(&mut self) {
        let Some(reading) = &self.reading else { return };
        self.order = self.arrangement.order(&reading.period);
        let Some(key) = self.followed else { return self.go_to_top() };
        let place = (0..self.order.len()).find(|&at| self.row(at).is_some_and(|it| it.key == key));
        self.select(place.unwrap_or(self.cursor));
    }

    pub(super) fn select(&mut self, place: usize) {
        self.cursor = place.min(self.order.len().saturating_sub(1));
        self.followed = self.row(self.cursor).map(|row| row.key);
    }

    pub(super) fn go_to_top(&mut self) {
        (self.cursor, self.scroll, self.followed) = (0, 0, None);
    }

    /// Selects the next match, going round from `skip` rows past the selection.
    pub(super) fn find(&mut self, skip: usize, is_backwards: bool) {
        let count = self.order.len();
        let place =
            |step| (self.cursor + if is_backwards { 2 * count - step } else { step }) % count;
        let mut places = (skip..count + skip).map(place);
        match places.find(|&at| self.row(at).is_some_and(|row| matches(row, &self.search))) {
            Some(place) => self.select(place),
            None if self.search.is_empty() => {}
            None => self.tell(Err("not found".into())),
        }
    }
}
