//! Streaming compression in which every chunk can be decoded as soon as it is written.

use std::io::{self, Write};
use std::path::Path;

use flate2::write::GzEncoder;
use zstd::stream::raw::CParameter;

const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;
/// Records resemble their close neighbours, so tables that stay in the cache find as much.
const ZSTD_TABLES: [CParameter; 2] = [CParameter::WindowLog(17), CParameter::HashLog(12)];
/// More than either format spends on its header, its trailer, or the flush that ends a chunk.
const FRAMING: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// By the extension. Output without a path is not compressed.
    pub fn for_path<'a>(path: impl Into<Option<&'a Path>>) -> Self {
        let extension = path.into().and_then(Path::extension).unwrap_or_default();
        match extension.to_ascii_lowercase().to_str() {
            Some("gz" | "gzip") => Self::Gzip,
            Some("zst" | "zstd") => Self::Zstd,
            _ => Self::None,
        }
    }

    /// The most that a chunk of `len` bytes can add to the file. Deflate's fixed codes take up to
    /// nine bits a byte, and zstd grows less.
    pub(super) fn worst_size(self, len: usize) -> u64 {
        let len = len as u64;
        if self == Self::None { len } else { len + len / 7 + FRAMING }
    }

    /// How much input fits in `space`, as one chunk and a last one, with the header and trailer.
    pub(super) fn surely_fits(self, space: u64) -> u64 {
        if self == Self::None { space } else { space.saturating_sub(3 * FRAMING) / 8 * 7 }
    }
}

pub(crate) enum Encoder {
    None,
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Encoder {
    pub(crate) fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::None => Self::None,
            Compression::Gzip => {
                let level = flate2::Compression::new(GZIP_LEVEL);
                Self::Gzip(Box::new(GzEncoder::new(Vec::new(), level)))
            }
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
                for parameter in ZSTD_TABLES {
                    encoder.set_parameter(parameter)?;
                }
                Self::Zstd(encoder)
            }
        })
    }

    /// The bytes that stand for `chunk` in the file.
    pub(crate) fn encode<'a>(&'a mut self, chunk: &'a [u8]) -> io::Result<&'a [u8]> {
        Ok(match self {
            Self::None => chunk,
            Self::Gzip(encoder) => {
                encoder.get_mut().clear();
                write_and_flush(encoder, chunk)?;
                encoder.get_ref()
            }
            Self::Zstd(encoder) => {
                encoder.get_mut().clear();
                write_and_flush(encoder, chunk)?;
                encoder.get_ref()
            }
        })
    }

    /// The bytes that end the file.
    pub(crate) fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(Vec::new()),
            Self::Gzip(mut encoder) => {
                encoder.get_mut().clear();
                encoder.finish()
            }
            Self::Zstd(mut encoder) => {
                encoder.get_mut().clear();
                encoder.finish()
            }
        }
    }
}

fn write_and_flush(encoder: &mut impl Write, chunk: &[u8]) -> io::Result<()> {
    encoder.write_all(chunk)?;
    encoder.flush()
}
