//! Finds the threads that a question is about.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};

use super::episodes::Hindrance;
use super::history::{Doing, History, length};
use super::model::{Choice, Note};
use crate::analysis::context::SCHED_IDLE;
use crate::text::escape;
use crate::text::wanted::Wanted;
use crate::timeline::*;

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Named(Wanted),
    Process(Pid),
    Threads(Vec<Utid>),
    /// The thread that lost most to CPU waits, throttling and uninterruptible waits.
    WorstVictim,
}

pub(super) struct Selection {
    /// Not empty. Each has some time in the window.
    pub threads: Vec<Utid>,
    pub chosen_by: Choice,
    pub note: Option<Note>,
}

impl History {
    pub(super) fn select(&self, subject: &Subject) -> Result<Selection> {
        let (matches, chosen_by) = match subject {
            Subject::Named(name) => self.named(name)?,
            Subject::Process(pid) => (self.of_process(*pid)?, Choice::Process),
            Subject::Threads(threads) => {
                let wanted: BTreeSet<_> = threads.iter().collect();
                (self.matching(|info| wanted.contains(&info.utid)), Choice::Name)
            }
            Subject::WorstVictim => (self.matching(|_| true), Choice::WorstVictim),
        };
        let mut threads = matches.clone();
        threads.retain(|&thread| !self.life(thread).observed.is_empty());
        let first = threads.first().copied();
        threads.retain(|&thread| self.life(thread).was_in_scope);
        if threads.is_empty() {
            match (first, &matches[..]) {
                _ if chosen_by == Choice::WorstVictim => {
                    bail!("no recorded thread has any time in this part of the trace")
                }
                (Some(outsider), _) => return Err(self.not_recorded(outsider)),
                (None, &[thread]) => {
                    let name = escape::terminal(&self.info(thread).name);
                    bail!("{name} is in the trace, but not in this part of it")
                }
                _ => bail!("no such thread has any time in this part of the trace"),
            }
        }
        let mut note = None;
        if chosen_by != Choice::Name {
            let worst = threads.iter().copied().min_by_key(|&it| Reverse(self.grievance(it)));
            let lifetime = |thread: Utid| match chosen_by {
                Choice::Process => self.info(thread).upid.index(),
                _ => thread.index(),
            };
            let others = threads.extract_if(.., |it| Some(lifetime(*it)) != worst.map(lifetime));
            let other_ts = others.map(|thread| self.life(thread).observed.start).min();
            let other_ts = other_ts.filter(|_| chosen_by != Choice::WorstVictim);
            note = other_ts.map(|other_ts| Note::ReusedId { other_ts });
        }
        if let (Subject::Named(_), &[thread]) = (subject, &threads[..]) {
            note = note.or_else(|| self.worse_sibling(thread));
        }
        Ok(Selection { threads, chosen_by, note })
    }

    /// Whoever gives a main thread's id or name may well mean its process.
    fn worse_sibling(&self, main: Utid) -> Option<Note> {
        let info = self.info(main);
        let pid = self.pid(main).filter(|pid| info.tid == Some(Tid(pid.0)))?;
        let lost = |thread: Utid| (self.grievance(thread).1, Reverse(thread));
        let siblings = self.matching(|other| other.upid == info.upid && other.utid != main);
        let (lost_ns, Reverse(worst)) = siblings.into_iter().map(lost).max()?;
        let own = lost(main).0;
        (lost_ns > own + own && lost_ns.0 >= length(&self.window).0 / 100)
            .then(|| Note::WorseSibling { pid, thread: self.who(worst), lost_ns })
    }

    fn matching(&self, is_match: impl Fn(&ThreadInfo) -> bool) -> Vec<Utid> {
        self.catalog.threads.iter().filter(|(_, info)| is_match(info)).map(|(id, _)| id).collect()
    }

    fn named(&self, wanted: &Wanted) -> Result<(Vec<Utid>, Choice)> {
        for reading in [wanted, &wanted.loosened()] {
            let threads = self.matching(|info| reading.matches(info));
            if !threads.is_empty() {
                return Ok((threads, if reading.is_tid() { Choice::Thread } else { Choice::Name }));
            }
        }
        let (typed, scope) = (&wanted.typed, self.scope_hint());
        match wanted.tid() {
            Some(tid) => bail!("no thread in the trace has the tid {tid}{scope}"),
            None => {
                let hint = self.hint(&escape::text(typed));
                bail!("no thread is named {}{scope}{hint}", escape::shell(&typed.0))
            }
        }
    }

    fn scope_hint(&self) -> String {
        let TraceInfo { scoped, scope, .. } = &self.catalog.trace;
        if *scoped { format!(" (only {scope} was recorded)") } else { String::new() }
    }

    /// An outsider is in the trace only where it woke a recorded thread, or held its CPU.
    fn not_recorded(&self, thread: Utid) -> anyhow::Error {
        let (name, scope) = (escape::terminal(&self.info(thread).name), &self.catalog.trace.scope);
        let own = self.pid(thread).map(|pid| format!("-p {pid} or ")).unwrap_or_default();
        anyhow!(
            "{name} was not recorded, as it was outside the scope ({scope}); record with {own}-a"
        )
    }

    fn hint(&self, typed: &str) -> String {
        let names: BTreeSet<_> = self.catalog.threads.iter().map(|(_, info)| &info.name).collect();
        let typed = typed.to_lowercase();
        let likeness = |name: &Name| match escape::text(name).to_lowercase() {
            _ if typed.is_empty() => 0.0,
            name if name.contains(&typed) || (name.len() > 2 && typed.contains(&name)) => 0.9,
            name => strsim::normalized_damerau_levenshtein(&name, &typed),
        };
        let mut near: Vec<_> = names.into_iter().map(|name| (likeness(name), name)).collect();
        near.retain(|(likeness, _)| *likeness >= 0.6);
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        let near: Vec<_> = near.iter().take(3).map(|(_, name)| escape::shell(&name.0)).collect();
        match near.is_empty() {
            true => "; `schedtrace report --all` lists the threads".into(),
            false => format!("; did you mean {}?", near.join(" or ")),
        }
    }

    fn of_process(&self, pid: Pid) -> Result<Vec<Utid>> {
        let threads = self.matching(|info| self.pid(info.utid) == Some(pid));
        let of_tid = || self.matching(|info| info.tid == Some(Tid(pid.0)));
        match threads.is_empty().then(|| of_tid().pop().and_then(|thread| self.pid(thread))) {
            None => Ok(threads),
            Some(Some(owner)) => bail!("{pid} is a thread of process {owner}: leave out -p"),
            Some(None) => bail!("no process in the trace has the pid {pid}{}", self.scope_hint()),
        }
    }

    /// Nobody asks first about the kernel's threads, the recorder, or what volunteers to wait.
    fn grievance(&self, thread: Utid) -> (bool, Nanos, Nanos) {
        let unseen = self.life(thread).unseen.as_ref();
        let (mut lost, mut ran) = unseen.map(|it| (it.waiting, it.running)).unwrap_or_default();
        for (piece, doing) in self.doings(thread) {
            if Hindrance::of(self, doing).is_some() {
                lost += length(&piece);
            } else if matches!(doing, Doing::Running(_)) {
                ran += length(&piece);
            }
        }
        let info = self.info(thread);
        let is_background = info.kernel_thread || info.context.policy == Some(SCHED_IDLE);
        (!info.recorder && !is_background, lost, ran)
    }
}
