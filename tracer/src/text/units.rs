//! Quantities as people read them. A duration is written so that `--from` accepts it.

use crate::timeline::Nanos;

/// What the trace could not see.
pub const UNKNOWN: &str = "?";

/// To three figures.
pub fn duration(Nanos(nanos): Nanos) -> String {
    let (unit, scale) = match nanos {
        0 => return "0".into(),
        1..1000 => return format!("{nanos}ns"),
        1000..999_500 => ("us", 1e3),
        999_500..999_500_000 => ("ms", 1e6),
        _ => ("s", 1e9),
    };
    let value = nanos as f64 / scale;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}{unit}")
}

/// A moment in a trace, to the millisecond at or before it.
pub fn offset(Nanos(nanos): Nanos) -> String {
    let millis = nanos / 1_000_000;
    format!("+{}.{:03}s", millis / 1000, millis % 1000)
}

pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 thread`, `2 threads`, `2 switches`.
pub fn counted(number: u64, noun: &str) -> String {
    let plural = if noun.ends_with("ch") || noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { plural })
}

/// Only nothing is 0%, and only everything is 100%.
pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 => "0%".into(),
        share if share < 1.0 => "<1%".into(),
        share if share > 99.0 && part < whole => ">99%".into(),
        share => format!("{share:.0}%"),
    }
}

/// A counter's value.
pub fn quantity(value: i64, unit: &str) -> String {
    let (sign, size) = (if value < 0 { "-" } else { "" }, value.unsigned_abs());
    match unit {
        "ns" => format!("{sign}{}", duration(Nanos(size))),
        "bytes" => format!("{sign}{}", bytesize::ByteSize(size)),
        "" | "count" => format!("{sign}{}", count(size)),
        _ => format!("{sign}{} {unit}", count(size)),
    }
}

pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.into(), show)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rounding never adds a fourth figure, nor hides that something is there.
    #[test]
    fn rounding_keeps_its_shape() {
        let shown = [0, 999, 9_996, 99_960, 999_600, 1_234_000_000].map(|ns| duration(Nanos(ns)));
        assert_eq!(shown, ["0", "999ns", "10.0us", "100us", "1.00ms", "1.23s"]);
        let shown = [0, 1, 500, 999, 1000].map(|part| percent(part, 1000));
        assert_eq!(shown, ["0%", "<1%", "50%", ">99%", "100%"]);
    }
}
