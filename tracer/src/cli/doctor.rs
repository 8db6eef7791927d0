//! `schedtrace doctor`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use crate::capture::checkup::{Check, checks};
use crate::capture::launch::raise_limits;
use crate::output::table::Page;

pub fn run() -> Result<ExitCode> {
    raise_limits();
    let checks = checks();
    let mut page = Page::new(100);
    for Check { name, is_source, gives, fault } in &checks {
        if *is_source && !page.lines.is_empty() {
            page.lines.push(String::new());
        }
        let verdict = if fault.is_none() { "yes" } else { "NO" };
        let name = if *is_source { name.to_string() } else { format!("  {name}") };
        page.paragraph(&format!("{verdict:5}{name:22}"), gives);
        if let Some(fault) = fault {
            page.paragraph(&format!("{:27}why: ", ""), &fault.why);
            // A command must stay on one line.
            page.lines.push(format!("{:27}fix: {}", "", fault.fix));
        }
    }
    super::print(|out| out.write_all(page.finish().as_bytes()))?;
    let can_record = checks.iter().any(|check| check.is_source && check.fault.is_none());
    Ok(if can_record { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
