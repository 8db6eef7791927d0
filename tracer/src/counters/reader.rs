//! Reads the selected counters from a /proc tree, whenever it is asked to.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::Selection;
use super::open_files::{OpenFiles, descriptor_limit};
use super::parse;
use super::table::{Counter, Source};
use crate::clock;
use crate::timeline::{CounterId, Name, Owner, Pid, Sample, Tid, Upid, Utid};

/// A thread to sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub thread: Utid,
    pub process: Upid,
    pub tid: Tid,
    pub pid: Pid,
    pub name: Name,
}

pub(crate) struct Reader {
    root: PathBuf,
    files: OpenFiles,
    /// Each system file, and whom it describes.
    system: Vec<(Plan, Owner, PathBuf)>,
    per_task: Vec<Plan>,
}

/// What to take from one kind of file.
#[derive(Clone)]
struct Plan {
    source: Source,
    rows: Vec<Row>,
}

#[derive(Clone)]
struct Row {
    id: CounterId,
    counter: &'static Counter,
    factor: i128,
}

impl Reader {
    /// Tries each selected file under `root`, which has `sys` beside it, and gives up for good on
    /// what the kernel lacks. The first reading of the system goes to `samples`.
    pub(crate) fn open(
        root: &Path,
        selection: &Selection,
        samples: &mut Vec<Sample>,
        notices: &mut Vec<String>,
    ) -> Self {
        let mut reader = Self {
            root: root.into(),
            files: OpenFiles::within(descriptor_limit()),
            system: Vec::new(),
            per_task: Vec::new(),
        };
        let (mut per_task, system): (Vec<_>, _) =
            plans(selection).partition(|plan| plan.source.is_per_task());
        for plan in system {
            let files = system_files(root, plan.source).into_iter();
            reader.system.extend(files.map(|(owner, path)| (plan.clone(), owner, path)));
        }
        let mut found = Vec::new();
        reader.read_system(&mut found);
        samples.extend(&found);

        let own = |file| fs::read(root.join("self").join(file));
        let foreign = !per_task.is_empty()
            && !own("status").is_ok_and(|status| parse::is_own_namespace(&status));
        if foreign {
            per_task.clear();
            notices.push("Threads and processes are not sampled: /proc is missing, or belongs to another pid namespace.".into());
        }
        // Our own files tell what the kernel lacks from what went with an exiting thread.
        for plan in &per_task {
            plan.sample(&own(plan.source.file()).unwrap_or_default(), Owner::System, &mut found);
        }

        let is_found = |id| found.iter().any(|sample| sample.counter == id);
        let narrow = |plan: &mut Plan| {
            plan.rows.retain(|row| is_found(row.id));
            !plan.rows.is_empty()
        };
        per_task.retain_mut(narrow);
        reader.per_task = per_task;
        reader.system.retain_mut(|(plan, ..)| narrow(plan));
        let lacking = selection
            .iter()
            .filter(|(id, counter)| !(is_found(*id) || foreign && counter.source.is_per_task()));
        notices.extend(describe_lack(lacking.map(|(_, counter)| counter.name).collect()));
        reader
    }

    pub(crate) fn reads_tasks(&self) -> bool {
        !self.per_task.is_empty()
    }

    pub(crate) fn read_system(&mut self, samples: &mut Vec<Sample>) {
        for (plan, owner, path) in &self.system {
            if let Ok(bytes) = self.files.read(*owner, plan.source, || path.clone()) {
                plan.sample(bytes, *owner, samples);
            }
        }
    }

    /// Reads the thread, and if asked its process. False if it is gone, or hidden from us.
    pub(crate) fn read_task(
        &mut self,
        target: &Target,
        with_process: bool,
        samples: &mut Vec<Sample>,
    ) -> bool {
        for plan in &self.per_task {
            let owner = match plan.source {
                Source::Statm if with_process => Owner::Process(target.process),
                Source::Statm => continue,
                _ => Owner::Thread(target.thread),
            };
            // The process's own `statm` shows zeros once its first thread has exited.
            let path = || {
                self.root.join(format!("{}/task/{}/{}", target.pid, target.tid, plan.source.file()))
            };
            let Ok(bytes) = self.files.read(owner, plan.source, path) else { return false };
            plan.sample(bytes, owner, samples);
        }
        true
    }

    pub(crate) fn forget(&mut self, owner: Owner) {
        self.files.close(owner);
    }

    pub(crate) fn forget_all(&mut self) {
        self.files.close_all();
    }
}

impl Plan {
    /// The time is taken after the read, so a thread that was alive then is the one that was read.
    /// A value out of range saturates, and `Changes` drops it.
    fn sample(&self, bytes: &[u8], owner: Owner, samples: &mut Vec<Sample>) {
        let ts = clock::now();
        let first = samples.len();
        self.source.parse(bytes, |field| {
            let Some(row) = self.rows.iter().find(|row| row.counter.takes(field.name)) else {
                return;
            };
            let value = (field.value * row.factor).try_into().unwrap_or(i64::MAX);
            if row.counter.is_sum()
                && let Some(sum) = samples[first..].iter_mut().find(|sum| sum.counter == row.id)
            {
                sum.value = sum.value.saturating_add(value);
            } else {
                samples.push(Sample {
                    ts,
                    counter: row.id,
                    owner: field.owner.unwrap_or(owner),
                    value,
                });
            }
        });
    }
}

fn plans(selection: &Selection) -> impl Iterator<Item = Plan> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for (id, counter) in selection.iter() {
        rows.entry(counter.source).or_default().push(Row {
            id,
            counter,
            factor: counter.scale.factor(),
        });
    }
    rows.into_iter().map(|(source, rows)| Plan { source, rows })
}

fn system_files(root: &Path, source: Source) -> Vec<(Owner, PathBuf)> {
    if source != Source::Cpufreq {
        return vec![(Owner::System, root.join(source.file()))];
    }
    let entries =
        fs::read_dir(root.with_file_name("sys/devices/system/cpu")).into_iter().flatten().flatten();
    let file = |entry: fs::DirEntry| {
        let cpu = parse::cpu(entry.file_name().as_encoded_bytes())?;
        Some((Owner::Cpu(cpu), entry.path().join(source.file())))
    };
    entries.filter_map(file).collect()
}

pub(super) const LACKING: &str = "The kernel does not provide";

fn describe_lack(names: Vec<&str>) -> Option<String> {
    let remedy = if names.iter().any(|name| name.starts_with("thread.iowait")) {
        " (`schedtrace doctor` says how to get iowait)"
    } else {
        ""
    };
    (!names.is_empty()).then(|| format!("{LACKING} {}{remedy}.", names.join(", ")))
}
