//! Durations, numbers and sizes, as people type them.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

/// A bare number is seconds, as for `sleep` and `timeout`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = Some(parse_duration_or_zero(text)?).filter(|it| !it.is_zero());
    duration.ok_or_else(|| "it must be more than zero".into())
}

pub fn parse_duration_or_zero(text: &str) -> Result<Duration, String> {
    let seconds =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let with_digit = if text.starts_with('.') { format!("0{text}") } else { text.into() };
    (seconds.or_else(|| humantime::parse_duration(&with_digit).ok()))
        .ok_or_else(|| "it is not a duration such as 500ms, 10s or 2m".into())
}

pub fn parse_count<T: FromStr + PartialOrd + Default>(text: &str) -> Result<T, &'static str> {
    let count = text.trim().parse().ok().filter(|count| *count > T::default());
    count.ok_or("it is not a whole number above zero")
}

pub fn parse_pid(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().map_err(|_| "it is not a process id; a name chooses threads, without -p")
}

pub fn parse_size(text: &str) -> Result<ByteSize, String> {
    text.trim().parse().map_err(|_| "it is not a size such as 64KiB, 500MB or 2GiB".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_typed() {
        for text in ["1.5", "1.5s", "1500ms", "1s 500ms", " 1.5 s"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(1500)), "{text}");
        }
        assert_eq!(parse_duration(".5ms"), Ok(Duration::from_micros(500)));
        for text in ["", "0", "0s", "-1", "soon", "1,5s", "inf", "NaN"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
