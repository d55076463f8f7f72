//! The locks, atomics, threads and timers through which the engine's threads meet.
//!
//! With the feature `sim`, the locks let the crash fuzzer decide which thread goes on. The tests of a build
//! with `--cfg shuttle` get shuttle's.

#[cfg(all(test, shuttle))]
#[path = "scheduled.rs"]
mod backend;
#[cfg(feature = "sim")]
pub(crate) mod cooperative;
mod cores;
mod locks;
pub(crate) mod rank;

#[cfg(all(test, shuttle))]
pub(crate) use backend::{ArcSwap, AtomicBool, AtomicI64, AtomicU64, Instant, in_parallel, thread};
pub(crate) use cores::{Cores, Taken};
pub(crate) use locks::{Condvar, LeafMutex, Mutex, MutexGuard, ReadGuard, RwLock, WriteGuard};
#[cfg(not(all(test, shuttle)))]
use parking_lot as backend;
#[cfg(not(all(test, shuttle)))]
pub(crate) use {
    arc_swap::ArcSwap,
    std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64},
    std::thread,
    std::time::Instant,
};

/// Calls `attempt` until it succeeds. It is for waits on a few stores of another thread's, which may lose its core.
#[inline(always)]
pub(crate) fn spin_until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut failures = 0;
    loop {
        match attempt() {
            Some(done) => return done,
            None => relax(&mut failures),
        }
    }
}

#[cold]
fn relax(failures: &mut u32) {
    const SPINS: u32 = if cfg!(shuttle) { 0 } else { 64 };
    *failures = failures.saturating_add(1);
    if *failures > SPINS { thread::yield_now() } else { std::hint::spin_loop() }
}

/// Runs `work` on this thread and on up to `helpers` more, and returns when all have ended.
#[cfg(not(all(test, shuttle)))]
fn in_parallel(thread_name: &str, helpers: usize, work: impl Fn() + Sync) {
    thread::scope(|scope| {
        for _ in 0..helpers {
            // Without that thread, the others do its share.
            _ = thread::Builder::new().name(thread_name.to_owned()).spawn_scoped(scope, &work);
        }
        work();
    });
}
