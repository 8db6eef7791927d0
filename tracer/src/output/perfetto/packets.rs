//! The file as a sequence of packets. Perfetto sorts them by time, so any may be dated back.

use std::io::{self, Write};

use super::proto::*;
use crate::output::sink::CHUNK_SIZE;
use crate::timeline::{Timestamp, TraceInfo};

const EVENTS: u32 = 1;
/// Perfetto takes a sequence's last thread descriptor for the writer of its events, and revives
/// that thread if it has ended. So descriptors have a sequence without events.
const DESCRIPTORS: u32 = 2;

pub struct Packets<'a> {
    out: &'a mut dyn Write,
    chunk: Vec<u8>,
    /// After the first error nothing more is written.
    outcome: io::Result<()>,
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, chunk: Vec::new(), outcome: Ok(()) }
    }

    /// Makes `CLOCK_MONOTONIC` the trace's clock, so that times are those of `query`.
    pub fn start(&mut self, trace: &TraceInfo) {
        let offsets = [
            (CLOCK_MONOTONIC, Some(0)),
            // Ftrace events cannot name the monotonic clock, so they borrow this one's name.
            (CLOCK_MONOTONIC_RAW, Some(0)),
            (CLOCK_BOOTTIME, trace.boot_offset_ns),
            (CLOCK_REALTIME, trace.wall_offset_ns),
        ];
        let clocks = offsets.into_iter().filter_map(|(clock_id, offset)| {
            Some(Clock { clock_id, timestamp: trace.ts.0.checked_add_signed(offset?)? })
        });
        let snapshot =
            ClockSnapshot { clocks: clocks.collect(), primary_trace_clock: CLOCK_MONOTONIC };
        self.untimed(Data::ClockSnapshot(snapshot));
        for sequence in [EVENTS, DESCRIPTORS] {
            let defaults = TracePacketDefaults { timestamp_clock_id: CLOCK_MONOTONIC };
            self.write(sequence, None, Data::Defaults(defaults));
        }
    }

    pub fn at(&mut self, ts: Timestamp, data: Data) {
        self.write(EVENTS, Some(ts), data);
    }

    pub fn untimed(&mut self, data: Data) {
        self.write(EVENTS, None, data);
    }

    pub fn describe(&mut self, ts: Timestamp, track: TrackDescriptor) {
        self.write(DESCRIPTORS, Some(ts), Data::TrackDescriptor(Box::new(track)));
    }

    pub fn has_failed(&self) -> bool {
        self.outcome.is_err()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        self.outcome
    }

    fn write(&mut self, sequence: u32, ts: Option<Timestamp>, data: Data) {
        let starts_sequence = matches!(data, Data::Defaults(_));
        let packet = TracePacket {
            timestamp: ts.map(|ts| ts.0),
            trusted_packet_sequence_id: sequence,
            sequence_flags: starts_sequence.then_some(SEQ_INCREMENTAL_STATE_CLEARED),
            data: Some(data),
        };
        prost::encoding::message::encode(PACKET_FIELD, &packet, &mut self.chunk);
        if self.chunk.len() >= CHUNK_SIZE {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.outcome.is_ok() {
            self.outcome = self.out.write_all(&self.chunk);
        }
        self.chunk.clear();
    }
}
