//! Keeps the last seconds of a live stream, in memory of a fixed size.
//!
//! Events fill chunks. A chunk that is too old, or for which there is no room, is folded into the
//! `Opening`, which so trails the stream by all that is kept. A `Clip` shares both.

mod clip;
mod opening;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use self::clip::Clip;
use self::opening::Opening;
use crate::capture::{EventSink, Unneeded};
use crate::timeline::*;

const CHUNK_EVENTS: usize = if cfg!(test) { 16 } else { 2048 };
/// About the most that an event's boxes hold: a thread's description with its name and affinity.
const BOXED_BYTES: usize = 160;

const WORTH_GIVING_BACK: usize = 4 << 20;

type Stacks = BTreeMap<StackId, Arc<Stack>>;

pub struct FlightBuffer {
    span: Nanos,
    held: Timestamp,
    memory: usize,
    opening: Arc<Opening>,
    /// Oldest first.
    chunks: VecDeque<Arc<Chunk>>,
    /// Of `chunks`.
    bytes: usize,
    /// The most `bytes` since memory was last given back.
    peak: usize,
    filling: Chunk,
    /// They are large and hold for all time, so they are kept once.
    stacks: Arc<Stacks>,
    start: Option<Timestamp>,
    reached: Timestamp,
    crowded_out: Timestamp,
    end: Option<Box<End>>,
}

#[derive(Clone, Default)]
struct Chunk {
    events: Vec<Event>,
    boxed_events: usize,
    /// What only these events and earlier ones need.
    unneeded: Vec<Unneeded>,
}

impl Chunk {
    fn bytes(&self) -> usize {
        self.events.len() * size_of::<Event>() + self.boxed_events * BOXED_BYTES
    }

    fn end(&self) -> Timestamp {
        self.events.iter().rev().find_map(Event::ts).unwrap_or_default()
    }
}

impl FlightBuffer {
    /// It keeps at least `span`, unless that takes more than `memory` bytes. What describes the
    /// living threads comes on top, and so do the events of a `Clip` that outlives them here.
    pub fn new(span: Nanos, memory: usize) -> Self {
        Self {
            span,
            held: Timestamp::MAX,
            memory,
            opening: Arc::default(),
            chunks: VecDeque::new(),
            bytes: 0,
            peak: 0,
            filling: Chunk::default(),
            stacks: Arc::default(),
            start: None,
            reached: Timestamp(0),
            crowded_out: Timestamp(0),
            end: None,
        }
    }

    /// Time passes although nothing happens. Give it `Capture::reached` after each poll.
    pub fn advance(&mut self, reached: Timestamp) {
        self.reached = self.reached.max(reached);
        self.fold_old_chunks();
    }

    /// Keeps all from this moment on too, however long ago it is, memory permitting.
    pub fn hold(&mut self, from: Timestamp) {
        self.held = from;
    }

    pub fn now(&self) -> Timestamp {
        self.reached.max(self.filling.end())
    }

    /// The earliest moment at which a clip can start, once the stream has started.
    pub fn oldest(&self) -> Option<Timestamp> {
        Some(self.start?.max(self.opening.now()))
    }

    /// The latest time that was dropped early, for want of memory.
    pub fn crowded_out(&self) -> Timestamp {
        self.crowded_out
    }

    /// As much as is kept of the time between two moments. It copies one chunk at most.
    pub fn clip(&self, from: Timestamp, to: Timestamp) -> Option<Clip> {
        let from = from.max(self.oldest()?).min(self.now());
        let mut chunks: Vec<_> = self.chunks.iter().cloned().collect();
        chunks.push(Arc::new(self.filling.clone()));
        let mut end = self.end.as_deref().cloned().unwrap_or_else(|| End {
            ts: to,
            reason: "the last seconds were saved".into(),
            stats: Vec::new(),
            notices: Vec::new(),
        });
        end.ts = to.clamp(from, self.now());
        let (opening, stacks) = (self.opening.clone(), self.stacks.clone());
        Some(Clip { opening, chunks, stacks, from, end, trigger: None })
    }

    #[inline(always)]
    fn push(&mut self, event: Event) {
        self.filling.events.push(event);
        if self.filling.events.len() >= CHUNK_EVENTS {
            self.seal();
        }
    }

    #[cold]
    fn seal(&mut self) {
        self.reached = self.now();
        self.bytes += self.filling.bytes();
        self.chunks.push_back(Arc::new(std::mem::take(&mut self.filling)));
        self.filling.events = self.fold_old_chunks();
        self.filling.events.reserve_exact(CHUNK_EVENTS);
    }

    /// Returns the emptied list of events of one of them, if there is one to be had.
    fn fold_old_chunks(&mut self) -> Vec<Event> {
        let mut spare = Vec::new();
        let expired = self.held.min(self.reached - self.span);
        while let Some(oldest) =
            self.chunks.pop_front_if(|oldest| self.bytes > self.memory || oldest.end() <= expired)
        {
            self.bytes -= oldest.bytes();
            if oldest.end() > expired {
                self.crowded_out = oldest.end();
            }
            let opening = Arc::make_mut(&mut self.opening);
            oldest.events.iter().for_each(|event| opening.apply(event));
            for &unneeded in &oldest.unneeded {
                match unneeded {
                    Unneeded::Cgroup(id) => opening.forget_cgroup(id),
                    Unneeded::StacksBelow(least) => {
                        let open: BTreeSet<_> = opening.tracker.open_stacks().collect();
                        Arc::make_mut(&mut self.stacks)
                            .retain(|id, _| *id >= least || open.contains(id));
                    }
                }
            }
            if let Some(Chunk { mut events, .. }) = Arc::into_inner(oldest) {
                events.clear();
                spare = events;
            }
        }
        self.peak = self.peak.max(self.bytes);
        if self.peak > 2 * self.bytes + WORTH_GIVING_BACK {
            self.peak = self.bytes;
            crate::allocator::give_back_freed_memory();
        }
        spare
    }
}

impl EventSink for FlightBuffer {
    fn emit(&mut self, event: Event) {
        match event {
            Event::Stack(stack) => {
                Arc::make_mut(&mut self.stacks).insert(stack.id, stack.into());
                return;
            }
            Event::End(end) => {
                self.advance(end.ts);
                self.end = Some(end);
                return;
            }
            Event::Start(ref info) => self.start = Some(info.ts),
            Event::Cgroup(ref info) => {
                self.filling.unneeded.retain(|unneeded| *unneeded != Unneeded::Cgroup(info.id));
                self.filling.boxed_events += 1;
            }
            Event::Process(_) | Event::Thread(_) | Event::Usage(_) | Event::Audit(_) => {
                self.filling.boxed_events += 1
            }
            _ => {}
        }
        self.push(event);
    }

    #[inline(always)]
    fn switch(&mut self, switch: Switch) {
        self.push(Event::Switch(switch));
    }

    #[inline(always)]
    fn wake(&mut self, wake: Wake) {
        self.push(Event::Wake(wake));
    }

    fn forget(&mut self, unneeded: Unneeded) -> bool {
        self.filling.unneeded.push(unneeded);
        true
    }
}
