//! Repeated measurements, and the Markdown table of their ratios.

use std::fmt;

#[derive(Clone, Default)]
pub struct Samples(Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl Samples {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    /// Noise can even make an added cost negative, which would meet any target.
    fn is_mostly_noise(&self) -> bool {
        self.median() <= 2.0 * self.noise()
    }

    /// The median distance from the median.
    fn noise(&self) -> f64 {
        let median = self.median();
        self.0.iter().map(|value| (value - median).abs()).collect::<Self>().median()
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = usize::from(self.median().abs() < 100.0);
        write!(f, "{:.digits$}", self.median())?;
        if self.0.len() > 1 { write!(f, " ± {:.digits$}", self.noise()) } else { Ok(()) }
    }
}

pub fn print_header() {
    println!("| Measure | schedtrace | Against | Its figure | Ratio | Target | |");
    println!("|---|--:|---|--:|--:|---|---|");
}

/// A row whose ratio should be at most `target`.
pub fn print_ratio(
    measure: &str,
    ours: &Samples,
    peer: &str,
    theirs: &Samples,
    target: Option<f64>,
) {
    let ratio = ours.median() / theirs.median();
    let (target, verdict) = match target {
        Some(target) if ours.is_mostly_noise() || theirs.is_mostly_noise() => {
            (at_most(target), "too noisy")
        }
        Some(target) => (at_most(target), verdict(ratio <= target)),
        None => (String::new(), ""),
    };
    println!("| {measure} | {ours} | {peer} | {theirs} | {ratio:.3}× | {target} | {verdict} |");
}

/// A row whose figure should be at most `limit`.
pub fn print_limit(measure: &str, ours: f64, limit: f64) {
    println!(
        "| {measure} | {} | | | | ≤ {limit} | {} |",
        (ours * 10.0).round() / 10.0,
        verdict(ours <= limit)
    );
}

/// A row whose figure should be at least `floor`.
pub fn print_floor(measure: &str, ours: &Samples, floor: f64) {
    println!("| {measure} | {ours} | | | | ≥ {floor} | {} |", verdict(ours.median() >= floor));
}

fn at_most(ratio: f64) -> String {
    format!("≤ {}×", (ratio * 1000.0).round() / 1000.0)
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One wild run moves neither the figure nor its noise.
    #[test]
    fn an_outlier_is_ignored() {
        let samples: Samples = [310.0, 9000.0, 300.0, 290.0, 320.0].into_iter().collect();
        assert_eq!(samples.to_string(), "310 ± 10");
        assert_eq!([1.0, 2.0].into_iter().collect::<Samples>().median(), 1.5);
    }
}
