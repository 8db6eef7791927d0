//! One CPU's reports of forks, execs and executable mappings, from a perf event that counts nothing.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag, Sampler};
use perf_event_open_sys::bindings::*;

use super::binary::Mapped;
use crate::timeline::{Cpu, Pid};

/// With its header, a ring fits what each user may lock for a CPU.
const DATA_BYTES: usize = 512 << 10;
/// More than any record, which holds at most one path.
const RECORD_BYTES: usize = 8 << 10;

pub enum Report {
    Fork { parent: Pid },
    Exec,
    Map(Mapped),
}

pub struct PerfRing {
    /// To wait on, without holding the ring.
    pub descriptor: Arc<OwnedFd>,
    sampler: Sampler,
}

impl PerfRing {
    pub fn open(cpu: Cpu) -> io::Result<Self> {
        let mut event = Builder::new(Software::DUMMY);
        event.any_pid().one_cpu(cpu.index()).wakeup_watermark(1);
        event.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true);
        event.sample_id_all(true).sample(SampleFlag::TIME).clockid(Clock::MONOTONIC);
        let mut sampler = event.build()?.sampled(DATA_BYTES)?;
        sampler.enable()?;
        // SAFETY: the sampler keeps it open meanwhile.
        let descriptor = unsafe { BorrowedFd::borrow_raw(sampler.as_raw_fd()) };
        Ok(Self { descriptor: descriptor.try_clone_to_owned()?.into(), sampler })
    }

    /// Hands over each report with its kernel time and process. False if some may have been lost.
    pub fn drain(&mut self, mut take: impl FnMut(u64, Pid, Report)) -> bool {
        let mut bytes = 0;
        while let Some(record) = self.sampler.next_record() {
            bytes += size_of::<perf_event_header>() + record.len();
            if let Some((time, pid, report)) =
                parse(record.ty(), record.misc().into(), &record.to_contiguous())
            {
                take(time, pid, report);
            }
        }
        // The kernel owns up to a loss only with its next record, which may never come.
        bytes + RECORD_BYTES < DATA_BYTES
    }
}

fn field<T: bytemuck::Pod>(record: &[u8], offset: usize) -> Option<T> {
    Some(bytemuck::pod_read_unaligned(record.get(offset..offset + size_of::<T>())?))
}

/// The layouts are in perf_event_open(2), less the header.
/// A process outside our pid namespace has the pid 0.
fn parse(kind: u32, misc: u32, record: &[u8]) -> Option<(u64, Pid, Report)> {
    let pid = Pid(field(record, 0).filter(|pid| *pid != 0)?);
    let report = match kind {
        PERF_RECORD_FORK => {
            // A new thread's parent is its own process.
            Report::Fork { parent: field(record, 4).map(Pid).filter(|parent| *parent != pid)? }
        }
        PERF_RECORD_COMM if misc & PERF_RECORD_MISC_COMM_EXEC != 0 => Report::Exec,
        PERF_RECORD_MMAP2 => {
            let start: u64 = field(record, 8)?;
            let path = CStr::from_bytes_until_nul(record.get(64..)?).ok()?;
            Report::Map(Mapped {
                range: start..start.checked_add(field(record, 16)?)?,
                offset: field(record, 24)?,
                device: rustix::fs::makedev(field(record, 32)?, field(record, 36)?),
                inode: field(record, 40)?,
                path: OsStr::from_bytes(path.to_bytes()).into(),
            })
        }
        _ => return None,
    };
    Some((field(record, record.len().checked_sub(8)?)?, pid, report))
}
