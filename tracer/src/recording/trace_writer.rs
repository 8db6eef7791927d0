//! Hands encoded events to the output thread, and keeps the file within its size limit.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::drain::{self, Until};
use super::progress::Progress;
use super::stages::Stages;
use crate::analysis::summary::Summary;
use crate::capture::{Capture, EventSink};
use crate::output::sink::{CHUNK_SIZE, Sink};
use crate::text::units::counted;
use crate::timeline::*;

/// After SIGKILL the file lacks about this much.
const FLUSH_PERIOD: Duration = Duration::from_millis(250);
/// How long to wait, near the limit, to learn how well the queued chunks compress.
const COMPRESSION_PATIENCE: Duration = Duration::from_secs(1);

/// Room is kept for one more event and for ending the trace.
const RESERVE: usize = 8 << 10;
const RESERVE_FOR_USER_STACK: usize = 32 << 10;
const RESERVE_PER_CPU: usize = 128;
/// That event may be a gap, which ends every thread's state, as the end then does again.
const RESERVE_PER_THREAD: usize = 152;

pub struct TraceWriter {
    stages: Stages,
    sink: Sink,
    /// The length of the pending chunk at which `make_room` is due.
    checkpoint: usize,
    flushed_at: Instant,
    lost_events: u64,
    is_backed_up: bool,
    is_full: bool,
}

pub struct Recorded {
    pub summary: Summary,
    pub bytes: u64,
    /// The number of switches, if the summary had to leave them out.
    pub unsummarised: Option<u64>,
}

impl TraceWriter {
    pub const MIN_SIZE: u64 = 64 << 10;
    pub const FULL: &str = "--max-size reached";

    pub fn new(sink: Sink) -> Self {
        Self {
            stages: Stages::new(),
            sink,
            checkpoint: 0,
            flushed_at: Instant::now(),
            lost_events: 0,
            is_backed_up: false,
            is_full: false,
        }
    }

    /// Drains a capture into its file until something ends the recording.
    pub fn record(
        capture: impl Capture<Sink = Self>,
        until: &Until,
        shows_progress: bool,
    ) -> Result<Recorded> {
        let mut progress = Progress::start(shows_progress)?;
        let writer = drain::run(capture, until, |capture| {
            let writer = capture.sink();
            writer.tick();
            progress.update(|| writer.progress());
            writer.is_closed().then(|| Self::FULL.into())
        })?;
        progress.hide();
        writer.finish()
    }

    /// Call it regularly, so that a quiet trace reaches the file too.
    fn tick(&mut self) {
        if self.flushed_at.elapsed() >= FLUSH_PERIOD {
            self.make_room();
        }
    }

    fn progress(&self) -> String {
        let lost = if self.lost_events > 0 {
            format!(", {} lost", counted(self.lost_events, "event"))
        } else {
            String::new()
        };
        let size = bytesize::ByteSize(self.sink.written());
        format!("{}, {size}{lost}", counted(self.stages.switches, "switch"))
    }

    pub fn finish(mut self) -> Result<Recorded> {
        let bytes = self.sink.finish(self.stages.swap(Vec::new()))?;
        let (summary, unsummarised) = self.stages.finish();
        Ok(Recorded { summary, bytes, unsummarised })
    }

    #[inline(always)]
    fn check_room(&mut self) {
        if self.stages.pending_len() > self.checkpoint {
            self.make_room();
        }
    }

    fn end(&mut self, mut end: End) {
        if self.is_full {
            end.ts = self.stages.tracker.now();
            end.reason = Self::FULL.into();
            end.notices
                .push("Recording stopped early, because the file reached --max-size.".into());
        }
        self.stages.tracker.closing(end.ts).iter().for_each(|edge| self.stages.event(edge));
        self.stages.event(&Event::End(end.into()));
    }

    fn room(&self) -> usize {
        (self.sink.room().try_into().unwrap_or(usize::MAX))
            .saturating_sub(self.stages.pending_len())
    }

