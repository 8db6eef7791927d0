//! The part of Perfetto's `trace_processor.proto` that loading and querying need.

use prost::Message;

pub const APPEND_TRACE_DATA: i32 = 1;
pub const FINALIZE_TRACE_DATA: i32 = 2;
pub const QUERY_STREAMING: i32 = 3;

pub const CELL_NULL: i32 = 1;
pub const CELL_VARINT: i32 = 2;
pub const CELL_FLOAT64: i32 = 3;
pub const CELL_STRING: i32 = 4;

/// Each message in either direction is field 1 of an endless outer message.
pub const FRAME_TAG: u8 = 0x0a;

#[derive(Message)]
pub struct Rpc {
    #[prost(int64, optional, tag = "1")]
    pub seq: Option<i64>,
    #[prost(int32, optional, tag = "2")]
    pub request: Option<i32>,
    #[prost(string, optional, tag = "5")]
    pub fatal_error: Option<String>,
    #[prost(bytes, optional, tag = "101")]
    pub append_trace_data: Option<Vec<u8>>,
    #[prost(message, optional, tag = "103")]
    pub query_args: Option<QueryArgs>,
    #[prost(message, optional, tag = "201")]
    pub append_result: Option<AppendResult>,
    #[prost(message, optional, tag = "203")]
    pub query_result: Option<QueryResult>,
    #[prost(message, optional, tag = "212")]
    pub finalize_data_result: Option<FinalizeResult>,
}

#[derive(Message)]
pub struct QueryArgs {
    #[prost(string, tag = "1")]
    pub sql_query: String,
}

#[derive(Message)]
pub struct AppendResult {
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(Message)]
pub struct FinalizeResult {
    #[prost(string, tag = "1")]
    pub error: String,
}

#[derive(Message)]
pub struct QueryResult {
    #[prost(string, repeated, tag = "1")]
    pub column_names: Vec<String>,
    #[prost(string, tag = "2")]
    pub error: String,
    #[prost(message, repeated, tag = "3")]
    pub batch: Vec<CellsBatch>,
}

#[derive(Message)]
pub struct CellsBatch {
    #[prost(int32, repeated, tag = "1")]
    pub cells: Vec<i32>,
    #[prost(int64, repeated, tag = "2")]
    pub varint_cells: Vec<i64>,
    #[prost(double, repeated, tag = "3")]
    pub float64_cells: Vec<f64>,
    /// NUL-terminated, and as a thread's name need not be UTF-8.
    #[prost(bytes, tag = "5")]
    pub string_cells: Vec<u8>,
    #[prost(bool, tag = "6")]
    pub is_last_batch: bool,
}
