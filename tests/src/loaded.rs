//! The eBPF programs and maps that a process holds in the kernel.

use std::{fs, io};

use anyhow::{Result, bail};

use crate::Process;

/// Each kind's key in `fdinfo`, and the `bpf` command that finds the next id of that kind.
const KINDS: [(&str, libc::c_int); 2] = [("prog_id:", 11), ("map_id:", 12)];

pub struct Loaded(Vec<(libc::c_int, u32)>);

impl Loaded {
    pub fn by(process: &Process) -> Result<Self> {
        let mut objects = Vec::new();
        for descriptor in fs::read_dir(format!("/proc/{}/fdinfo", process.pid()))? {
            // It may have been closed meanwhile.
            for line in fs::read_to_string(descriptor?.path()).unwrap_or_default().lines() {
                for (key, command) in KINDS {
                    if let Some(id) = line.strip_prefix(key) {
                        objects.push((command, id.trim().parse()?));
                    }
                }
            }
        }
        Ok(Self(objects))
    }

    /// How many of them the kernel still has.
    pub fn remaining(&self) -> Result<usize> {
        let mut count = 0;
        for &(command, id) in &self.0 {
            let mut start_and_next = [id - 1, 0];
            let size = size_of_val(&start_and_next);
            // SAFETY: the kernel reads and writes only the `size` bytes of this live local.
            if unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut start_and_next, size) } < 0 {
                let error = io::Error::last_os_error();
                if error.kind() != io::ErrorKind::NotFound {
                    bail!("cannot list eBPF objects: {error}");
                }
            }
            count += usize::from(start_and_next[1] == id);
        }
        Ok(count)
    }
}
