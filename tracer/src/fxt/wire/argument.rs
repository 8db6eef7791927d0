//! The typed, named values at the end of a record.

use super::argument_type::*;
use super::cursor::Cursor;
use super::{Koid, Malformed, StrRef, WORD, bits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Argument<'a> {
    pub name: StrRef<'a>,
    pub value: Value<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int32(i32),
    Uint32(u32),
    Int64(i64),
    Uint64(u64),
    Double(f64),
    String(StrRef<'a>),
    Pointer(u64),
    Koid(Koid),
    Bool(bool),
    Blob(&'a [u8]),
    /// A type from a later specification.
    Unknown,
}

impl Value<'_> {
    /// An integer of any width, if it fits `T`.
    #[inline]
    pub fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        let wide: i128 = match self {
            Self::Int32(value) => value.into(),
            Self::Uint32(value) => value.into(),
            Self::Int64(value) => value.into(),
            Self::Uint64(value) => value.into(),
            _ => return None,
        };
        wide.try_into().ok()
    }
}

/// Parses as it goes, and ends after a malformed argument.
#[derive(Clone, Debug, PartialEq)]
pub struct Arguments<'a> {
    cursor: Cursor<'a>,
    left: u64,
}

impl<'a> Arguments<'a> {
    /// The arguments that end a record.
    #[inline(always)]
    pub(super) fn last(cursor: Cursor<'a>, count: u64) -> Self {
        Self { cursor, left: count }
    }

    /// Moves `cursor` past the arguments.
    #[inline]
    pub(super) fn split_off(cursor: &mut Cursor<'a>, count: u64) -> Result<Self, Malformed> {
        let arguments = Self::last(*cursor, count);
        for _ in 0..count {
            frame(cursor)?;
        }
        Ok(arguments)
    }
}

impl<'a> Iterator for Arguments<'a> {
    type Item = Result<Argument<'a>, Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let argument = parse(&mut self.cursor);
        if argument.is_err() {
            self.left = 0;
        }
        Some(argument)
    }
}

/// The header and the body of the next argument.
#[inline(always)]
fn frame<'a>(cursor: &mut Cursor<'a>) -> Result<(u64, Cursor<'a>), Malformed> {
    let header = cursor.word()?;
    // A size of 0 wraps round, and is then too long.
    let len = (bits(header, 4, 15) as usize * WORD).wrapping_sub(WORD);
    let body;
    (body, cursor.0) = cursor.0.split_at_checked(len).ok_or(Malformed)?;
    Ok((header, Cursor(body)))
}

#[inline(always)]
fn parse<'a>(cursor: &mut Cursor<'a>) -> Result<Argument<'a>, Malformed> {
    let (header, mut body) = frame(cursor)?;
    let name = body.string(bits(header, 16, 31))?;
    let small = bits(header, 32, 63);
    let value = match bits(header, 0, 3) {
        NULL => Value::Null,
        INT32 => Value::Int32(small as i32),
        UINT32 => Value::Uint32(small as u32),
        INT64 => Value::Int64(body.word()? as i64),
        UINT64 => Value::Uint64(body.word()?),
        DOUBLE => Value::Double(f64::from_bits(body.word()?)),
        STRING => Value::String(body.string(small)?),
        POINTER => Value::Pointer(body.word()?),
        KOID => Value::Koid(body.koid()?),
        BOOL => Value::Bool(small & 1 == 1),
        BLOB => Value::Blob(body.stream(small)?),
        _ => Value::Unknown,
    };
    Ok(Argument { name, value })
}
