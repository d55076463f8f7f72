//! The locks, atomics, threads and timers through which the engine's threads meet.
//!
//! In a plain build they are re-exports. With the feature `sim`, the locks let the crash fuzzer decide which
//! thread goes on. The tests of a build with `--cfg shuttle` get shuttle's.

#[cfg(feature = "sim")]
pub(crate) mod cooperative;
#[cfg(all(test, shuttle))]
mod scheduled;
#[cfg(all(test, shuttle))]
pub(crate) use scheduled::*;

#[cfg(not(all(test, shuttle)))]
pub(crate) use {
    arc_swap::ArcSwap,
    parking_lot::{MutexGuard, RwLockWriteGuard},
    std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64},
    std::thread,
    std::time::Instant,
};

#[cfg(all(feature = "sim", not(all(test, shuttle))))]
pub(crate) use cooperative::{Condvar, Mutex, RwLock};
#[cfg(not(any(feature = "sim", all(test, shuttle))))]
pub(crate) use parking_lot::{Condvar, Mutex, RwLock};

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
