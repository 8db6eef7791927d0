//! Draws the view. Only the rows on the screen cost anything.

use std::path::Path;

use clap::ValueEnum;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, List, ListState, Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

use super::columns::{Column, lay_out};
use super::keys::HELP;
use super::view::{Mode, View};
use super::{Sort, cells, heading, meters};
use crate::analysis::summary::live::{Key, Period, Row};
use crate::output::why::why_within;
use crate::text::escape;
use crate::text::units::{count, counted, or_unknown};

impl View {
    pub fn draw(&mut self, frame: &mut Frame) {
        let parts = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [title, body, footer] = Layout::vertical(parts).areas(frame.area());
        self.draw_title(frame, title);
        let cgroup = self.row(self.cursor).filter(|row| matches!(row.key, Key::Cgroup(_)));
        let lead = cgroup.map_or(String::new(), |row| {
            let path = or_unknown(row.labels.cgroup.as_ref(), escape::terminal);
            format!("Held up most in cgroup {path}: ")
        });
        match &mut self.mode {
            Mode::Help { scroll } => self.page = draw_text(frame, body, HELP, scroll),
            Mode::Why { answer, scroll, .. } => {
                let file = self.saved.as_deref().unwrap_or(Path::new("FILE"));
                let text = match answer {
                    None => "Working it out…".into(),
                    Some(Ok(blame)) => {
                        lead + &why_within(blame, file, body.width, body.height.into())
                    }
                    Some(Err(error)) => escape::terminal(error),
                };
                self.page = draw_text(frame, body, &text, scroll);
            }
            _ => self.draw_table(frame, body),
        }
        if let Mode::SortMenu(at) = self.mode {
            draw_sort_menu(frame, body, at);
        }
        frame.render_widget(self.footer(), footer);
        if !self.has_colour {
            frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
        }
    }

    fn draw_title(&self, frame: &mut Frame, area: Rect) {
        let period = self.reading.as_ref().map(|reading| &reading.period);
        let title = period.map_or("measuring…".into(), |period| heading::title(period, false));
        frame.render_widget(Line::from(vec!["schedtrace top  ".bold(), title.into()]), area);
        let mut flags = Line::default().right_aligned();
        if let Some((period, loss)) = period.and_then(|it| Some((it, heading::loss(it)?))) {
            let loss = format!(" {loss} ").red();
            flags.push_span(if period.has_gap { loss.bold().reversed() } else { loss });
        }
        if self.is_paused {
            flags.push_span(" PAUSED ".yellow().bold().reversed());
        }
        frame.render_widget(flags, area);
    }

    fn draw_table(&mut self, frame: &mut Frame, area: Rect) {
        let Some(reading) = &self.reading else { return };
        let (period, height) = (&reading.period, usize::from(area.height));
        let mut lines = meters::lines(reading, area.width.into(), (height / 5).min(8));
        if height > 5 {
            lines.push(heading::totals(period).into());
            lines.extend(heading::blindness(period).map(|text| text.yellow().into()));
            lines.push(self.caption(period));
        }
        let (grouping, sort) = (self.arrangement.grouping, self.arrangement.sort);
        let columns = lay_out(&self.arrangement, area.width);
        let titles = columns.iter().map(|&(column, width)| {
            let title = padded(column, column.title(grouping), width).reversed();
            if column.is_sorted_by(sort) { title.cyan().bold() } else { title.green() }
        });
        lines.push(titles.collect());

        self.page = height.saturating_sub(lines.len()).max(1);
        let last_page = self.order.len().saturating_sub(self.page);
        self.scroll = self.scroll.min(last_page);
        self.scroll = self.scroll.clamp((self.cursor + 1).saturating_sub(self.page), self.cursor);
        for place in self.scroll..self.scroll + self.page {
            let Some(row) = self.row(place) else { break };
            let cell = |&(column, width): &(Column, u16)| {
                let room = usize::from(width).saturating_sub(indent(column));
                let text = cells::text(column, row, period, room);
                let style = match place == self.cursor {
                    true => Style::new().reversed(),
                    false => style(column, row, period, &text),
                };
                padded(column, &text, width).style(style)
            };
            lines.push(columns.iter().map(cell).collect());
        }
        frame.render_widget(Paragraph::new(lines), area);
    }

