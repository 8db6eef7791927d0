//! A guest's root file system.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use cpio::newc::{Builder, ModeFileType};
use schedtrace_tests::guest::{OUT, USER_ID};
use xshell::cmd;

use super::qemu::Guest;
use crate::binaries::{Arch, Binaries};
use crate::shell;

/// The tests find the other two binaries one folder above themselves, as under `target`.
pub const KERNEL_TESTS: &str = "/job/deps/kernel";

pub fn write(path: &Path, guest: &Guest, binaries: &Binaries) -> Result<()> {
    let mut archive = Archive(BufWriter::new(File::create(path)?));
    for folder in
        ["/bin", "/dev", "/etc", "/job", "/job/deps", "/lib", "/lib64", "/proc", "/sys", "/tmp"]
    {
        archive.folder(folder, 0o755)?;
    }
    archive.folder(OUT, 0o1777)?;
    archive.file("/init", include_bytes!("init.sh"))?;
    archive.file("/command", guest.command.as_bytes())?;
    let passwd = format!("root:x:0:0::/:/bin/sh\nuser:x:{USER_ID}:{USER_ID}::/tmp:/bin/sh\n");
    archive.file("/etc/passwd", passwd.as_bytes())?;
    archive.file("/etc/group", format!("root:x:0:\nuser:x:{USER_ID}:\n").as_bytes())?;

    let kernel = guest.kernel.fetch()?;
    archive.copy_into("/bin", &kernel.join("busybox"))?;
    archive.copy_into("/lib", &kernel.join("modules"))?;
    archive.file(KERNEL_TESTS, &fs::read(&binaries.kernel_tests)?)?;
    for file in [&binaries.schedtrace, &binaries.workload].into_iter().chain(&guest.files) {
        archive.copy_into("/job", file)?;
    }

    let arch = guest.kernel.arch();
    let loader = match arch {
        Arch::Amd64 => ("/lib64", "ld-linux-x86-64.so.2"),
        Arch::Arm64 => ("/lib", "ld-linux-aarch64.so.1"),
    };
    let libraries = ["libc.so.6", "libm.so.6", "libgcc_s.so.1"].map(|name| ("/lib", name));
    for (folder, name) in libraries.into_iter().chain([loader]) {
        let (sh, gcc) = (shell()?, arch.gcc());
        archive.copy_into(folder, cmd!(sh, "{gcc} -print-file-name={name}").read()?.as_ref())?;
    }
    Ok(cpio::newc::trailer(archive.0)?.flush()?)
}

struct Archive(BufWriter<File>);

impl Archive {
    fn folder(&mut self, path: &str, mode: u32) -> Result<()> {
        self.entry(Builder::new(path).mode(mode).set_mode_file_type(ModeFileType::Directory), &[])
    }

    fn file(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        self.entry(Builder::new(path).mode(0o755).set_mode_file_type(ModeFileType::Regular), bytes)
    }

    /// Copies the file or folder `source` into `folder`.
    fn copy_into(&mut self, folder: &str, source: &Path) -> Result<()> {
        let cannot_read = || format!("cannot read {}", source.display());
        let path = format!("{folder}/{}", source.file_name().with_context(cannot_read)?.display());
        if !source.is_dir() {
            return self.file(&path, &fs::read(source).with_context(cannot_read)?);
        }
        self.folder(&path, 0o755)?;
        source.read_dir()?.try_for_each(|entry| self.copy_into(&path, &entry?.path()))
    }

    fn entry(&mut self, header: Builder, bytes: &[u8]) -> Result<()> {
        let mut writer = header.write(&mut self.0, bytes.len().try_into()?);
        writer.write_all(bytes)?;
        writer.finish()?;
        Ok(())
    }
}
