mod damage;
mod fixture;
pub(crate) mod foreign;
mod properties;
mod records;
mod rules;
mod story;

use self::story::story;
use super::outcome::Fault;
use super::*;
use crate::timeline::*;

/// As the recorder does, with derived records.
pub(crate) fn encode(events: &[Event]) -> Vec<u8> {
    let (mut tracker, mut encoder) = (Tracker::default(), Encoder::default());
    for event in events {
        tracker.apply(event, &mut encoder);
        encoder.event(event);
    }
    encoder.swap(Vec::new())
}

fn decode(bytes: &[u8]) -> anyhow::Result<(Vec<Event>, ReadOutcome)> {
    let mut events = Vec::new();
    let outcome = read_from(bytes, Taps::default(), |event, _| events.push(event.clone()))?;
    Ok((events, outcome))
}

/// Every kind of event comes back as it was written, and nothing is skipped.
#[test]
fn every_kind_of_event_survives() {
    assert_eq!(decode(&encode(&story())).unwrap(), (story(), ReadOutcome::default()));
}
