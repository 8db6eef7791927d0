//! The screen's loop: it hears keys, refreshes and signals, and draws after each.

use std::sync::mpsc::{Receiver, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use ratatui::crossterm::event::{self, Event as Input};
use rustix::process::{Signal, getpid, kill_process};

use super::feed::Message;
use super::flag::Flag;
use super::{Shown, jobs};
use crate::cli::notify;
use crate::output::top::terminal::Terminal;
use crate::output::top::{Action, Arrangement, Reading, View};
use crate::recording::flight::Clip;
use crate::timeline::Timestamp;

pub struct Screen {
    view: View,
    terminal: Terminal,
    /// The seconds that end with the reading in view.
    clip: Option<Clip>,
    /// The latest that is not in view.
    pending: Option<(Reading, Option<Clip>)>,
    refreshes_left: usize,
    has_command: bool,
    has_ended: bool,
    is_closing: bool,
    messages: Sender<Message>,
    /// Each with the end of the seconds that it saves.
    saves: Vec<(Timestamp, JoinHandle<()>)>,
    farewell: Vec<String>,
}

impl Screen {
    pub fn new(
        arrangement: Arrangement,
        count: usize,
        has_command: bool,
        messages: Sender<Message>,
    ) -> Self {
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            view: View::new(arrangement, has_colour),
            terminal: Terminal::open(),
            clip: None,
            pending: None,
            refreshes_left: count,
            has_command,
            has_ended: false,
            is_closing: false,
            messages,
            saves: Vec::new(),
            farewell: Vec::new(),
        }
    }

    pub fn run(mut self, inbox: &Receiver<Message>) -> Result<Shown> {
        let Message::Started(lines) = inbox.recv()? else { return Ok(Shown::Done(Vec::new())) };
        lines.into_iter().for_each(notify);
        let outcome = self.interact(inbox);
        self.terminal.release();
        self.saves.drain(..).for_each(|(_, save)| _ = save.join());
        for message in inbox.try_iter() {
            if let Message::Saved(_, saved) = message {
                self.farewell
                    .push(saved.map_or_else(|error| format!("{error:#}"), |(_, line)| line));
            }
        }
        outcome.map(|()| Shown::Done(self.farewell))
    }

    fn interact(&mut self, inbox: &Receiver<Message>) -> Result<()> {
        let stop = Flag::on(&[libc::SIGTSTP])?;
        let resume = Flag::on(&[libc::SIGCONT])?;
        let quit = Flag::on(&[libc::SIGQUIT, libc::SIGHUP])?;
        let (mut is_drawn, mut hears_keys) = (false, false);
        while !self.is_closing && !quit.take() {
            if stop.take() {
                self.terminal.suspend(false)?;
            }
            if resume.take() {
                self.terminal.release();
                is_drawn = false;
            }
            if !self.view.is_frozen() {
                if self.has_ended {
                    break;
                }
                if let Some((reading, clip)) = self.pending.take() {
                    if self.refreshes_left == 0 {
                        break;
                    }
                    self.view.show(reading);
                    (self.clip, self.refreshes_left) = (clip, self.refreshes_left - 1);
                }
            }
            is_drawn = is_drawn || self.terminal.draw(&mut self.view).context("cannot draw")?;
            if is_drawn && !std::mem::replace(&mut hears_keys, true) {
                self.listen_for_keys()?;
            }
            // Keys that came meanwhile share one drawing.
            for message in inbox.recv_timeout(Flag::PERIOD).into_iter().chain(inbox.try_iter()) {
                is_drawn = false;
                self.hear(message)?;
            }
        }
        Ok(())
    }

    fn listen_for_keys(&self) -> Result<()> {
        let messages = self.messages.clone();
        thread::Builder::new().name("schedtrace-keys".into()).spawn(move || {
            while event::read().is_ok_and(|input| messages.send(Message::Input(input)).is_ok()) {}
            let _ = messages.send(Message::Close);
        })?;
        Ok(())
    }

    fn hear(&mut self, message: Message) -> Result<()> {
        let shown_until = self.clip.as_ref().map(|clip| clip.end.ts);
        match message {
            Message::Refresh(refresh) => {
                drop(refresh.receipt);
                self.pending = Some((refresh.reading, refresh.clip));
            }
            Message::Ended => {
                self.has_ended = true;
                self.view.tell(Ok("The target has exited. Going on will quit.".into()));
            }
            Message::Close => self.is_closing = true,
            Message::Input(Input::Key(key)) if !self.is_closing => {
                self.view.press(key).map(|action| self.act(action)).transpose()?;
            }
            Message::Explained(until, key, blame) if Some(until) == shown_until => {
                self.view.answer(key, blame.map_err(|error| format!("{error:#}")));
            }
            Message::Saved(until, Ok((path, line))) => {
                if Some(until) == shown_until {
                    self.view.set_saved(path);
                }
                self.view.tell(Ok(line.clone()));
                self.farewell.push(line);
            }
            Message::Saved(_, Err(error)) => self.view.tell(Err(format!("{error:#}"))),
            Message::Started(_) | Message::Input(_) | Message::Explained(..) => {}
        }
        Ok(())
    }

    fn act(&mut self, action: Action) -> Result<()> {
        match (action, self.clip.clone()) {
            (Action::Quit, _) => {
                self.is_closing = true;
                self.terminal.release();
                // It is passed on to the command, which no key reaches.
                if self.has_command && !self.has_ended {
                    kill_process(getpid(), Signal::INT)?;
                }
            }
            (Action::Suspend, _) => self.terminal.suspend(true)?,
            (Action::Repaint, _) => self.terminal.release(),
            (Action::Explain(key), Some(clip)) => {
                let threads = self.view.worst_hit();
                self.work(move || {
                    Message::Explained(clip.end.ts, key, jobs::explain(&clip, key, threads))
                })?;
            }
            (Action::Save, Some(clip)) => {
                let until = clip.end.ts;
                self.saves.retain(|(_, save)| !save.is_finished());
                // A key that is held down saves once.
                if let Some(path) = self.view.saved() {
                    self.view.tell(Ok(format!("these seconds are in {}", path.display())));
                } else if self.saves.iter().all(|(other, _)| *other != until) {
                    self.view.tell(Ok("saving…".into()));
                    let save = self.work(move || Message::Saved(until, jobs::save(&clip)))?;
                    self.saves.push((until, save));
                }
            }
            (_, None) => self.view.tell(Err("nothing has been measured yet".into())),
        }
        Ok(())
    }

    fn work(&self, job: impl FnOnce() -> Message + Send + 'static) -> Result<JoinHandle<()>> {
        let messages = self.messages.clone();
        Ok(thread::Builder::new()
            .name("schedtrace-job".into())
            .spawn(move || _ = messages.send(job()))?)
    }
}
