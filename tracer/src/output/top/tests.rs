use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode::{self, *};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

use super::*;
use crate::analysis::summary::live::tests::{MS, cut};
use crate::analysis::summary::live::{Key, Live};
use crate::timeline::testing::Script;
use crate::timeline::*;

/// One second in which the threads take one CPU in turn, each for 100 ms, and the last keeps it.
fn reading(names: &[&str], cpus: u16, adjust: impl FnOnce(&mut Script)) -> Reading {
    let mut script = Script::new(1);
    let threads: Vec<_> = names.iter().map(|name| script.thread(name)).collect();
    threads.iter().for_each(|&thread| _ = script.found(thread, State::Sleeping, false));
    for (turn, &thread) in (0..).zip(&threads) {
        script.at(turn * 100 * MS).run(0, thread);
    }
    adjust(&mut script);
    let loads = (0..cpus).map(|cpu| (Cpu(cpu), Some(1.0))).collect();
    Reading { period: cut(&mut Live::default(), &mut script, 1000), loads }
}

fn view(names: &[&str], cpus: u16) -> View {
    let mut view = View::new(Arrangement::default(), true);
    view.show(reading(names, cpus, |_| {}));
    view
}

fn buffer(view: &mut View, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view.draw(frame)).unwrap().buffer.clone()
}

fn lines(view: &mut View, width: u16) -> Vec<String> {
    let buffer = buffer(view, width, 24);
    let line = |cells: &[ratatui::buffer::Cell]| {
        let mut text = String::new();
        for (x, cell) in cells.iter().enumerate() {
            if text.width() == x {
                text += cell.symbol();
            }
        }
        text.trim_end().to_owned()
    };
    buffer.content.chunks(width.into()).map(line).collect()
}

fn press(view: &mut View, keys: impl IntoIterator<Item = KeyCode>) -> Option<Action> {
    keys.into_iter().fold(None, |_, key| view.press(key.into()))
}

fn names(view: &View) -> Vec<String> {
    let rows = (0..).map_while(|place| view.row(place));
    rows.map(|row| crate::text::escape::terminal(arrangement::name(row).unwrap())).collect()
}

/// At 80 columns the victim is first, with its culprit, and any name stays text and in line.
#[test]
fn the_victim_and_its_culprit_lead() {
    let lines = lines(&mut view(&["victim", "\x1b[2J\n", "日本語の名前ですよね", "hog"], 2), 80);
    let expected = [
        "     TID THREAD           RUN% WAIT% THRT%  I/O%     P99  CULPRIT",
        "     100 victim           10.0  90.0     0     0  >900ms",
        r"     101 \u{1b}[2J\n      10.0  80.0     0     0  >800ms",
        "     102 日本語の名前で…  10.0  70.0     0     0  >700ms  100% hog (103)",
        "     103 hog              70.0     0     0     0       -",
    ];
    assert!(lines[4..].iter().zip(expected).all(|(line, it)| line.starts_with(it)), "{lines:#?}");
    assert!(lines[5].ends_with("% hog (103)") && lines[23].ends_with("q Quit"), "{lines:#?}");
}

/// A wider terminal adds columns, and a narrow one still shows what the rows are sorted by.
#[test]
fn columns_follow_the_width() {
    let mut view = view(&["victim", "hog"], 2);
    let wide = lines(&mut view, 200);
    assert!(wide[4].ends_with("CGROUP") && wide[5].contains("waiting 900ms"), "{wide:#?}");
    press(&mut view, [F(6), End, Enter]);
    assert!(lines(&mut view, 40)[..6].concat().contains("SW/S"));
}

/// Every CPU has its character up to 256, and more than that still leave the table its room.
#[test]
fn many_cpus_fit() {
    for (cpus, characters) in [(17, 17), (256, 256), (4096, 256)] {
        let lines = lines(&mut view(&["hog"], cpus), 80);
        assert_eq!(lines.concat().matches('█').count(), characters, "{lines:#?}");
        assert!(lines[..8].iter().any(|line| line.contains("CULPRIT")), "{lines:#?}");
    }
}

/// The selection stays on the first row until the user picks one, and then follows that thread.
#[test]
fn the_selection_follows_its_thread() {
    let mut view = view(&["a", "b", "c"], 1);
    let explained = |view: &mut View| (press(view, [Enter]), press(view, [Esc])).0;
    press(&mut view, [Char('P')]);
    assert_eq!(explained(&mut view), Some(Action::Explain(Key::Thread(Utid(2)))));
    press(&mut view, [Down, Char('W')]);
    view.show(reading(&["a", "b", "c"], 1, |script| _ = script.run(0, Utid(0))));
    assert_eq!((names(&view).concat(), view.cursor), ("bca".into(), 2));
    assert_eq!(explained(&mut view), Some(Action::Explain(Key::Thread(Utid(0)))));
}

/// A filter takes any case, alternatives and ids, and a search goes round its matches.
#[test]
fn rows_are_filtered_and_found() {
    let mut view = view(&["nginx", "redis", "Nginx-2", "hog"], 1);
    press(&mut view, r"\NGI|103".chars().map(Char).chain([Enter]));
    assert_eq!(names(&view), ["nginx", "Nginx-2", "hog"]);
    press(&mut view, [Esc, Char('/'), Char('x')]);
    let places = [F(3), F(3), Char('q')].map(|key| (press(&mut view, [key]), view.cursor).1);
    assert_eq!((places, names(&view).len()), ([2, 0, 0], 4));
    assert!(lines(&mut view, 80)[23].ends_with("Search: xq  not found"));
}

/// What a gap hid is unknown or a lower bound, and the loss is told, on the screen and in plain text.
#[test]
fn loss_is_no_zero() {
    let lossy = || reading(&["victim", "hog"], 1, |script| _ = script.at(500 * MS).gap(0));
    let mut view = View::new(Arrangement::default(), true);
    view.show(lossy());
    for text in [lines(&mut view, 80).join("\n"), plain(&lossy(), &Arrangement::default(), 9)] {
        let row = text.lines().find(|line| line.contains("victim")).unwrap();
        let figures: Vec<_> = row.split_whitespace().skip(2).take(4).collect();
        assert_eq!(figures, [">10.0", ">40.0", "?", "?"], "{text}");
        assert!(text.contains("LOSING EVENTS"), "{text}");
    }
}

/// Without colour, the selection still shows.
#[test]
fn colour_can_be_off() {
    let mut view = View::new(Arrangement::default(), false);
    view.show(reading(&["victim", "hog"], 2, |_| {}));
    let buffer = buffer(&mut view, 80, 24);
    assert!(buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    let is_selected = |y| buffer[(10, y)].modifier.contains(Modifier::REVERSED);
    assert_eq!([5, 6].map(is_selected), [true, false]);
}

/// Every mode draws at every small size, with rows and without, and the selection stays on a row.
#[test]
fn tiny_terminals_are_no_fault() {
    let keys = [
        End,
        F(1),
        End,
        Esc,
        F(6),
        End,
        Esc,
        Enter,
        Esc,
        Tab,
        Tab,
        F(4),
        Char('語'),
        PageDown,
        Enter,
        F(3),
        Char('x'),
        F(3),
        Esc,
        Esc,
    ];
    for mut view in [view(&["victim", "日本語"], 3), view(&[], 300), View::default()] {
        for key in keys {
            press(&mut view, [key]);
            for (width, height) in [(0, 0), (1, 1), (2, 30), (9, 3), (21, 8), (45, 2), (45, 12)] {
                buffer(&mut view, width, height);
            }
            assert!(view.cursor < view.order.len().max(1));
        }
    }
}
