//! Debian's kernels, and the busybox that runs on them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use crate::binaries::Arch;
use crate::debian::Suite;
use crate::{cache, shell};

/// The modules that a guest may load, as patterns for `find`.
const MODULES: [&str; 6] = [
    "virtio.ko*",
    "virtio_ring.ko*",
    "virtio_pci*.ko*",
    "virtio_blk.ko*",
    "virtio_console.ko*",
    "loop.ko*",
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kernel {
    #[value(name = "5.10")]
    V5_10,
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.1-rt")]
    V6_1Rt,
    #[value(name = "6.12")]
    V6_12,
    Newest,
    /// 6.12 on arm64
    Arm64,
}

impl Kernel {
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self).expect("no kernel is hidden");
        value.get_name().to_owned()
    }

    pub fn arch(self) -> Arch {
        if self == Self::Arm64 { Arch::Arm64 } else { Arch::Amd64 }
    }

    /// Its suite, and the package there that depends on the current image.
    fn source(self) -> (&'static str, &'static str) {
        match self {
            Self::V5_10 => ("bullseye", "linux-image-amd64"),
            Self::V6_1 => ("bookworm", "linux-image-amd64"),
            Self::V6_1Rt => ("bookworm", "linux-image-rt-amd64"),
            Self::V6_12 => ("trixie", "linux-image-amd64"),
            Self::Newest => ("trixie-backports", "linux-image-amd64"),
            Self::Arm64 => ("trixie", "linux-image-arm64"),
        }
    }

    /// A folder with `vmlinuz`, `busybox` and `modules/RELEASE/*.ko`.
    pub fn fetch(self) -> Result<PathBuf> {
        let (suite, meta) = self.source();
        let arch = self.arch().name();
        let recipe = format!("{suite} {meta} {MODULES:?}");
        cache::provide(&format!("guest-{}", self.name()), &recipe, |folder| {
            let sh = shell()?;
            let busybox = Suite::open("trixie", arch)?.unpack(&["busybox-static".to_owned()])?;
            sh.copy_file(busybox.path().join("usr/bin/busybox"), folder)?;

            let suite = Suite::open(suite, arch)?;
            let mut packages = suite.dependencies(meta, "linux-image-")?;
            let image = packages.first().context("the suite has no kernel")?.clone();
            // Newer kernels come in parts.
            packages.extend(suite.dependencies(&image, "linux-binary-")?);
            packages.extend(suite.dependencies(&image, "linux-modules-")?);
            let tree = suite.unpack(&packages)?;
            let find = |pattern: &str| {
                cmd!(sh, "find").arg(tree.path()).args(["-type", "f", "-name", pattern]).read()
            };

            let vmlinuz = find("vmlinuz*")?;
            ensure!(vmlinuz.lines().count() == 1, "{image} does not hold one kernel: {vmlinuz}");
            sh.copy_file(vmlinuz, folder.join("vmlinuz"))?;
            let release = image.trim_start_matches("linux-image-");
            let modules = sh.create_dir(folder.join("modules").join(release))?;
            for pattern in MODULES {
                find(pattern)?.lines().try_for_each(|module| sh.copy_file(module, &modules))?;
            }
            Ok(())
        })
    }
}
