//! The locks, atomics, threads and timers through which the engine's threads meet.
//!
//! With the feature `sim`, the locks let the crash fuzzer decide which thread goes on. The tests of a build
//! with `--cfg shuttle` get shuttle's.

#[cfg(all(test, shuttle))]
#[path = "scheduled.rs"]
mod backend;
#[cfg(feature = "sim")]
pub(crate) mod cooperative;
mod locks;
pub(crate) mod rank;

#[cfg(all(test, shuttle))]
pub(crate) use backend::{ArcSwap, AtomicBool, AtomicI64, AtomicU64, Instant, both, thread};
pub(crate) use locks::{Condvar, LeafMutex, Mutex, MutexGuard, RwLock, RwLockWriteGuard};
#[cfg(not(all(test, shuttle)))]
use parking_lot as backend;
#[cfg(not(all(test, shuttle)))]
pub(crate) use {
    arc_swap::ArcSwap,
    std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64},
    std::thread,
    std::time::Instant,
};

/// Does parts 0 and 1 of `work` at once, or in turn if no thread can be had.
#[cfg(not(all(test, shuttle)))]
pub(crate) fn both<T: Send>(thread_name: &str, work: impl Fn(usize) -> T + Sync) -> [T; 2] {
    thread::scope(|scope| {
        let second = thread::Builder::new().name(thread_name.to_owned());
        let second = second.spawn_scoped(scope, || work(1));
        let first = work(0);
        match second {
            Ok(thread) => [first, thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p))],
            Err(_) => [first, work(1)],
        }
    })
}
