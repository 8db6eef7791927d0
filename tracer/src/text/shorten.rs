//! Fits text into a number of a terminal's cells.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn head(text: &str, room: usize) -> String {
    match text.width() <= room {
        true => text.into(),
        false => format!("{}…", &text[..fitting(text.chars(), room)]),
    }
}

/// The end of a long path says most.
pub fn tail(text: &str, room: usize) -> String {
    match text.width() <= room {
        true => text.into(),
        false => format!("…{}", &text[text.len() - fitting(text.chars().rev(), room)..]),
    }
}

/// How many bytes of the characters fit beside an ellipsis.
fn fitting(characters: impl Iterator<Item = char>, room: usize) -> usize {
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= room
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A wide character takes two cells, and is never split.
    #[test]
    fn room_is_counted_in_cells() {
        assert_eq!([head("/日本語/a", 6), tail("/日本語/a", 6)], ["/日本…", "…語/a"]);
        assert_eq!([head("/日本", 5), tail("/日本", 5)], ["/日本"; 2]);
    }
}
