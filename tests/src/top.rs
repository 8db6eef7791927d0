//! Reads what `top` shows, on a screen or as plain text.

/// A thread's row. Its name must hold no blank.
#[derive(Debug)]
pub struct TopRow<'a> {
    pub line: &'a str,
    /// `None` is unknown. A lower bound counts as its figure.
    pub running: Option<f64>,
    pub wait: Option<f64>,
    pub throttled: Option<f64>,
    pub io: Option<f64>,
}

/// Each row of this thread, one for each refresh.
pub fn rows(text: &str, tid: u32) -> impl Iterator<Item = TopRow<'_>> {
    text.lines().filter_map(move |line| {
        let mut words = line.split_whitespace();
        words.next().filter(|&first| first == tid.to_string())?;
        let mut figures = words.skip(1).map(|word| word.trim_start_matches('>').parse().ok());
        let [running, wait, throttled, io] = std::array::from_fn(|_| figures.next());
        Some(TopRow { line, running: running?, wait: wait?, throttled: throttled?, io: io? })
    })
}

/// Each refresh of plain text, with the seconds that it covers.
pub fn refreshes(text: &str) -> impl Iterator<Item = (f64, &str)> {
    text.split("\n\n").filter_map(|refresh| {
        let length = refresh.split_once("  last ")?.1.split(',').next()?;
        Some((humantime::parse_duration(length).ok()?.as_secs_f64(), refresh))
    })
}
