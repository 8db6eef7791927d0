//! The report's sections on stacks.

use super::columns::thread_label;
use super::*;
use crate::analysis::summary::{BlockedAt, StackSummary, ThreadSummary};
use crate::text::escape;
use crate::timeline::Frame;

/// Each takes several lines, so fewer are shown than rows of a table.
const ROWS_PER_STACK: usize = 3;
const FRAMES: usize = 12;

impl Report<'_> {
    pub(super) fn stacks(&mut self) {
        // A sample's only frame is in the tables above.
        if self.summary.sampled {
            return;
        }
        let (summary, top) = (self.summary, self.top);
        let waits = |uninterruptible: bool| {
            summary.threads.iter().filter(|thread| thread.in_scope).flat_map(move |thread| {
                let stacks = thread.top_stacks.iter();
                let stacks = stacks.filter(move |at| (at.state == "D") == uninterruptible);
                stacks.enumerate().map(move |(rank, at)| (thread, at, rank))
            })
        };
        self.top = top.map(|top| top.div_ceil(ROWS_PER_STACK));
        let title = "STACKS OF UNINTERRUPTIBLE WAITS, innermost frame first";
        let rows = self.section(title, waits(true), |(_, at, _)| at.tally.total_ns);
        rows.into_iter().flatten().for_each(|(thread, at, _)| self.wait(thread, at));
        // The longest sleeps are those of idle threads, so a thread's later places count for less.
        let floor = Nanos(summary.scoped.into());
        let title = "STACKS WHERE THE BUSIEST SLEPT MOST, innermost frame first";
        let rows = self.section(title, waits(false), |(thread, _, rank)| {
            (thread.activity.active() + floor).0 >> (2 * rank)
        });
        rows.into_iter().flatten().for_each(|(thread, at, _)| self.wait(thread, at));
        self.top = top;
    }

    fn wait(&mut self, thread: &ThreadSummary, at: &BlockedAt) {
        let who = thread_label(&thread.name, thread.tid);
        let (total, waits) = (duration(at.tally.total_ns), counted(at.tally.count, "wait"));
        self.page.paragraph("", &format!("{who}: {total} in {waits}"));
        for (label, id) in [
            ("  kernel        ", at.kernel),
            ("  user          ", at.user),
            ("  waker kernel  ", at.waker_kernel),
            ("  waker user    ", at.waker_user),
        ] {
            if let Some(stack) = id.and_then(|id| self.summary.stacks.get(&id)) {
                self.page.paragraph(label, &frames(stack, self.top.map_or(usize::MAX, |_| FRAMES)));
            }
        }
    }
}

fn frames(stack: &StackSummary, room: usize) -> String {
    let mut frames: Vec<_> = stack.frames.iter().take(room).map(frame).collect();
    frames.extend((stack.frames.len() > room).then(|| "…".into()));
    frames.extend(stack.cut_short.then(|| "(cut short)".into()));
    frames.join(" < ")
}

pub fn frame(frame: &Frame) -> String {
    frame.function.as_ref().map(escape::text).unwrap_or_else(|| {
        let offset = frame.offset.map(|offset| format!("+{offset:#x}")).unwrap_or_default();
        or_unknown(frame.module.as_ref(), escape::text) + &offset
    })
}
