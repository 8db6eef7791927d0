//! Ends the stream, and says what it has missed.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use super::reader::{News, Reader};
use super::{SampledCapture, collect_records};
use crate::capture::merge::{NoRing, PATIENCE};
use crate::capture::perf::{Reach, Rings};
use crate::capture::proc::{Note, Outcome, hides_processes, is_in_first_pid_namespace};
use crate::capture::{EventSink, Health, Options};
use crate::clock;
use crate::counters::Changes;
use crate::text::units::count;
use crate::timeline::*;

impl<S: EventSink> SampledCapture<S> {
    pub(super) fn close(mut self, reason: String) -> S {
        self.collect_last_sweep();
        let Self { mut merge, mut reader, sampler, mut rings, .. } = self;
        let stop = clock::now();
        collect_records(&mut rings, &mut merge);
        let sampled = sampler.stop();
        sampled.samples.into_iter().for_each(|it| merge.add(it.ts.min(stop), News::Sample(it)));
        collect_records(&mut rings, &mut merge);

        let end = merge.finish(&mut [] as &mut [NoRing], stop, &mut reader).err().unwrap_or(stop);
        for tid in reader.roster.threads.keys().copied().collect::<Vec<_>>() {
            reader.roster.settle(end, tid);
        }
        let Health { mut stats, mut notices } = last_health(&mut reader, rings.as_ref());
        stats.extend(sampled.stats);
        notices.extend(sampled.notices);
        reader.roster.sink.emit(Event::End(End { ts: end, reason, stats, notices }.into()));
        reader.roster.sink
    }

    fn collect_last_sweep(&mut self) {
        let Self { merge, sweeper, rings, .. } = self;
        sweeper.stop();
        let mut deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            match sweeper.notes.recv_timeout(Duration::from_millis(2)) {
                Ok((ts, note)) => {
                    let is_last = matches!(note, Note::Finished(_));
                    merge.add(ts, News::Proc(note));
                    deadline = Instant::now() + if is_last { Duration::ZERO } else { PATIENCE };
                }
                Err(RecvTimeoutError::Timeout) => collect_records(rings, merge),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
    }
}

fn last_health(reader: &mut Reader<impl EventSink>, rings: Option<&Rings>) -> Health {
    let (Reader { roster, switches, outcome }, mut notices) = (reader, Vec::new());
    if outcome.is_none() && !roster.sink.is_closed() {
        notices.push("The output or /proc stalled, so the last figures are missing.".into());
    }
    let Outcome { forks, mut stats, notice } = *outcome.take().unwrap_or_default();
    notices.extend(notice);
    let missed = forks.filter(|_| rings.is_none()).map(|forks| forks.saturating_sub(roster.births));
    notices.extend(missed.and_then(|missed| missed_threads(missed, &roster.options)));
    stats.extend(missed.map(|missed| ("threads_missed_at_most", missed)));
    stats.push((Changes::DROPPED, roster.changes.dropped()));
    if let Some(rings) = rings {
        stats.push((End::EVENTS_MISSED, rings.missed()));
        notices.extend(switches.notice());
    }
    let is_system_wide = !roster.options.scope.is_narrow();
    if is_system_wide && rings.is_none_or(|it| it.reach == Reach::Threads) && hides_processes() {
        notices.push("/proc hides other users' processes, so they are missing.".into());
    }
    let stats = stats.into_iter().map(|(name, count)| (name.to_owned(), count));
    Health { stats: stats.collect(), notices }
}

/// The kernel counts new threads only for the whole machine.
fn missed_threads(missed: u64, options: &Options) -> Option<String> {
    let is_whole = !options.scope.is_narrow() && is_in_first_pid_namespace() && !hides_processes();
    let text = match missed {
        0 => return None,
        missed if is_whole => count(missed),
        missed => format!("By the whole machine's count, up to {}", count(missed)),
    };
    Some(format!("{text} processes or threads came and went between samples, and are missing."))
}
