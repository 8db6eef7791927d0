//! One column of one row group, encoded in memory.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use parquet::data_type::DataType;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

/// The cells that go to the library at a time, which stay in the processor's cache meanwhile.
const STEP: usize = 1024;

/// What a column holds, and how it is encoded.
pub type Form = (ColumnDescPtr, WriterPropertiesPtr);

pub struct Chunk {
    pub bytes: Bytes,
    pub summary: ColumnCloseResult,
}

pub fn of_cells<T: DataType>(
    (column, properties): Form,
    rows: usize,
    mut cell: impl FnMut(usize) -> Option<T::T>,
) -> Result<Chunk> {
    let mut chunk = TrackedWrite::new(Vec::new());
    let pages = Box::new(SerializedPageWriter::new(&mut chunk));
    let mut writer = get_typed_column_writer::<T>(get_column_writer(column, properties, pages));
    let (mut values, mut presence) = (Vec::with_capacity(STEP), [0; STEP]);
    for first in (0..rows).step_by(STEP) {
        let presence = &mut presence[..STEP.min(rows - first)];
        values.clear();
        for (is_present, row) in presence.iter_mut().zip(first..) {
            *is_present = cell(row).map(|value| values.push(value)).is_some().into();
        }
        writer.write_batch(&values, Some(presence), None)?;
    }
    let summary = writer.close()?;
    Ok(Chunk { bytes: chunk.into_inner()?.into(), summary })
}

/// An optional column with the same text in every row: a dictionary of one word, and a page with one
/// run of it. The library would hash and compare each row's, which costs more than all its numbers.
pub fn constant(column: ColumnDescPtr, text: &str, rows: usize) -> Result<Chunk> {
    const PRESENT: u8 = 1;
    const INDEX_BITS: u8 = 1;
    let dictionary = Page::DictionaryPage {
        buf: with_length(text.as_bytes()).into(),
        num_values: 1,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    };
    let data = Page::DataPage {
        buf: [with_length(&run(PRESENT, rows)), vec![INDEX_BITS], run(0, rows)].concat().into(),
        num_values: rows as u32,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let mut chunk = TrackedWrite::new(Vec::new());
    let mut write = |page: Page| {
        let len = page.buffer().len();
        SerializedPageWriter::new(&mut chunk).write_page(CompressedPage::new(page, len))
    };
    let [dictionary, data] = [write(dictionary)?, write(data)?];
    let bytes_written = dictionary.bytes_written + data.bytes_written;
    // With these, an engine skips the files of other hosts.
    let bound = || Some(text.into());
    let metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_statistics(Statistics::byte_array(bound(), bound(), None, Some(0), false))
        .set_num_values(rows as i64)
        .set_dictionary_page_offset(Some(dictionary.offset as i64))
        .set_data_page_offset(data.offset as i64)
        .set_total_compressed_size(bytes_written as i64)
        .set_total_uncompressed_size(bytes_written as i64)
        .build()?;
    let (bloom_filter, column_index, offset_index) = Default::default();
    let rows_written = rows as u64;
    let summary = ColumnCloseResult {
        bytes_written,
        rows_written,
        metadata,
        bloom_filter,
        column_index,
        offset_index,
    };
    Ok(Chunk { bytes: chunk.into_inner()?.into(), summary })
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

/// In Parquet's run-length encoding.
fn run(value: u8, times: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::encode_varint(times as u64 * 2, &mut bytes);
    bytes.push(value);
    bytes
}
