//! The frames of the off-CPU flame graph, from the paths that `export --to folded` writes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Serialize;

use super::Label;
use crate::analysis::off_cpu::{OffCpu, Place};
use crate::output::folded::{self, Kind, Step};
use crate::text::escape;
use crate::text::units;
use crate::timeline::Nanos;

/// The widest frames are kept, until a view takes this much of the page.
const MOST_BYTES: usize = 250_000;
const BYTES_BESIDE_NAME: usize = 110;

#[derive(Serialize)]
pub struct Flame {
    pub title: &'static str,
    frames: Vec<FlameFrame>,
}

#[derive(Serialize)]
struct FlameFrame {
    depth: usize,
    start: Nanos,
    ns: Nanos,
    time: String,
    kind: Kind,
    name: Label,
}

/// Threads that sleep throughout would crowd out the rest, so there are several views. One that
/// would repeat another is left out.
pub fn of(off_cpu: &OffCpu) -> Vec<Flame> {
    type View = (&'static str, fn(&Place) -> bool);
    let uninterruptible: View = ("Uninterruptible waits", |place| place.is_uninterruptible);
    let views: &[View] = match off_cpu.has_sleeps {
        true => &[
            ("User threads that ran", |it| it.is_at_work),
            uninterruptible,
            ("All threads", |_| true),
        ],
        false => &[uninterruptible],
    };
    let mut flames: Vec<Flame> = Vec::new();
    for &(title, is_wanted) in views.iter().filter(|_| !off_cpu.stacks.is_empty()) {
        let frames = frames(&Vec::from_iter(folded::paths(off_cpu, is_wanted)));
        let is_new = flames.iter().all(|flame| flame.frames[0].ns != frames[0].ns);
        if is_new && frames[0].ns > Nanos::ZERO {
            flames.push(Flame { title, frames });
        }
    }
    flames
}

/// `paths` are in order, so those through one frame are neighbours. The root comes first.
fn frames(paths: &[(Vec<Step>, Nanos)]) -> Vec<FlameFrame> {
    let width = |paths: &[(Vec<Step>, Nanos)]| paths.iter().map(|path| path.1).sum::<Nanos>();
    let mut widest =
        BinaryHeap::from([(width(paths), Reverse(0_usize), Nanos::ZERO, 0, paths.len())]);
    let (mut frames, mut bytes) = (Vec::new(), 0);
    while let Some((ns, Reverse(depth), start, first, end)) = widest.pop()
        && bytes < MOST_BYTES
    {
        let step = depth.checked_sub(1).map(|at| &*paths[first].0[at]);
        let (kind, name) = step.map_or((Kind::Missing, "all"), |(kind, name)| (*kind, name));
        let name = Label::new(name);
        bytes += BYTES_BESIDE_NAME + escape::script(&name.0).escape_default().count();
        frames.push(FlameFrame { depth, start, ns, time: units::duration(ns), kind, name });
        let (mut start, mut first) = (start, first);
        for callee in paths[first..end].chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)) {
            let (ns, end) = (width(callee), first + callee.len());
            if callee[0].0.len() > depth {
                widest.push((ns, Reverse(depth + 1), start, first, end));
            }
            (start, first) = (start + ns, end);
        }
    }
    frames
}
