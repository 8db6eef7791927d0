//! One CPU's reports of forks, execs and executable mappings, from a perf event that counts nothing.

use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use perf_event_open_sys::bindings::*;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::binary::Mapped;
use crate::timeline::Pid;

/// With its header, a ring fits what each user may lock for a CPU.
const DATA_BYTES: usize = 512 << 10;
/// More than any record, which holds at most one path.
const RECORD_BYTES: u64 = 8 << 10;

pub enum Report {
    Fork { parent: Pid },
    Exec,
    Map(Mapped),
}

pub struct PerfRing {
    pub descriptor: Arc<OwnedFd>,
    address: usize,
    header_bytes: usize,
}

impl PerfRing {
    pub fn open(cpu: u32) -> io::Result<Self> {
        let mut event = perf_event_attr {
            type_: PERF_TYPE_SOFTWARE,
            size: size_of::<perf_event_attr>() as u32,
            config: PERF_COUNT_SW_DUMMY.into(),
            sample_type: PERF_SAMPLE_TIME.into(),
            clockid: libc::CLOCK_MONOTONIC,
            __bindgen_anon_2: perf_event_attr__bindgen_ty_2 { wakeup_watermark: 1 },
            ..Default::default()
        };
        event.set_mmap(1);
        event.set_mmap2(1);
        event.set_comm(1);
        event.set_comm_exec(1);
        event.set_task(1);
        event.set_sample_id_all(1);
        event.set_use_clockid(1);
        event.set_watermark(1);
        let flags = PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are as long as they say.
        match unsafe { perf_event_open_sys::perf_event_open(&mut event, -1, cpu as i32, -1, flags) }
        {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new.
            descriptor => Self::map(unsafe { OwnedFd::from_raw_fd(descriptor) }),
        }
    }

    fn map(descriptor: OwnedFd) -> io::Result<Self> {
        let header_bytes = rustix::param::page_size();
        let (bytes, access) = (header_bytes + DATA_BYTES, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address =
            unsafe { mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, &descriptor, 0)? };
        Ok(Self { descriptor: descriptor.into(), address: address as usize, header_bytes })
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset < self.header_bytes + DATA_BYTES && offset.is_multiple_of(8));
        // SAFETY: the word is aligned and inside the mapping, which lasts until `drop`.
        unsafe { &*((self.address + offset) as *const AtomicU64) }
    }

    /// Hands over each report with its kernel time and process. False if some may have been lost.
    pub fn drain(&self, mut take: impl FnMut(u64, Pid, Report)) -> bool {
        let head = self.word(offset_of!(perf_event_mmap_page, data_head));
        let tail = self.word(offset_of!(perf_event_mmap_page, data_tail));
        let (start, end) = (tail.load(Relaxed), head.load(Acquire));
        if start == end {
            return true;
        }
        let data = |at: u64| self.word(self.header_bytes + at as usize % DATA_BYTES).load(Relaxed);
        let words: Vec<u64> = (start..end).step_by(8).map(data).collect();
        tail.store(end, Release);
        let mut rest: &[u8] = bytemuck::cast_slice(&words);
        while let Some(size) = field::<u16>(rest, 6).filter(|size| *size > 0)
            && let Some(record) = rest.split_off(..usize::from(size))
        {
            if let Some((time, pid, report)) = parse(record) {
                take(time, pid, report);
            }
        }
        // The kernel owns up to a loss only with its next record, which may never come.
        head.load(Acquire) - start + RECORD_BYTES < DATA_BYTES as u64
    }
}

impl Drop for PerfRing {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        let _ = unsafe { munmap(self.address as *mut _, self.header_bytes + DATA_BYTES) };
    }
}

fn field<T: bytemuck::Pod>(record: &[u8], offset: usize) -> Option<T> {
    Some(bytemuck::pod_read_unaligned(record.get(offset..offset + size_of::<T>())?))
}

/// The layouts are in perf_event_open(2). A process outside our pid namespace has the pid 0.
fn parse(record: &[u8]) -> Option<(u64, Pid, Report)> {
    let (kind, misc): (u32, u16) = (field(record, 0)?, field(record, 4)?);
    let pid = Pid(field(record, 8).filter(|pid| *pid != 0)?);
    let report = match kind {
        PERF_RECORD_FORK => {
            // A new thread's parent is its own process.
            Report::Fork { parent: field(record, 12).map(Pid).filter(|parent| *parent != pid)? }
        }
        PERF_RECORD_COMM if u32::from(misc) & PERF_RECORD_MISC_COMM_EXEC != 0 => Report::Exec,
        PERF_RECORD_MMAP2 => {
            let start: u64 = field(record, 16)?;
            let path = CStr::from_bytes_until_nul(record.get(72..)?).ok()?;
            Report::Map(Mapped {
                range: start..start.checked_add(field(record, 24)?)?,
                offset: field(record, 32)?,
                device: rustix::fs::makedev(field(record, 40)?, field(record, 44)?),
                inode: field(record, 48)?,
                path: OsStr::from_bytes(path.to_bytes()).into(),
            })
        }
        _ => return None,
    };
    Some((field(record, record.len().checked_sub(8)?)?, pid, report))
}
