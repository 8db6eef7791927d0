//! The `why` command that an answer offers as the next step.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::text::escape;
use crate::timeline::{Name, Nanos, Tid};

/// `zoom` is an offset into the trace, and a length. The command's window is at most 4% longer.
pub(crate) fn why_command(
    file: Option<&Path>,
    thread: Option<(Option<Tid>, &Name)>,
    zoom: Option<(Nanos, Nanos)>,
) -> String {
    let mut command = format!("schedtrace why {}", file.map_or("FILE".into(), argument));
    let thread = thread.map(|(tid, name)| match tid {
        Some(tid) => (tid.to_string(), false),
        None => (escape::shell(&name.0), name.0.starts_with(b"-")),
    });
    if let Some((word, false)) = &thread {
        command += &format!(" {word}");
    }
    if let Some((from, length)) = zoom {
        let digits = (length.0 / 50).clamp(1, 1_000_000).ilog10();
        let (step, decimals) = (10u64.pow(digits), 6 - digits as usize);
        let millis = |steps: u64| match (steps / (1_000_000 / step), steps % (1_000_000 / step)) {
            (whole, 0) => format!("{whole}ms"),
            (whole, fraction) => format!("{whole}.{fraction:0decimals$}ms"),
        };
        let (from, to) = (millis(from.0 / step), millis((from + length).0.div_ceil(step)));
        command += &format!(" --from {from} --to {to}");
    }
    // A name that looks like an option must come last.
    if let Some((word, true)) = &thread {
        command += &format!(" -- {word}");
    }
    command
}

/// A path as one word of a command line, which no option parser takes for an option.
pub(super) fn argument(path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let prefix: &[u8] = if bytes.starts_with(b"-") { b"./" } else { b"" };
    escape::shell(&[prefix, bytes].concat())
}
