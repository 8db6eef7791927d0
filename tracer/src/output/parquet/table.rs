//! One table of one trace as a Parquet file, with a row group for each batch.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Error, Result};
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use rustc_hash::FxHashMap;

use super::chunk::{self, Chunk, Form};
use super::{Origin, parallel};
use crate::analysis::sql::{Cell, Column, Kind, Rows, Table};

/// The places of the columns with which every table starts.
const HOST: usize = 0;
const TRACE_ID: usize = 1;
const WALL_TIME: usize = 2;

pub(super) struct TableWriter<'a> {
    pub table: &'static Table,
    origin: &'a Origin,
    file: SerializedFileWriter<File>,
}

impl<'a> TableWriter<'a> {
    pub fn new(table: &'static Table, origin: &'a Origin, file: File) -> Result<Self> {
        let text = || (Physical::BYTE_ARRAY, Some(LogicalType::String));
        let instant = (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)));
        let own = table.columns.iter().map(|column| match column.kind {
            Kind::Integer => (column.name, (Physical::INT64, None)),
            Kind::Real => (column.name, (Physical::DOUBLE, None)),
            Kind::Text => (column.name, text()),
        });
        let shared = [("host", text()), ("trace_id", text()), ("wall_time", instant)];
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            // Past this limit, a long text would be written out for each row that has it.
            .set_dictionary_page_size_limit(1 << 30)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let mut fields = Vec::new();
        for (name, (physical, logical)) in shared.into_iter().chain(own) {
            let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
            fields.push(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?));
            if physical == Physical::INT64 {
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
        }
        let schema = Type::group_type_builder(table.shown_name()).with_fields(fields).build()?;
        let file = SerializedFileWriter::new(file, schema.into(), properties.build().into())?;
        Ok(Self { table, origin, file })
    }

    pub fn write(&mut self, rows: &Rows) -> Result<()> {
        match (self.table.len)(rows) {
            0 => Ok(()),
            len => self.write_group(rows, len).map_err(plain),
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.finish().map_err(|error| plain(error.into()))?;
        Ok(self.file.inner().sync_all()?)
    }

    fn write_group(&mut self, rows: &Rows, len: usize) -> Result<()> {
        let columns = self.file.schema_descr().num_columns();
        let chunks = parallel::map(columns, |place| self.encode(place, rows, len));
        let mut group = self.file.next_row_group()?;
        for chunk in chunks {
            let Chunk { bytes, summary } = chunk?;
            group.append_column(&bytes, summary)?;
        }
        group.close()?;
        Ok(())
    }

    fn encode(&self, place: usize, rows: &Rows, len: usize) -> Result<Chunk, ParquetError> {
        let Self { table, origin, file } = self;
        let form = (file.schema_descr().column(place), file.properties().clone());
        match (place, &origin.host) {
            (HOST, Some(host)) => chunk::constant(form.0, host, len),
            (HOST, None) => chunk::of_cells::<ByteArrayType>(form, len, |_| None),
            (TRACE_ID, _) => chunk::constant(form.0, &origin.trace_id, len),
            (WALL_TIME, _) => {
                let ts = table.columns.iter().find(|column| column.name == "ts");
                chunk::of_cells::<Int64Type>(form, len, |row| match ts {
                    Some(ts) => origin.wall_time(integer(ts, rows, row)?),
                    None => origin.wall_time_of_start(),
                })
            }
            _ => encode_own(form, &table.columns[place - WALL_TIME - 1], rows, len),
        }
    }
}

fn encode_own(form: Form, column: &Column, rows: &Rows, len: usize) -> Result<Chunk, ParquetError> {
    let cell = |row| (column.cell)(rows, row);
    // Rows share their texts, and an address is quicker to hash.
    let mut texts = FxHashMap::<*const str, ByteArray>::default();
    match column.kind {
        Kind::Integer => chunk::of_cells::<Int64Type>(form, len, |row| integer(column, rows, row)),
        Kind::Real => chunk::of_cells::<DoubleType>(form, len, |row| match cell(row) {
            // To SQLite it is NULL, whereas other engines take it for the largest number.
            Cell::Real(value) if !value.is_nan() => Some(value),
            _ => None,
        }),
        Kind::Text => chunk::of_cells::<ByteArrayType>(form, len, |row| match cell(row) {
            Cell::Text(text) => Some(texts.entry(text).or_insert_with(|| text.into()).clone()),
            _ => None,
        }),
    }
}

fn integer(column: &Column, rows: &Rows, row: usize) -> Option<i64> {
    match (column.cell)(rows, row) {
        Cell::Integer(value) => Some(value),
        _ => None,
    }
}

/// A full disk needs no word on the library that met it.
fn plain(error: Error) -> Error {
    match error.downcast() {
        Ok(ParquetError::External(cause)) => Error::from_boxed(cause),
        Ok(other) => other.into(),
        Err(other) => other,
    }
}
