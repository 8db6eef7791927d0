//! Names the cgroups of sighted threads, and reads how much their quotas have throttled them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::Note;
use crate::capture::cgroups::Mount;
use crate::capture::names::cgroup_id;
use crate::clock;
use crate::timeline::*;

pub struct Quotas {
    mount: Mount,
    /// By directory. It holds the ancestors of each, whose quotas bind it too.
    known: FxHashMap<PathBuf, CgroupInfo>,
}

impl Quotas {
    pub fn new(mount: Mount) -> Self {
        Self { mount, known: FxHashMap::default() }
    }

    /// The cgroup that a thread's `cgroup` file names.
    pub fn cgroup(
        &mut self,
        file: &[u8],
        emit: &mut impl FnMut(Timestamp, Note),
    ) -> Option<CgroupId> {
        let path = file.split(|&byte| byte == b'\n').find_map(|line| {
            let mut parts = line.splitn(3, |&byte| byte == b':').skip(1);
            let mut controllers = parts.next()?.split(|&byte| byte == b',');
            let wanted: &[u8] = if self.mount.controllers.is_some() { b"cpu" } else { b"" };
            controllers.any(|name| name == wanted).then(|| parts.next())?
        })?;
        let own = self.mount.directory_of(OsStr::from_bytes(path).as_ref())?;
        for directory in own.ancestors().take_while(|it| self.mount.holds(it)) {
            if self.known.contains_key(directory) {
                break;
            }
            let info = CgroupInfo {
                id: cgroup_id(directory.metadata().ok()?.ino()),
                path: self.mount.path_of(directory).as_os_str().as_bytes().into(),
                quota: self.mount.quota(directory),
            };
            emit(clock::now(), Note::Cgroup(info.clone().into()));
            self.known.insert(directory.into(), info);
        }
        Some(self.known.get(&own)?.id)
    }

    /// Notices new quotas, and forgets cgroups that have gone.
    pub fn refresh(&mut self, emit: &mut impl FnMut(Timestamp, Note)) {
        self.known.retain(|directory, info| {
            if let quota @ Some(_) = self.mount.quota(directory)
                && std::mem::replace(&mut info.quota, quota) != quota
            {
                emit(clock::now(), Note::Cgroup(info.clone().into()));
            }
            let exists = directory.metadata().is_ok_and(|it| cgroup_id(it.ino()) == info.id);
            if !exists {
                emit(clock::now(), Note::CgroupGone(info.id));
            }
            exists
        });
    }

    pub fn read(&self, emit: &mut impl FnMut(Timestamp, Note)) {
        for (directory, info) in self.known.iter().filter(|(_, info)| info.quota.is_some()) {
            if let Some((time, periods)) = self.mount.throttled(directory) {
                emit(clock::now(), Note::Throttled { cgroup: info.id, time, periods });
            }
        }
    }
}
