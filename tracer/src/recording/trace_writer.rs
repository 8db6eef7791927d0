//! Encodes events for the output thread, keeps the file within its size limit, and summarises the
//! trace as it goes.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::drain::{self, Until};
use super::progress::Progress;
use crate::analysis::summary::{Summary, SummaryBuilder};
use crate::capture::{Capture, EventSink};
use crate::fxt::Encoder;
use crate::output::sink::{CHUNK_SIZE, Sink};
use crate::output::units::counted;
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
    tracker: Tracker,
    outputs: Outputs,
    sink: Sink,
    /// The length of the pending chunk at which `make_room` is due.
    checkpoint: usize,
    flushed_at: Instant,
    declared_threads: usize,
    exited_threads: usize,
    switches: u64,
    lost_events: u64,
    is_backed_up: bool,
    is_full: bool,
}

struct Outputs {
    encoder: Encoder,
    summary: SummaryBuilder,
}

pub struct Recorded {
    pub summary: Summary,
    pub bytes: u64,
}

impl Observer for Outputs {
    #[inline(always)]
    fn interval(&mut self, interval: &Interval) {
        self.encoder.interval(interval);
        self.summary.interval(interval);
    }

    #[inline(always)]
    fn cpu_wait(&mut self, wait: &CpuWait) {
        self.summary.cpu_wait(wait);
    }
}

impl TraceWriter {
    pub const MIN_SIZE: u64 = 64 << 10;
    pub const FULL: &str = "--max-size reached";

    pub fn new(sink: Sink) -> Self {
        Self {
            tracker: Tracker::default(),
            outputs: Outputs { encoder: Encoder::default(), summary: SummaryBuilder::brief() },
            sink,
            checkpoint: 0,
            flushed_at: Instant::now(),
            declared_threads: 0,
            exited_threads: 0,
            switches: 0,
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
        format!("{}, {size}{lost}", counted(self.switches, "switch"))
    }

    pub fn finish(mut self) -> Result<Recorded> {
        let bytes = self.sink.finish(self.outputs.encoder.swap(Vec::new()))?;
        Ok(Recorded { summary: self.outputs.summary.finish(), bytes })
    }

    fn write(&mut self, event: &Event) {
        self.tracker.apply(event, &mut self.outputs);
        self.outputs.summary.event(event);
        self.outputs.encoder.event(event);
    }

    #[inline(always)]
    fn check_room(&mut self) {
        if self.outputs.encoder.pending_len() > self.checkpoint {
            self.make_room();
        }
    }

    fn end(&mut self, mut end: End) {
        if self.is_full {
            end.ts = self.tracker.now();
            end.reason = Self::FULL.into();
            end.notices
                .push("Recording stopped early, because the file reached --max-size.".into());
        }
        self.tracker.closing(end.ts).iter().for_each(|edge| self.write(edge));
        self.write(&Event::End(end.into()));
    }

    fn room(&self) -> usize {
        (self.sink.room().try_into().unwrap_or(usize::MAX))
            .saturating_sub(self.outputs.encoder.pending_len())
    }

    fn reserve(&self) -> usize {
        let trace = &self.tracker.catalog().trace;
        RESERVE
            + usize::from(trace.sees.stacks) * RESERVE_FOR_USER_STACK
            + trace.cpus.len() * RESERVE_PER_CPU
            + (self.declared_threads - self.exited_threads) * RESERVE_PER_THREAD
    }

    #[cold]
    fn make_room(&mut self) {
        let encoder = &mut self.outputs.encoder;
        self.is_backed_up = false;
        if encoder.pending_len() > 0 {
            match self.sink.spare() {
                Some(spare) => self.sink.send(encoder.swap(spare)),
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
        self.checkpoint = self.outputs.encoder.pending_len() + (free / 2).min(CHUNK_SIZE);
    }
}

impl EventSink for TraceWriter {
    fn emit(&mut self, event: Event) {
        match event {
            Event::Switch(switch) => return self.switch(switch),
            Event::End(end) => return self.end(*end),
            // A definition explains events that are in the file already.
            _ if self.is_full && (event.ts().is_some() || self.room() < RESERVE) => return,
            Event::Thread(ref info) => {
                self.declared_threads = self.declared_threads.max(info.utid.index() + 1)
            }
            Event::Exit { .. } => self.exited_threads += 1,
            Event::GapEnd { lost, .. } => self.lost_events += lost,
            _ => {}
        }
        self.write(&event);
        self.check_room();
    }

    #[inline(always)]
    fn switch(&mut self, switch: Switch) {
        if !self.is_full {
            self.switches += u64::from(!switch.edge);
            self.tracker.switch(&switch, &mut self.outputs);
            self.outputs.summary.switch(&switch);
            self.outputs.encoder.switch(&switch);
            self.check_room();
        }
    }

    #[inline(always)]
    fn wake(&mut self, wake: Wake) {
        if !self.is_full {
            self.tracker.wake(&wake, &mut self.outputs);
            self.outputs.summary.wake(&wake);
            self.outputs.encoder.wake(&wake);
            self.check_room();
        }
    }

    #[inline(always)]
    fn expect(&self, thread: Utid) {
        self.tracker.expect(thread);
        self.outputs.summary.expect(thread);
        self.outputs.encoder.expect(thread);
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
