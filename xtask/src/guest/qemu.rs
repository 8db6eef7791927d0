//! Boots a guest under software emulation, with no network.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use schedtrace_tests::guest::{MARKER, SLOW_DISK_LATENCY};
use xshell::cmd;

use super::initramfs;
use super::kernels::Kernel;
use crate::binaries::{Arch, Binaries};
use crate::{setup, shell};

/// The status with which `timeout` says that the time ran out.
const TIMED_OUT: i32 = 124;

pub struct Guest {
    pub kernel: Kernel,
    pub cpus: u32,
    /// A shell script, run as root in /tmp.
    pub command: String,
    /// Copied into /job.
    pub files: Vec<PathBuf>,
    pub kernel_arguments: String,
    pub timeout_seconds: u32,
}

/// Installs the emulator for `arch`, and returns its name.
pub fn install(arch: Arch) -> Result<String> {
    let program = format!("qemu-system-{}", arch.machine());
    setup::qemu(&program, if arch == Arch::Arm64 { "qemu-system-arm" } else { "qemu-system-x86" })?;
    Ok(program)
}

impl Guest {
    /// Runs the command and returns its status. Its output is printed as it comes, each line after
    /// `prefix`, and what it leaves in /out is put into `out`.
    pub fn run(&self, binaries: &Binaries, prefix: &str, out: &Path) -> Result<u8> {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        initramfs::write(&folder.join("initramfs"), self, binaries)?;
        File::create(folder.join("results"))?.set_len(4 << 30)?;
        File::create(folder.join("scratch"))?.set_len(256 << 20)?;

        let mut qemu = self.qemu()?.current_dir(folder).stdout(Stdio::piped()).spawn()?;
        for line in BufReader::new(qemu.stdout.take().context("no stdout")?).split(b'\n') {
            println!("{prefix}{}", String::from_utf8_lossy(&line?));
        }
        let ending = qemu.wait()?;

        let sh = shell()?;
        let out = sh.create_dir(std::path::absolute(out)?)?;
        let status_file = out.join(".status");
        cmd!(sh, "tar -x --no-same-owner --no-overwrite-dir -f {folder}/results -C {out}")
            .quiet()
            .run()?;
        let Ok(status) = fs::read_to_string(&status_file) else {
            let console = cmd!(sh, "tail -n 30 {folder}/console").read().unwrap_or_default();
            match ending.code() {
                Some(TIMED_OUT) => bail!("timed out after {} s\n{console}", self.timeout_seconds),
                _ => bail!("the guest died (QEMU's {ending})\n{console}"),
            }
        };
        fs::remove_file(status_file)?;
        Ok(status.trim().parse()?)
    }

    fn qemu(&self) -> Result<Command> {
        let arch = self.kernel.arch();
        let (machine, cpu, console) = match arch {
            Arch::Amd64 => ("pc", "qemu64", "ttyS0"),
            Arch::Arm64 => ("virt,gic-version=3", "cortex-a72", "ttyAMA0"),
        };
        // Many emulator threads on few cores spin on each other's locks, and barely boot.
        let threads = if self.cpus > 8 { "single" } else { "multi" };
        let latency = SLOW_DISK_LATENCY.as_nanos();
        let options = format!(
            "-machine {machine} -cpu {cpu} -accel tcg,thread={threads} -smp {} -m 2048
             -nodefaults -no-user-config -nic none -display none -no-reboot
             -initrd initramfs -serial file:console
             -chardev stdio,id=output,signal=off -device virtio-serial-pci -device virtconsole,chardev=output
             -blockdev file,node-name=results,filename=results -device virtio-blk-pci,drive=results
             -blockdev file,node-name=scratch,filename=scratch -device virtio-blk-pci,drive=scratch
             -blockdev null-co,node-name=slow,read-zeroes=on,latency-ns={latency} -device virtio-blk-pci,drive=slow",
            self.cpus
        );
        let arguments = format!(
            "console={console} quiet panic=-1 no_timer_check cryptomgr.notests {MARKER} {}",
            self.kernel_arguments
        );
        let mut command = Command::new("timeout");
        command.args(["--foreground", "--kill-after=5", &self.timeout_seconds.to_string()]);
        command.arg(install(arch)?).args(options.split_whitespace()).args(["-append", &arguments]);
        command.arg("-kernel").arg(self.kernel.fetch()?.join("vmlinuz")).stdin(Stdio::null());
        Ok(command)
    }
}
