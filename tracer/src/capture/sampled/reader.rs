//! Takes the news of sweeps, rings and counters, in order of time.

use crate::capture::merge::{Consumer, Released};
use crate::capture::perf::{Record, Switches};
use crate::capture::proc::{Note, Outcome, Roster, Sighting};
use crate::capture::{EventSink, Unneeded};
use crate::timeline::*;

pub enum News {
    Proc(Note),
    Perf(Cpu, Record),
    Sample(Sample),
}

pub struct Reader<S> {
    pub roster: Roster<S>,
    /// Without `perf`, it never hears of a CPU.
    pub switches: Switches,
    pub outcome: Option<Box<Outcome>>,
}

impl<S: EventSink> Consumer<News> for Reader<S> {
    fn slots(&mut self, _: &[Released]) {}

    fn note(&mut self, ts: Timestamp, news: News, _late: bool) {
        match news {
            News::Proc(note) => self.take_note(ts, note),
            News::Perf(cpu, record) => self.switches.record(&mut self.roster, ts, cpu, record),
            News::Sample(sample) => self.roster.sample(Sample { ts, ..sample }),
        }
    }

    fn wants_more(&mut self) -> bool {
        self.roster.sink.has_room()
    }

    fn is_closed(&self) -> bool {
        self.roster.sink.is_closed()
    }
}

impl<S: EventSink> Reader<S> {
    fn take_note(&mut self, ts: Timestamp, note: Note) {
        let Self { roster, switches, outcome } = self;
        match note {
            Note::Born(sighting) => {
                let tid = sighting.identity.id.tid;
                let is_known = roster.threads.contains_key(&tid) || switches.exit_of(tid).is_some();
                // perf has told of its whole life, if at all.
                if !(is_known || (sighting.is_exiting && switches.is_on())) {
                    roster.declare_new(ts, &sighting.identity);
                }
            }
            Note::Seen(mut sighting) => {
                let Sighting { began, state, cpu, counts, is_exiting, .. } = *sighting;
                let tid = sighting.identity.id.tid;
                let member = roster.threads.get(&tid);
                if (member.is_none() && is_exiting) || switches.exit_of(tid) > Some(began) {
                    return;
                }
                if let Some(member) = member.filter(|member| member.renamed_at > began) {
                    sighting.identity.name = member.identity.name.clone();
                }
                let has_only_run = member.is_some_and(|it| it.ledger.has_only_run(&counts));
                roster.see(ts, &sighting);
                let runs_on = cpu.filter(|_| has_only_run && state.waits_for_cpu());
                switches.seen(roster, ts, tid, runs_on);
                if state.has_exited() {
                    switches.end(roster, ts, tid);
                }
            }
            Note::Gone(tid) => switches.end(roster, ts, tid),
            Note::Left(tid) => {
                switches.lose(roster, ts, tid);
                roster.leave(ts, tid);
            }
            Note::Swept { began } => {
                roster.quiet_until = began;
                switches.forget_exits_before(began);
            }
            Note::Cgroup(info) => roster.sink.emit(Event::Cgroup(info)),
            Note::CgroupGone(id) => {
                roster.changes.forget(Owner::Cgroup(id));
                roster.sink.forget(Unneeded::Cgroup(id));
            }
            Note::Throttled { cgroup, time, periods } => {
                roster.throttled(ts, cgroup, time, periods)
            }
            Note::Finished(finished) => *outcome = Some(finished),
        }
    }
}
