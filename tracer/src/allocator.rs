//! The system's allocator, and what we ask of it beyond its defaults.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const HUGE_PAGE: usize = 2 << 20;

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

/// Reading a trace of many threads jumps about in large tables, and translating addresses is slow.
/// Not for a recorder: to find a huge page the kernel may move others' memory, and make us wait.
pub fn allow_huge_pages() {
    IS_ALLOWED.store(true, Relaxed);
}

/// glibc keeps what was freed amid its heap, so a process that lives for days would stay at its peak.
pub fn give_back_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

pub struct Allocator;

// SAFETY: every call goes to the system's allocator unchanged, and the advice alters no content.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    /// Zeroed memory is often used sparsely, and then takes less room in small pages.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The advice covers the block's whole mapping. A part would split it, and it could not grow in place.
#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= HUGE_PAGE && !block.is_null() && IS_ALLOWED.load(Relaxed) {
        let lead = block.addr() % rustix::param::page_size();
        // SAFETY: the block is live and came from `malloc`, and all of its pages are mapped.
        unsafe {
            let length = lead + libc::malloc_usable_size(block.cast());
            libc::madvise(block.wrapping_sub(lead).cast(), length, libc::MADV_HUGEPAGE);
        }
    }
    block
}
