//! Names cgroups and reads their quotas, on a thread of its own.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::capture::cgroups::Mount;
use crate::timeline::*;

#[derive(Debug, PartialEq)]
pub enum Request {
    /// Asking again brings its quota up to date.
    Cgroup(u64),
    Forget(u64),
}

/// The kernel counts cgroup ids up from 1.
pub fn cgroup_id(kernel_id: u64) -> CgroupId {
    CgroupId(kernel_id as u32)
}

pub struct Namer {
    requests: Sender<Vec<Request>>,
    definitions: Receiver<Event>,
    thread: JoinHandle<()>,
}

impl Namer {
    pub fn spawn(cpu_mount: Option<Mount>) -> Result<Self> {
        let (requests, batches) = channel::<Vec<Request>>();
        let (sender, definitions) = channel();
        let mut worker = Worker { cpu_mount, ..Worker::default() };
        let thread =
            std::thread::Builder::new().name("schedtrace-name".into()).spawn(move || {
                for batch in batches {
                    worker.walked_for_batch = false;
                    for definition in batch.into_iter().filter_map(|request| worker.answer(request))
                    {
                        let _ = sender.send(definition);
                    }
                }
            })?;
        Ok(Self { requests, definitions, thread })
    }

    pub fn ask(&self, batch: Vec<Request>) {
        if !batch.is_empty() {
            let _ = self.requests.send(batch);
        }
    }

    pub fn ready(&self) -> impl Iterator<Item = Event> {
        self.definitions.try_iter()
    }

    /// Waits for the remaining answers.
    pub fn finish(self) -> impl Iterator<Item = Event> {
        drop(self.requests);
        let _ = self.thread.join();
        self.definitions.into_iter()
    }
}

#[derive(Default)]
struct Worker {
    cpu_mount: Option<Mount>,
    directories: FxHashMap<u64, PathBuf>,
    quotas: FxHashMap<u64, Quota>,
    walked_for_batch: bool,
}

impl Worker {
    fn answer(&mut self, request: Request) -> Option<Event> {
        match request {
            Request::Cgroup(id) => self.cgroup(id).map(|info| Event::Cgroup(info.into())),
            Request::Forget(id) => self.quotas.remove(&id).and(None),
        }
    }

    fn cgroup(&mut self, id: u64) -> Option<CgroupInfo> {
        let mount = self.cpu_mount.as_ref()?;
        if !self.directories.contains_key(&id)
            && !std::mem::replace(&mut self.walked_for_batch, true)
        {
            self.directories = mount.directories();
        }
        // A cgroup that has gone keeps what was said of it.
        let directory = self.directories.get(&id).filter(|directory| directory.exists())?;
        let path = mount.path_of(directory).as_os_str().as_bytes().into();
        // A quota that has been lifted still explains the throttling before that.
        self.quotas.extend(mount.quota(directory).map(|quota| (id, quota)));
        Some(CgroupInfo { id: cgroup_id(id), path, quota: self.quotas.get(&id).copied() })
    }
}
