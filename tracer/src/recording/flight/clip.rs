//! A stretch of a flight buffer, which any thread can turn into a whole trace.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Arc;

use rustix::time::ClockId;

use super::{Chunk, Opening, Stacks};
use crate::analysis::Window;
use crate::clock;
use crate::fxt::Encoder;
use crate::output::sink::CHUNK_SIZE;
use crate::timeline::*;

#[derive(Clone)]
pub struct Clip {
    pub(super) opening: Arc<Opening>,
    pub(super) chunks: Vec<Arc<Chunk>>,
    pub(super) stacks: Arc<Stacks>,
    pub(super) from: Timestamp,
    /// Its reason and notices are the holder's to set.
    pub end: End,
    pub trigger: Option<Trigger>,
}

impl Clip {
    pub fn start(&self) -> Timestamp {
        self.from
    }

    pub fn duration(&self) -> Nanos {
        self.end.ts - self.from
    }

    /// Keeps only what lies between two moments.
    pub fn narrow(&mut self, from: Timestamp, to: Timestamp) {
        self.from = from.clamp(self.from, self.end.ts);
        self.end.ts = to.clamp(self.from, self.end.ts);
    }

    /// A whole stream, from `Start` to `End`. Threads and processes keep the ids that they have in
    /// the live stream, so these have holes and can be large.
    pub fn replay(&self, mut each: impl FnMut(&Event)) {
        let window = Window { from: self.from, to: self.end.ts };
        let mut events = self.chunks.iter().flat_map(|chunk| &chunk.events).peekable();
        let mut opening = Opening::clone(&self.opening);
        while let Some(event) = events.next_if(|event| event.ts() <= Some(window.from)) {
            opening.apply(event);
        }
        let mut stacks = BTreeSet::new();
        for mut event in opening.events(window.from) {
            if let Event::Start(info) = &mut event {
                refresh_clocks(info);
            }
            stacks.extend(stack_of(&event));
            each(&event);
        }

        let mut tracker = opening.tracker;
        let mut trigger =
            self.trigger.map(|it| Trigger { ts: it.ts.clamp(window.from, window.to), ..it });
        // A definition can come after its use, and so after the clip's end.
        for event in events.filter(|event| event.ts() <= Some(window.to)) {
            if let Some(trigger) = trigger.take_if(|trigger| event.ts() >= Some(trigger.ts)) {
                each(&mark(trigger, tracker.catalog()));
            }
            tracker.apply(event, &mut ());
            if let Some(stack) = stack_of(event) {
                stacks.insert(stack);
            }
            match event {
                Event::Usage(usage) if usage.end <= window.from => {}
                Event::Usage(usage) if usage.start < window.from => {
                    let (start, spent) = (window.from, usage.within(window));
                    each(&Event::Usage(Box::new(Usage { start, spent, ..**usage })));
                }
                _ => each(event),
            }
        }
        trigger.into_iter().for_each(|trigger| each(&mark(trigger, tracker.catalog())));
        for stack in stacks.iter().filter_map(|id| self.stacks.get(id)) {
            each(&Event::Stack(Box::new(Stack::clone(stack))));
        }
        tracker.closing(window.to).iter().for_each(&mut each);
        each(&Event::End(Box::new(self.end.clone())));
    }

    /// Writes a whole FXT file, and returns its size.
    pub fn write(&self, out: &mut impl Write) -> io::Result<u64> {
        let (mut tracker, mut encoder) = (Tracker::default(), Encoder::default());
        let (mut spare, mut written) = (Vec::new(), Ok(0));
        self.replay(|event| {
            let Ok(size) = written else { return };
            tracker.apply(event, &mut encoder);
            encoder.event(event);
            if encoder.pending_len() >= CHUNK_SIZE || matches!(event, Event::End(_)) {
                spare = encoder.swap(std::mem::take(&mut spare));
                written = out.write_all(&spare).map(|()| size + spare.len() as u64);
            }
        });
        written
    }
}

fn mark(mut trigger: Trigger, catalog: &Catalog) -> Event {
    if let Some(stall) = &mut trigger.stall {
        stall.thread = stall.thread.filter(|&thread| catalog.threads.get(thread).is_some());
    }
    Event::Trigger(Box::new(trigger))
}

/// Since the stream started, the machine may have slept, or its clock been set.
fn refresh_clocks(info: &mut TraceInfo) {
    info.boot_offset_ns = info.boot_offset_ns.map(|_| clock::offset_to(ClockId::Boottime));
    info.wall_offset_ns = info.wall_offset_ns.map(|_| clock::offset_to(ClockId::Realtime));
}

#[inline]
fn stack_of(event: &Event) -> Option<StackId> {
    match *event {
        Event::WaitStack { stack, .. } => Some(stack),
        Event::Glimpse(glimpse) => glimpse.function,
        _ => None,
    }
}
