//! Off-CPU stacks as flame graph tools read them: a line for each, with its nanoseconds.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::summary::health;
use super::summary::stacks::frame;
use crate::analysis::off_cpu::{OffCpu, OffCpuBuilder, Place};
use crate::analysis::summary::{self, Request, Summary};
use crate::text::escape;
use crate::timeline::{Nanos, Stack};

pub(super) const SLEEPS_LACK_STACKS: &str =
    "sleeps and user code get stacks with `record --stacks`";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Thread,
    User,
    Kernel,
    /// It stands for frames that the trace lacks.
    Missing,
}

/// A frame of a flame graph.
pub(super) type Step = Rc<(Kind, String)>;

/// Time by path: the threads' name, their user frames and then their kernel frames, outermost first.
pub(super) fn paths(
    off_cpu: &OffCpu,
    is_wanted: impl Fn(&Place) -> bool,
) -> BTreeMap<Vec<Step>, Nanos> {
    let no_stack = Rc::new((Kind::Missing, "[no stack]".to_owned()));
    let mut named = FxHashMap::default();
    let mut paths = BTreeMap::new();
    for pool in &off_cpu.pools {
        let root = Rc::new((Kind::Thread, escape::text(&pool.name)));
        for (place, &time) in pool.waits.iter().filter(|(place, _)| is_wanted(place)) {
            let mut path = vec![root.clone()];
            for (kind, id) in [(Kind::User, place.user), (Kind::Kernel, place.kernel)] {
                if let Some(stack) = id.and_then(|id| off_cpu.stacks.get(&id)) {
                    let key = (stack.id, kind == Kind::User);
                    path.extend_from_slice(named.entry(key).or_insert_with(|| steps(stack, kind)));
                }
            }
            if path.len() == 1 {
                path.push(no_stack.clone());
            }
            *paths.entry(path).or_default() += time;
        }
    }
    paths
}

fn steps(stack: &Stack, kind: Kind) -> Vec<Step> {
    let cut = stack.cut_short.then(|| (Kind::Missing, "[cut short]".into()));
    let frames = stack.frames.iter().rev().map(|it| (kind, frame(it)));
    cut.into_iter().chain(frames).map(Rc::new).collect()
}

/// Returns what the user should know of the result.
pub fn export(file: &Path, out: &mut dyn Write) -> Result<Vec<String>> {
    let mut builder = OffCpuBuilder::default();
    let request = Request { rows: Some(1), ..Request::default() };
    let summary = summary::of_file_with(file, &request, &mut builder)?;
    let off_cpu = builder.finish();
    ensure!(!off_cpu.stacks.is_empty(), why_no_stacks(&summary, &off_cpu));
    let mut out = BufWriter::new(out);
    write(&mut out, &off_cpu)?;
    out.flush()?;
    let mut notices = Vec::new();
    if !off_cpu.has_sleeps {
        notices.push(format!("only uninterruptible waits are here: {SLEEPS_LACK_STACKS}"));
    }
    if !health::is_whole(&summary) {
        notices.push(health::events(&summary));
    }
    Ok(notices)
}

/// A stack is written after its wait, so a cut can take it away.
pub(super) fn why_no_stacks(summary: &Summary, off_cpu: &OffCpu) -> String {
    match (&summary.fault, off_cpu.has_sleeps) {
        (Some(fault), _) => format!("{fault}, and no wait in what is left has a stack"),
        (None, true) => "no wait here has a stack, since only long waits get one".into(),
        (None, false) => {
            "no wait here has a stack; record with `schedtrace record --stacks`, which needs eBPF"
                .into()
        }
    }
}

fn write(out: &mut impl Write, off_cpu: &OffCpu) -> io::Result<()> {
    for (path, time) in paths(off_cpu, |_| true) {
        let word = |step: &Step| {
            escape::folded(&step.1) + if step.0 == Kind::Kernel { "_[k]" } else { "" }
        };
        writeln!(out, "{} {}", path.iter().map(word).collect::<Vec<_>>().join(";"), time.0)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::overview::tests::file_of;
    use crate::analysis::summary::tests::story;
    use crate::timeline::Event;
    use crate::timeline::testing::Script;

    fn folded(events: &[Event]) -> Result<String> {
        let mut out = Vec::new();
        export(file_of(events).path(), &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    /// The lines hold all blocked time, outermost frame first.
    #[test]
    fn lines_add_up_to_blocked_time() {
        let stuck = "worker;vfs_read_[k];folio_wait_bit_[k] 8000000\n";
        assert_eq!(folded(&story(|_| {})).unwrap(), format!("{stuck}worker;[no stack] 20000000\n"));
        assert_eq!(folded(&story(|trace| trace.sees.stacks = false)).unwrap(), stuck);
    }

    /// Only a whole trace that was recorded without `--stacks` is told to use it.
    #[test]
    fn a_lack_of_stacks_names_its_cause() {
        for (events, cause) in [
            (Script::with(1, |trace| trace.sees.stacks = false).end(), "record --stacks"),
            (Script::new(1).end(), "only long waits"),
            (Script::new(1).events, "cut short"),
        ] {
            let error = folded(&events).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
