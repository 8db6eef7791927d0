//! The thread that writes and explains each trace, while the drain goes on.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow, ensure};
use nix::sys::signal::{SigSet, Signal};
use rustix::time::ClockId;

use super::Folder;
use crate::analysis::blame::{Cause, HistoryBuilder, Kind, Subject};
use crate::analysis::{Catch, Triggered, Victim, Window};
use crate::clock;
use crate::output::sink;
use crate::recording::flight::Clip;
use crate::text::escape;
use crate::text::units::duration;
use crate::timeline::*;

/// A trace that is too large is not narrowed below this.
const NARROWEST: Nanos = Nanos::from_millis(1);

pub struct Job {
    pub clip: Clip,
    pub trigger: Trigger,
    pub victim: Option<Victim>,
    /// The clip is shorter than was asked for, for want of memory.
    pub is_short: bool,
    pub other_waits: u64,
    pub skipped_waits: u64,
}

pub struct Scribe {
    jobs: Sender<Job>,
    counts: Arc<Counts>,
    thread: JoinHandle<()>,
    given: u64,
}

#[derive(Default)]
struct Counts {
    written: AtomicU64,
    failed: AtomicU64,
}

impl Scribe {
    /// It writes `wanted` traces at most. Its thread has the caller's priority.
    pub fn spawn(
        folder: Folder,
        wanted: u64,
        mut tell: impl FnMut(&Catch) + Send + 'static,
    ) -> Result<Self> {
        let ((jobs, queue), counts) = (mpsc::channel(), Arc::new(Counts::default()));
        let shared = counts.clone();
        let thread = thread::Builder::new().name("schedtrace-out".into()).spawn(move || {
            // The kernel aims it at the thread that writes. Blocked, it leaves only the error.
            let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
            while shared.written.load(SeqCst) < wanted
                && let Ok(job) = queue.recv()
            {
                let catch = catch(job, &folder);
                tell(&catch);
                crate::allocator::give_back_freed_memory();
                let count = if catch.file.is_some() { &shared.written } else { &shared.failed };
                count.fetch_add(1, SeqCst);
            }
        })?;
        Ok(Self { jobs, counts, thread, given: 0 })
    }

    pub fn is_idle(&self) -> bool {
        self.counts.written.load(SeqCst) + self.counts.failed.load(SeqCst) == self.given
    }

    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn give(&mut self, job: Job) {
        self.given += 1;
        let _ = self.jobs.send(job);
    }

    /// Waits for the jobs that it has, and returns how many traces were written and how many not.
    pub fn finish(self) -> Result<(u64, u64)> {
        drop(self.jobs);
        self.thread.join().map_err(|_| anyhow!("the output thread has crashed"))?;
        Ok((self.counts.written.load(SeqCst), self.counts.failed.load(SeqCst)))
    }
}

fn catch(mut job: Job, folder: &Folder) -> Catch {
    let wall_offset_ns = clock::offset_to(ClockId::Realtime);
    let wall = i128::from(job.trigger.ts.0) + i128::from(wall_offset_ns);
    let time = jiff::Timestamp::from_nanosecond(wall).unwrap_or_default();
    job.clip.trigger = Some(job.trigger);
    let saved = save(&mut job, time, folder);
    let (cause, lost_events) = explain(&job.clip, &job.trigger);
    Catch {
        time: format!("{time:.6}"),
        wall_offset_ns,
        trigger: Triggered::new(&job.trigger, job.victim),
        cause,
        other_waits: job.other_waits,
        skipped_waits: job.skipped_waits,
        lost_events,
        trace_start_ns: job.clip.start(),
        trace_duration_ns: job.clip.duration(),
        error: saved.as_ref().err().map(|error| match error.downcast_ref::<io::Error>() {
            Some(error) => sink::cause(error),
            None => format!("{error:#}"),
        }),
        file: saved.ok(),
    }
}

fn save(job: &mut Job, time: jiff::Timestamp, folder: &Folder) -> Result<String> {
    let (clip, ts) = (&mut job.clip, job.trigger.ts);
    let mut bound = job.is_short.then_some("--memory");
    loop {
        let mut noted = clip.clone();
        noted.end.notices.extend(bound.map(|option| {
            let (before, after) = (duration(ts - clip.start()), duration(clip.end.ts - ts));
            format!("{option} had room for only {before} before the trigger, and {after} after it.")
        }));
        if let Some(path) = folder.add(time, |out| noted.write(out))? {
            return Ok(escape::text(&path.as_os_str().as_encoded_bytes().into()));
        }
        ensure!(clip.duration() > NARROWEST, "the list of threads alone would pass --max-size");
        let half = |span: Nanos| Nanos(span.0 / 2);
        let middle = ts.clamp(clip.start(), clip.end.ts);
        clip.narrow(middle - half(middle - clip.start()), middle + half(clip.end.ts - middle));
        bound = Some("--max-size");
    }
}

/// The stall's cause, and how many events the clip has lost.
fn explain(clip: &Clip, trigger: &Trigger) -> (Option<Cause>, u64) {
    let (from, to) = trigger.stall.map(|stall| (stall.start, stall.end)).unwrap_or_default();
    let mut builder = HistoryBuilder::within(Window { from, to });
    let mut lost_events = clip.end.events_missed();
    clip.replay(|event| {
        builder.event(event);
        if let Event::GapEnd { lost, .. } = event {
            lost_events += lost;
        }
    });
    let blame = (trigger.stall.and_then(|stall| stall.thread))
        .and_then(|victim| builder.finish().explain(&Subject::Threads(vec![victim])).ok());
    // A wait can be part throttling, and part not.
    let fits = |cause: &Cause| match trigger.kind {
        TriggerKind::CpuWait => cause.part.kind == Kind::CpuWait,
        TriggerKind::Throttled => cause.part.kind == Kind::Throttled,
        _ => true,
    };
    (blame.and_then(|blame| blame.causes_by_name.into_iter().find(fits)), lost_events)
}
