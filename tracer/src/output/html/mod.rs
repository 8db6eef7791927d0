//! The report as one page that needs no network. Its words and tables are written here, and the
//! scripts in `page` draw its charts with Apache ECharts.

mod charts;
mod flames;
mod sections;
#[cfg(test)]
mod tests;
mod waiting;

use base64::prelude::*;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::analysis::overview::Overview;
use crate::analysis::summary::Summary;
use crate::text::escape;

/// How many threads the page shows one by one.
pub const ROWS: usize = 20;

const LIBRARY: &str = include_str!("vendor/echarts.min.js");
const LICENCES: &str = include_str!("vendor/LICENSES.txt");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/common.js"),
    include_str!("page/timeline.js"),
    include_str!("page/heat.js"),
    include_str!("page/counters.js"),
    include_str!("page/waiting.js"),
);

/// What the scripts get, as `page/data.d.ts` describes it.
#[derive(Serialize)]
struct Data {
    #[serde(flatten)]
    time: charts::OverTime,
    holders: Vec<waiting::Link>,
    wakers: Vec<waiting::Link>,
    flames: Vec<flames::Flame>,
}

pub fn page(summary: &Summary, overview: &Overview) -> serde_json::Result<String> {
    let data = Data {
        time: charts::OverTime::of(summary, overview),
        holders: waiting::holders(summary),
        wakers: waiting::wakers(overview),
        flames: flames::of(&overview.off_cpu),
    };
    let (title, body) = (sections::title(summary), sections::body(summary, overview, &data));
    let data = escape::script(&serde_json::to_string(&data)?);
    let [library, script, style] =
        [LIBRARY, SCRIPT, STYLE].map(|source| BASE64_STANDARD.encode(Sha256::digest(source)));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{library}' 'sha256-{script}'; \
         style-src 'sha256-{style}'; img-src data:; base-uri 'none'; form-action 'none'"
    );
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title} · schedtrace</title>
<style>{STYLE}</style>
</head>
<body>
{body}
<script type="application/json" id="data">{data}</script>
<script>{LIBRARY}</script>
<script>{SCRIPT}</script>
</body>
</html>
"#
    ))
}

/// Text for a chart or a cell. It is safe on a screen, and short enough to bound the page's size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Label(String);

impl Label {
    fn new(text: impl AsRef<[u8]>) -> Self {
        const MOST_CHARACTERS: usize = 200;
        let mut text = escape::terminal(text);
        if let Some((end, _)) = text.char_indices().nth(MOST_CHARACTERS) {
            text.replace_range(end.., "…");
        }
        Self(text)
    }
}
