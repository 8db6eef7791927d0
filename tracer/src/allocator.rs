//! The system's allocator, and what we ask of it beyond its defaults.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const HUGE_PAGE: usize = 2 << 20;

/// A heap of this size outgrows the address translations that a CPU keeps.
const LARGE_HEAP: usize = 8 * HUGE_PAGE;

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);
/// Where the heap of small blocks ended when it was last advised, or is to be first.
static HEAP_ADVISED: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Reading a trace of many threads jumps about in large tables, and translating addresses is slow.
/// Not for a recorder: to find a huge page the kernel may move others' memory, and make us wait.
pub fn allow_huge_pages() {
    HEAP_ADVISED.store(heap_end().addr() + LARGE_HEAP, Relaxed);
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

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if IS_ALLOWED.load(Relaxed) {
        if size < HUGE_PAGE {
            if cfg!(target_env = "gnu") {
                advise_heap();
            }
        } else if !block.is_null() {
            // The advice covers its whole mapping. A part would split that, and it could not grow.
            // SAFETY: the block is live and came from `malloc`.
            advise(block, unsafe { libc::malloc_usable_size(block.cast()) });
        }
    }
    block
}

/// Advice helps only before the first touch, so glibc's heap, once large, is made to grow in long steps.
fn advise_heap() {
    let (end, advised) = (heap_end(), HEAP_ADVISED.load(Relaxed));
    if end.addr() > advised {
        HEAP_ADVISED.store(end.addr(), Relaxed);
        advise(end.with_addr(advised), end.addr() - advised);
        #[cfg(target_env = "gnu")]
        // SAFETY: it only sets a number.
        unsafe {
            libc::mallopt(libc::M_TOP_PAD, 4 * LARGE_HEAP as libc::c_int);
        }
    }
}

fn heap_end() -> *mut u8 {
    // SAFETY: with 0 it moves nothing.
    unsafe { libc::sbrk(0) }.cast()
}

fn advise(start: *mut u8, length: usize) {
    let lead = start.addr() % rustix::param::page_size();
    // SAFETY: this advice alters no content, and is refused where nothing is mapped.
    unsafe { libc::madvise(start.wrapping_sub(lead).cast(), lead + length, libc::MADV_HUGEPAGE) };
}
