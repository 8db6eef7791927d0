use proptest::prelude::*;

use super::*;
use crate::timeline::testing::{Observed, Script, config, stream};

impl FlightBuffer {
    /// The last `span`, or as much of it as is kept.
    fn last(&self, span: Nanos) -> Option<Clip> {
        self.clip(self.now() - span, self.now())
    }
}

fn filled(events: &[Event], span: Nanos, memory: usize) -> FlightBuffer {
    let mut buffer = FlightBuffer::new(span, memory);
    events.iter().for_each(|event| buffer.emit(event.clone()));
    buffer
}

fn replayed(clip: &Clip) -> Vec<Event> {
    let mut events = Vec::new();
    clip.replay(|event| events.push(event.clone()));
    events
}

/// What the threads did after `from`, without what depends on earlier events.
fn states_since(events: &[Event], from: Timestamp) -> Vec<(Utid, Timestamp, Timestamp, State)> {
    let intervals = Observed::of(events).intervals.into_iter().filter(|it| it.end > from);
    let mut states: Vec<_> =
        intervals.map(|it| (it.thread, it.start.max(from), it.end, it.state)).collect();
    states.sort_by_key(|state| state.0);
    states
}

/// One thread that runs for a nanosecond in every ten.
fn ticking(ticks: u64) -> Script {
    let mut script = Script::new(1);
    let thread = script.thread("a");
    for tick in 0..ticks {
        script.at(tick * 10).wake(thread, 0, Waker::Timer).run(0, thread);
        script.at(tick * 10 + 1).leave(0, State::Sleeping);
    }
    script
}

/// The span is kept and little more, unless memory runs out first.
#[test]
fn it_keeps_the_span_within_its_memory() {
    let events = ticking(1000).events;
    let roomy = filled(&events, Nanos(2000), usize::MAX);
    assert_eq!(roomy.last(Nanos(2000)).unwrap().duration(), Nanos(2000));
    assert!(roomy.last(Nanos(9000)).unwrap().duration() < Nanos(2200));
    let tight = filled(&events, Nanos(2000), 150 * size_of::<Event>());
    assert!((400..600).contains(&tight.last(Nanos(2000)).unwrap().duration().0));
}

/// Events go once they are old, although no others come to push them out.
#[test]
fn a_quiet_stream_lets_go_of_its_past() {
    let mut buffer = filled(&ticking(100).events, Nanos(2000), usize::MAX);
    assert!(buffer.bytes > 0);
    buffer.advance(Timestamp(5000));
    assert_eq!((buffer.bytes, buffer.last(Nanos(2000)).unwrap().duration()), (0, Nanos(2000)));
}

/// A clip stays as it is while the buffer moves on.
#[test]
fn a_clip_outlives_its_events() {
    let events = ticking(1000).events;
    let mut buffer = filled(&events[..500], Nanos(300), usize::MAX);
    let clip = buffer.last(Nanos(300)).unwrap();
    let before = replayed(&clip);
    events[500..].iter().for_each(|event| buffer.emit(event.clone()));
    assert_eq!(replayed(&clip), before);
}

/// A clip opens with each counter's last value, and has only the stacks that it uses.
#[test]
fn a_clip_has_last_values_and_its_own_stacks() {
    let mut script = Script::new(1);
    let [stays, leaves] = ["a", "b"].map(|name| script.thread(name));
    let sample = |ts, thread, value| {
        Event::Sample(Sample { ts, counter: CounterId(0), owner: Owner::Thread(thread), value })
    };
    let stack = |id| Event::Stack(Box::new(Stack { id, frames: Vec::new(), cut_short: false }));
    script.found(stays, State::Sleeping, false);
    for id in 0..40 {
        let (role, id) = (StackRole::Kernel, StackId(id));
        script.push(|ts| Event::WaitStack { ts, thread: stays, role, stack: id });
        script.push(|_| stack(id)).push(|ts| sample(ts, stays, id.0.into()));
    }
    script.push(|ts| sample(ts, leaves, 7)).push(|ts| Event::Exit { ts, thread: leaves });
    let buffer = filled(&script.at(100).end(), Nanos(10), usize::MAX);
    let mut events = replayed(&buffer.last(Nanos(10)).unwrap());
    events.retain(|event| matches!(event, Event::Sample(_) | Event::Stack(_)));
    assert_eq!(events, [sample(Timestamp(90), stays, 39), stack(StackId(39))]);
}

/// What the source no longer needs goes once its events have, unless a wait still has it.
#[test]
fn definitions_go_with_their_events() {
    let mut script = Script::new(1);
    let thread = script.thread("a");
    script.found(thread, State::Sleeping, false);
    script.push(|ts| Event::WaitStack { ts, thread, role: StackRole::Kernel, stack: StackId(3) });
    let mut buffer = filled(&script.events, Nanos(10), usize::MAX);
    for id in 0..1000 {
        let cgroup = CgroupInfo { id: CgroupId(id), path: "/a".into(), quota: None };
        buffer.emit(Event::Cgroup(cgroup.into()));
        buffer
            .emit(Event::Stack(Stack { id: StackId(id), frames: vec![], cut_short: false }.into()));
        buffer.forget(Unneeded::Cgroup(CgroupId(id)));
        buffer.forget(Unneeded::StacksBelow(StackId(id)));
        buffer.advance(Timestamp(id.into()));
    }
    assert!(buffer.stacks.len() < 50 && buffer.stacks.contains_key(&StackId(3)));
    assert!(buffer.opening.tracker.catalog().cgroups.len() < 2);
}

proptest! {
    #![proptest_config(config(200))]

    /// Wherever a clip starts, it shows what the whole stream does, and its file reads back whole.
    #[test]
    fn a_clip_is_a_whole_trace(events in stream(), span in 0..100_000_000u64, memory in 0..20_000usize) {
        let clip = filled(&events, Nanos(span), memory).last(Nanos(span)).unwrap();
        let replayed = replayed(&clip);
        prop_assert!(replayed.iter().filter_map(Event::ts).is_sorted());
        prop_assert_eq!(states_since(&replayed, clip.start()), states_since(&events, clip.start()));

        let mut file = tempfile::NamedTempFile::new().unwrap();
        clip.write(&mut file).unwrap();
        let mut count = 0;
        let outcome = crate::fxt::read(file.path(), Default::default(), |_, _| count += 1).unwrap();
        prop_assert!(outcome.fault.is_none() && outcome.skipped.is_empty(), "{outcome:?}");
        prop_assert_eq!(count, replayed.len());
    }
}
