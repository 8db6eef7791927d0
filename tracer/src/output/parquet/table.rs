//! One table of one trace as a Parquet file, with a row group for each batch.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Error, Result};
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type;

use super::{Origin, constant};
use crate::analysis::sql::{Cell, Column, Kind, Rows, Table};

/// The cells that go to the library at a time, which stay in the processor's cache meanwhile.
const STEP: usize = 1024;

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
        let Self { table, origin, file } = self;
        let leading = [0, 1].map(|at| file.schema_descr().column(at));
        let mut group = Group { writer: file.next_row_group()?, len };
        for (column, text) in
            leading.into_iter().zip([origin.host.as_ref(), Some(&origin.trace_id)])
        {
            match text {
                Some(text) => constant::append(&mut group.writer, column, text, len)?,
                None => group.column::<ByteArrayType>(|_| None)?,
            }
        }
        let integer = |column: &Column, row| match (column.cell)(rows, row) {
            Cell::Integer(value) => Some(value),
            _ => None,
        };
        match table.columns.iter().find(|column| column.name == "ts") {
            Some(ts) => group.column::<Int64Type>(|row| origin.wall_time(integer(ts, row)?)),
            None => group.column::<Int64Type>(|_| origin.wall_time_of_start()),
        }?;
        for column in table.columns {
            let mut texts = foldhash::HashMap::<&str, ByteArray>::default();
            match column.kind {
                Kind::Integer => group.column::<Int64Type>(|row| integer(column, row)),
                Kind::Real => group.column::<DoubleType>(|row| match (column.cell)(rows, row) {
                    // To SQLite it is NULL, whereas other engines take it for the largest number.
                    Cell::Real(value) if !value.is_nan() => Some(value),
                    _ => None,
                }),
                Kind::Text => group.column::<ByteArrayType>(|row| match (column.cell)(rows, row) {
                    Cell::Text(text) => {
                        Some(texts.entry(text).or_insert_with(|| text.into()).clone())
                    }
                    _ => None,
                }),
            }?;
        }
        group.writer.close()?;
        Ok(())
    }
}

struct Group<'a> {
    writer: SerializedRowGroupWriter<'a, File>,
    len: usize,
}

impl Group<'_> {
    /// Writes the next column.
    fn column<T: DataType>(&mut self, mut cell: impl FnMut(usize) -> Option<T::T>) -> Result<()> {
        let mut column = self.writer.next_column()?.context("the schema lacks a column")?;
        let (mut values, mut presence) = (Vec::with_capacity(STEP), [0; STEP]);
        for first in (0..self.len).step_by(STEP) {
            let presence = &mut presence[..STEP.min(self.len - first)];
            values.clear();
            for (is_present, row) in presence.iter_mut().zip(first..) {
                *is_present = cell(row).map(|value| values.push(value)).is_some().into();
            }
            column.typed::<T>().write_batch(&values, Some(presence), None)?;
        }
        Ok(column.close()?)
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
