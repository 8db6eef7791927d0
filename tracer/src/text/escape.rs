//! The one place where bytes from outside become text.

use std::fmt::Write;
use std::path::Path;

use serde::{Serialize, Serializer};

use crate::timeline::Name;

/// Valid UTF-8 is kept and other bytes become `\xNN`. For formats that quote text themselves.
pub fn text(name: &Name) -> String {
    escape(&name.0, |_| false)
}

/// Like `text`, and nothing in it can move the cursor, restyle the screen or reorder a line.
pub fn terminal(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), is_unsafe_on_screen)
}

/// Like `terminal`, for a file's name.
pub fn path(path: &Path) -> String {
    terminal(path.as_os_str().as_encoded_bytes())
}

/// One word that a shell reads back as these bytes, and that is safe on a terminal.
pub fn shell(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+:,@".contains(byte);
    let text = terminal(bytes);
    if !bytes.is_empty() && bytes.iter().all(is_plain) {
        text
    } else if text.as_bytes() == bytes {
        format!("'{}'", text.replace('\'', r"'\''"))
    } else {
        format!("$'{}'", bytes.escape_ascii())
    }
}

/// A quoted CSV field that no spreadsheet takes for a formula. `text` has been through `terminal`.
pub fn spreadsheet(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

/// Like `terminal`, for an element or a quoted attribute of a page.
pub fn html(bytes: impl AsRef<[u8]>) -> String {
    let text = terminal(bytes).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;")
}

/// The same JSON, in which nothing can end the `script` element that holds it.
pub fn script(json: &str) -> String {
    json.replace('<', r"\u003c")
}

/// Like `terminal`, for one frame of a folded stack. Readers take `;` for a frame's end, `#` at the
/// start for a comment, and a number at the end for a second count.
pub fn folded(text: &str) -> String {
    let mut frame = terminal(text).trim().replace(';', ":");
    if let Some((start, number)) = frame.rsplit_once(char::is_whitespace)
        && number.chars().all(|it| it.is_ascii_digit() || it == '.')
    {
        frame = format!("{start}_{number}");
    }
    if frame.is_empty() || frame.starts_with('#') { format!("_{frame}") } else { frame }
}

pub fn is_unsafe_on_screen(character: char) -> bool {
    let reorders_or_breaks = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders_or_breaks
}

impl AsRef<[u8]> for Name {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&text(self))
    }
}

fn escape(bytes: &[u8], is_unsafe: fn(char) -> bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_unsafe(character) {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_invalid_bytes_are_spelled_out() {
        assert_eq!(terminal(b"a\x1b[2J\n\xff)"), r"a\u{1b}[2J\n\xff)");
        assert_eq!(terminal("é\u{202e}\u{9b}"), r"é\u{202e}\u{9b}");
        assert_eq!(text(&Name::from(&b"a\n\xff"[..])), "a\n\\xff");
    }

    /// Nothing in a name can pass for markup, or for the structure of a folded line.
    #[test]
    fn pages_and_folded_lines_keep_their_structure() {
        assert_eq!(html("<a b='\"'>&lt;\n"), r"&lt;a b=&#39;&quot;&#39;&gt;&amp;lt;\n");
        assert_eq!(script(r#""</script><!--""#), r#""\u003c/script>\u003c!--""#);
        let frames = ["a;b\nc", "pool 12 ", "# x", " ", "f(int, char)"].map(folded);
        assert_eq!(frames, [r"a:b\nc", "pool_12", "_# x", "_", "f(int, char)"]);
    }

    /// Bash reads each quoted word back as the bytes that it came from.
    #[test]
    fn a_shell_reads_words_back() {
        for word in [&b"a.fxt"[..], b"", b"it's $(x) *", "é".as_bytes(), b"\x1b\n'\\\xffa"] {
            let script = format!("printf %s {}", shell(word));
            assert!(!script.contains(is_unsafe_on_screen));
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, word);
        }
    }
}
