//! Spreads a few jobs over the cores.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{iter, panic, thread};

/// Reading a trace takes about as long as encoding it on one thread, so more would gain little.
const MOST_THREADS: usize = 4;

/// The results of `job` for each number below `count`, in order.
pub fn map<T: Send>(count: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers = iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&at| at < count);
        numbers.map(|at| (at, job(at))).collect::<Vec<_>>()
    };
    let mut done = thread::scope(|scope| {
        let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads).filter_map(start).collect();
        let mut done = work();
        for other in others {
            done.extend(other.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        done
    });
    done.sort_unstable_by_key(|&(at, _)| at);
    done.into_iter().map(|(_, result)| result).collect()
}
