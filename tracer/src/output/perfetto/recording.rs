//! The track `Recording`: how the trace began and ended, what triggered it, and where it lost events.

use super::proto::*;
use super::tracks::RECORDING;
use super::waits::argument;
use super::{Writer, tracks};
use crate::timeline::*;

impl Writer<'_> {
    pub(super) fn begin(&mut self, trace: &TraceInfo) {
        self.start = trace.ts;
        self.out.start(trace);
        self.out.describe(trace.ts, tracks::named(RECORDING, None, "Recording"));
        let facts = [
            ("source", Some(trace.source.name().into())),
            ("scope", Some(trace.scope.clone())),
            ("host", trace.host.clone()),
            ("kernel", trace.kernel.clone()),
        ];
        let facts = facts.into_iter().filter_map(|(name, text)| Some((name, Value::Text(text?))));
        self.instant(RECORDING, trace.ts, "start", facts);
        if !trace.sees.only_samples {
            trace.cpus.iter().for_each(|&cpu| _ = self.cpu(cpu));
        }
    }

    pub(super) fn end(&mut self, end: &End) {
        let texts = [("reason", end.reason.clone()), ("notices", end.notices.join("\n"))];
        let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
        let stats = end.stats.iter().filter(|(_, count)| *count > 0);
        let facts = (texts.map(|(name, text)| (name, Value::Text(text))))
            .chain(stats.map(|(name, count)| (name.as_str(), Value::Number(*count))));
        self.instant(RECORDING, end.ts, "end", facts);
    }

    /// It is marked on the stalled thread too, where the eye will be.
    pub(super) fn trigger(&mut self, trigger: &Trigger) {
        let stall = trigger.stall;
        let utid = stall.and_then(|stall| stall.thread);
        let task = utid.and_then(|utid| Some(self.threads.get(utid)?.task.clone()));
        let own_track = utid.filter(|_| task.is_some()).map(|it| tracks::of(Owner::Thread(it)));
        for track in [RECORDING].into_iter().chain(own_track) {
            let facts = [
                ("kind", Some(Value::Text(trigger.kind.name().into()))),
                ("thread", task.as_ref().map(|task| Value::Text(task.comm.text.clone()))),
                ("tid", task.as_ref().map(|task| Value::Number(task.tid.into()))),
                ("wait_ns", stall.map(|stall| Value::Number(stall.length.0))),
                ("limit_ns", stall.map(|stall| Value::Number(stall.limit.0))),
            ];
            let facts = facts.into_iter().filter_map(|(name, value)| Some((name, value?)));
            self.instant(track, trigger.ts, "trigger", facts);
        }
    }

    pub(super) fn instant<'a>(
        &mut self,
        track_uuid: u64,
        ts: Timestamp,
        name: &str,
        facts: impl IntoIterator<Item = (&'a str, Value)>,
    ) {
        let event = TrackEvent {
            r#type: TYPE_INSTANT,
            track_uuid,
            name: Some(name.into()),
            debug_annotations: facts.into_iter().map(|(name, it)| argument(name, it)).collect(),
            counter_value: None,
        };
        self.out.at(ts, Data::TrackEvent(event));
    }

    pub(super) fn close_gap(&mut self, cpu: Option<Cpu>, end: Timestamp, lost: Option<u64>) {
        let Some(start) = self.open_gaps.remove(&cpu) else { return };
        // Perfetto draws tracks of one name as one.
        let track = tracks::of(cpu.map_or(Owner::System, Owner::Cpu));
        self.out.describe(start, tracks::named(track, None, "Lost events"));
        let numbers = [("cpu", cpu.map(|cpu| cpu.0.into())), ("lost", lost)];
        let arguments =
            numbers.into_iter().filter_map(|(name, it)| Some(argument(name, Value::Number(it?))));
        self.slice(track, start..end, "gap".into(), arguments.collect());
        match cpu.and_then(|cpu| self.cpus.get_mut(cpu.index())?.as_mut()) {
            Some(cpu) => cpu.ftrace.note_loss(&mut self.out),
            None => self.any_cpu.note_loss(&mut self.out),
        }
    }
}
