//! The page's words and tables. They read well without scripts too.

use super::charts::{self, Layer, Strips};
use super::{Data, LICENCES, Label};
use crate::analysis::overview::Overview;
use crate::analysis::summary::{Activity, FindingKind, Summary, Verdict};
use crate::output::folded::{SLEEPS_LACK_STACKS, why_no_stacks};
use crate::output::summary::{columns, findings, health, thread_label};
use crate::output::table::Column;
use crate::text::escape::html;
use crate::text::units::*;

const MOST_FINDINGS: usize = 5;
const TEXT_ROWS: usize = 10;

pub fn title(summary: &Summary) -> String {
    let name = summary.file.as_ref().and_then(|path| path.file_name());
    name.map_or("Trace".into(), |name| html(name.as_encoded_bytes()))
}

pub fn body(summary: &Summary, overview: &Overview, data: &Data) -> String {
    let (title, facts) = (title(summary), facts(summary));
    let sections = [
        section("Findings", findings(summary)),
        section("Over time", over_time(summary, overview, data)),
        section("Time by state", states(summary, overview)),
        section("Who waits for whom", waiting(summary, data)),
        section("Off-CPU flame graph", flame(summary, overview, data)),
        section("Counters", counters(data)),
    ];
    let report =
        folded_away("Every table, as text", &crate::output::report(summary, Some(TEXT_ROWS)));
    let licences = folded_away("Charts by Apache ECharts: licences", LICENCES);
    format!(
        r#"<header><h1><span>schedtrace</span> {title}</h1><dl>{facts}</dl></header>
<noscript><p class="warning">The charts need JavaScript.</p></noscript>
<main>{}</main>
<footer>{report}{licences}</footer>
<div id="tip" role="tooltip" hidden></div>"#,
        sections.join("\n")
    )
}

fn section(title: &str, content: String) -> String {
    format!("<section><h2>{title}</h2>{content}</section>")
}

