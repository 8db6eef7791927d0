//! Writes text so that every reader takes it: as valid UTF-8 of bounded length.

use crate::fxt::key::Key;
use crate::fxt::limits::TEXT_BYTES;
use crate::fxt::wire::RecordWriter;
use crate::timeline::Name;

pub fn bounded(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}

impl RecordWriter<'_> {
    pub(super) fn text(&mut self, key: Key, text: &str) -> &mut Self {
        self.inline(key, bounded(text))
    }

    /// As text under the first key or, if it is not UTF-8, in hexadecimal under the second.
    pub(super) fn name(&mut self, (text_key, hex_key): (Key, Key), name: &Name) -> &mut Self {
        match str::from_utf8(&name.0) {
            Ok(text) => self.text(text_key, text),
            Err(_) => self.hex(hex_key, name),
        }
    }

    pub(super) fn hex(&mut self, key: Key, name: &Name) -> &mut Self {
        self.text(key, &hex::encode(&name.0))
    }
}
