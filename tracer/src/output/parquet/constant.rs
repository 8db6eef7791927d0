//! A column with the same text in every row. The library would hash and compare each of them, which
//! costs more than all of a row's numbers.

use std::fs::File;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

/// Appends a dictionary of one word, and a page with one run of it. The column is optional.
pub(super) fn append(
    group: &mut SerializedRowGroupWriter<'_, File>,
    column: ColumnDescPtr,
    text: &str,
    rows: usize,
) -> Result<()> {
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
    group.append_column(
        &Bytes::from(chunk.into_inner()?),
        ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter,
            column_index,
            offset_index,
        },
    )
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
