//! What each key does. They are htop's, where it has one.

use clap::ValueEnum;
use ratatui::crossterm::event::KeyCode::{self, *};
use ratatui::crossterm::event::{KeyEvent, KeyModifiers};

use super::view::{Mode, View};
use super::{Grouping, Sort};
use crate::analysis::summary::live::Key;

pub(super) const HELP: &str = "\
Enter        why the selected row was slow in the last seconds
s            save the last seconds as a trace, in this folder
Z Space      pause; Enter and s then use the seconds before the pause
arrows PgUp PgDn End   select a row and follow it; Home returns to the top
H            threads or processes      g F5 Tab   threads, processes, cgroups
F6 < >       choose the sort           I          invert it
W P N        sort by delay, by running, by id
/ F3         search, next match        \\ F4       filter: a|b, a pid, a /cgroup
K            hide kernel threads       Esc        clear the filter
F1 ? h       this help                 q F10      quit

RUN%         on a CPU. 100 is one thread's whole time since the last refresh
WAIT%        waiting for a CPU, with the waits that are still going on
THRT%        held back by a cgroup's quota
I/O% D%      in an uninterruptible wait for I/O, or for anything else
P99 MAX      the length of its waits for a CPU
CULPRIT      what caused most of its delay, and how much of it
             Delay is WAIT%, THRT%, I/O% and D% together
? >          not seen; at least
CPU bars     busy time, and how many threads waited for that CPU on average.
             Yellow is 0.1 threads or more, and red 0.5";

/// What the view cannot do by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Quit,
    Suspend,
    Repaint,
    Explain(Key),
    Save,
}

impl View {
    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        self.notice = None;
        let code = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (Char('c'), true) | (F(10), _) => return Some(Action::Quit),
            (Char('z'), true) => return Some(Action::Suspend),
            (Char('l'), true) => return Some(Action::Repaint),
            (Char('h'), true) => Backspace,
            (Char('j'), true) => Enter,
            (Char('u'), true) => Delete,
            (Char(_), true) => return None,
            (code, _) => code,
        };
        // A terminal sends Esc and a quick next key just as it sends that key with Alt.
        if key.modifiers.contains(KeyModifiers::ALT) && matches!(code, Char(_)) {
            self.press(Esc.into());
        }
        let is_backwards = key.modifiers.contains(KeyModifiers::SHIFT);
        let sorts = Sort::value_variants();
        match (&mut self.mode, code) {
            (Mode::Table | Mode::Search, F(3)) if !self.search.is_empty() => {
                self.find(1, is_backwards)
            }
            (Mode::Table, _) => return self.press_in_table(code),
            (Mode::Search | Mode::Filter, _) => self.type_in(code),
            (Mode::SortMenu(at), Enter) => {
                let sort = sorts[*at];
                self.mode = Mode::Table;
                self.sort_by(sort);
            }
            (Mode::Why { .. }, Char('s')) => return Some(Action::Save),
            (Mode::SortMenu(at) | Mode::Help { scroll: at } | Mode::Why { scroll: at, .. }, _) => {
                match moved(*at, code, self.page) {
                    Some(place) => *at = place,
                    None if matches!(
                        code,
                        Esc | Enter | Backspace | Left | F(1 | 6) | Char('q' | 'h' | '?')
                    ) =>
                    {
                        self.mode = Mode::Table;
                    }
                    None => {}
                }
            }
        }
        if let Mode::SortMenu(at) = &mut self.mode {
            *at = (*at).min(sorts.len() - 1);
        }
        None
    }

    fn press_in_table(&mut self, code: KeyCode) -> Option<Action> {
        let sorts = Sort::value_variants();
        let sort = sorts.iter().position(|&it| it == self.arrangement.sort).unwrap_or(0);
        match code {
            Char('q') => return Some(Action::Quit),
            Char('s') => return Some(Action::Save),
            Enter => {
                let about = self.row(self.cursor)?.key;
                self.mode = Mode::Why { about, answer: None, scroll: 0 };
                return Some(Action::Explain(about));
            }
            Char('Z' | 'z' | ' ') => self.is_paused ^= true,
            F(1) | Char('?' | 'h') => self.mode = Mode::Help { scroll: 0 },
            F(3) | Char('/') => (self.mode, self.search) = (Mode::Search, String::new()),
            F(4) | Char('\\') => self.mode = Mode::Filter,
            F(6) => self.mode = Mode::SortMenu(sort),
            Char('>' | '.') => self.sort_by(sorts[(sort + 1) % sorts.len()]),
            Char('<' | ',') => self.sort_by(sorts[(sort + sorts.len() - 1) % sorts.len()]),
            Char('P') => self.sort_by(Sort::Running),
            Char('W') => self.sort_by(Sort::Delay),
            Char('N') => self.sort_by(Sort::Id),
            Char('I') => {
                self.arrangement.is_inverted ^= true;
                self.arrange();
            }
            Char('K') => {
                self.arrangement.hides_kernel ^= true;
                self.arrange();
            }
            Char('H' | 'g') | F(5) | Tab => {
                self.arrangement.grouping = match self.arrangement.grouping {
                    Grouping::Threads => Grouping::Processes,
                    Grouping::Processes if code != Char('H') => Grouping::Cgroups,
                    _ => Grouping::Threads,
                };
                self.go_to_top();
                self.arrange();
            }
            Esc => {
                self.arrangement.filter.clear();
                self.arrange();
            }
            Home => self.go_to_top(),
            _ => self.select(moved(self.cursor, code, self.page)?),
        }
        None
    }

    fn sort_by(&mut self, sort: Sort) {
        (self.arrangement.sort, self.arrangement.is_inverted) = (sort, false);
        self.arrange();
    }

    fn type_in(&mut self, code: KeyCode) {
        let is_search = matches!(self.mode, Mode::Search);
        let text = if is_search { &mut self.search } else { &mut self.arrangement.filter };
        match code {
            Char(character) => text.push(character),
            Backspace => _ = text.pop(),
            Delete | Esc => text.clear(),
            Enter => {}
            _ => return moved(self.cursor, code, self.page).map_or((), |place| self.select(place)),
        }
        match code {
            Enter => {}
            _ if is_search => self.find(0, false),
            _ => self.arrange(),
        }
        if matches!(code, Enter | Esc) {
            self.mode = Mode::Table;
        }
    }
}

/// Where a key that moves leads from `place`. It may be past the end.
fn moved(place: usize, code: KeyCode, page: usize) -> Option<usize> {
    Some(match code {
        Up | Char('k') => place.saturating_sub(1),
        Down | Char('j') => place.saturating_add(1),
        PageUp => place.saturating_sub(page),
        PageDown => place.saturating_add(page),
        Home => 0,
        End => usize::MAX,
        _ => return None,
    })
}
