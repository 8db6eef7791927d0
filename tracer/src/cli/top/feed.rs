//! The drain thread's part: it cuts the stream into periods, and keeps its last seconds.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use ratatui::crossterm::event::Event as Input;

use crate::analysis::blame::Blame;
use crate::analysis::summary::live::{Key, Live};
use crate::capture::{Capture, EventSink, Options, Unneeded, source};
use crate::cli::scope;
use crate::cli::supervise::Started;
use crate::counters::LoadMeter;
use crate::output::top::Reading;
use crate::recording::drain::{self, Until};
use crate::recording::flight::{Clip, FlightBuffer};
use crate::timeline::*;

/// For the thread that shows.
pub enum Message {
    /// With lines for stderr.
    Started(Vec<String>),
    Refresh(Box<Refresh>),
    /// No refresh will follow.
    Ended,
    Close,
    Input(Input),
    /// About a row, in the seconds that end at this moment.
    Explained(Timestamp, Key, Result<Box<Blame>>),
    Saved(Timestamp, Result<(PathBuf, String)>),
}

pub struct Refresh {
    pub reading: Reading,
    /// The seconds that end with its period.
    pub clip: Option<Clip>,
    /// Until it is dropped, the next period goes on. So a stalled output costs no time and no memory.
    pub receipt: Arc<()>,
}

pub struct Feed {
    pub options: Options,
    pub delay: Nanos,
    pub first_delay: Nanos,
    pub keep: Nanos,
    /// `None` keeps no events.
    pub memory: Option<ByteSize>,
    pub messages: Sender<Message>,
}

struct Sink {
    live: Live,
    flight: Option<FlightBuffer>,
    end: Option<Box<End>>,
}

pub fn is_targets_end(end: &End) -> bool {
    [End::TARGET_EXITED, End::COMMAND_EXITED].contains(&&*end.reason)
}

impl Feed {
    pub fn run(self, until: &Until, started: Started) -> Result<End> {
        let choice = source::choose(&self.options)?;
        let explanation = scope::explain(&choice);
        let buffer = |memory: ByteSize| FlightBuffer::new(self.keep, memory.0 as usize);
        let sink = Sink { live: Live::default(), flight: self.memory.map(buffer), end: None };
        let capture = choice.prepared.start(sink)?;
        let (mut meter, receipt) = (LoadMeter::default(), Arc::new(()));
        meter.read();
        let _ = self.messages.send(Message::Started(explanation.into_iter().collect()));
        started.announce([], None);

        let mut refresh = |sink: &mut Sink, reached, swept| {
            let reading = Reading { period: sink.live.cut(reached, swept), loads: meter.read() };
            let end = reading.period.end;
            let clip = sink.flight.as_mut().and_then(|flight| {
                flight.advance(end);
                flight.clip(end - self.keep, end)
            });
            let refresh = Refresh { reading, clip, receipt: receipt.clone() };
            let _ = self.messages.send(Message::Refresh(refresh.into()));
        };
        let (mut delay, mut last_swept) = (self.first_delay, None);
        let mut sink = drain::run(capture, until, |capture| {
            let (reached, swept) = (capture.reached(), capture.swept());
            // The kernel's totals come a sweep at a time, so a period holds whole sweeps.
            let is_whole = swept.is_none() || std::mem::replace(&mut last_swept, swept) != swept;
            let next_chance = reached + Nanos::from(capture.period() / 2);
            let is_due = next_chance - capture.sink().live.start()? >= delay;
            if is_whole && is_due && Arc::strong_count(&receipt) == 1 {
                refresh(capture.sink(), reached, swept);
                delay = self.delay;
            }
            None
        })?;
        let end = *sink.end.take().context("the capture has no end")?;
        // A short command would else show nothing at all.
        if is_targets_end(&end) {
            refresh(&mut sink, end.ts, None);
        }
        Ok(end)
    }
}

impl EventSink for Sink {
    fn emit(&mut self, event: Event) {
        match &event {
            // The last period is cut like any other.
            Event::End(end) => self.end = Some(end.clone()),
            event => self.live.event(event),
        }
        if let Some(flight) = &mut self.flight {
            flight.emit(event);
        }
    }

    #[inline(always)]
    fn switch(&mut self, switch: Switch) {
        self.live.switch(&switch);
        if let Some(flight) = &mut self.flight {
            flight.switch(switch);
        }
    }

    #[inline(always)]
    fn wake(&mut self, wake: Wake) {
        self.live.wake(&wake);
        if let Some(flight) = &mut self.flight {
            flight.wake(wake);
        }
    }

    fn forget(&mut self, unneeded: Unneeded) -> bool {
        if let Unneeded::Cgroup(id) = unneeded {
            self.live.forget_cgroup(id);
        }
        self.flight.as_mut().is_none_or(|flight| flight.forget(unneeded))
    }
}