    fn reserve(&self) -> usize {
        let catalog @ Catalog { trace, .. } = self.stages.tracker.catalog();
        RESERVE
            + usize::from(trace.sees.stacks) * RESERVE_FOR_USER_STACK
            + trace.cpus.len() * RESERVE_PER_CPU
            + catalog.threads.len() * RESERVE_PER_THREAD
    }

    #[cold]
    fn make_room(&mut self) {
        self.stages.give_up_summary_if_busy();
        self.is_backed_up = false;
        if self.stages.pending_len() > 0 {
            match self.sink.spare() {
                Some(spare) => self.sink.send(self.stages.swap(spare)),
                None => self.is_backed_up = true,
            }
        }
        self.flushed_at = Instant::now();
        while self.room() <= self.reserve()
            && !self.is_full
            && !self.sink.is_idle()
            && self.flushed_at.elapsed() < COMPRESSION_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        // New threads enlarge the reserve, so only half of what is free is spent at a time.
        let free = self.room().saturating_sub(self.reserve());
        self.is_full |= free == 0;
        self.checkpoint = self.stages.pending_len() + (free / 2).min(CHUNK_SIZE);
    }
}

impl EventSink for TraceWriter {
    fn emit(&mut self, event: Event) {
        match event {
            Event::Switch(switch) => return self.switch(switch),
            Event::Wake(wake) => return self.wake(wake),
            Event::Migrate { ts, thread, to } => return self.migrate(ts, thread, to),
            Event::End(end) => return self.end(*end),
            // A definition explains events that are in the file already.
            _ if self.is_full && (event.ts().is_some() || self.room() < RESERVE) => return,
            Event::GapEnd { lost, .. } => self.lost_events += lost,
            _ => {}
        }
        self.stages.event(&event);
        self.check_room();
    }

    #[inline(always)]
    fn switch(&mut self, switch: Switch) {
        if !self.is_full {
            self.stages.switch(&switch);
            self.check_room();
        }
    }

    #[inline(always)]
    fn wake(&mut self, wake: Wake) {
        if !self.is_full {
            self.stages.wake(&wake);
            self.check_room();
        }
    }

    #[inline(always)]
    fn migrate(&mut self, ts: Timestamp, thread: Utid, to: Cpu) {
        if !self.is_full {
            self.stages.migrate(ts, thread, to);
            self.check_room();
        }
    }

    #[inline(always)]
    fn expect(&self, thread: Utid) {
        self.stages.expect(thread);
    }

    fn has_room(&mut self) -> bool {
        if self.is_backed_up {
            self.make_room();
        }
        !self.is_backed_up && !self.is_closed()
    }

    fn is_closed(&self) -> bool {
        self.is_full || self.sink.error().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::bare_closing_screen;
    use crate::output::sink::Compression;
    use crate::recording::stages::LAP_SWITCHES;
    use crate::timeline::testing::Script;

    fn record_switches(spacing: u64) -> Recorded {
        let mut script = Script::new(1);
        let threads = ["a", "b"].map(|name| script.thread(name));
        for turn in 0..LAP_SWITCHES + 10_000 {
            script.at(turn * spacing).run(0, threads[turn as usize % 2]);
        }
        let null = std::fs::File::create("/dev/null").unwrap();
        let mut writer = TraceWriter::new(Sink::spawn(null, Compression::None, u64::MAX).unwrap());
        script.end().into_iter().for_each(|event| writer.emit(event));
        writer.finish().unwrap()
    }

    /// Above a million switches a second the closing screen shows no figures that would be partial.
    #[test]
    fn a_busy_machine_gets_no_summary() {
        assert_eq!(record_switches(1100).unsummarised, None);
        let Recorded { summary, unsummarised, .. } = record_switches(900);
        assert_eq!(unsummarised, Some(LAP_SWITCHES + 10_000));
        let screen = bare_closing_screen(&summary, LAP_SWITCHES, None);
        assert!(screen.starts_with("Recorded    234ms of"), "{screen}");
        assert!(screen.contains("none lost") && !screen.contains("ran"), "{screen}");
    }
}
