//! Cgroups of either version, which are gone once dropped. Their processes must end first.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use schedtrace_tests::{run, wait_until};

const V2_ROOT: &str = "/sys/fs/cgroup";
const V1_ROOT: &str = "/tmp/cpu-v1";

/// The hierarchy that has the CPU controller.
pub struct Hierarchy {
    is_v1: bool,
}

pub struct Group {
    pub directory: PathBuf,
    is_v1: bool,
}

fn shell(script: &str) -> Result<()> {
    run(Command::new("sh").args(["-ec", script]))?.success().map(drop)
}

fn mount_v1() -> Result<()> {
    shell(&format!("mkdir -p {V1_ROOT}; mount -t cgroup -o cpu cpu {V1_ROOT}"))
}

impl Hierarchy {
    pub fn v2() -> Result<Self> {
        fs::write(format!("{V2_ROOT}/cgroup.subtree_control"), "+cpu")?;
        Ok(Self { is_v1: false })
    }

    pub fn v1() -> Result<Self> {
        // The controller is busy until the last cgroups that used it have been freed.
        wait_until("the CPU controller", || Ok(mount_v1().is_ok()))?;
        Ok(Self { is_v1: true })
    }

    pub fn create(&self, path: &str) -> Result<Group> {
        let directory = PathBuf::from(if self.is_v1 { V1_ROOT } else { V2_ROOT }).join(path);
        fs::create_dir(&directory)?;
        if !self.is_v1 {
            fs::write(directory.join("../cgroup.subtree_control"), "+cpu")?;
        }
        Ok(Group { directory, is_v1: self.is_v1 })
    }

    fn remove(&self) -> Result<()> {
        if !self.is_v1 {
            return Ok(fs::write(format!("{V2_ROOT}/cgroup.subtree_control"), "-cpu")?);
        }
        // Only an unmount after its cgroups have been freed gives the controller back.
        wait_until("the CPU controller's return", || {
            shell(&format!("umount {V1_ROOT}; sleep 0.1"))?;
            let controllers = fs::read_to_string(format!("{V2_ROOT}/cgroup.controllers"))?;
            let is_back = controllers.split_whitespace().any(|name| name == "cpu");
            if is_back { Ok(true) } else { mount_v1().map(|()| false) }
        })
    }
}

impl Drop for Hierarchy {
    fn drop(&mut self) {
        self.remove().expect("the hierarchy can be removed");
    }
}

impl Group {
    pub fn write(&self, file: &str, value: &str) -> Result<()> {
        fs::write(self.directory.join(file), value).with_context(|| format!("{value} > {file}"))
    }

    pub fn adopt(&self, pid: u32) -> Result<()> {
        self.write("cgroup.procs", &pid.to_string())
    }

    pub fn limit(&self, quota_ms: u64, period_ms: u64) -> Result<()> {
        if self.is_v1 {
            self.write("cpu.cfs_period_us", &format!("{period_ms}000"))?;
            self.write("cpu.cfs_quota_us", &format!("{quota_ms}000"))
        } else {
            self.write("cpu.max", &format!("{quota_ms}000 {period_ms}000"))
        }
    }

    pub fn lift_limit(&self) -> Result<()> {
        if self.is_v1 { self.write("cpu.cfs_quota_us", "-1") } else { self.write("cpu.max", "max") }
    }

    /// The kernel's total, from `cpu.stat`.
    pub fn throttled_ns(&self) -> Result<u64> {
        let (key, unit) =
            if self.is_v1 { ("throttled_time ", 1) } else { ("throttled_usec ", 1000) };
        let stat = fs::read_to_string(self.directory.join("cpu.stat"))?;
        let value = stat.lines().find_map(|line| line.strip_prefix(key)).context("no such key")?;
        Ok(value.parse::<u64>()? * unit)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let removed = || Ok(fs::remove_dir(&self.directory).is_ok());
        wait_until("a cgroup to empty", removed).expect("its processes have ended");
    }
}
