//! JSON that is safe to print on a terminal.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use crate::text::escape;

/// Writes one line.
pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_value(out, value)?;
    writeln!(out)
}

pub fn write_value(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, ScreenSafe))?)
}

/// JSON itself demands escapes only for the characters below the space.
struct ScreenSafe;

impl Formatter for ScreenSafe {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, found) in text.match_indices(escape::is_unsafe_on_screen) {
            out.write_all(&text.as_bytes()[written..at])?;
            found.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            written = at + found.len();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}
