//! The part of Perfetto's `protos/perfetto/trace` that the export writes.
//!
//! They are proto2 messages, and Perfetto tells an absent field from a zero. So each field is
//! `required`, which always writes it, or an `Option`.

use prost::{Message, Oneof};

/// The field of `Trace` that holds the packets.
pub const PACKET_FIELD: u32 = 1;
pub const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;
pub const CLOCK_REALTIME: u32 = 1;
pub const CLOCK_MONOTONIC: u32 = 3;
pub const CLOCK_MONOTONIC_RAW: u32 = 5;
pub const CLOCK_BOOTTIME: u32 = 6;
pub const FTRACE_CLOCK_MONO_RAW: u32 = 4;
pub const TYPE_SLICE_BEGIN: u32 = 1;
pub const TYPE_SLICE_END: u32 = 2;
pub const TYPE_INSTANT: u32 = 3;
pub const TYPE_COUNTER: u32 = 4;
pub const UNIT_TIME_NS: u32 = 1;
pub const UNIT_COUNT: u32 = 2;
pub const UNIT_SIZE_BYTES: u32 = 3;

#[derive(Message)]
pub struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, required, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(uint32, optional, tag = "13")]
    pub sequence_flags: Option<u32>,
    #[prost(oneof = "Data", tags = "1, 2, 6, 11, 12, 59, 60")]
    pub data: Option<Data>,
}

#[derive(Oneof)]
pub enum Data {
    #[prost(message, tag = "1")]
    FtraceEvents(Box<FtraceEventBundle>),
    #[prost(message, tag = "2")]
    ProcessTree(ProcessTree),
    #[prost(message, tag = "6")]
    ClockSnapshot(ClockSnapshot),
    #[prost(message, tag = "11")]
    TrackEvent(TrackEvent),
    #[prost(message, tag = "12")]
    Interned(InternedData),
    #[prost(message, tag = "59")]
    Defaults(TracePacketDefaults),
    #[prost(message, tag = "60")]
    TrackDescriptor(Box<TrackDescriptor>),
}

#[derive(Message)]
pub struct TracePacketDefaults {
    #[prost(uint32, required, tag = "58")]
    pub timestamp_clock_id: u32,
}

#[derive(Message)]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    pub clocks: Vec<Clock>,
    #[prost(uint32, required, tag = "2")]
    pub primary_trace_clock: u32,
}

#[derive(Message)]
pub struct Clock {
    #[prost(uint32, required, tag = "1")]
    pub clock_id: u32,
    #[prost(uint64, required, tag = "2")]
    pub timestamp: u64,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, optional, tag = "26")]
    pub kernel_symbol: Option<InternedString>,
    #[prost(message, optional, tag = "29")]
    pub debug_annotation_string_value: Option<InternedString>,
}

#[derive(Message)]
pub struct InternedString {
    #[prost(uint64, required, tag = "1")]
    pub iid: u64,
    #[prost(string, required, tag = "2")]
    pub str: String,
}

#[derive(Message)]
pub struct ProcessTree {
    #[prost(message, required, tag = "1")]
    pub process: Process,
}

#[derive(Message)]
pub struct Process {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub ppid: u32,
    #[prost(string, repeated, tag = "3")]
    pub cmdline: Vec<String>,
}

#[derive(Message)]
pub struct FtraceEventBundle {
    #[prost(uint32, required, tag = "1")]
    pub cpu: u32,
    #[prost(message, repeated, tag = "2")]
    pub event: Vec<FtraceEvent>,
    #[prost(bool, tag = "3")]
    pub lost_events: bool,
    /// A message, from `compact::encode`.
    #[prost(bytes = "vec", required, tag = "4")]
    pub compact_sched: Vec<u8>,
    #[prost(uint32, required, tag = "5")]
    pub ftrace_clock: u32,
}

#[derive(Message)]
pub struct FtraceEvent {
    #[prost(uint64, required, tag = "1")]
    pub timestamp: u64,
    #[prost(uint32, required, tag = "2")]
    pub pid: u32,
    #[prost(oneof = "Tracepoint", tags = "18, 20, 236, 240")]
    pub event: Option<Tracepoint>,
}

#[derive(Oneof)]
pub enum Tracepoint {
    #[prost(message, tag = "18")]
    BlockedReason(SchedBlockedReason),
    #[prost(message, tag = "20")]
    Waking(SchedWaking),
    #[prost(message, tag = "236")]
    Rename(TaskRename),
    #[prost(message, tag = "240")]
    Free(SchedProcessFree),
}

#[derive(Message)]
pub struct SchedBlockedReason {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(uint64, optional, tag = "2")]
    pub caller: Option<u64>,
    #[prost(bool, required, tag = "3")]
    pub io_wait: bool,
}

#[derive(Message)]
pub struct SchedWaking {
    #[prost(string, required, tag = "1")]
    pub comm: String,
    #[prost(uint32, required, tag = "2")]
    pub pid: u32,
    #[prost(uint32, required, tag = "5")]
    pub target_cpu: u32,
}

#[derive(Message)]
pub struct TaskRename {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(string, required, tag = "3")]
    pub newcomm: String,
}

#[derive(Message)]
pub struct SchedProcessFree {
    #[prost(uint32, required, tag = "2")]
    pub pid: u32,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, required, tag = "1")]
    pub uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterDescriptor>,
    #[prost(string, optional, tag = "14")]
    pub description: Option<String>,
}

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub tid: u32,
    #[prost(string, required, tag = "5")]
    pub thread_name: String,
}

#[derive(Message)]
pub struct CounterDescriptor {
    #[prost(uint32, optional, tag = "3")]
    pub unit: Option<u32>,
    #[prost(string, optional, tag = "6")]
    pub unit_name: Option<String>,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint32, required, tag = "9")]
    pub r#type: u32,
    #[prost(uint64, required, tag = "11")]
    pub track_uuid: u64,
    #[prost(string, optional, tag = "23")]
    pub name: Option<String>,
    #[prost(int64, optional, tag = "30")]
    pub counter_value: Option<i64>,
}

#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(string, required, tag = "10")]
    pub name: String,
    #[prost(oneof = "Value", tags = "3, 6, 17")]
    pub value: Option<Value>,
}

#[derive(Oneof)]
pub enum Value {
    #[prost(uint64, tag = "3")]
    Number(u64),
    #[prost(string, tag = "6")]
    Text(String),
    #[prost(uint64, tag = "17")]
    Interned(u64),
}