/// For our own words, with commands in backquotes.
fn note(text: &str) -> String {
    let mark =
        |(at, part)| if at % 2 == 1 { format!("<code>{}</code>", html(part)) } else { html(part) };
    format!(r#"<p class="note">{}</p>"#, text.split('`').enumerate().map(mark).collect::<String>())
}

fn folded_away(title: &str, text: &str) -> String {
    let lines: Vec<_> = text.lines().map(html).collect();
    format!("<details><summary>{title}</summary><pre>{}</pre></details>", lines.join("\n"))
}

/// The counts of anomalies and the self-check's figures stay in the text below.
fn facts(summary: &Summary) -> String {
    let mut facts = health::subject(summary);
    if summary.scoped && summary.cpus.iter().any(|cpu| cpu.unknown_ns < summary.duration_ns) {
        facts.push((
            "Scope",
            "a CPU is seen only while a target wants it, and is otherwise unknown".into(),
        ));
    }
    if !summary.sampled {
        facts.push(("Source", summary.source.into()));
    }
    facts.extend(health::overview(summary).into_iter().filter(|it| !matches!(it.0, "" | "Stats")));
    let fact = |(label, text): &health::Fact| {
        let class = match (*label, summary.self_check.verdict) {
            ("Events", _) if health::is_whole(summary) && summary.source != "foreign" => "good",
            ("Self-check", Verdict::Agree) => "good",
            ("Events", _) | ("Self-check", Verdict::Disagree) => "warning",
            ("Source", _) if summary.sampled => "warning",
            _ => "",
        };
        format!(r#"<div class="{class}"><dt>{label}</dt><dd>{}</dd></div>"#, html(text))
    };
    facts.iter().map(fact).collect()
}

fn findings(summary: &Summary) -> String {
    if summary.findings.is_empty() {
        return format!(r#"<p id="findings">Findings: {}.</p>"#, findings::none_found(summary));
    }
    let items = summary.findings.iter().take(MOST_FINDINGS).map(|finding| {
        let (headline, text) =
            (findings::headline(finding, summary), findings::sentences(finding, summary));
        let lead = text.strip_prefix(&headline).map_or("", |_| &headline);
        let colour = match finding.kind {
            FindingKind::Throttling => "throttled",
            FindingKind::Uninterruptible | FindingKind::MemoryStall => "stuck",
            FindingKind::Stopped => "other",
            FindingKind::WakeupStorm => "running",
            _ => "waiting",
        };
        let command = html(findings::command(finding, summary, summary.file.as_deref()));
        let (lead, rest) = (html(lead), html(&text[lead.len()..]));
        format!(r#"<li class="{colour}"><p><b>{lead}</b>{rest}</p><code>{command}</code></li>"#)
    });
    let more = match summary.findings.len().saturating_sub(MOST_FINDINGS) {
        0 => String::new(),
        more => note(&format!("`report --all` has {more} more, which cost less.")),
    };
    format!(r#"<ol id="findings">{}</ol>{more}"#, items.collect::<String>())
}

fn legend(layers: &[Layer]) -> String {
    let item = |Layer { key, label }: &Layer| format!(r#"<li class="{key}">{label}</li>"#);
    format!(r#"<ul class="legend">{}</ul>"#, layers.iter().map(item).collect::<String>())
}

fn chart(id: &str, title: &str, beside: &str) -> String {
    format!(
        r#"<figure><figcaption><h3>{title}</h3>{beside}</figcaption><div class="chart" id="{id}" role="img" aria-label="{title}"></div></figure>"#
    )
}

fn over_time(summary: &Summary, overview: &Overview, data: &Data) -> String {
    let time = &data.time;
    if overview.grid.columns() == 0 {
        return note("No time passes in this part of the trace.");
    }
    let strips = |id, title, strips: &Strips| match strips.layers.is_empty() {
        true => String::new(),
        false => chart(id, title, &legend(&strips.layers)),
    };
    let charts = [
        strips("threads", "Busiest threads", &time.threads),
        strips("cpus", "CPUs", &time.cpus),
        strips("load", "All threads with work to do", &time.load),
        time.heat.iter().map(|_| chart("heat", "Waits for a CPU, by length", "")).collect(),
    ];
    let mut notes = format!("A column is {} wide.", duration(overview.grid.width()));
    notes += match (&overview.waits, &time.heat) {
        (None, _) => {
            " The kernel's totals are spread over the time between two samples. This source cannot \
             see single waits, so there is no heat map of them."
        }
        (Some(_), None) => " No wait for a CPU was seen.",
        (Some(_), Some(_)) => {
            " The heat map has each wait at its start, with any throttling in it."
        }
    };
    if summary.filtered {
        notes += " These charts count a thread while the filter matches it.";
    }
    if time.threads.layers.iter().any(|layer| layer.key == "uncharted") {
        notes += " A thread is not charted until it is among the busiest few hundred.";
    }
    format!(
        r#"<div id="timeline">{}<div id="cursor" hidden></div><div id="selection" hidden></div></div>
<p id="command">Drag across a chart for the command that explains that stretch.</p>{}"#,
        charts.concat(),
        note(&notes)
    )
}

fn states(summary: &Summary, overview: &Overview) -> String {
    type Row = (String, Activity);
    let targets = overview.threads.iter().map(|row| row.thread).filter(|thread| thread.in_scope);
    let mut rows: Vec<Row> =
        targets.map(|it| (thread_label(&it.name, it.tid), it.activity)).collect();
    if summary.total.thread_count == 0 {
        return note("No thread in scope was seen.");
    } else if summary.total.thread_count > rows.len() as u64 {
        rows.push((
            format!("all {}", counted(summary.total.thread_count, "thread")),
            summary.total.activity,
        ));
    }
    let mut figures: Vec<Column<Row>> = columns::all_states(|row: &Row| &row.1);
    figures.extend(columns::percentiles(|row: &Row| row.1.cpu_wait).into_iter().skip(2));
    figures.retain(|column| column.is_shown(&rows));
    let head: String = figures.iter().map(|it| format!("<th>{}</th>", it.title)).collect();
    let row = |row: &Row| {
        let cell = |column: &Column<Row>| format!("<td>{}</td>", html((column.cell)(row)));
        let (name, cells) =
            (html(Label::new(&row.0).0), figures.iter().map(cell).collect::<String>());
        format!(r#"<tr><th scope="row">{name}</th><td>{}</td>{cells}</tr>"#, bar(&row.1))
    };
    let is_used = |layer: &Layer| {
        rows.iter().flat_map(|row| parts(&row.1)).any(|(key, time)| key == layer.key && time > 0)
    };
    let layers: Vec<_> =
        charts::states(overview.sees).into_iter().map(|it| it.0).filter(is_used).collect();
    format!(
        r#"{}<div class="scroll"><table id="states"><tr><th>THREAD</th><th></th>{head}</tr>{}</table></div>{}"#,
        legend(&layers),
        rows.iter().map(row).collect::<String>(),
        note(&format!(
            "{}A ? is what the trace could not see.",
            if summary.sampled { "" } else { "P99 and WORST are of single waits for a CPU. " }
        )),
    )
}

fn parts(activity: &Activity) -> [(&'static str, u64); 7] {
    let times = [
        ("running", Some(activity.running_ns)),
        ("waiting", activity.runnable_ns),
        ("throttled", activity.throttled_ns),
        ("stuck", activity.uninterruptible_ns),
        ("rest", activity.sleeping_ns),
        ("other", activity.other_ns),
        ("unknown", Some(activity.unknown_ns)),
    ];
    times.map(|(key, time)| (key, time.unwrap_or_default().0))
}

/// The policy allows no inline style, so the widths are attributes. Unknown time is left bare, and
/// shows the hatching beneath.
fn bar(activity: &Activity) -> String {
    let (mut rects, mut x) = (String::new(), 0.0);
    for (key, time) in parts(activity).into_iter().filter(|part| part.1 > 0 && part.0 != "unknown")
    {
        let width = 100.0 * time as f64 / activity.observed_ns.0 as f64;
        rects += &format!(r#"<rect class="{key}" x="{x:.2}%" width="{width:.2}%" height="100%"/>"#);
        x += width;
    }
    format!(r#"<svg class="bar unknown" aria-hidden="true">{rects}</svg>"#)
}

fn waiting(summary: &Summary, data: &Data) -> String {
    let holders = match data.holders.is_empty() {
        true => note("This trace does not show who held a CPU while a thread waited for it."),
        false => {
            chart("holders", "Waiting for a CPU", "<p>and who held it, estimated from samples</p>")
        }
    };
    let wakers = match (data.wakers.is_empty(), summary.sampled) {
        (true, true) => note("This source cannot see who wakes a thread."),
        (true, false) => note("Nothing but timers was seen to wake the busiest threads."),
        (false, _) => chart(
            "wakers",
            "Blocked",
            "<p>and who ended it, for the busiest threads; timers are left out</p>",
        ),
    };
    format!(r#"<div class="pair">{holders}{wakers}</div>"#)
}

fn flame(summary: &Summary, overview: &Overview, data: &Data) -> String {
    if data.flames.is_empty() {
        return note(&format!("Nothing to draw: {}.", why_no_stacks(summary, &overview.off_cpu)));
    }
    let buttons =
        data.flames.iter().map(|it| format!(r#"<button type="button">{}</button>"#, it.title));
    let kinds = [("thread", "thread"), ("user", "user code"), ("kernel", "kernel")];
    let beside = format!(
        r#"<div id="views">{}</div>{}"#,
        buttons.collect::<String>(),
        legend(&kinds.map(|(key, label)| Layer { key, label }))
    );
    let mut notes =
        "A frame's width is time blocked, summed over threads. Click one to zoom.".to_owned();
    if !overview.off_cpu.has_sleeps {
        notes += &format!(" These are kernel stacks only: {SLEEPS_LACK_STACKS}.");
    }
    chart("flame", "Where threads blocked", &beside) + &note(&notes)
}

fn counters(data: &Data) -> String {
    let more = "The text below has the totals, also of threads and processes.";
    match data.time.counters.is_empty() {
        true => note("No counter of the machine was seen to change."),
        false => {
            r#"<div id="counters"></div>"#.to_owned()
                + &note(&format!(
                    "Totals that grew and levels that moved by 1%, averaged between readings. {more}"
                ))
        }
    }
}