    /// Says which rows these are.
    fn caption(&self, period: &Period) -> Line<'static> {
        let arrangement = &self.arrangement;
        let all = arrangement.grouping.rows(period).len();
        let mut text = counted(all as u64, arrangement.grouping.noun());
        if self.order.len() < all {
            text = format!("{} of {text}", count(self.order.len() as u64));
        }
        text += &format!(" by {}", arrangement.sort.label());
        text += if arrangement.is_inverted { ", inverted" } else { "" };
        text += if arrangement.hides_kernel { ", without the kernel's" } else { "" };
        let mut line = Line::from(text.dim());
        if !arrangement.filter.is_empty() {
            line.push_span(format!("  filter: {}", escape::terminal(&arrangement.filter)).yellow());
        }
        line
    }

    fn footer(&self) -> Line<'static> {
        let notice = self.notice.as_ref().map(|notice| match notice {
            Ok(news) => escape::terminal(news).green().bold(),
            Err(fault) => escape::terminal(fault).red().bold(),
        });
        let pause = if self.is_paused { "Go on" } else { "Pause" };
        let keys: &[_] = match self.mode {
            Mode::Table => &[
                ("F1", "Help"),
                ("Enter", "Why"),
                ("s", "Save"),
                ("Z", pause),
                ("/", "Search"),
                ("F4", "Filter"),
                ("F5", "Group"),
                ("F6", "Sort"),
                ("q", "Quit"),
            ],
            Mode::Search => &[("F3", "Next"), ("Enter", "Done"), ("Esc", "Cancel")],
            Mode::Filter => &[("Enter", "Done"), ("Esc", "Clear")],
            Mode::SortMenu(_) => &[("Enter", "Sort"), ("Esc", "Cancel")],
            Mode::Why { .. } if self.saved.is_none() => {
                &[("Esc", "Back"), ("s", "Save these seconds as FILE")]
            }
            Mode::Help { .. } | Mode::Why { .. } => &[("Esc", "Back")],
        };
        let typed = match self.mode {
            Mode::Search => Some(("Search", &self.search)),
            Mode::Filter => Some(("Filter", &self.arrangement.filter)),
            _ => None,
        };
        let mut line = Line::default();
        if notice.is_none() || typed.is_some() {
            for &(key, label) in keys {
                line.extend([key.bold(), format!(" {label} ").cyan().reversed()]);
            }
        }
        if let Some((prompt, text)) = typed {
            let typed = format!(" {prompt}: {}", escape::terminal(text));
            line.extend([typed.into(), " ".reversed(), " ".into()]);
        }
        line.extend(notice);
        line
    }
}

/// The blanks before a column. Text that follows a figure needs two.
fn indent(column: Column) -> usize {
    1 + usize::from(column == Column::Culprit || column == Column::Process)
}

fn padded(column: Column, text: &str, width: u16) -> Span<'static> {
    let spare = usize::from(width).saturating_sub(text.width());
    let left = if column.is_text() { indent(column).min(spare) } else { spare };
    [&" ".repeat(left), text, &" ".repeat(spare - left)].concat().into()
}

fn style(column: Column, row: &Row, period: &Period, text: &str) -> Style {
    let share = cells::time(column, row).map(|time| cells::share(time, period.length()));
    match (column, share) {
        _ if matches!(text.trim(), "0" | "-" | "?" | "asleep") => Style::new().dim(),
        (Column::Running, _) => Style::new(),
        (_, Some(0.25..)) => Style::new().red().bold(),
        (_, Some(0.05..)) => Style::new().yellow(),
        (Column::Culprit, _) if cells::share(row.figures.delay, period.length()) >= 0.05 => {
            Style::new().bold()
        }
        _ if row.has_ended => Style::new().dim(),
        _ => Style::new(),
    }
}

/// Returns the height of a page.
fn draw_text(frame: &mut Frame, area: Rect, text: &str, scroll: &mut usize) -> usize {
    let (width, height) = (usize::from(area.width.max(1)), usize::from(area.height));
    // Breaking at words can take one line more.
    let wrapped = |line: &str| if line.width() > width { line.width() / width + 2 } else { 1 };
    *scroll = text.lines().map(wrapped).sum::<usize>().saturating_sub(height).min(*scroll);
    let line = |line| {
        let (label, rest) = str::split_once(line, "  ").unwrap_or(("", line));
        match matches!(label, "CAUSE" | "ALSO" | "WORST" | "NOTE") {
            true => Line::from(vec![label.cyan().bold(), "  ".into(), rest.into()]),
            false => Line::from(line),
        }
    };
    let text = Paragraph::new(text.lines().map(line).collect::<Vec<_>>());
    frame.render_widget(text.wrap(Wrap { trim: false }).scroll((*scroll as u16, 0)), area);
    height
}

fn draw_sort_menu(frame: &mut Frame, within: Rect, at: usize) {
    let sorts = Sort::value_variants();
    let area = within.centered(Constraint::Length(20), Constraint::Length(sorts.len() as u16 + 2));
    let list = List::new(sorts.iter().map(|sort| format!(" {}", sort.label())))
        .block(Block::bordered().title(" Sort by "))
        .highlight_style(Style::new().reversed());
    frame.render_widget(Clear, area);
    frame.render_stateful_widget(list, area, &mut ListState::default().with_selected(Some(at)));
}
