//! Finding cgroups in the file system, for versions 1 and 2. A cgroup's id is its inode number.

use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use procfs::process::Process;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::counters::parse;
use crate::timeline::{Nanos, Quota, Tid};

#[derive(Clone, Debug)]
pub struct Mount {
    point: PathBuf,
    /// The path of the cgroup at `point`.
    root: PathBuf,
    /// The mount options of a version 1 hierarchy, which name its controllers.
    pub controllers: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct Cgroup {
    pub path: PathBuf,
    pub mount: Mount,
}

fn mounts() -> Vec<Mount> {
    let all = Process::myself()
        .and_then(|process| process.mountinfo())
        .map(|all| all.0)
        .unwrap_or_default();
    let cgroups = all.into_iter().filter(|mount| matches!(&*mount.fs_type, "cgroup" | "cgroup2"));
    cgroups
        .map(|mount| Mount {
            controllers: (mount.fs_type == "cgroup")
                .then(|| mount.super_options.into_keys().collect()),
            point: mount.mount_point,
            root: mount.root.into(),
        })
        .collect()
}

impl Mount {
    /// The hierarchy that has the CPU controller.
    pub fn of_cpu_controller() -> Option<Self> {
        mounts()
            .into_iter()
            .filter_map(|mount| Some((mount.preference()?, mount)))
            .min_by_key(|(rank, _)| *rank)
            .map(|(_, mount)| mount)
    }

    fn preference(&self) -> Option<u8> {
        match &self.controllers {
            Some(controllers) => controllers.iter().any(|name| name == "cpu").then_some(0),
            None => Some(1),
        }
    }

    /// The directory of each cgroup, by id.
    pub fn directories(&self) -> FxHashMap<u64, PathBuf> {
        Self::below(&self.point)
    }

    fn below(top: &Path) -> FxHashMap<u64, PathBuf> {
        let mut found = FxHashMap::default();
        let mut unvisited =
            Vec::from_iter(fs::metadata(top).map(|root| (root.ino(), top.to_owned())));
        while let Some((id, directory)) = unvisited.pop() {
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            let children =
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            unvisited.extend(children.map(|entry| (entry.ino(), entry.path())));
            found.insert(id, directory);
        }
        found
    }

    /// The path as `/proc/PID/cgroup` gives it.
    pub fn path_of(&self, directory: &Path) -> PathBuf {
        self.root
            .components()
            .chain(directory.strip_prefix(&self.point).unwrap_or(directory).components())
            .collect()
    }

    /// The reverse of `path_of`. `None` for a cgroup that the mount does not reach.
    pub fn directory_of(&self, path: &Path) -> Option<PathBuf> {
        let below = path.strip_prefix(&self.root).ok().filter(|below| !below.starts_with(".."))?;
        Some(self.point.components().chain(below.components()).collect())
    }

    pub fn holds(&self, directory: &Path) -> bool {
        directory.starts_with(&self.point)
    }

    /// For how long, and in how many periods, the cgroup's own quota has throttled it.
    pub fn throttled(&self, directory: &Path) -> Option<(Nanos, u64)> {
        let stat = fs::read(directory.join("cpu.stat")).ok()?;
        let time = match self.controllers {
            Some(_) => parse::field(&stat, "throttled_time")?,
            None => parse::field(&stat, "throttled_usec")?.saturating_mul(1000),
        };
        Some((Nanos(time), parse::field(&stat, "nr_throttled")?))
    }

    pub fn quota(&self, directory: &Path) -> Option<Quota> {
        let read = |name| fs::read_to_string(directory.join(name)).ok();
        let text = match self.controllers {
            Some(_) => read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?,
            None => read("cpu.max")?,
        };
        // No quota reads as `max` or -1.
        let mut spans =
            text.split_whitespace().map(|micros| Some(Nanos(micros.parse::<u64>().ok()? * 1000)));
        Some(Quota { runtime: spans.next()??, period: spans.next()?? })
    }
}

impl Cgroup {
    /// Of the one that has its path right now. A service manager makes it anew at each restart.
    pub fn id(&self) -> Option<u64> {
        Some(fs::metadata(self.mount.directory_of(&self.path)?).ok()?.ino())
    }

    /// Those in it and below it.
    pub fn threads(&self) -> FxHashSet<Tid> {
        let file = if self.mount.controllers.is_some() { "tasks" } else { "cgroup.threads" };
        let mut threads = FxHashSet::default();
        for top in self.mount.directory_of(&self.path).iter() {
            for directory in Mount::below(top).values() {
                let list = fs::read_to_string(directory.join(file)).unwrap_or_default();
                threads.extend(list.lines().filter_map(|tid| tid.parse().ok()).map(Tid));
            }
        }
        threads
    }

    /// Takes a cgroup's directory, or its path as `/proc/PID/cgroup` and systemd give it.
    pub fn find(given: &Path) -> Result<Self> {
        let mut mounts = mounts();
        // The unified hierarchy is the one that service managers name.
        mounts.sort_by_key(|mount| (mount.controllers.is_some(), mount.preference().is_none()));
        let relative =
            given.to_str().and_then(|text| text.strip_prefix("0::")).map_or(given, Path::new);
        let relative = relative.strip_prefix("/").unwrap_or(relative);
        let candidates = [given.to_owned()]
            .into_iter()
            .chain(mounts.iter().map(|mount| mount.point.join(relative)));
        let found = candidates.filter_map(|candidate| candidate.canonicalize().ok()).find_map(
            |directory| {
                let metadata = fs::metadata(&directory).ok().filter(fs::Metadata::is_dir)?;
                let is_its_mount = |mount: &&Mount| {
                    directory.starts_with(&mount.point)
                        && fs::metadata(&mount.point)
                            .is_ok_and(|point| point.dev() == metadata.dev())
                };
                let mount = mounts.iter().find(is_its_mount)?;
                Some(Self { path: mount.path_of(&directory), mount: mount.clone() })
            },
        );
        found.with_context(|| format!("there is no cgroup {}", given.display()))
    }
}
